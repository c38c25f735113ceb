"""Writes settings.md from `Config` and the table of algorithms."""

from collections.abc import Mapping
from pathlib import Path

from keras_pg.algorithms import ALGORITHMS
from keras_pg.cli.flags import choices_of, default_of
from keras_pg.settings.config import Config
from keras_pg.settings.layering import flag
from keras_pg.training.choices import SHORT_WITH_MEMORY, WITH_MEMORY, WITH_PICTURES

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

<!-- Written by generate_settings.py. -->

Each setting is a flag, a key of a `--config` file (`learning_rate = 1e-3`), and an argument of
`keras_pg.train` and `keras_pg.Config`. Later layers win:

1. the general defaults below;
2. where no preset applies, those that follow from the task (see the end);
3. the algorithm's defaults;
4. the preset for the environment and algorithm, in `keras_pg/settings/presets/`;
5. `--config`, a UTF-8 TOML file, with or without a byte-order mark;
6. flags.

A count may be written `2e6` or `2_000_000`. `--no-` turns a switch off, as in `--no-video`.
A layer that sets `hidden_sizes` or `minibatches` sets the critic's too, unless it also names those.
With another `--algo` than a file's, the file's rates and ways of stepping are left out.
Paths in a file are relative to the current folder; put Windows paths in single quotes.
"""
SUITED = """
## Defaults that follow from the task

| With | Defaults |
|---|---|
| fewer than 1M steps | both rates times √(1M / steps), up to 3.3 times |
| `--memory gru` | {memory}, `epochs` 4 |
| that, and fewer than 1M steps | {short}; more epochs and minibatches; a lower γ |
| a picture | {pictures} |
| memory or a board, and no larger picture | 16 environments for each 1M steps, up to 64 |
| a `VectorEnv` | see [batched simulators](environments.md#batched-simulators) |
"""
FIRST_OF_SECTION = {
    "env": "Environment",
    "algo": "Algorithm",
    "hidden_sizes": "Networks and exploration",
    "num_envs": "One iteration",
    "eval_every": "Evaluation",
    "run_dir": "The run",
}


def page() -> str:
    lines = [INTRODUCTION.rstrip()]
    for name, field in Config.model_fields.items():
        if name in FIRST_OF_SECTION:
            lines += ["", f"## {FIRST_OF_SECTION[name]}", "", "| Flag | Default | Meaning |"]
            lines.append("|---|---|---|")
        choices = ", ".join(f"`{c}`" for c in choices_of(field))
        meaning = f"{choices}. {field.description}" if choices else field.description
        lines.append(f"| `{flag(name)}` | {default_of(field)} | {meaning} |")
    lines += ["", "## The algorithms' defaults", "", "| `--algo` | Differs from the above in |"]
    lines.append("|---|---|")
    for name, algorithm in ALGORITHMS.items():
        lines.append(f"| `{name}` | {listed(algorithm.defaults) or 'nothing'} |")
    lines.append(
        SUITED.format(
            memory=listed(WITH_MEMORY),
            short=listed(SHORT_WITH_MEMORY),
            pictures=listed(WITH_PICTURES),
        )
    )
    return "\n".join(lines)


def listed(settings: Mapping[str, object]) -> str:
    return ", ".join(f"`{key}` {str(value).lower()}" for key, value in settings.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
