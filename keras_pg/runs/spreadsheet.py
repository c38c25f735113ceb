"""CSV as spreadsheets open it, and as they save it again."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

DELIMITERS = ",;\t|"
LINES_ABOVE_A_HEADER = 20
FORMULA_STARTS = tuple("=+-@\t\r")
# By decimal mark: thousands are grouped by the other mark, a space or an apostrophe.
NUMBERS = {
    mark: re.compile(
        rf"([+-]?(?:[1-9]\d{{0,2}}(?:[{other}\s'’]\d{{3}})+|\d*))"
        rf"(?:[{mark}](\d*))?([eE][+-]?\d+)?\s*(%?)"
    )
    for mark, other in (".,", ",.")
}


def line(cells: Iterable[Any]) -> str:
    """A row in which no text can run as a formula."""
    text = io.StringIO()
    csv.writer(text).writerow(f"'{cell}" if _looks_like_a_formula(cell) else cell for cell in cells)
    return text.getvalue().removesuffix("\r\n") + "\n"


def records(lines: Iterable[str], delimiter: str = ",") -> Iterator[list[str]]:
    """Reads back what `line` wrote."""
    for cells in csv.reader(lines, delimiter=delimiter):
        yield [cell.removeprefix("'") if _looks_like_a_formula(cell) else cell for cell in cells]


def delimiter_of(text: str, names: Collection[str]) -> str:
    """The one under which a line near the top holds the most of a header's `names`."""

    def found(delimiter: str) -> int:
        top = islice(records(io.StringIO(text, newline=""), delimiter), LINES_ABOVE_A_HEADER)
        with suppress(csv.Error):
            return max((sum(c.strip().lower() in names for c in row) for row in top), default=0)
        return 0

    return max(DELIMITERS, key=found)


def decimal_marks(cells: Collection[str]) -> str:
    """The mark under which more of the cells are numbers, or both if they do not tell."""
    counts = {mark: sum(_number(cell, mark) is not None for cell in cells) for mark in NUMBERS}
    return "".join(mark for mark in NUMBERS if counts[mark] == max(counts.values()))


def number(cell: str, marks: str) -> float | None:
    """None for text, and for a cell such as 1.234 whose value depends on an unknown mark."""
    readings = {_number(cell, mark) for mark in marks} - {None}
    if readings:
        return readings.pop() if len(readings) == 1 else None
    with suppress(ValueError):
        return float(cell)  # nan and inf, or a row that was added after the file was saved
    return None


def _number(cell: str, mark: str) -> float | None:
    match = NUMBERS[mark].fullmatch(cell.strip().replace("−", "-"))
    if match:
        whole, fraction, exponent, percent = match.groups("")
        digits = re.sub(r"[^\d+-]", "", whole)
        with suppress(ValueError):
            return float(f"{digits}.{fraction}{exponent}") / (100 if percent else 1)
    return None


def _looks_like_a_formula(cell: Any) -> bool:
    """Also true behind apostrophes, so that adding one can always be undone."""
    if not isinstance(cell, str) or not cell.lstrip("' ").startswith(FORMULA_STARTS):
        return False
    with suppress(ValueError):
        float(cell.lstrip("'"))
        return False
    return True
