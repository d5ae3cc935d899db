"""A list of terms as a matrix of numbers."""

import itertools
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ddml_py.arrays import FloatArray, IntArray
from ddml_py.data.groups import Group, level_text
from ddml_py.errors import FormulaError
from ddml_py.formula.layout import TermLayout, is_coded, lay_out
from ddml_py.formula.python import Program
from ddml_py.formula.recipe import Recipe
from ddml_py.formula.terms import Identity, Term
from ddml_py.formula.values import Values

MAX_BUILT_VALUES = 1_000_000_000
"""Values in the columns that factors and products add to a list: 8 GB."""

# Smaller matrices are copied, which costs little and leaves them writable.
_SHARED_VALUES = 500_000
# Rows of a matrix in row order that are turned at a time, so that they stay in the cache.
_TURNED_VALUES = 32_768


@dataclass(frozen=True, eq=False)
class Block:
    names: tuple[str, ...]
    values: FloatArray
    """In column order. Never write to it: a large one is the caller's own memory."""
    terms: tuple[Term, ...]
    term_of: IntArray
    """For each column, the position of its term."""
    factors: tuple[Group, ...] = ()
    """The levels of each term that has a factor, under the term's name."""
    recipe: Recipe = field(default_factory=Recipe)
    programs: dict[str, Program] = field(default_factory=dict)
    """The Python term behind each name that one gives, for `rebuild`."""
    room: FloatArray | None = None
    """`values` and then as many columns again, which take no memory until they are written."""

    def base_level(self, term: int) -> str:
        """The name of the level that a factor's dummies leave out; empty for any other term."""
        variable, *others = self.terms[term].variables
        own = (self.recipe.products.get(self.names[at], ()) for at in np.flatnonzero(self.term_of == term))
        used = {piece[2] for pieces in own for piece in pieces if piece[0] == "level"}
        left = [level for level in self.recipe.levels.get(variable, ()) if level not in used]
        return f"{left[0]}.{variable}" if used and len(left) == 1 and not others else ""


def build_block(
    terms: Sequence[Term], values: Values, margins: Container[Identity], roomy: bool = False
) -> Block:
    """The terms' columns in order, then an indicator for each variable that was filled."""
    layouts = _layouts(terms, values, margins)
    names = [term.name for term in terms]
    widths = np.ones(len(terms), dtype=np.int64)
    if layouts:
        widths[list(layouts)] = [len(layout.names) for layout in layouts.values()]
        names = [n for at, name in enumerate(names) for n in (layouts[at].names if at in layouts else [name])]
    used = dict.fromkeys(name for term in terms for name in term.variables) if values.fill else {}
    filled = [name for name in used if values.missing(name).any()]
    indicators = [Term(f"missing({name})", (name,), ()) for name in filled]
    matrix, room = None if layouts or filled else _shared(names, values), None
    if matrix is None:
        matrix = np.zeros((values.nobs, (len(names) + len(filled)) * (1 + roomy)), order="F")
        if roomy:
            matrix, room = matrix[:, : len(names) + len(filled)], matrix
        _write(matrix, terms, layouts, values)
        _write_filled(matrix, terms, widths, filled, values)
    term_of = np.repeat(np.arange(len(terms) + len(filled)), [*widths.tolist(), *[1] * len(filled)] or 0)
    names += [term.name for term in indicators]
    run = (program for layout in layouts.values() for program, _ in layout.computed.values())
    programs = {name: program for program in run for name in program.names}
    factors, recipe = _factors(layouts, values), _recipe(layouts, indicators, values)
    return Block(tuple(names), matrix, (*terms, *indicators), term_of, factors, recipe, programs, room)


