"""The TensorBoard event file. Events are built as protos, which is far cheaper than eager ops."""

import json
import re
import struct
import textwrap
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from keras_pg.policy.inference import Arrays
from keras_pg.runs.files import keep_aside, naming, replacing
from keras_pg.settings.layering import to_toml

NAME = "events.out.tfevents.{}.keras-pg"
# A record is its length and that length's checksum, then its data and the data's checksum.
HEAD, TAIL = struct.Struct("<QI"), struct.Struct("<I")


class EventLog:
    def __init__(self, folder: Path, step: int, settings: Mapping[str, Any]) -> None:
        """Starts one file that holds the curves up to `step`, in place of any earlier ones."""
        stamps = {
            path: int(found[1])
            for path in folder.glob(NAME.format("*"))
            if (found := re.fullmatch(NAME.format(r"(\d+)"), path.name))
        }
        earlier = sorted(stamps, key=stamps.__getitem__)
        stamp = max([int(time.time()), *(taken + 1 for taken in stamps.values())])
        self.path = folder / NAME.format(stamp)
        read = {path: _read(path) for path in earlier}
        # There are several only after a kill just below, and then the last holds all the others do.
        newest = next((records for records, _ in reversed(read.values()) if records), [])
        with replacing(self.path) as file:
            for event in _opening(settings):
                RecordWriter(file).write(event.SerializeToString())
            file.writelines(record for record in newest if _is_a_curve_up_to(step, record))
        for path, (_, fault) in read.items():
            if fault:
                keep_aside(path, f"{path} {fault}.")
            else:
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
        with naming(self.path), self.path.open("ab") as file:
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


def _read(path: Path) -> tuple[list[bytes], str | None]:
    """Every sound record, also after a damaged one, and what is wrong with the file."""
    try:
        data = path.read_bytes()
    except OSError as error:
        return [], f"cannot be read: {error.strerror}"
    records, start, sound_up_to, damaged = [], 0, 0, False
    while start + HEAD.size <= len(data):
        end = _end_of_record(data, start)
        if end and end <= len(data) and _is_sound(record := data[start:end]):
            records.append(record)
            damaged |= start > sound_up_to
            start = sound_up_to = end
        else:
            start += 1
    if sound_up_to + HEAD.size <= len(data):  # half a record is only the mark of a killed run
        damaged |= (_end_of_record(data, sound_up_to) or 0) <= len(data)
    return records, "is damaged, and the curves go on from its sound records" if damaged else None


def _end_of_record(data: bytes, start: int) -> int | None:
    length, checksum = HEAD.unpack_from(data, start)
    if length < 2**32 and masked_crc32c(data[start : start + 8]) == checksum:
        return int(start + HEAD.size + length + TAIL.size)
    return None


def _is_sound(record: bytes) -> bool:
    return bool(TAIL.pack(masked_crc32c(record[HEAD.size : -TAIL.size])) == record[-TAIL.size :])


def _is_a_curve_up_to(step: int, record: bytes) -> bool:
    event = Event.FromString(record[HEAD.size : -TAIL.size])
    kinds = {value.WhichOneof("value") for value in event.summary.value}
    return bool(event.step <= step and kinds & {"simple_value", "histo"})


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
