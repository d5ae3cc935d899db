"""Variable lists: sums, removals and products of items.

list     = crossing, joined by "+", " - " or spaces
crossing = product, joined by "*"
product  = power, joined by "#", "##" or ":"
power    = operand, and perhaps "**" and a whole number
operand  = perhaps a prefix such as "i.", then "(" list ")" or an item
"""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable

import pandas as pd

from ddml_py.data.columns import Columns
from ddml_py.errors import FormulaError
from ddml_py.formula.items import ItemReader, Reading
from ddml_py.formula.names import ColumnNames
from ddml_py.formula.source import SourceText
from ddml_py.formula.terms import Term, distinct, formula_product, make_term, stata_product

MAX_TERMS = 500_000
MAX_PARTS = 16

_CONSTANT = re.compile(r"[01](?![^\s+)])")
_CROSS = re.compile(r"\s+\*\s+|\*(?!\*)")
_TIMES = re.compile(r"\s*(##|#|:)\s*")
_TIMES_IN_GROUPS = re.compile(r"\s*(##|#|:|\^)\s*")
_POWER = re.compile(r"\s*(?:\*\*|\^)\s*(\d{1,9})(?![\w.])")
_SPACE = re.compile(r"\s*")
_SIGN = re.compile(r"([+-])\s*")
_ITEM_END = re.compile(r"[\s+)-]|$")

Items = str | Iterable[str | Term]


def expand(
    items: Items, frame: pd.DataFrame, python_terms: bool = False, stata: bool = False
) -> tuple[Term, ...]:
    """The terms of a list, given as text or as a sequence of names, in the order typed."""
    columns = Columns(frame)
    return read_list(items, columns, ColumnNames(columns), Reading(python_terms, stata))


def read_list(
    items: Items | SourceText, columns: Columns, names: ColumnNames, reading: Reading
) -> tuple[Term, ...]:
    if isinstance(items, str | SourceText):
        items = [items]  # type: ignore[list-item]
    elif not isinstance(items, Iterable) or isinstance(items, pd.DataFrame):
        raise FormulaError(f"A list of variables is text or a list of names, not a {type(items).__name__}.")
    terms: list[Term] = []
    for item in items:
        if isinstance(item, Term):
            terms.append(item)
        elif not isinstance(item, str | SourceText) and str(item) not in names.position:
            raise FormulaError(f"Expected names of columns, not values such as {item}. Add them to the data.")
        else:
            source = item if isinstance(item, SourceText) else SourceText(str(item))
            terms += _ListReader(source, columns, names, reading).whole()
    return tuple(terms)