def _layouts(terms: Sequence[Term], values: Values, margins: Container[Identity]) -> dict[int, TermLayout]:
    layouts = {}
    built = [at for at, term in enumerate(terms) if not term.plain]
    width = sum(not any(part.factor for part in terms[at].parts) for at in built)
    for at in built:
        layouts[at] = layout = lay_out(terms[at], values, margins)
        width += 0 if layout.cells is None else len(layout.names)
        if width * values.nobs > MAX_BUILT_VALUES:
            raise FormulaError(
                f"With {terms[at].name}, the factors and products make {width:,} or more columns of "
                f"{values.nobs:,} rows, past the limit of {MAX_BUILT_VALUES:,} values. Use fewer products, "
                "or absorb large factors as fixed effects."
            )
    return layouts


def _shared(names: list[str], values: Values) -> FloatArray | None:
    """What pandas hands out, if it has the right form and is a copy already, or guarded against edits."""
    if len(names) * values.nobs < _SHARED_VALUES or not isinstance(values.rows, slice):
        return None
    slab = next(values.columns.slabs(names))
    whole = slab.shape[1] == len(names) > 1 and slab.dtype == np.float64 and slab.flags.f_contiguous
    if not whole:
        return None
    exposed = slab.flags.writeable and np.may_share_memory(slab, values.columns.stored(names[0]))
    return None if exposed else slab


def _write(matrix: FloatArray, terms: Sequence[Term], layouts: dict[int, TermLayout], values: Values) -> None:
    first = 0
    for built, positions in itertools.groupby(range(len(terms)), layouts.__contains__):
        if built:
            for layout in (layouts[at] for at in positions):
                layout.write(matrix[:, first : first + len(layout.names)], values)
                first += len(layout.names)
            continue
        for slab in values.columns.slabs([terms[at].name for at in positions]):
            _copy_rows(slab, matrix[:, first : first + slab.shape[1]], values)
            first += slab.shape[1]


def _copy_rows(slab: np.ndarray, out: FloatArray, values: Values) -> None:
    rows = values.rows
    if not slab.flags.f_contiguous and slab.shape[1] > 1:
        step = max(_TURNED_VALUES // slab.shape[1], 64)
        for start in range(0, len(out), step):
            part = slice(start, start + step)
            out[part] = slab[part if isinstance(rows, slice) else rows[part]]
    elif isinstance(rows, slice):
        out[:] = slab
    else:
        step = max(_TURNED_VALUES // len(out), 1)
        for start in range(0, slab.shape[1], step):
            out.T[start : start + step] = slab.T[start : start + step].take(rows, axis=1)


def _write_filled(
    matrix: FloatArray, terms: Sequence[Term], widths: IntArray, filled: list[str], values: Values
) -> None:
    if not filled:
        return
    ends, lacking = np.cumsum(widths), set(filled)
    for term, end in zip(terms, ends, strict=True):
        if term.plain and term.name in lacking:
            matrix[:, end - 1] = values.numbers(term.name)
    for at, name in enumerate(filled, start=ends[-1]):
        matrix[:, at] = values.missing(name)


def _recipe(layouts: dict[int, TermLayout], indicators: list[Term], values: Values) -> Recipe:
    products = {n: p for layout in layouts.values() for n, p in zip(layout.names, layout.pieces, strict=True)}
    products |= {term.name: (("missing", term.variables[0], ""),) for term in indicators}
    factors = {
        part.variable: part for layout in layouts.values() for part in layout.term.parts if part.factor
    }
    levels = {name: tuple(map(level_text, values.factor(part).levels)) for name, part in factors.items()}
    return Recipe(
        products, levels, {term.variables[0]: values.stand_in(term.variables[0]) for term in indicators}
    )


def _factors(layouts: dict[int, TermLayout], values: Values) -> tuple[Group, ...]:
    factors = []
    for layout in layouts.values():
        if layout.cells is not None:
            factors.append(layout.cells)
        elif coded := [part for part in layout.term.parts if is_coded(part)]:
            factors.append(replace(values.factor(coded[0]), name=layout.term.name))
    return tuple(factors)
