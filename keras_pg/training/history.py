"""What a trainer remembers of its iterations, for the day that it is saved as a run."""

import time
from pathlib import Path

MOST_ROWS = 1000
Row = tuple[int, dict[str, float]]


class History:
    """Keeps evenly spaced iterations, and the latest. It sees what is added to their metrics."""

    def __init__(self) -> None:
        self.began, self.folders = time.monotonic(), set[Path]()
        self._kept: list[tuple[int, float, dict[str, float]]] = []
        self._count, self._stride = 0, 1

    @property
    def speed(self) -> float:
        if not self._kept:
            return 0.0
        (first, since, _), (last, until, _) = self._kept[0], self._kept[-1]
        return (last - first) / (until - since) if last > first else last / until

    def add(self, steps: int, metrics: dict[str, float]) -> None:
        if self._kept and (self._count - 1) % self._stride:
            self._kept.pop()
        self._kept.append((steps, time.monotonic() - self.began, metrics))
        self._count += 1
        if len(self._kept) > MOST_ROWS:
            self._kept, self._stride = self._kept[::2], 2 * self._stride

    def rows(self) -> list[Row]:
        return [(step, metrics | {"speed/seconds": at}) for step, at, metrics in self._kept]
