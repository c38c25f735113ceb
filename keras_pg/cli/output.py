"""Checks a file that a command is about to write, before the work is done."""

from pathlib import Path

from keras_pg.errors import UsageError, writing_to


def writable(file: Path, flag: str, suffixes: tuple[str, ...]) -> Path:
    file = file.expanduser().absolute()
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise UsageError(
            f"{flag} cannot be {file}. Name a file that ends in {' or '.join(suffixes)}."
        )
    with writing_to(file, flag):
        file.parent.mkdir(parents=True, exist_ok=True)
    return file
