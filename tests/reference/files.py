"""The entry for Open, on paths that a Map makes of small numbers."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import tensorflow as tf

import tfgraph as tg
from tests.reference.case import Column
from tests.reference.nested import on_axis
from tests.reference.steps import has_room, one_of, reference


@cache
def numbered_files():
    folder = TemporaryDirectory()
    for number in range(128):
        Path(folder.name, str(number)).write_bytes(b"file %d" % number)
    return folder


@reference("Open")
def open_files(rng, case):
    def is_plain(column):
        return has_room(column) and column.shape in ((), (None,)) and not column.optional

    # An export would take the bytes, which no record stores.
    if case.servable or case.padded:
        return None
    if not (key := one_of(rng, case.unpadded(is_plain))):
        return None
    column, target = case.columns[key], case.new_key()
    case.steps.append(tg.Map(lambda batch: {target: tf.strings.as_string(tf.cast(batch[key], tf.int64))}))
    case.columns[target] = Column("string", column.shape, column.values, history=column.history).after(
        "Open plain", lambda value: on_axis(value, len(column.shape), lambda number: b"file %d" % number)
    )
    return tg.Open(target, root=numbered_files().name)
