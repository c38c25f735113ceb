"""Checks a file that a command is about to write, before the work is done."""

from pathlib import Path

from keras_pg.errors import UsageError


def writable(file: Path, flag: str, suffixes: tuple[str, ...]) -> Path:
    file = file.expanduser().absolute()
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise UsageError(
            f"{flag} cannot be {file}. Name a file that ends in {' or '.join(suffixes)}."
        )
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"{flag} cannot be {file}: {error.strerror}. Choose another folder."
        ) from None
    return file
