"""metrics.csv: a row per logged step, and a column per tag, the built-in ones first."""

import csv
import io
import logging
import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from keras_pg.runs import spreadsheet
from keras_pg.runs.files import Damaged, keep_aside, naming, replacing

TAGS = (
    "episode/return",
    "episode/length",
    "episode/success_rate",
    "evaluation/return",
    "evaluation/length",
    "evaluation/success_rate",
    "loss/policy",
    "loss/value",
    "policy/std",
    "policy/entropy",
    "policy/kl",
    "policy/learning_rate",
    "policy/staleness",
    "critic/explained_variance",
    "speed/steps_per_second",
    "speed/seconds",
)
BUILT_IN = ("step", *TAGS)
SCORE = "evaluation/return"
# What a user typed in another encoding is written back byte for byte.
ENCODING, FOREIGN_BYTES = "utf-8-sig", "surrogateescape"

Row = dict[str, float]
Cells = Mapping[str, float | str]


@dataclass
class Sheet:
    columns: list[str] = field(default_factory=lambda: list(BUILT_IN))
    rows: list[tuple[int, Cells]] = field(default_factory=list)
    stray_lines: list[int] = field(default_factory=list)  # titles, totals and damage


def read_rows(path: Path) -> list[Row]:
    """Each row's `step` and the tags that it has a number for."""
    try:
        sheet = _read(path)
    except Damaged as error:
        raise Damaged(f"{error} Save it again as UTF-8 CSV, or move it away.") from None
    texts = [
        f"{cells[tag]!r:.40} as {tag} at step {step:,}"
        for step, cells in sheet.rows
        for tag in TAGS
        if isinstance(cells.get(tag), str)
    ]
    if skipped := [f"line {number}" for number in sheet.stray_lines] + texts:
        more = f" and {len(skipped) - 1:,} more" if skipped[1:] else ""
        logging.getLogger("keras_pg").warning(
            f"{path}: skipped {skipped[0]}{more}, which could not be read as numbers."
        )
    return [
        {"step": float(step)} | {tag: v for tag, v in cells.items() if not isinstance(v, str)}
        for step, cells in sheet.rows
    ]


def curve(rows: list[Row], tag: str) -> tuple[list[float], list[float]]:
    return [row["step"] for row in rows if tag in row], [row[tag] for row in rows if tag in row]


def rewind(path: Path, step: int) -> None:
    """Starts the file, keeping any rows up to `step`."""
    _rewrite(path, step, ())


def append(path: Path, step: int, values: Cells) -> None:
    """A tag that is new becomes a column."""
    cells = {
        "logged/step" if tag == "step" else tag: v if isinstance(v, str) else float(f"{v:.9g}")
        for tag, v in values.items()
    }
    columns = _columns_if_appendable(path)
    if not columns or cells.keys() - columns:
        columns = _rewrite(path, math.inf, cells)
    with naming(path), path.open("ab") as file:
        file.write(_line(columns, step, cells).encode(errors=FOREIGN_BYTES))


def _columns_if_appendable(path: Path) -> list[str]:
    """Nothing if the file was cut short, or saved in another form while the run went on."""
    with (
        suppress(OSError, csv.Error),
        path.open(encoding=ENCODING, errors=FOREIGN_BYTES, newline="") as file,
    ):
        columns = next(spreadsheet.records(file), [])
        file.buffer.seek(-1, os.SEEK_END)  # type: ignore[attr-defined]
        if tuple(columns[: len(BUILT_IN)]) == BUILT_IN and file.buffer.read() == b"\n":
            return columns
    return []


def _rewrite(path: Path, last_step: float, new_tags: Iterable[str]) -> list[str]:
    try:
        sheet = _read(path)
    except Damaged as error:
        keep_aside(path, str(error))
        sheet = Sheet()
    undone = (cell for step, cells in sheet.rows if step > last_step for cell in cells.values())
    if sheet.stray_lines:
        keep_aside(path, f"Line {sheet.stray_lines[0]} of {path} is not a step's row.", copy=True)
    elif any(isinstance(cell, str) for cell in undone):
        keep_aside(path, f"{path} holds text in rows after the checkpoint.", copy=True)
    columns = list(dict.fromkeys((*BUILT_IN, *sheet.columns, *new_tags)))
    kept = (_line(columns, step, cells) for step, cells in sheet.rows if step <= last_step)
    with replacing(path) as file:
        file.write("".join([spreadsheet.line(columns), *kept]).encode(errors=FOREIGN_BYTES))
    return columns


def _line(columns: list[str], step: float, cells: Cells) -> str:
    values = (cells.get(tag, "") for tag in columns[1:])
    texts = (v if isinstance(v, str) else repr(v).removesuffix(".0") for v in values)
    return spreadsheet.line((int(step), *texts))


def _read(path: Path) -> Sheet:
    try:
        text = path.read_bytes().decode(ENCODING, FOREIGN_BYTES)
        return _parse(text) if text.strip() else Sheet()
    except FileNotFoundError:
        return Sheet()
    except OSError as error:
        raise Damaged(f"Cannot read {path}: {error.strerror}.") from None
    except csv.Error as error:
        raise Damaged(f"Cannot read {path}: {error}.") from None


def _parse(text: str) -> Sheet:
    delimiter = spreadsheet.delimiter_of(text, BUILT_IN)
    lines = list(enumerate(spreadsheet.records(io.StringIO(text, newline=""), delimiter), 1))
    lines = [(number, cells) for number, cells in lines if "".join(cells).strip()]
    headers = (i for i, (_, cells) in enumerate(lines) if "step" in map(_plain, cells))
    if (top := next(headers, None)) is None:
        raise csv.Error("it has no column called step")
    header, body = lines[top][1], lines[top + 1 :]
    ours = text.startswith(",".join(BUILT_IN)) and "\r\n" not in text
    if ours and body and not text.endswith("\n") and len(body[-1][1]) < len(header):
        body.pop()  # the half line of a run that was killed
    marks = spreadsheet.decimal_marks({cell for _, cells in body for cell in cells})
    marks = "." if delimiter == "," and "." in marks else marks
    names = _column_names(header)
    sheet = Sheet(stray_lines=[n for n, cells in lines[:top] if not cells[0].startswith("sep=")])
    for number, cells in body:
        row = {n: _value(c, marks) for n, c in zip(names, cells, strict=False) if c.strip()}
        step = row.pop("step", None)
        # A stray quotation mark swallows the lines after it into one cell.
        swallowed = any("\n" in str(row.get(tag)) for tag in TAGS)
        overlong = "".join(cells[len(names) :]).strip()
        if isinstance(step, float) and step.is_integer() and not (overlong or swallowed):
            sheet.rows.append((int(step), row))
        else:
            sheet.stray_lines.append(number)
    sheet.rows.sort(key=lambda row: row[0])
    used = {name for _, row in sheet.rows for name in row}
    sheet.columns = [n for n, cell in zip(names, header, strict=True) if cell.strip() or n in used]
    return sheet


def _column_names(header: list[str]) -> list[str]:
    """Built-in names are restored, and repeated ones are told apart."""
    padded = not any(cell.lower() in TAGS for cell in header)
    names: list[str] = []
    for cell in header:
        name = cell.strip() if padded else cell
        if _plain(name) in BUILT_IN and _plain(name) not in header:
            name = _plain(name)
        while name in names:
            name += " (again)"
        names.append(name)
    return names


def _plain(name: str) -> str:
    return name.strip().lower()


def _value(cell: str, marks: str) -> float | str:
    number = spreadsheet.number(cell, marks)
    return cell if number is None else number
