"""The values that nodes read and make, and how users see them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.deferred import AnyColumn
from tfgraph.schema import Feature, ragged_depth
from tfgraph.tensors import AnySpec, AnyTensor

MASK, LENGTH, SEGMENT_IDS, POSITIONS = SUFFIXES = ("_mask", "_length", "_segment_ids", "_positions")

ROW_MASK = "row_mask"

PRESENCE_SPEC = tf.TensorSpec([None], tf.bool)


@dataclass(frozen=True, eq=False)
class Value:
    """One feature at one point of the pipeline."""

    id: int
    key: str
    feature: Feature
    late: bool = False  # Whatever reads it belongs to the device half.
    hidden: bool = False  # It only passes from one op to another, and no user sees it.
    per_batch: bool = False  # It holds a batch's widths (`Column.of_widths`), and has no rows.
    stored_key: str | None = None  # Set while it is still the list that the record stores.
    truncated: "Value | None" = None  # A bool for each record: whether a step has cut it.
    padded: bool = False
    mask: "Value | None" = None
    unpadded: "Value | None" = None
    pad_value: np.ndarray | None = None
    holds_classes: bool = False  # Its numbers are a mask's indices, which must not be blended.
    changed: bool = False  # Its items are no longer those of `unpadded`.
    # It is absent exactly where one of these is. Without any, it has a presence of its own.
    absent_with: tuple["Value", ...] = ()
    # The values from whose masks a Map has computed it.
    masks_read: frozenset["Value"] = frozenset()
    reserves_zero: bool = False  # It holds ids, and no value has the id 0.
    pad_with: int | None = None  # What pads it unless the user says otherwise, such as the -100 of labels.

    @property
    def gaps(self) -> tuple["Value", ...]:
        """The earliest values that make it absent."""
        return (self.absent_with or (self,)) if self.feature.optional else ()

    @property
    def shows_presence(self) -> bool:
        """An absent variable feature is just empty, so only a fixed one needs a mask."""
        return self.feature.optional and None not in self.feature.shape

    def is_only_padded(self, earlier: "Value") -> bool:
        """Whether it is `earlier` with padding, and with no other change."""
        return self.unpadded is earlier and not self.changed


def common_padding(values: Iterable[Value]) -> int | None:
    """The `pad_with` of a list that holds items of all these."""
    return next((each.pad_with for each in values if each.pad_with is not None), None)


def spec_of(feature: Feature, padded: bool = False) -> AnySpec:
    """The type of a batch of `feature`."""
    depth = 0 if padded else ragged_depth(feature.shape)
    if depth:
        return tf.RaggedTensorSpec([None, *feature.shape], feature.dtype, depth, tf.int64)
    return tf.TensorSpec([None, *feature.shape], feature.dtype)


# Which rows of a batch are records, where it is filled up with empty ones. No step makes it; by default all are.
REAL_ROWS = Value(10**9, ROW_MASK, Feature(tf.bool), late=True)


def column_spec(feature: Feature) -> Column:
    """A Column of specs, for tracing what takes a source's columns."""
    depth = ragged_depth(feature.shape)
    return Column(
        tf.TensorSpec([None, *feature.shape[depth:]], feature.dtype),
        (tf.TensorSpec([None], tf.int64),) * depth,
        PRESENCE_SPEC if feature.optional else None,
    )


class Port(NamedTuple):
    """What a name in a batch dict shows: a value, or where an optional value is present."""

    value: Value
    presence: bool = False

    @property
    def spec(self) -> AnySpec:
        return PRESENCE_SPEC if self.presence else spec_of(self.value.feature, self.value.padded)

    @property
    def told_gaps(self) -> frozenset[Value]:
        """The gaps that a reader of this port has heard of."""
        return frozenset(self.value.gaps) if self.presence else self.value.masks_read

    @property
    def is_ragged(self) -> bool:
        return isinstance(self.spec, tf.RaggedTensorSpec)

    def tensor(self, column: AnyColumn) -> AnyTensor:
        solid = column.solid()
        return solid.present if self.presence else solid.tensor(self.value.feature.shape)
