"""The TensorBoard event file. Events are built as protos, which is far cheaper than eager ops."""

import json
import textwrap
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from keras_pg.backend import tf
from keras_pg.policy.inference import Arrays
from keras_pg.runs.files import replacing
from keras_pg.settings.layering import to_toml

NAME = "events.out.tfevents.{}.keras-pg"


class EventLog:
    def __init__(self, folder: Path, step: int, settings: Mapping[str, Any]) -> None:
        """Starts one file that holds the curves up to `step`, in place of any earlier ones."""
        earlier = sorted(folder.glob(NAME.format("*")))
        stamp = max([int(time.time()), *(int(path.name.split(".")[3]) + 1 for path in earlier)])
        self.path = folder / NAME.format(stamp)
        with replacing(self.path) as file:
            writer = RecordWriter(file)
            for event in _opening(settings):
                writer.write(event.SerializeToString())
            for record in _curves_up_to(step, earlier[-1:]):
                writer.write(record)
        for path in earlier:
            path.unlink()

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        self._write(step, (Summary.Value(tag=tag, simple_value=v) for tag, v in values.items()))

    def histograms(self, step: int, weights: Arrays) -> None:
        layers = {name: w for name, w in weights.items() if name.endswith(("/kernel", "/bias"))}
        self._write(
            step,
            (
                Summary.Value(tag=f"weights/{name}", histo=_histogram(w))
                for name, w in layers.items()
            ),
        )

    def clip(self, step: int, gif: bytes) -> None:
        width, height = (int.from_bytes(gif[start : start + 2], "little") for start in (6, 8))
        image = Summary.Image(encoded_image_string=gif, width=width, height=height, colorspace=3)
        self._write(step, [Summary.Value(tag="policy/clip", image=image)])

    def _write(self, step: int, values: Iterable[Summary.Value]) -> None:
        event = Event(wall_time=time.time(), step=step, summary=Summary(value=values))
        with self.path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())


def _opening(settings: Mapping[str, Any]) -> list[Event]:
    plain = {
        name: json.dumps(value) if isinstance(value, list | dict) else value
        for name, value in settings.items()
    }
    # Indented, so that Markdown shows it as it is.
    text = text_pb("settings", textwrap.indent(to_toml(settings), "    "))
    now = time.time()
    return [
        Event(wall_time=now, file_version="brain.Event:2"),
        Event(wall_time=now, session_log=SessionLog(status=SessionLog.START)),
        Event(wall_time=now, summary=text),
        Event(wall_time=now, summary=hparams.hparams_pb(plain)),
    ]


def _curves_up_to(step: int, files: list[Path]) -> Iterator[bytes]:
    for path in files:
        with suppress(tf.errors.DataLossError):  # a killed run may have left half a record
            for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
                event = Event.FromString(record)
                kinds = {value.WhichOneof("value") for value in event.summary.value}
                if event.step <= step and kinds & {"simple_value", "histo"}:
                    yield record


def _histogram(weights: np.ndarray) -> HistogramProto:
    values = weights.astype(np.float64).ravel()
    counts, edges = np.histogram(values, bins=30)
    return HistogramProto(
        min=edges[0],
        max=edges[-1],
        num=values.size,
        sum=values.sum(),
        sum_squares=values @ values,
        bucket_limit=edges[1:],
        bucket=counts,
    )
