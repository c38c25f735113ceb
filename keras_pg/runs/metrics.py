"""metrics.csv: a row per logged step, a column per tag."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from keras_pg.runs.files import write_text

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
Row = dict[str, float]


def read_rows(path: Path) -> list[Row]:
    """Each row's `step` and the tags that it has a value for."""
    text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
    whole_lines = text[: text.rfind("\n") + 1]  # a killed run may have left half a line
    return [
        {tag: float(row[tag]) for tag in ("step", *TAGS) if row.get(tag)}
        for row in csv.DictReader(io.StringIO(whole_lines))
        if row.get("step")
    ]


def curve(rows: list[Row], tag: str) -> tuple[list[float], list[float]]:
    return [row["step"] for row in rows if tag in row], [row[tag] for row in rows if tag in row]


def line(step: float, values: Mapping[str, float]) -> str:
    cells = (f"{values[tag]:.9g}" if tag in values else "" for tag in TAGS)
    return ",".join((str(int(step)), *cells)) + "\n"


def rewind(path: Path, step: int) -> None:
    """Starts the file, keeping any rows up to `step`."""
    kept = [line(row["step"], row) for row in read_rows(path) if row["step"] <= step]
    write_text(path, "".join([",".join(("step", *TAGS)) + "\n", *kept]))


def append(path: Path, step: int, values: Mapping[str, float]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(line(step, values))
