"""Help and printed commands, on any terminal."""

import os
import re
import sys

from helpers import run_command

from keras_pg.errors import command_line
from keras_pg.runs.video import render_offscreen


def test_help_prints_in_a_windows_code_page_and_shows_no_value_after_a_switch():
    done = run_command(
        "train", "--help", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252"
    )
    assert done.returncode == 0
    assert "lambda of the advantage" in done.stdout
    assert "--no-video" in done.stdout
    assert not re.search(r"--(no-)?(video|eager|whole-episodes) N\b", done.stdout)


def test_a_command_is_quoted_for_its_platform(monkeypatch):
    words = "keras-pg", "play", r"C:\my runs\a&b"
    assert command_line(*words) == r"keras-pg play 'C:\my runs\a&b'"
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(*words) == r'keras-pg play "C:\my runs\a&b"'


def test_a_video_is_drawn_with_a_driver_that_environments_do_not_skip(monkeypatch):
    monkeypatch.setattr(os, "environ", {"SDL_VIDEODRIVER": "dummy"})
    render_offscreen()
    assert os.environ["SDL_VIDEODRIVER"] == "offscreen"
