"""Writes settings.md from `Config` and the table of algorithms."""

from collections.abc import Mapping
from pathlib import Path

from keras_pg.algorithms import ALGORITHMS
from keras_pg.cli.flags import choices_of, default_of, sections
from keras_pg.settings.config import Config
from keras_pg.settings.layering import defaults_of, flag
from keras_pg.training import choices

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

<!-- Written by generate_settings.py. -->

Each setting is a flag, a key of a `--config` file (`learning_rate = 1e-3`), and an argument of
`keras_pg.train` and `keras_pg.Config`. Later layers win:

1. the general defaults below;
2. those that follow from the task (see the end);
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
| fewer than 1M steps | both rates times ∛(1M / steps), up to 2.2 times |
| 1M steps or more | `rollout_steps` 128, `minibatches` 8 |
| 8 or more real actions, unless the reward is hidden | {actions} |
| one step on each batch | rollouts short enough for 300 iterations, down to 16 steps |
| rollouts that are so shortened | the rate falls as the cube root of their length |
| one step on each batch, and no picture larger than a board | `normalise_layers` false |
| a reward that the first steps do not show | [held noise](algorithms.md#exploration) |
| several agents | {agents} |
| memory or a picture | {passes} |
| `--memory gru` | {memory}, `epochs` 4, `minibatches` 4 |
| that, and fewer than 1M steps | {short}; more epochs and minibatches; a lower γ |
| a picture | {pictures}, `minibatches` 8 |
| memory or a board, and no larger picture | 16 environments for each 1M steps, up to 64 |
| that, with only one of the two | {alone} |
| memory and a board | {board} |
| a `VectorEnv` | see [batched simulators](environments.md#batched-simulators) |
"""


def page() -> str:
    lines = [INTRODUCTION.rstrip()]
    for title, names in sections().items():
        lines += ["", f"## {title}", "", "| Flag | Default | Meaning |", "|---|---|---|"]
        for name in names:
            field = Config.model_fields[name]
            options = ", ".join(f"`{c}`" for c in choices_of(field))
            meaning = f"{options}. {field.description}" if options else field.description
            lines.append(f"| `{flag(name)}` | {default_of(field)} | {meaning} |")
    lines += ["", "## The algorithms' defaults", "", "| `--algo` | Differs from the above in |"]
    lines.append("|---|---|")
    for name, algorithm in ALGORITHMS.items():
        lines.append(f"| `{name}` | {listed(defaults_of(algorithm)) or 'nothing'} |")
    lines.append(
        SUITED.format(
            actions=listed(choices.WITH_MANY_ACTIONS),
            agents=listed(choices.SEVERAL_AGENTS),
            passes=listed(choices.FEW_PASSES),
            memory=listed(choices.WITH_MEMORY),
            short=listed(choices.SHORT_WITH_MEMORY),
            alone=listed(choices.MEMORY_OR_BOARD),
            pictures=listed(choices.WITH_PICTURES),
            board=listed(choices.BOARD_WITH_MEMORY),
        )
    )
    return "\n".join(lines)


def listed(settings: Mapping[str, object]) -> str:
    return ", ".join(f"`{key}` {str(value).lower()}" for key, value in settings.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
