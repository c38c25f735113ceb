"""Calls to the environments' own methods, kept so that later copies can be brought up to date."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from keras_pg.collection.environments.batch import Environments
from keras_pg.settings.values import read_keywords


class Call(NamedTuple):
    name: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    times: int = 1

    def on(self, envs: Environments) -> list[Any]:
        for _ in range(self.times):
            answers = envs.call(self.name, self.arguments, self.keywords)
        return answers

    def portable(self) -> tuple[str, str | None, int]:
        """With None for arguments that a file cannot hold."""
        try:
            text = repr(read_keywords({"arguments": self.arguments, "keywords": self.keywords}))
        except ValueError:
            text = None
        return self.name, text, self.times


def record(history: list[Call], call: Call) -> None:
    """Of a method whose arguments may be large, such as arrays, only the latest call is kept."""
    name, text, times = call.portable()
    if text is None:
        history[:] = [old for old in history if old.name != name or old.portable()[1]]
    elif history and history[-1].portable()[:2] == (name, text):
        times += history.pop().times
    history.append(call._replace(times=times))


def calls_from(saved: Iterable[Any]) -> tuple[list[Call], list[str]]:
    """Those that can be made again, and the names of the others."""
    calls = [Call(name, **read_keywords(text), times=times) for name, text, times in saved if text]
    return calls, [name for name, text, _ in saved if not text]
