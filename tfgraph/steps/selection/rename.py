"""Rename."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.values import Value, common_padding
from tfgraph.errors import SchemaError, quote
from tfgraph.steps._keys import name_mapping


@register
@dataclass(frozen=True, repr=False)
class Rename(Step):
    """Renames features. Optional features that get one name merge, and a record that holds two is an error.

    Args:
        mapping: `{old: new}`.

    >>> tg.Pipeline(tg.Rename({"a": "b"})).compile({"a": tg.Feature("int64", (3,))}).output_spec
    {'b': TensorSpec(shape=(None, 3), dtype=tf.int64, name=None)}
    """

    mapping: Mapping[str, str]

    def __post_init__(self) -> None:
        self._set("mapping", name_mapping("Rename", self.mapping))

    def forecast(self, forecast: Forecast) -> None:
        features = forecast.scope.features
        features.update({new: features.pop(old) for old, new in self.mapping.items() if old in features})

    def plan(self, scope: Scope) -> None:
        sources: dict[str, dict[str, Value]] = {}
        for old, new in self.mapping.items():
            sources.setdefault(new, {})[old] = scope[old]
        for key, suffix in filter(None, [scope.owner(old) for old in self.mapping]):
            del scope.companions[key][suffix]
        companions = {
            new: scope.companions.pop(old) for old, new in self.mapping.items() if old in scope.companions
        }
        for old in self.mapping:
            scope.features.pop(old, None)
        for new, values in sources.items():
            if new in scope.features:
                values[new] = scope.features[new]
            scope.features[new] = (
                _merged(scope, new, values) if len(values) > 1 else next(iter(values.values()))
            )
        scope.companions.update(companions)
        scope.facts |= {new: scope.facts.pop(old) for old, new in self.mapping.items() if old in scope.facts}


def _merged(scope: Scope, key: str, values: Mapping[str, Value]) -> Value:
    features = {value.feature for value in values.values()}
    if len(features) > 1 or not all(each.feature.optional and not each.padded for each in values.values()):
        found = ", ".join(f"{quote(name)} ({value.feature})" for name, value in values.items())
        raise SchemaError(
            f"{found} would all be named {quote(key)}. Only optional features of one type can merge: "
            "choose another name, or declare them optional."
        )
    late, reserves_zero = (
        any(each.late for each in values.values()),
        all(each.reserves_zero for each in values.values()),
    )
    pad_with = common_padding(values.values())
    merged = scope.new(key, features.pop(), late=late, reserves_zero=reserves_zero, pad_with=pad_with)
    # A record that holds none of them gets the first one's row, so one that a Map has filled goes first.
    inputs = sorted(values.values(), key=lambda value: value not in scope.filled)
    if inputs[0] in scope.filled:
        scope.filled.add(merged)
    scope.emit(RenameOp(), inputs, [merged])
    return merged


class RenameOp(Op):
    """Takes whichever input is present."""

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        columns = [column.solid() for column in inputs.values()]
        present = tf.cast(tf.stack([column.present for column in columns]), tf.int64)
        keys = ", ".join(quote(value.key) for value in context.inputs.values())
        source = checked(
            tf.argmax(present),
            tf.reduce_sum(present, axis=0) <= 1,
            f"A record holds more than one of {keys}, which are all renamed to {quote(context.made.key)}. "
            "Give them separate names.",
        )
        return [reduce(Column.followed_by, columns).take(source * context.rows + tf.range(context.rows))]
