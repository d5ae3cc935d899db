"""Macros, scalars, `display`, `assert` and `set`."""

from ddml_py.dofile.commands.registry import command
from ddml_py.dofile.display import displayed
from ddml_py.dofile.errors import MAX_TEXT, UNKNOWN, DoFileError, Skipped, Unsupported, check_limit
from ddml_py.dofile.expressions import by_runs, chosen_rows, compiled, evaluate, passing
from ddml_py.dofile.formats import as_macro, counted, formatted
from ddml_py.dofile.macros import assigned, increment
from ddml_py.dofile.paths import file_name
from ddml_py.dofile.session import Session
from ddml_py.dofile.syntax import Call
from ddml_py.dofile.varlists import terms, tidy_list, variable_names
from ddml_py.dofile.words import (
    abbreviates,
    check_name,
    first_word,
    integer,
    matching,
    number,
    numlist,
    partition,
    unquote,
)

_HARMLESS_SETTINGS = [
    "more",
    "linesize",
    "pagesize",
    "matsize",
    "maxvar",
    "memory",
    "mem",
    "scheme",
    "graphics",
    "trace",
    "tracedepth",
    "rmsg",
    "logtype",
    "python_exec",
    "python_userpath",
    "processors",
    "niceness",
    "varabbrev",
    "scrollbufsize",
    "cformat",
    "pformat",
    "sformat",
    "max_memory",
    "httpproxy",
    "timeout1",
    "timeout2",
    "emptycells",
    "showbaselevels",
    "checksum",
    "segmentsize",
    "sortseed",
    "dp",
    "r",
]


@command("LOCal, GLobal", "text")
def define_macro(session: Session, call: Call) -> None:
    if call.name == "local" and call.text.startswith(("++", "--")):
        increment(session, call.text[2:].strip(), call.text[:2])
        return
    name, rest = first_word(call.text)
    if not name:
        raise DoFileError(f"{call.name} needs a name.")
    value = assigned(session, rest)
    check_limit(len(value), MAX_TEXT, "characters in one macro")
    (session.locals if call.name == "local" else session.globals)[name] = value


@command("MAcro drop")
def drop_macros(session: Session, call: Call) -> None:
    for name in matching(call.main, session.globals):
        del session.globals[name]
    for name in matching(call.main.replace("_all", ""), [f"_{name}" for name in session.locals]):
        del session.locals[name[1:]]


@command("tempvar, tempname, tempfile")
def temporary_names(session: Session, call: Call) -> None:
    for name in call.main.split():
        unique = session.temporary_name()
        is_file = call.name == "tempfile"
        session.locals[name] = (session.paths.scratch / f"{unique}.tmp").as_posix() if is_file else unique


@command("unab, fvunab", "text")
def unabbreviate(session: Session, call: Call) -> None:
    name, _, listed = partition(call.text, ":")
    session.locals[check_name(name)] = UNKNOWN
    session.locals[name] = " ".join(term.name for term in terms(session.data, tidy_list(listed)))


@command("numlist", options="sort")
def expand_numbers(session: Session, call: Call) -> None:
    values = numlist(unquote(call.main))
    session.set_returned({"numlist": " ".join(map(as_macro, sorted(values) if call.options else values))})


@command("ds", options="not has()", looks="alpha Varwidth() skip()")
def variable_list(session: Session, call: Call) -> None:
    kind = call.options.get("has", "").split()
    if kind not in ([], ["type", "numeric"], ["type", "string"]):
        raise Unsupported("has() of ds takes 'type numeric' or 'type string' here.")
    data = session.data
    names = variable_names(data, call.main or "_all")
    names = [name for name in names if not kind or data[name].is_text == (kind[1] == "string")]
    if "not" in call.options:
        names = sorted(set(data.variables) - set(names), key=list(data.variables).index)
    session.say("  ".join(names))
    session.set_returned({"varlist": " ".join(names)})


@command("SCAlar, SCAlar DEfine", "text")
def define_scalar(session: Session, call: Call) -> None:
    name, _, expression = partition(call.text, "=")
    compiled(expression)
    if session.rehearsal:
        session.scalars.pop(name, None)
    session.scalars[check_name(name)] = evaluate(session, expression)


@command("SCAlar drop")
def drop_scalars(session: Session, call: Call) -> None:
    for name in matching(call.main, session.scalars):
        del session.scalars[name]


@command("SCAlar List, SCAlar DIr")
def list_scalars(session: Session, call: Call) -> None:
    for name in reversed(matching(call.main or "_all", session.scalars)):
        session.say(f"{name:>10} = {formatted(session.scalars[name], '%10.0g')}")


