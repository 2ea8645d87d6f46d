"""Computes and checks the widths of a Pad, before any memory is set aside for them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import tensorflow as tf

from tfgraph import private_tf
from tfgraph.columns.checks import checked, largest
from tfgraph.columns.deferred import AnyColumn, Deferred
from tfgraph.compiler.op import Bucketing, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.user_code import UserCode
from tfgraph.errors import SchemaError, quote
from tfgraph.graph.traced import no_autograph
from tfgraph.limits import Limits
from tfgraph.schema import Shape, list_shape
from tfgraph.steps.padding._batch_limit import limited_widths
from tfgraph.steps.padding._planning import OF_THE_BATCH
from tfgraph.steps.padding.strategies import (
    ALWAYS_WIDE_ENOUGH,
    INDEPENDENT,
    TOO_WIDE,
    Buckets,
    FixedLength,
    PaddingStrategy,
    TracedStrategy,
)
from tfgraph.tensors import Size


def _is_built_in(strategy: PaddingStrategy) -> bool:
    return type(strategy) in (*INDEPENDENT, Buckets)


@dataclass(frozen=True)
class _Rule:
    """How the features get their width on their n-th variable axis."""

    strategy: PaddingStrategy
    compute: Callable[[list[tf.Tensor]], list[Size]]  # In int64, so that a huge width is seen as huge.
    known: tuple[int | None, ...]

    @classmethod
    def of(cls, strategy: PaddingStrategy, features: int) -> "_Rule":
        """Traces `padding_size` to learn which widths are known before any data."""
        built_in = _is_built_in(strategy)
        compute = strategy.padding_size if built_in else private_tf.with_autograph(strategy.padding_size)
        known: list[int | None] = []

        def sizes(longest: tf.Tensor) -> list[tf.Tensor]:
            found: list[Size] | tf.Tensor = compute(
                tf.unstack(longest if built_in else tf.cast(longest, tf.int32))
            )
            if not isinstance(found, list) and tf.is_tensor(found) and found.shape.rank == 1:
                found = tf.unstack(found)
            if not isinstance(found, list | tuple) or len(found) != features:
                raise SchemaError(
                    f"{type(strategy).__name__}.padding_size must return a list with one length for each of "
                    f"the {features} features, not {found!r}."
                )
            known[:] = [_known_size(strategy, size) for size in found]
            return [] if built_in else [tf.cast(size, tf.int64) for size in found]

        try:
            spec = tf.TensorSpec([features], tf.int64)
            traced = tf.function(sizes, autograph=False).get_concrete_function(spec)
        except SchemaError:
            raise
        except Exception as error:
            raise SchemaError(f"Tracing {type(strategy).__name__}.padding_size failed: {error}") from error
        return cls(strategy, compute if built_in else lambda longest: traced(tf.stack(longest)), tuple(known))

    def is_settled(self, position: int, column: AnyColumn) -> bool:
        """Whether that feature's width needs no look at the batch."""
        width = self.known[position]
        return width is not None and self.surely_fits(column, width)

    def surely_fits(self, column: AnyColumn, width: Size) -> bool:
        kind = type(self.strategy)
        if kind in ALWAYS_WIDE_ENOUGH or (kind is FixedLength and not isinstance(width, int)):
            return True
        most = (
            self.strategy.boundaries[-1] if isinstance(self.strategy, Buckets) and kind is Buckets else width
        )
        limit = column.limit if isinstance(column, Deferred) else None
        return limit is not None and isinstance(most, int) and limit <= most


