import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from keras_pg.cli import main
from keras_pg.learning.agent import Agent
from keras_pg.traced import Traced

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def cache_of_their_own(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def leaving_the_log_level_alone():
    """Later commands would inherit it, and print TensorFlow's notices."""
    before = os.environ.get("TF_CPP_MIN_LOG_LEVEL")
    yield
    assert os.environ.get("TF_CPP_MIN_LOG_LEVEL") == before


@pytest.fixture
def without_xla(monkeypatch):
    """For tests of the maths, which would spend most of their time compiling."""
    monkeypatch.setattr(Agent, "supports_xla", False)
    monkeypatch.setattr(Traced, "shared", {})


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        signal.signal(signal.SIGTERM, handler)
        return stop.value.code, *capsys.readouterr()

    return run
