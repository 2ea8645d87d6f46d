"""Bucketize."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Arrays
from tfgraph.accumulators.quantiles import Quantiles, comparable
from tfgraph.columns.checks import checked
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.steps._constants import numbers
from tfgraph.steps._fitted import FittedKeys, brief_numbers, change_values, where_real
from tfgraph.steps._keys import unpadded_names

_MOST_BUCKETS = 2**16


@register
@dataclass(frozen=True, repr=False)
class Bucketize(FittedKeys):
    """Gives the int64 id of each number's bucket, from 0. A value on an edge goes up, and NaN is an error.

    Args:
        keys: A name, a list of names or a key selection.
        buckets: How many quantiles to fit, or the edges in increasing order. Repeated values may leave fewer buckets.

    >>> source = tg.read({"x": [1, 2, 3, 4]})
    >>> x = tg.Pipeline(tg.Bucketize("x", 2)).fit(source)({"x": [-9, 2, 3]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([3]), [0, 0, 1])
    """

    buckets: int | Sequence[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.buckets, Iterable):
            self._set("buckets", whole_number("Bucketize: buckets", self.buckets, 1))
            if self.buckets > _MOST_BUCKETS:
                raise SchemaError(
                    f"Bucketize fits {_MOST_BUCKETS} buckets at most. Ask for fewer, or give the edges."
                )
            return
        edges = numbers("Bucketize: buckets", list(self.buckets))
        if (edges[1:] <= edges[:-1]).any():
            raise SchemaError(f"Bucketize takes edges in increasing order, not {edges.tolist()}. Sort them.")
        self._set("buckets", tuple(edges.tolist()))

    def plan(self, scope: Scope) -> None:
        def apply(name: str, known: Arrays | None) -> None:
            edges, dtype = known["edges"] if known else np.zeros(0), scope[name].feature.dtype
            # The edge 0.1 must take in the float32 that 0.1 is stored as.
            with np.errstate(over="ignore"):
                own = edges.astype(dtype.as_numpy_dtype).astype(np.float64) if dtype.is_floating else edges
            change_values(
                scope,
                name,
                BucketizeOp(own, dtype.is_floating, name),
                tf.int64,
                {"edges": edges},
                num_ids=len(edges) + 1,
            )

        # Its check for NaN cannot run on a GPU.
        unpadded_names(scope, self.keys, "Bucketize")
        buckets = self.buckets
        for name in self.numeric_names(scope):
            if isinstance(buckets, int):
                self.learn(scope, [name], lambda _: Quantiles(buckets), apply)
            else:
                apply(name, {"edges": np.array(buckets)})


@dataclass(frozen=True, eq=False)
class BucketizeOp(Op):
    edges: np.ndarray
    takes_floats: bool
    key: str

    traits = ROW_WISE

    @property
    def can_fail(self) -> bool:
        return self.takes_floats

    @property
    def learnt(self) -> str:
        return f"{len(self.edges) + 1} buckets, with the edges {brief_numbers(self.edges)}"

    def lower(self, inputs: Columns, context: Context) -> Results:
        def ids(values: tf.Tensor) -> tf.Tensor:
            flat = tf.reshape(comparable(values), [-1])
            if self.edges.dtype.kind == "f":
                flat = tf.cast(flat, tf.float64)
            if self.takes_floats:
                message = (
                    f"{quote(self.key)} holds NaN, which is in no bucket. Put a Fill before the Bucketize."
                )
                flat = checked(flat, ~tf.math.is_nan(flat), message)
            found = tf.searchsorted(tf.constant(self.edges, flat.dtype), flat, "right", tf.int64)
            return tf.reshape(found, tf.shape(values))

        return [where_real(inputs, ids)]
