"""What ColorJitter and RandAugment share."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.column import Column, splits_of
from tfgraph.columns.densify import Kernels
from tfgraph.columns.looping import end_to_end
from tfgraph.columns.shapes import box_sizes
from tfgraph.compiler.op import RANDOM, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.errors import SchemaError, quote
from tfgraph.native import ops
from tfgraph.steps._keys import KeyedStep
from tfgraph.steps.image._adjustments import Kind, adjusted
from tfgraph.steps.image._annotations import descents
from tfgraph.steps.image._pictures import NO_IMAGE, image_names

LEAVE_OUT = "Leave it out of the keys."


class Changes(NamedTuple):
    """Each has a row for each record, with an entry for each change in their order."""

    kinds: tf.Tensor  # int64
    amounts: tf.Tensor  # float32
    matrices: tf.Tensor  # int64, of (2, 3) each. Only an affine change reads its own.


def refuse_mask(scope: Scope, name: str) -> None:
    if scope[name].holds_classes or descents(scope)[scope[name]].is_mask:
        raise SchemaError(
            f"{quote(name)} is a mask, and this step would turn its classes into others. Name only the image."
        )


@dataclass(frozen=True, repr=False)
class Adjuster(KeyedStep):
    def for_evaluation(self) -> None:
        return None

    def _adjust(self, scope: Scope, op: "AdjustOp | None") -> None:
        """Each key gets the same draws, since those rest on the record and the step. Without `op`, it only checks."""
        for name in image_names(scope, self.keys, type(self).__name__, LEAVE_OUT):
            _check(scope, name)
            before = scope[name]
            if op is not None:
                scope.update(name, op, scope.record_id)
            if before in scope.least_side:
                scope.least_side[scope[name]] = scope.least_side[before]


def _check(scope: Scope, name: str) -> None:
    value = scope[name]
    refuse_mask(scope, name)
    if value.late:
        raise SchemaError(
            f"{quote(name)} is made in the device half. Swap the steps: put this one before the "
            f"{scope.first_padding}."
        )
    if value.feature.dtype != tf.uint8:
        raise SchemaError(
            f"{quote(name)} is {value.feature}, so the levels of its black and its white are unknown. This step takes "
            f"uint8: put it before any Standardize, Rescale or Cast. If the levels run from 0 to 255, put "
            f'Cast({name!r}, "uint8") first.'
        )
    if value.feature.shape[2:] not in ((), (1,), (3,)):
        raise SchemaError(
            f"{quote(name)} is {value.feature}, but this step takes one channel, or three for red, green and blue, on "
            "the last axis. Decode it with shape=(None, None, 3), or make it so in a Map."
        )


class AdjustOp(Op):
    """Its inputs are the images and the record ids."""

    traits = RANDOM

    @property
    @abstractmethod
    def kinds(self) -> Collection[Kind]:
        """Those that it may draw."""

    @abstractmethod
    def drawn(self, record_ids: Column, sizes: tf.Tensor, context: Context) -> Changes:
        """`sizes` has each image's height and width."""

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, shape = inputs[0].solid(), context.made.feature.shape
        if column.splits:
            sizes = box_sizes(column.deepened(2), 2, context.made.key, NO_IMAGE)
        else:
            sizes = tf.tile(tf.constant([shape[:2]], tf.int64), [context.rows, 1])
        changes, channels = self.drawn(inputs[1].solid(), sizes, context), (*shape, 1)[2] or 1
        if column.present is not None:
            changes = changes._replace(kinds=changes.kinds * tf.cast(column.present, tf.int64)[:, None])
        if context.kernels is Kernels.NATIVE:
            pixels = ops.adjust(column.values, sizes, channels, *changes)
        else:
            pixels = self._one_by_one(tf.reshape(column.values, [-1]), sizes, channels, changes)
        values = tf.reshape(pixels, tf.shape(column.values, tf.int64))
        return [replace(column, values=tf.ensure_shape(values, column.values.shape))]

    def _one_by_one(self, pixels: tf.Tensor, sizes: tf.Tensor, channels: int, changes: Changes) -> tf.Tensor:
        bounds = splits_of(sizes[:, 0] * sizes[:, 1] * channels)

        def one(row: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
            def change(turn: tf.Tensor, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                kind, amount, matrix = (each[row, turn] for each in changes)
                return turn + 1, adjusted(image, kind, amount, matrix, self.kinds)

            image = tf.reshape(
                pixels[bounds[row] : bounds[row + 1]], [sizes[row, 0], sizes[row, 1], channels]
            )
            turns = tf.where(tf.size(image) > 0, changes.kinds.shape[1], 0)
            return [tf.while_loop(lambda turn, _: turn < turns, change, (0, image))[1]]

        return end_to_end(one, tf.shape(sizes)[0], [tf.uint8], at_once=1)[0]
