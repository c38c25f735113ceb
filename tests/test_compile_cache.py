import os
from pathlib import Path

from helpers import BRIEF, assert_same_arrays, flags, latest, run_command

from keras_pg import compile_cache


def test_a_command_learns_the_same_from_an_empty_a_full_and_a_damaged_cache():
    home = Path("my cache").absolute()

    def train(folder):
        settings = BRIEF | {"env": "environments:Signal", "run_dir": folder}
        variables = {"XDG_CACHE_HOME": str(home), "PYTHONPATH": str(Path(__file__).parent)}
        done = run_command("train", *flags(settings), env=os.environ | variables)
        assert (done.returncode, done.stderr) == (0, "")
        return latest(folder).state, {f: f.stat().st_ino for f in home.glob("keras-pg/*")}

    expected, written = train("empty")
    assert [file.suffix for file in written] == [".zip"]
    state, kept = train("full")
    assert_same_arrays(state, expected)
    assert kept == written
    for file in written:
        data = file.read_bytes()
        file.write_bytes(data[:5000] + b"damage" + data[5006:])
    state, mended = train("damaged")
    assert_same_arrays(state, expected)
    assert mended != written


def test_the_least_recently_used_entries_make_room(monkeypatch):
    monkeypatch.setattr(compile_cache, "_desk", desk := Path("desk-own"))
    monkeypatch.setattr(compile_cache, "MOST_BYTES", 2500)
    hits = []
    for key in "abacab":
        for file in Path().glob("*.zip"):
            os.utime(file, (0, file.stat().st_mtime - 1))
        with compile_cache.compiling(key):
            hits.append((desk / "entry.pb").exists())
            desk.mkdir(exist_ok=True)
            (desk / "entry.pb").write_bytes(bytes(1000))
    assert hits == [False, False, True, False, True, False]
