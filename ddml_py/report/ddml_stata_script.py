"""A plan as Stata's commands. Nothing from the data reaches them except valid names."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ddml_py.dialects import LARGER_SAMPLE
from ddml_py.learners.spec import PYSTACKED_METHODS, Call, LearnerSpec
from ddml_py.models.catalogue import MODELS
from ddml_py.plan import Equation
from ddml_py.report.ddml_stata_names import StataNames
from ddml_py.results.ddml import Listing, Outline, list_key

_NAME = re.compile(r"[^\W\d]\w{0,31}")
_LIST_ITEM = re.compile(r"(?![-.*]$)(?!.*(\w\(|\*\*))[\w*?.#()~-]+")
_STAND_IN = "ddml_each_outcome"
_STATA_FINALESTS = {"nnls": "nnls0", "average": "avg", "simplex": "nnls1"}


def stata_script(outline: Outline) -> str:
    outcome = outline.names.outcome
    if outline.expanded or _NAME.fullmatch(outcome) or not _LIST_ITEM.fullmatch(outcome):
        script = _Script(outline)
        return "\n".join([*script.sample_lines(), *script.steps()]) + "\n"
    body = stata_script(_with_outcome(outline, _STAND_IN)).replace(_STAND_IN, "`y'")
    return f"foreach y of varlist {outcome} {{\n{textwrap.indent(body, '    ')}}}\n"


def _with_outcome(outline: Outline, name: str) -> Outline:
    def renamed(equations: tuple[Equation, ...]) -> tuple[Equation, ...]:
        return tuple(replace(each, variable=name) if each.role == "y" else each for each in equations)

    return replace(
        outline,
        names=replace(outline.names, outcome=name),
        equations=renamed(outline.equations),
        larger_sample_equations=renamed(outline.larger_sample_equations),
        lists=outline.lists | {"outcomes": Listing((name,), name)},
    )


def stata_steps(outline: Outline) -> str:
    """The commands without the lines that fix the sample."""
    return "\n".join(_Script(outline).steps(condition=False))


def _name(text: str) -> str:
    return text if _NAME.fullmatch(text) else ("_" + re.sub(r"\W", "_", text))[:32]


def _comment(text: str) -> str:
    """Stata joins lines and expands macros even in comments."""
    return "* " + re.sub(r"[`$;\\/]", "_", " ".join(text.split()))


def _options(options: dict[str, Any]) -> str:
    def written(value: Any) -> str:
        return (
            " ".join(map(written, value))
            if isinstance(value, list | tuple)
            else re.sub(r"[^\w.+-]", "_", str(value))
        )

    return " ".join(f"{_name(name)}({written(value)})" for name, value in options.items())


class _Script:
    def __init__(self, outline: Outline) -> None:
        self._outline, self._plan = outline, outline.plan
        self._gaps: dict[str, None] = {}
        self._integrated = all(each.opened and each.calls[0].pystacked for each in outline.equations)

    def sample_lines(self) -> list[str]:
        lines = [_comment(self._plan.formula.text)]
        for variable in (each.variable for each in self._outline.equations if each.role != "dh"):
            if level := re.fullmatch(r"(\d+)\.([^\W\d]\w*)", variable):
                lines.append(
                    f"generate byte {_name(variable)} = {level[2]} == {level[1]} if !missing({level[2]})"
                )
        if self._plan.missing == "stata":
            return lines
        keys = (
            *self._plan.last_stage.cluster,
            *self._plan.splitting.foldvars,
            self._plan.splitting.fcluster or "",
        )
        lists = [self._list(name) for name in self._outline.lists if name != "effects"]
        bare = re.sub(r"\w*\.|[#()]", " ", " ".join([*lists, *filter(_NAME.fullmatch, keys)])).split()
        return [
            *lines,
            "capture drop ddml_missing",
            f"egen ddml_missing = rowmiss({' '.join(dict.fromkeys(bare))})",
        ]

    def steps(self, condition: bool = True) -> list[str]:
        splitting = self._plan.splitting
        lines = [f"set seed {splitting.seed}"] if isinstance(splitting.seed, int) else []
        lines.append(self._init(condition and self._plan.missing != "stata"))
        lines += self._learner_lines(condition)
        lines += [] if splitting.crossfit_seed is None else [f"set seed {int(splitting.crossfit_seed)}"]
        lines.append(crossfit := self._crossfit())
        for count in self._outline.appended:
            lines += [f"ddml sample, append({count})", crossfit]
        lines += self._estimate()
        self._gaps.update(dict.fromkeys(self._plan_gaps()))
        return [_comment(f"No equivalent in Stata: {gap}.") for gap in self._gaps] + lines

    def _learner_lines(self, branching: bool) -> list[str]:
        outline = self._outline
        usual = [line for equation in outline.equations for line in self._learners(equation)]
        if not outline.larger_sample_equations:
            return usual
        if not branching:
            added = ", ".join(self._plan.dialect.defaults.larger_sample_learners)
            return [f"* Above {LARGER_SAMPLE} rows, the default learners include {added}.", *usual]
        larger = _Script(
            replace(outline, equations=outline.larger_sample_equations, larger_sample_equations=())
        )
        return [
            "quietly count if m0_sample",
            f"if r(N) > {LARGER_SAMPLE} {{",
            *(f"    {line}" for line in larger._learner_lines(branching)),
            "}",
            "else {",
            *(f"    {line}" for line in usual),
            "}",
        ]

    def _plan_gaps(self) -> Iterator[str]:
        plan, splitting = self._plan, self._plan.splitting
        gaps = {
            "R's random stream and conventions": plan.dialect.name != "stata",
            f"the weights {plan.weights}": plan.weights,
            f"absorbing the fixed effects {' '.join(self._outline.effects)}": self._outline.effects,
            "filling missing controls": plan.missing == "fill",
            "inner folds that keep clusters whole": splitting.inner_clusters,
            "folds given as an array or splitter, which need a variable in foldvar()": splitting.folds
            is not None,
            "a stream that runs on from earlier calls": not isinstance(splitting.seed, int),
            "the exact simplex weights": any("simplex" in names for names in plan.stacking.values()),
            "several final estimators at once": any(len(names) > 1 for names in plan.stacking.values()),
            "learning E[D|X] from D itself": plan.model == "fiv" and not plan.enforce_lie,
            "an exogenous treatment beside instruments, which is its own instrument here": (
                self._outline.names.exogenous and self._outline.names.endogenous
            ),
        }
        return (gap for gap, applies in gaps.items() if applies)

    def _list(self, key: str) -> str:
        listing = self._outline.lists[key]
        if self._outline.expanded:
            kept, foreign = listing.stata, listing.foreign
        else:
            kept = " ".join(filter(_LIST_ITEM.fullmatch, listing.names))
            foreign = (
                () if kept == listing.stata else (f"{listing.stata}, which to_stata(data) may spell out",)
            )
        self._gaps.update(dict.fromkeys(f"the terms {term}" for term in foreign))
        return kept

    def _init(self, condition: bool) -> str:
        splitting = self._plan.splitting
        options = [f"kfolds({splitting.kfolds})", f"reps({splitting.reps})"]
        if splitting.foldvars:
            options = [f"foldvar({' '.join(map(_name, splitting.foldvars))})"]
        elif splitting.fcluster is not None:
            options.append(f"fcluster({_name(splitting.fcluster or self._outline.effects[0])})")
        options += ["norandom"] * splitting.norandom
        return f"ddml init {self._plan.model}{' if ddml_missing == 0' * condition}, {' '.join(options)}"

    def _learners(self, equation: Equation) -> list[str]:
        outline = self._outline
        by = (
            ",Z"
            if equation.instruments or (equation.by and outline.names.instruments)
            else ",D" * bool(equation.by)
        )
        several = (
            not outline.expanded
            and not _NAME.fullmatch(equation.variable)
            and _LIST_ITEM.fullmatch(equation.variable)
        )
        variable = "`v'" if several else _name(equation.variable)
        lines = []
        for name, call in zip(StataNames(outline).calls(equation), equation.calls, strict=True):
            options = ""
            if equation.role == "dh":
                options = f", learner({_name(name.removesuffix('_h'))}) vname({variable})"
            elif equation.instruments:
                options = f", learner({_name(name)})"
            commands = self._commands(call, equation, "{D}" if equation.role == "dh" else variable)
            lines += [f"ddml E[{equation.role[0].upper()}|X{by}]{options}: {command}" for command in commands]
        return (
            [f"foreach v of varlist {equation.variable} {{", *(f"    {line}" for line in lines), "}"]
            if several
            else lines
        )

    def _commands(self, call: Call, equation: Equation, variable: str) -> list[str]:
        def controls(spec: LearnerSpec) -> str:
            items = self._list(list_key(spec.x)).split()
            extra = self._list("instruments").split() if equation.instruments else []
            return " ".join([*items, *(item for item in extra if item not in items)])

        known = [
            spec
            for spec in call.members
            if not spec.outside and spec.name in (*PYSTACKED_METHODS, "reg", "rlasso")
        ]
        self._gaps.update((f"the learner {spec.name}", None) for spec in call.members if spec not in known)
        if call.pystacked and known:
            return [
                self._pystacked(call, known, variable, [controls(spec) for spec in known], equation.opened)
            ]
        if len(call.members) > 1:
            self._gaps["one stack of learners that are not all pystacked's"] = None
        return [self._alone(spec, variable, controls(spec)) for spec in known]

    def _alone(self, spec: LearnerSpec, variable: str, controls: str) -> str:
        if spec.name == "rlasso":
            options = {"robust": True} | spec.options
            words = [
                _name(name) if value is True else _options({name: value})
                for name, value in options.items()
                if value is not False
            ]
            return f"rlasso {variable} {controls}" + f", {' '.join(words)}" * bool(words)
        if spec.name in ("reg", "logit"):
            return f"{spec.name} {variable} {controls}"
        return self._pystacked(Call((spec,)), [spec], variable, [controls], False)

    def _pystacked(
        self, call: Call, specs: list[LearnerSpec], variable: str, lists: list[str], opened: bool
    ) -> str:
        shared = len(set(lists)) == 1
        controls = lists[0] if shared else " ".join(dict.fromkeys(" ".join(lists).split()))
        kinds = {"class" if spec.type == "class" or spec.name == "logit" else "reg" for spec in specs}
        if len(kinds) > 1:
            self._gaps["regressors and classifiers in one call"] = None
        methods = "".join(
            f" || {self._method(spec, '' if shared else own)}" for spec, own in zip(specs, lists, strict=True)
        )
        folds = call.folds or self._plan.splitting.inner_folds
        options: dict[str, Any] = {"type": min(kinds)} | ({"folds": folds} if folds != 5 else {})
        if call.finalest not in (None, "nnls1") and len(specs) > 1:
            options["finalest"] = _STATA_FINALESTS.get(call.finalest or "", call.finalest)
        options |= {} if call.pyseed is None else {"pyseed": call.pyseed}
        options |= {"voteweights": call.voteweights[:-1]} if call.voteweights else {}
        if opened and not self._integrated:
            self._gaps["stacking a call's own methods when another equation has other kinds of learner"] = (
                None
            )
        flags = " norandom" * call.norandom + " voting" * bool(call.voteweights)
        return f"pystacked {variable} {controls}{methods} , {_options(options)}{flags}"

    def _method(self, spec: LearnerSpec, controls: str) -> str:
        name, words = {"reg": "ols"}.get(spec.name, spec.name), spec.pipeline
        if spec.type == "class" and name == "ols":
            name = "logit"
            self._gaps["an exact maximum-likelihood logit inside pystacked"] = None
        if spec.type == "class" and name.endswith("cv") and self._plan.strict:
            self._gaps[f"tuning {name} on log loss, where pystacked uses accuracy"] = None
        if name == "logit" and "nostdscaler" not in words:  # After ||, pystacked does not scale it by itself.
            words = (*words, "stdscaler")
        parts = {
            "method": name,
            "opt": _options(spec.options),
            "pipeline": " ".join(words),
            "xvars": controls,
        }
        return " ".join(f"{option}({value})" for option, value in parts.items() if value)

    def _crossfit(self) -> str:
        stacking = self._plan.stacking
        if not stacking and self._integrated:  # Among a call's own methods, this is the least MSE.
            stacking = {"ss": ("singlebest",)}
        if min(len(equation.learners) for equation in self._outline.equations) < 2:
            if "ss" in stacking and any(len(equation.learners) > 1 for equation in self._outline.equations):
                self._gaps["short-stacking when some equation has one learner"] = None
            stacking = {}
        options = ["shortstack"] * ("ss" in stacking) + ["poolstack"] * (
            "ps" in stacking and self._integrated
        )
        options += ["nostdstack"] * (self._integrated and not {"st", "ps"} & set(stacking))
        for kind, option in (("st", "stdfinalest"), ("ss", "ssfinalest"), ("ps", "psfinalest")):
            name = stacking.get(kind, ("nnls1",))[0]
            if name != "nnls1" and (kind == "ss" or self._integrated):
                options.append(f"{option}({_STATA_FINALESTS.get(name, name)})")
        return "ddml crossfit" + f", {' '.join(options)}" * bool(options)

    def _estimate(self) -> list[str]:
        stage, interactive = self._plan.last_stage, MODELS[self._plan.model].interactive
        options = []
        if stage.cluster:
            options.append(f"cluster({_name(stage.cluster[0])})")
        elif stage.vce != "ols":
            options.append(
                f"vce({stage.vce})" if stage.vce in ("hc2", "hc3") and not interactive else "robust"
            )
        if stage.vce == "jackknife" or stage.vce in (("hc2", "hc3") if interactive else ("hc0",)):
            self._gaps[f"vce={stage.vce}"] = None
        if len(stage.cluster) > 1:
            self._gaps["two-way clusters"] = None
        options += ["noconstant"] * (not stage.constant and not interactive) + [stage.effect] * (
            stage.effect != "ate"
        )
        options += [f"trim({stage.trim or 0})"] * (interactive and stage.trim != 0.01)
        numbered = bool(stage.spec and stage.spec.isdecimal())
        options += ["allcombos"] * (stage.allcombos or numbered)
        lines = ["ddml estimate" + f", {' '.join(options)}" * bool(options)]
        spec = stage.spec if numbered or stage.spec in ("ss", "st", "ps", "mse") else None
        if spec != stage.spec or (self._integrated and (numbered or spec == "mse")):
            self._gaps[f"spec={stage.spec} among a call's own methods"] = None
        if spec or stage.rep or stage.aggregate == "mean":
            single = self._plan.splitting.reps == 1 and not self._outline.appended
            rep = stage.rep or (1 if single else "mn" if stage.aggregate == "mean" else "md")
            lines.append(f"ddml estimate,{f' spec({spec})' * bool(spec)} rep({rep}) replay notable")
        return lines
