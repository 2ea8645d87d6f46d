"""Hashes of strings and integers. Trained models depend on them, so this arithmetic must stay."""

from collections.abc import Callable
from dataclasses import replace

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.densify import Kernels
from tfgraph.columns.dictionary import Dictionary
from tfgraph.compiler.op import Context
from tfgraph.compiler.scope import Scope
from tfgraph.errors import SchemaError, quote
from tfgraph.native import ops
from tfgraph.steps._fitted import where_real
from tfgraph.steps._keys import unpadded_names
from tfgraph.steps.selection.selections import Keys


def category_names(scope: Scope, keys: Keys, action: str) -> list[str]:
    found = unpadded_names(scope, keys, action)
    for name in found:
        if scope[name].feature.dtype.is_floating:
            raise SchemaError(
                f"{quote(name)} is {scope[name].feature.dtype.name}, but {action} takes strings or integers. "
                "Put a Bucketize before it, or for whole numbers a Cast."
            )
    return found


def ids_of(column: AnyColumn, change: Callable[[tf.Tensor], tf.Tensor], context: Context) -> Column:
    """`change` gives int64, and cannot fail. It gets only the entries of a dictionary. Absent rows are 0."""
    if not isinstance(column, Dictionary):
        return where_real({0: column}, change)
    by_entry, rows = change(column.entries), column.indices
    if context.kernels is Kernels.NATIVE:
        return replace(rows, values=ops.take(by_entry, rows.values, rows.present))
    return where_real({0: rows}, lambda indices: tf.gather(by_entry, indices))


def _as_text(values: tf.Tensor) -> tf.Tensor:
    """7 and "7" hash alike, since a column's inferred type may change as the data grows."""
    return values if values.dtype == tf.string else tf.strings.as_string(tf.cast(values, tf.int64))


def bucket_of(values: tf.Tensor, buckets: int) -> tf.Tensor:
    """From 0. TensorFlow promises never to change this hash."""
    return tf.strings.to_hash_bucket_fast(_as_text(values), buckets)
