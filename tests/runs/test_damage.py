"""Files that were damaged, or saved again by another program. None is ever destroyed."""

import errno
import shutil
from pathlib import Path

import filelock
import pytest
from helpers import ROOT, contents
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from keras_pg.errors import UsageError
from keras_pg.runs import lock, metrics
from keras_pg.runs.events import EventLog

FILE = Path("metrics.csv")
ROWS = [{"step": 1000.0 * n, "episode/return": -1234.5 * n, "loss/value": 0.25} for n in (1, 2, 3)]


def write_rows():
    for row in ROWS:
        metrics.append(FILE, row["step"], {tag: row[tag] for tag in row if tag != "step"})
    return FILE.read_text()


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "sep=;\n" + text.replace(",", ";") + "\n\n",
        lambda text: text.replace(",", "\t").replace("-1234.5", "-1,234.5"),
        lambda text: text + "4000,-1",
    ],
)
def test_a_resume_keeps_the_rows_of_a_file_that_was_saved_again(saved):
    FILE.write_bytes(saved(write_rows()).encode())
    metrics.rewind(FILE, 2000)
    assert metrics.read_rows(FILE) == ROWS[:2]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8"])
def test_what_cannot_be_read_is_kept_beside_the_new_file(encoding):
    FILE.write_bytes(before := (write_rows() + "total,5\n").encode(encoding))
    metrics.rewind(FILE, 2000)
    assert Path("metrics.kept-1.csv").read_bytes() == before


def test_events_after_a_bad_byte_are_kept():
    log, sizes = EventLog(Path(), 0, {"seed": 0}), []
    for step in (1, 2, 3):
        log.scalars(step, {"score": step})
        sizes.append(log.path.stat().st_size)
    damaged = bytearray(log.path.read_bytes())
    damaged[sizes[0] + 2] ^= 255
    log.path.write_bytes(damaged)
    EventLog(Path(), 3, {"seed": 0})
    assert [event.step for event in EventAccumulator(".").Reload().Scalars("score")] == [1, 3]
    assert damaged in contents(".").values()


@pytest.mark.parametrize("command", ["evaluate", "play --video a.gif", "plot", "train --resume"])
@pytest.mark.parametrize("name", ["config.toml", "summary.json"])
def test_a_file_that_was_cut_short_is_named(cli, command, name):
    file = Path(shutil.copytree(ROOT / "tests/fixtures/format-1/q-critic", "run"), name)
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:12]))
    before = contents("run")
    status, _, error = cli(*command.split(), "run")
    assert (status, contents("run")) == (2, before)
    assert f"{name} is damaged" in error


def test_without_flock_a_live_lock_is_named_and_a_dead_one_is_taken_over(monkeypatch):
    def unsupported(self):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "_acquire", unsupported)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.6)
    held = lock.lock(Path())
    with pytest.raises(UsageError, match=r"holds .*\.lock\.lease"):
        lock.lock(Path())
    left_behind = Path(held.lock_file).read_bytes()
    held.release()
    Path(held.lock_file).write_bytes(left_behind)
    taken = lock.lock(Path())
    assert taken.is_locked
    taken.release()