class _ListReader(ItemReader):
    depth = 0
    products = 0
    crossed = False

    def whole(self) -> list[Term]:
        if self.text in self.names.position and self.text:
            return [self.term(self.text)]
        terms = self._list()
        if self.at < len(self.text):
            raise self.unexpected()
        return terms

    def _list(self) -> list[Term]:
        terms: list[Term] = []
        seen: set[object] = set()
        outer, self.listed = self.listed, seen
        while self.take(_SPACE) and self.at < len(self.text) and self.text[self.at] != ")":
            signed = self.text[self.at] in "+-" and not self.names.exact(self.text, self.at)
            sign = self.take(_SIGN) if signed else None
            removing = sign is not None and sign[1] == "-"
            if self._constant(removing):
                continue
            start, self.crossed = self.at, False
            self.listed = set() if removing else seen
            found = self._crossing()
            if not _ITEM_END.match(self.text, self.at) and not self.reading.stata:
                raise self.unexpected()
            if removing:
                terms = self._without(terms, found, start)
                seen = {term.key for term in terms}
            else:
                self._add(terms, found, seen)
                self._check_count(len(terms), start)
        self.listed = outer
        return terms

    def _add(self, terms: list[Term], found: list[Term], seen: set[object]) -> None:
        """As in Stata, a variable typed twice stays twice, and other terms count once."""
        for term in found:
            if (key := term.key) not in seen or (term.plain and not self.crossed):
                terms.append(term)
                seen.add(key)

    def _without(self, terms: list[Term], removed: list[Term], start: int) -> list[Term]:
        keys = {term.key for term in removed}
        kept = [term for term in terms if term.key not in keys]
        if len(kept) == len(terms):
            item = self.text[start : self.at]
            raise self.error(
                f"'- {item}' removes nothing, as it is not listed before. A range has no spaces: a-b.", start
            )
        return kept

    def _constant(self, removing: bool) -> bool:
        start = self.at
        if not (digit := _CONSTANT.match(self.text, start)) or self.names.exact(self.text, start):
            return False
        self.at = digit.end()
        if removing or digit[0] == "0":
            raise self.error(
                "Remove the constant by an option: constant=False in ddml, noconstant=True elsewhere.",
                start,
            )
        return True

    def _crossing(self) -> list[Term]:
        start = self.at
        if name := self.names.alone(self.text, start):
            self.at += len(name)
            return [self.term(name)]
        terms = self._product()
        while not self.reading.stata and self.take(_CROSS):
            right = self._product()
            terms = distinct([*terms, *right, *self._multiply(terms, right, formula_product, start)])
            self.crossed = True
        return terms

    def _product(self) -> list[Term]:
        start = self.at
        terms = self._power()
        while sign := self.take(_TIMES_IN_GROUPS if self.reading.bare == "factor" else _TIMES):
            right = self._power()
            if sign[1] == ":":
                self._refuse_idle_square(terms == right and len(terms) == 1, terms, start)
                terms = distinct(self._multiply(terms, right, formula_product, start))
                continue
            terms, right = _bare_as_factors(terms), _bare_as_factors(right)
            products = self._multiply(terms, right, stata_product, start)
            terms = distinct([*terms, *right, *products] if sign[1] == "##" else products)
        return terms

    def _power(self) -> list[Term]:
        start = self.at
        terms = base = self._operand()
        if power := self.take(_POWER):
            self._refuse_idle_square(len(base) == 1, base, start)
            if int(power[1]) < 1:
                raise self.error("A power must be 1 or more.", start)
            order = min(int(power[1]), len(base))
            self._check_count(
                sum(math.comb(len(base), k + 1) for k in range(min(order, MAX_PARTS + 1))), start
            )
            chosen = (c for size in range(1, order + 1) for c in itertools.combinations(base, size))
            terms = distinct(functools.reduce(formula_product, terms) for terms in chosen)
            self._check_parts(terms, start)
            self.crossed = True
        return terms

    def _operand(self) -> list[Term]:
        start = self.at
        prefix = self.prefix()
        if self.text.startswith("(", self.at) and not self.names.exact(self.text, self.at):
            terms = self._bracket()
        else:
            terms = self.item()
        if prefix is None:
            return terms
        self._check_count(len(terms) * len(prefix.levels), start)
        return self.marked(terms, prefix, start)

    def _bracket(self) -> list[Term]:
        start = self.at
        self.depth += 1
        self.source.check_nesting(self.depth, start)
        self.at += 1
        terms = self._list()
        if self.at == len(self.text):
            raise self.source.error("This '(' is never closed.", start)
        self.at += 1
        self.depth -= 1
        return terms

    def _multiply(
        self, left: list[Term], right: list[Term], product: Callable[[Term, Term], Term], start: int
    ) -> list[Term]:
        self.products += len(left) * len(right)
        self._check_count(self.products, start)
        terms = [product(one, other) for one in left for other in right]
        self._check_parts(terms, start)
        return terms

    def _check_parts(self, terms: list[Term], start: int) -> None:
        if any(len(term.parts) > MAX_PARTS for term in terms):
            raise self.error(f"A product has more than {MAX_PARTS} variables, which is the limit.", start)

    def _check_count(self, count: int, start: int) -> None:
        if count > MAX_TERMS:
            raise self.error(f"This makes {count:,} terms, and the limit is {MAX_TERMS:,}.", start)

    def _refuse_idle_square(self, idle: bool, terms: list[Term], start: int) -> None:
        if idle:
            name = terms[0].name
            raise self.error(
                f"In a formula, '{self.text[start : self.at]}' would mean only {name}. "
                f"For its square write c.{name}#c.{name} or {{{name}**2}}.",
                start,
            )


def _bare_as_factors(terms: list[Term]) -> list[Term]:
    """Beside `#`, Stata takes a variable without a prefix as a factor."""
    return [
        make_term([term.parts[0]._replace(marker="i")]) if term.plain and not term.parts[0].marker else term
        for term in terms
    ]
