"""The native ops as functions of tensors. Each op's file in `src` says what it does."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph import private_tf
from tfgraph.native.library import Advisor, number_for
from tfgraph.tensors import Size

_NO_LIMIT = 2**62


class Records(NamedTuple):
    """Records that lie at `locations` in the uint8 vector `data`, or else a vector of strings and no locations."""

    data: tf.Tensor
    locations: tf.Tensor

    @classmethod
    def of(cls, strings: tf.Tensor) -> "Records":
        return cls(strings, tf.zeros([0, 4], tf.int64))


class Lists(NamedTuple):
    """The first `limit` items of each row: of its own string, or of the `values` between its `splits`."""

    values: tf.Tensor
    splits: tf.Tensor
    limit: int | None = None


def shaped(tensors: Sequence[tf.Tensor], shape: Sequence[int | None]) -> list[tf.Tensor]:
    for each in tensors:
        each.set_shape(shape)
    return list(tensors)


def _limit(limit: int | None) -> int:
    return _NO_LIMIT if limit is None else min(limit, _NO_LIMIT)


def fetch(locations: tf.Tensor, paths: Sequence[str], advisor: Advisor) -> Records:
    data, moved = private_tf.add_op(
        "TfgraphFetch",
        locations=locations,
        paths=list(map(os.fsencode, paths)),
        most_bytes=_NO_LIMIT,
        advisor=number_for(advisor),
    )
    return Records(*shaped([data], [None]), *shaped([moved], [None, 4]))


def strings(records: Records) -> tf.Tensor:
    return shaped(private_tf.add_op("TfgraphStrings", **records._asdict()), [None])[0]


def unpack(rows: Records, stored: Sequence[tf.DType], dtypes: Sequence[tf.DType]) -> list[tf.Tensor]:
    """Each of `dtypes` is the stored one, or int64."""
    arrays = private_tf.add_op(
        "TfgraphUnpack",
        **rows._asdict(),
        types=list(dtypes),
        stored_widths=[each.size for each in stored],
        stored_signed=[int(not each.is_unsigned) for each in stored],
    )
    return shaped(arrays, [None])


def gather(
    parts: Sequence[Lists], starts: tf.Tensor, stops: tf.Tensor, picks: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The values and the splits."""
    item_shape = list(parts[0].values.shape[1:])
    values, splits = private_tf.add_op(
        "TfgraphGather",
        values=[each.values for each in parts],
        splits=[each.splits for each in parts],
        starts=starts,
        stops=stops,
        picks=picks,
        item_size=math.prod(item_shape),
    )
    return tf.reshape(values, [-1, *item_shape]), *shaped([splits], [None])


def pad(lists: Lists, width: Size, item: np.ndarray, left: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """The data and the mask. `item` is the fill, in the type and shape of one item."""
    data, mask = private_tf.add_op(
        "TfgraphPad",
        values=lists.values,
        splits=lists.splits,
        width=tf.cast(width, tf.int64) if tf.is_tensor(width) else width,
        type=[tf.as_dtype(item.dtype)],
        fill=[item.tobytes()],
        item_shape=list(item.shape),
        limit=_limit(lists.limit),
        left=int(left),
    )
    return *shaped([data], [None, None, *item.shape]), *shaped([mask], [None, None])


def narrow(
    lists: Sequence[Lists], least_rows: Sequence[Size], shares_width: bool
) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """For each: a row of bytes for every value and then rows of zeros, and the least value."""
    made = private_tf.add_op(
        "TfgraphNarrow",
        values=[each.values for each in lists],
        splits=[each.splits for each in lists],
        least_rows=[tf.convert_to_tensor(each, tf.int64) for each in least_rows],
        limits=[_limit(each.limit) for each in lists],
        item_sizes=[math.prod(each.values.shape[1:]) for each in lists],
        shares_width=int(shares_width),
    )
    return list(zip(shaped(made[: len(lists)], [None, None]), shaped(made[len(lists) :], []), strict=True))


def join(strings: tf.Tensor, limit: int | None, dtype: tf.DType, item_shape: tf.TensorShape) -> tf.Tensor:
    """The first `limit` items of each string, end to end."""
    (numbers,) = private_tf.add_op(
        "TfgraphJoin", strings=strings, type=[dtype], item_size=math.prod(item_shape), limit=_limit(limit)
    )
    return tf.reshape(numbers, [-1, *item_shape])


def resize(image: tf.Tensor, size: tf.Tensor, antialias: bool) -> tf.Tensor:
    """For uint8 with four channels at most."""
    sizes = tf.concat([tf.shape(image, tf.int64), tf.cast(size, tf.int64)], 0)
    made = private_tf.add_op("TfgraphResize", image=image, sizes=sizes, antialias=int(antialias))
    return shaped(made, [None, None, image.shape[2]])[0]


def scale(lines: tf.Tensor, origin: tf.Tensor, unit: tf.Tensor) -> tf.Tensor:
    """For a uint8 matrix, and a float32 of each for every column."""
    return shaped(private_tf.add_op("TfgraphScale", values=lines, origin=origin, unit=unit), lines.shape)[0]


def adjust(
    pixels: tf.Tensor,
    sizes: tf.Tensor,
    channels: int,
    kinds: tf.Tensor,
    amounts: tf.Tensor,
    matrices: tf.Tensor,
) -> tf.Tensor:
    """For uint8 images end to end. The other tensors have a row for each."""
    made = private_tf.add_op(
        "TfgraphAdjust",
        pixels=pixels,
        sizes=sizes,
        kinds=kinds,
        amounts=amounts,
        matrices=matrices,
        channels=channels,
        changes=kinds.shape[1],
    )
    return shaped(made, [None])[0]


def _flags(present: tf.Tensor | None) -> tf.Tensor:
    return tf.constant([], tf.bool) if present is None else present


def standardize(values: tf.Tensor, present: tf.Tensor | None, origin: float, unit: float) -> tf.Tensor:
    """For a vector of int64, float32 or float64."""
    numbers = tf.constant([origin, unit], tf.float64)
    made = private_tf.add_op(
        "TfgraphStandardize", values=values, present=_flags(present), origin_and_unit=numbers
    )
    return shaped(made, [None])[0]


def fill(values: tf.Tensor, present: tf.Tensor | None, value: tf.Tensor) -> tf.Tensor:
    """For a vector of float32."""
    return shaped(
        private_tf.add_op("TfgraphFill", values=values, present=_flags(present), value=value), [None]
    )[0]


def take(by_entry: tf.Tensor, indices: tf.Tensor, present: tf.Tensor | None) -> tf.Tensor:
    made = private_tf.add_op("TfgraphTake", by_entry=by_entry, indices=indices, present=_flags(present))
    return shaped(made, [None])[0]


def histogram(values: tf.Tensor, bounds: tf.Tensor, edges: np.ndarray) -> tf.Tensor:
    """`edges` has the right edge of every bucket but the last."""
    values = tf.cast(
        values, tf.float64 if values.dtype.is_floating or values.dtype == tf.uint64 else tf.int64
    )
    made = private_tf.add_op(
        "TfgraphHistogram", values=values, bounds=bounds, edges=[edges.astype("<f8").tobytes()]
    )
    return shaped(made, [None, len(edges) + 6])[0]
