"""What the steps that learn from the data share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays
from tfgraph.columns.column import Column
from tfgraph.compiler.analyzers import Analyzer, Facts
from tfgraph.compiler.op import Columns, Op
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Fitted
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.limits import Limits
from tfgraph.steps._keys import KeyedStep, names

_SHOWN_NUMBERS = 6


@dataclass(frozen=True, repr=False)
class FittedKeys(KeyedStep, Fitted):
    def learn(
        self,
        scope: Scope,
        keys: Sequence[str],
        accumulator: Callable[[Limits], Accumulator],
        apply: Callable[[str, Arrays | None], None],
    ) -> None:
        """Calls `apply` for each of `keys`, which share one statistic. It gets None while that is unknown."""
        known, inputs = self.learnt(scope, *keys), {key: scope[key] for key in keys}
        for key in keys:
            apply(key, known)
        if known is None:
            scope.analyzers.append(
                Analyzer(scope.step, inputs, tuple(scope[key] for key in keys), accumulator)
            )

    def learnt(self, scope: Scope, *names: str) -> Arrays | None:
        """The statistic that has these names. It is None only during `fit`."""
        if names[0] not in self.state and not scope.is_fitting:
            raise SchemaError(
                f"It has yet to learn from the data of {quote_all(names)}. Call pipeline.fit(source) "
                "(tfgraph fit) in the place of compile, or give the step its values."
            )
        return self.state.get(names[0])

    def analyze(
        self,
        scope: Scope,
        name: str,
        values: Sequence[Value],
        made: tuple[Value, ...],
        accumulator: Callable[[Limits], Accumulator],
    ) -> None:
        """Asks for a statistic of several values of each record together, on which `made` depend."""
        scope.analyzers.append(Analyzer(scope.step, {name: values[0]}, made, accumulator, tuple(values[1:])))

    def numeric_names(self, scope: Scope) -> list[str]:
        found = names(scope, self.keys)
        refuse_strings(scope, found)
        for name in found:
            if scope[name].padded and scope[name].mask is None:
                raise SchemaError(
                    f"{quote(name)} has no mask to tell its padding. Put this step before the padding."
                )
        return found


def refuse_strings(scope: Scope, keys: Sequence[str]) -> None:
    if text := [name for name in keys if scope[name].feature.dtype == tf.string]:
        raise SchemaError(
            f'{quote_all(text)} holds strings, but numbers are needed. Read a number with Decode("{text[0]}", '
            f'"number") and a date with Decode("{text[0]}", "datetime"), or use Vocabulary.'
        )


def add_statistics(scope: Scope, name: str, statistics: Mapping[str, np.ndarray], **changes: Any) -> None:
    """`changes` are other fields of Facts."""
    earlier = scope.facts.get(name, Facts())
    scope.facts[name] = replace(earlier, statistics={**earlier.statistics, **statistics}, **changes)


def change_values(
    scope: Scope,
    name: str,
    op: Op,
    dtype: tf.DType,
    statistics: Mapping[str, np.ndarray],
    *others: Value,
    num_ids: int | None = None,
) -> None:
    """For an op that uses `where_real`. Its further inputs are `others`, or else any mask."""
    before = scope[name]
    masks = [before.mask] if before.mask else []
    scope.update(
        name,
        op,
        *(others or masks),
        feature=replace(before.feature, dtype=dtype, unit=None),
        changed=True,
        reserves_zero=False,
    )
    scope.filled.discard(scope[name])
    add_statistics(scope, name, statistics, num_ids=num_ids, vocabulary=None)


def where_real(inputs: Columns, change: Callable[[tf.Tensor], tf.Tensor]) -> Column:
    """Changes each value. Absent ones and padding, which a second input masks, become 0."""
    column = inputs[0].solid()
    values = change(column.values)
    real = inputs[1].solid().values if 1 in inputs else None if column.splits else column.present
    if real is not None:
        real = real[(..., *[None] * (values.shape.rank - real.shape.rank))]
        values = tf.where(real, values, tf.zeros([], values.dtype))
    return replace(column, values=values)


def brief_numbers(array: np.ndarray) -> str:
    shown = ", ".join(f"{each:.6g}" for each in array.ravel()[:_SHOWN_NUMBERS].tolist())
    return f"[{shown}{', ...' * (array.size > _SHOWN_NUMBERS)}]" if array.ndim else shown