def _as_function(rule: _Rule, batch: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    return {"sizes": tf.stack(rule.compute(tf.unstack(batch["longest"])))}


def _known_size(strategy: PaddingStrategy, size: tf.Tensor) -> int | None:
    if tf.is_tensor(size):
        whole, known = size.dtype.is_integer and size.shape.rank in (0, None), tf.get_static_value(size)
    else:
        whole, known = isinstance(size, int | np.integer), size
    if whole and known is not None and known >= 2**31:
        raise SchemaError(f"{type(strategy).__name__} gives the width {known}, {TOO_WIDE}")
    if not whole or (known is not None and known < 0):
        raise SchemaError(
            f"{type(strategy).__name__} gives the width {size!r}. Each must be an integer scalar from 0 to 2**31."
        )
    return None if known is None else int(known)


@dataclass(frozen=True)
class _ByLongest:
    """Puts a record in the bucket of its longest feature."""

    edges: tuple[int, ...]
    shapes: tuple[Shape, ...]

    def buckets(self, inputs: Columns) -> tf.Tensor:
        lengths = [
            column.as_list(self.shapes[position]).record_lengths(list_shape(self.shapes[position]))
            for position, column in inputs.items()
        ]
        too_small = tf.reduce_max(lengths, 0)[:, None] > tf.constant(self.edges[:-1], tf.int64)
        return tf.reduce_sum(tf.cast(too_small, tf.int32), 1)


@dataclass(frozen=True)
class WidthsOp(Op):
    rules: tuple[_Rule, ...]
    shapes: tuple[Shape, ...]  # Of the inputs.

    traits = OF_THE_BATCH

    def offer_for_saving(self, scope: Scope) -> None:
        """A user's strategy is saved as its graph."""
        for rule in self.rules:
            if not _is_built_in(rule.strategy):
                sizes = no_autograph(partial(_as_function, rule))
                scope.keep_code(
                    sizes, UserCode(sizes, {"longest": tf.TensorSpec([len(self.shapes)], tf.int64)})
                )
                name = (
                    repr(rule.strategy)
                    if isinstance(rule.strategy, TracedStrategy)
                    else type(rule.strategy).__name__
                )
                scope.stand_ins[scope.step, id(rule.strategy)] = TracedStrategy(name, sizes, rule.known)

    @classmethod
    def of(cls, strategies: Sequence[PaddingStrategy], shapes: Sequence[Shape]) -> "WidthsOp":
        return cls(tuple(_Rule.of(strategy, len(shapes)) for strategy in strategies), tuple(shapes))

    @property
    def is_joint(self) -> bool:
        """Whether one feature's lengths may decide another's width."""
        return any(type(rule.strategy) not in INDEPENDENT for rule in self.rules)

    @property
    def bucketing(self) -> Bucketing | None:
        first = self.rules[0].strategy
        return _ByLongest(tuple(first.boundaries), self.shapes) if isinstance(first, Buckets) else None

    def padded_shape(self, position: int) -> Shape:
        known = (rule.known[position] for rule in self.rules)
        return tuple(next(known) if size is None else size for size in list_shape(self.shapes[position]))

    def lower(self, inputs: Columns, context: Context) -> Results:
        lists = {position: column.as_list(self.shapes[position]) for position, column in inputs.items()}
        sizes: dict[int, list[Size]] = {position: list(self.padded_shape(position)) for position in lists}
        variable = {
            position: [axis for axis, size in enumerate(list_shape(self.shapes[position])) if size is None]
            for position in lists
        }
        for nth, rule in enumerate(self.rules):
            axes = {position: found[nth] for position, found in variable.items() if nth < len(found)}
            if all(rule.is_settled(position, lists[position]) for position in axes):
                continue
            longest = {position: largest(lists[position].lengths(axis)) for position, axis in axes.items()}
            if any(rule.known[position] is None for position in axes):
                given = [tf.cast(longest.get(position, 0), tf.int64) for position in range(len(self.shapes))]
                computed = rule.compute(given)
            for position, axis in axes.items():
                width = rule.known[position]
                if width is None:
                    width = tf.cast(computed[position], tf.int64)
                    if not _is_built_in(rule.strategy):
                        width = _not_negative(
                            width, rule.strategy, context.inputs[position].key, context.limits
                        )
                if not rule.surely_fits(lists[position], width):
                    width = _fitting(width, longest[position], context.inputs[position].key, axis)
                sizes[position][axis] = width
        return limited_widths(sizes, context)


def _not_negative(width: tf.Tensor, strategy: PaddingStrategy, key: str, limits: Limits) -> tf.Tensor:
    return checked(
        width,
        width >= 0,
        f"{type(strategy).__name__} gives {quote(key)} the width ",
        width,
        ". Correct its padding_size. If int32 overflowed there, the batch would be over the limit of "
        f"{limits.batch_elements} (batch_elements).",
    )


def _fitting(width: Size, longest: tf.Tensor, key: str, axis: int) -> Size:
    bound = tf.convert_to_tensor(width, tf.int64)
    where = f" on axis {axis}" if axis else ""
    result = checked(
        bound,
        longest <= bound,
        f"{quote(key)} has a record of length ",
        longest,
        f"{where}, longer than the padded width ",
        bound,
        ". Add a Truncate before the Pad, or pad to a larger width.",
    )
    return width if isinstance(width, int) else result
