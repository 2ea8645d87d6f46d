"""What RandomCrop and RandomResizedCrop share."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, TypeVar

import tensorflow as tf

from tfgraph.compiler.op import Op
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote
from tfgraph.steps._keys import KeyedStep
from tfgraph.steps.image._alignment import check_alignment
from tfgraph.steps.image._moving_boxes import move_boxes, new_windows

WINDOW_ONLY = "of a JPEG, only the window is decoded"

_Crop = TypeVar("_Crop", bound="Crop")


@dataclass(frozen=True, repr=False)
class Crop(KeyedStep):
    is_central: ClassVar[bool] = False

    def _as_kind(self, kind: type[_Crop]) -> _Crop:
        return kind(**{each.name: getattr(self, each.name) for each in fields(self)})

    def _emit(self, scope: Scope, op: Op, given: Sequence[Value], made: Sequence[Value], axes: int) -> None:
        """Each output needs only its own input, so a request can leave out the mask. The record ids come last.

        After the results, the op gives the windows of the images that have boxes.
        """
        for axis in range(axes):
            known = [(each.key, size) for each in given if (size := each.feature.shape[axis]) is not None]
            for key, size in known:
                if size != known[0][1]:
                    raise SchemaError(
                        f"{quote(known[0][0])} has the size {known[0][1]} on axis {axis}, and {quote(key)} {size}, "
                        "so they cannot share a crop. Give them one size first, or crop them in separate steps."
                    )
        if len({each.late for each in given}) > 1:
            raise SchemaError(
                f"{quote(next(each.key for each in given if each.late))} is made in the device half, and the other "
                f"keys are not. Swap the steps: put the crop before the {scope.first_padding}."
            )
        if op.moves_at_random:
            scope.review_later(check_alignment)
        ids = [] if self.is_central else [scope.record_id]
        names = [each.key for each in made]
        windows = new_windows(scope, names)
        outputs = [*made, *windows.values()]
        reads = tuple(frozenset([names.index(each.key)]) for each in outputs)
        scope.emit(op, [*given, *ids], outputs, reads=reads, always_reads=frozenset([len(given)] * len(ids)))
        for name, window in windows.items():
            move_boxes(scope, names, name, scope[name], window)


def offsets(room: tf.Tensor, draws: tf.Tensor | None) -> tf.Tensor:
    """From 0 to `room`, evenly by the `draws`. Without draws, the middle."""
    return room // 2 if draws is None else tf.cast(draws * tf.cast(room + 1, tf.float64), room.dtype)
