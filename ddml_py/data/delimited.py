"""Tables as people save them in text files and spreadsheets: finding the separator and the header."""

import codecs
import csv
import io
import itertools
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import IO, Any

import pandas as pd

from ddml_py.data.cells import MISSING, decimal_mark, is_number, tidy
from ddml_py.data.checks import listing
from ddml_py.errors import DataError, OptionError, check_choice, import_extra

SAMPLED_LINES = 200
SAMPLED_CELLS = 5_000

# On a tie the earlier wins, since a comma or a space may belong to a value.
_SEPARATORS = ("\t", ";", "|", ",", " ")
# Before 3.1, pandas misreads the last bit of many numbers unless asked; since, it warns if asked.
_PANDAS = tuple(int(number) for number in pd.__version__.split(".")[:2])
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}

Rows = list[list[str]]


@dataclass(frozen=True)
class TextOptions:
    separator: str | None
    decimal: str | None
    encoding: str
    float32: bool

    def __post_init__(self) -> None:
        if self.separator is not None and not (isinstance(self.separator, str) and len(self.separator) == 1):
            raise OptionError(f"separator={self.separator!r} must be one character.")
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        try:
            codecs.lookup(self.encoding)
        except (LookupError, TypeError):
            raise OptionError(f"encoding={self.encoding!r} is not the name of an encoding.") from None


def read_delimited(file: IO[bytes], options: TextOptions) -> pd.DataFrame:
    encoding = "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding
    try:
        with io.TextIOWrapper(file, encoding=encoding) as text:
            return _read_text(text, options)
    except UnicodeError as error:
        raise DataError(
            f"it is not {options.encoding} text. Save it as UTF-8, or name its encoding, as in "
            "read(..., encoding='cp1252') or 'utf-16'."
        ) from error


def read_sheet(file: IO[bytes], sheet: str | int | None, options: TextOptions) -> pd.DataFrame:
    import_extra("openpyxl", "excel")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles, not values.
        with pd.ExcelFile(file, engine="openpyxl") as book:
            cells = _pick_sheet(book, sheet)
    rows = cells.head(SAMPLED_LINES).fillna("").astype(str).map(str.strip).to_numpy().tolist()
    at, names = _header(rows, cells.shape[1])
    body = cells.iloc[at + 1 :].reset_index(drop=True).infer_objects()
    return tidy(body, names, options.decimal, options.float32)


def _pick_sheet(book: pd.ExcelFile, sheet: str | int | None) -> pd.DataFrame:
    names = book.sheet_names
    if sheet is not None and sheet not in (*names, *range(len(names))):
        raise DataError(f"it has no sheet {sheet!r}. Its sheets are {listing(names)}.")
    settings: dict[str, Any] = {"header": None, "dtype": object, "keep_default_na": False, "na_values": [""]}
    sheets = {name: book.parse(name, **settings) for name in (names if sheet is None else [sheet])}
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    # A sheet of notes has one column, and so is no rival to a table.
    tables = {name: cells for name, cells in filled.items() if cells.notna().any().sum() > 1} or filled
    if len(tables) > 1:
        raise DataError(
            f"it has several sheets: {listing(list(tables))}. "
            f"Pick one, as in read(..., sheet={next(iter(tables))!r})."
        )
    return next(iter(tables.values()), pd.DataFrame())


def _read_text(text: IO[str], options: TextOptions) -> pd.DataFrame:
    lines = list(itertools.islice(iter(text.readline, ""), SAMPLED_LINES))
    if any("\0" in line for line in lines):
        raise UnicodeError
    separator = options.separator or _separator(lines)
    rows, ends = _split(lines, separator)
    width = _usual_width(rows)[0]
    at, names = _header(rows, width)
    body = [row for row in rows[at + 1 :] if any(row)]
    if len(names) < width:  # R names no column for its row names; others end each row with a separator.
        names = ["", *names] if any(row[width - 1 :] > [""] for row in body) else [*names, ""]
    decimal = options.decimal or decimal_mark(itertools.islice(itertools.chain(*body), SAMPLED_CELLS))
    text.seek(0)
    for _ in range(ends[at]):
        text.readline()
    cells = _parse(text, separator, len(names), decimal, ends[at])
    return tidy(cells, names, decimal, options.float32)


def _parse(text: IO[str], separator: str, width: int, decimal: str | None, skipped: int) -> pd.DataFrame:
    """The rows below the header. One spare column takes the cell after a separator that ends a row."""
    try:
        cells = pd.read_csv(
            text,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(width + 1),
            decimal=decimal or ".",
            skipinitialspace=True,
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,
            **_EXACT,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise _too_long(f"line {int(found[1]) + skipped}", width) from error
        raise DataError("a quotation mark opens a value and never closes it.") from error
    spare = cells.pop(width).notna().to_numpy()
    if spare.any() or not isinstance(cells.index, pd.RangeIndex):
        raise _too_long(f"data row {spare.argmax() + 1}", width)
    return cells


def _too_long(place: str, width: int) -> DataError:
    return DataError(
        f"{place} has more values than the header's {width} names. "
        "A value that holds the separator, such as a decimal comma, needs quotation marks."
    )


def _split(lines: list[str], separator: str) -> tuple[Rows, list[int]]:
    """The cells of each record, and how many lines have passed by its end."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
    except csv.Error:  # Under the wrong separator, a long line is one cell that is too long.
        return [], []
    return rows, ends


def _usual_width(rows: Rows) -> tuple[int, float]:
    """The commonest number of cells in a row, and the share of rows that have it."""
    counts = Counter(len(row) for row in rows if any(row))
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width] / max(counts.total(), 1)


def _separator(lines: list[str]) -> str:
    """The first that cuts most lines alike, or else the one that comes nearest."""
    shares = {}
    for separator in _SEPARATORS:
        width, share = _usual_width(_split(lines, separator)[0])
        if width > 1:
            if share > 0.5:
                return separator
            shares[separator] = share
    return max(shares, key=shares.__getitem__, default=",")


def _header(rows: Rows, width: int) -> tuple[int, list[str]]:
    """The first row that names most columns, which a title above it does not."""
    used = len({at for row in rows for at, cell in enumerate(row[:width]) if cell})
    for at, row in enumerate(rows):
        named = [cell for cell in row if cell]
        row_names = used == len(row) == 2 and not row[0] and bool(named)
        if (2 * len(named) > used or row_names) and len(row) >= width - 1:
            if _is_data(named):
                raise DataError(f"row {at + 1} holds values, not names: {listing(named)}. Add a header row.")
            return at, [" ".join(cell.split()) for cell in row]
    raise DataError("no row names the columns." if used else "it is empty.")


def _is_data(cells: list[str]) -> bool:
    """Whether a row has numbers that are no run of years or positions."""
    numbers = [cell for cell in cells if is_number(cell)]
    if not all(number.isdecimal() for number in numbers):
        return True
    rising = all(int(one) < int(other) for one, other in itertools.pairwise(numbers))
    return not rising and 2 * len(numbers) >= len(cells)
