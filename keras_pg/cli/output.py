"""Where a command's output goes: the files that it is asked for, and the terminal."""

import codecs
import io
import sys
import unicodedata
from pathlib import Path

from keras_pg.errors import UsageError, writing_to

LOOKALIKES = {"─": "-", "━": "-", "−": "-", "│": "|", "•": "*", **dict.fromkeys("╭╮╰╯├┤", "+")}


def writable(file: Path, flag: str, suffixes: tuple[str, ...]) -> Path:
    file = file.expanduser().absolute()
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise UsageError(
            f"{flag} cannot be {file}. Name a file that ends in {' or '.join(suffixes)}."
        )
    with writing_to(file, flag):
        file.parent.mkdir(parents=True, exist_ok=True)
    return file


def print_in_any_encoding() -> None:
    """Windows gives a redirected stream a code page, which lacks λ and the frames of --help."""
    codecs.register_error("keras-pg", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="keras-pg")


def _spell_out(error: UnicodeError) -> tuple[str | bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    character, after = error.object[error.start], error.start + 1
    if "\udc80" <= character <= "\udcff":  # a byte of a file's name, which goes out as it came in
        return character.encode(errors="surrogateescape"), after
    greek = unicodedata.name(character, "").partition("GREEK SMALL LETTER ")[2].lower()
    escaped = character.encode("ascii", "backslashreplace").decode()
    return LOOKALIKES.get(character) or greek.replace("lamda", "lambda") or escaped, after
