"""The command line. A command imports what it needs only after its flags have been read."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from keras_pg.cli.output import print_in_any_encoding
from keras_pg.errors import TrainingError, UsageError, did_you_mean, reporting_files
from keras_pg.training.interrupts import Interrupted
from keras_pg.version import __version__

COMMANDS = {
    "train": "train a policy, evaluate it and export it",
    "evaluate": "score a run's exported policy",
    "play": "show a policy in a window, or write a GIF or MP4",
    "export": "write a policy as a TFLite or ONNX file",
    "plot": "draw learning curves, or maps of a policy",
    "compare": "run algorithms or settings across seeds, with intervals",
    "tune": "search for better settings",
}
USAGE = "usage: keras-pg COMMAND [--help]\n\n" + "\n".join(
    f"  {name:<10}{purpose}" for name, purpose in COMMANDS.items()
)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    print_in_any_encoding()
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command in ("-h", "--help", "--version"):
        print(f"keras-pg {__version__}" if command == "--version" else USAGE)
        sys.exit(0)
    if command not in COMMANDS:
        _fail(2, f"Expected a command, not {command!r}.{did_you_mean(command, COMMANDS)}\n{USAGE}")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        import tyro

        module = importlib.import_module(f"keras_pg.cli.{command}")
        with reporting_files():
            tyro.cli(module.command, args=rest, prog=f"keras-pg {command}")
    except UsageError as error:
        _fail(2, f"error: {error}")
    except TrainingError as error:
        _fail(1, f"error: {error}")
    except Interrupted as interruption:
        _fail(interruption.exit_status, str(interruption))
    except KeyboardInterrupt:
        _fail(130, "Interrupted.")
    except BrokenPipeError:
        if not {"-h", "--help"} & set(rest):
            raise
        os._exit(0)  # the help's reader, such as `head`, has had enough
    sys.exit(0)


def train_script() -> NoReturn:
    main(["train", *sys.argv[1:]])


def _fail(status: int, message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)