@command("DIsplay", "text")
def display(session: Session, call: Call) -> None:
    if UNKNOWN not in call.text:
        session.say(*displayed(session, call.text))


@command("assert", "main if in by", "fast Rc0 Null")
def check_assertion(session: Session, call: Call) -> None:
    compiled(call.main)
    if session.data.size:
        rows = chosen_rows(session, call)
        failed = len(rows) - len(passing(session, call.main, rows, by_runs(session, call)))
        tally = f": {counted(failed, 'contradiction')} in {counted(len(rows), 'observation')}"
    else:
        failed, tally = evaluate(session, call.main) == 0, ""
    if failed and "rc0" not in call.options:
        raise DoFileError(f"The assertion is false{tally}.", 9)


@command("CONFirm", options="exact")
def confirm(session: Session, call: Call) -> None:
    *kinds, subject = _confirmed(call.main)
    if kinds == ["file"]:
        session.need_data()
        session.paths.source(file_name(subject))
    elif kinds[-1] == "number":
        _confirm_number(subject, "integer" in kinds)
    elif kinds[0] == "new" and kinds[-1] == "variable":
        for name in subject.split():
            session.data.check_new(name)
    elif kinds[-1] == "variable":
        for name in variable_names(session.data, subject) or [""]:
            variable = session.data[name]
            allowed = ["string" if variable.is_text else "numeric", variable.storage, "variable"]
            if kinds[0] not in allowed or ("exact" in call.options and name not in subject.split()):
                raise DoFileError(f"'{name}' is found where a {' '.join(kinds)} is expected.", 7)
    elif kinds in (["matrix"], ["scalar"]):
        session.need_data()
        if subject not in (session.matrices if kinds == ["matrix"] else session.scalars):
            raise DoFileError(f"{kinds[0].title()} {subject} not found.", 111)
    else:
        raise Unsupported(f"confirm {' '.join(kinds)} is not supported.")


def _confirmed(text: str) -> list[str]:
    """The kind of thing, in full words, and then the thing."""
    first, rest = first_word(text)
    for pattern in ("Variable", "File", "Number", "MATrix", "SCAlar"):
        if abbreviates(first, pattern):
            return [pattern.lower(), rest]
    second, subject = first_word(rest)
    full = {"str": "string", "num": "numeric"}.get(first, first)
    return [full, *(word.lower() for word in ("Variable", "Number") if abbreviates(second, word)), subject]


def _confirm_number(text: str, whole: bool) -> None:
    try:
        (integer if whole else number)(text)
    except DoFileError as error:
        raise DoFileError(error.reason, 7) from None


@command("SEt SEed")
def set_seed(session: Session, call: Call) -> None:
    session.set_seed(integer(call.main))


@command("SEt OBs")
def set_observations(session: Session, call: Call) -> None:
    size = integer(call.main)
    data = session.fresh_data()
    if size < data.size:
        raise DoFileError(f"set obs cannot go below the present {data.size} observations.")
    session.say(f"Number of observations (_N) was {data.size:,}, now {size:,}.")
    data.extend(size - data.size)


@command("SEt", options="PERManently")
def set_other(session: Session, call: Call) -> None:
    setting, value = first_word(call.main)
    if setting == "type" and value in ("float", "double"):
        session.default_storage = value
    elif setting in _HARMLESS_SETTINGS or (setting, value) in (
        ("rng", "default"),
        ("rng", "mt64"),
        ("level", "95"),
    ):
        raise Skipped(f"set {setting} changes no result here.")
    else:
        raise Unsupported(f"set {call.main} is not supported, and it could change a result.")


@command("VERSion", options="user")
def version(session: Session, call: Call) -> None:
    # Inside a program, `version` leaves the generator alone.
    if call.main and len(session.activations) == 1:
        session.old_generator = number(call.main) < 14


@command("cd, chdir", "text")
def change_folder(session: Session, call: Call) -> None:
    if not session.paths.change_folder(unquote(call.text).replace("\\", "/")):
        raise Skipped("that folder is not on this computer. Files are looked up by name instead.")
    session.say(str(session.paths.folder))


@command("mkdir", options="public")
def make_folder(session: Session, call: Call) -> None:
    folder = session.paths.absolute(file_name(call.main))
    if session.paths.sandboxed or not session.paths.is_here(file_name(call.main)):
        raise Skipped("the folder is not made.")
    session.need_data()
    if folder.exists():
        raise DoFileError(f"The folder {folder} already exists.", 693)
    folder.mkdir()
