"""How to get from the values that the steps give back to those that were stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote, suggest

# Takes the values, and what `series` holds for each of their rows.
Undo: TypeAlias = Callable[[Column, tf.Tensor | None], Column]


@dataclass(frozen=True)
class Inverse:
    """Undoes one step for one feature. Without `undo`, it stands for a step that cannot be undone."""

    step: int
    undo: Undo | None = None
    dtype: tf.DType = tf.float64  # That of the feature before the step.
    series: Value | None = None
    # Steps with an equal one change the units in the same way, but for what they learn.
    kind: object = None


def inverses_for(key: str, known: Mapping[str, Sequence[Inverse]], steps: Sequence[str]) -> Sequence[Inverse]:
    """In the order of their steps. Undoing only some would give numbers in no unit that the user knows."""
    if key not in known:
        raise SchemaError(
            f"{quote(key)} has been through no Standardize, Rescale, Log or Vocabulary, so there is nothing to "
            f"invert. {suggest(key, known)}"
        )
    for each in known[key]:
        if each.undo is None:
            raise SchemaError(
                f"Step {each.step + 1}, {steps[each.step]}, changes {quote(key)} in a way that cannot be inverted. "
                "Put it before the steps that are to be undone, or let it work on a Copy."
            )
    return known[key]


def inverted(inverses: Sequence[Inverse], values: Column, series: Mapping[Value, tf.Tensor]) -> Column:
    """Numbers come as float64, unless float32 holds all that the stored type does."""
    for each in reversed(inverses):
        assert each.undo is not None
        values = each.undo(values, series[each.series] if each.series else None)
    stored = inverses[0].dtype
    is_narrow = values.values.dtype.is_floating and (stored == tf.float32 or stored.size <= 2)
    return Column(tf.cast(values.values, tf.float32), values.splits) if is_narrow else values
