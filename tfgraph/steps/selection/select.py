"""Select."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.values import MASK
from tfgraph.errors import SchemaError
from tfgraph.steps._keys import Conditions, conditions, frozen
from tfgraph.steps.selection._conditions import plan_tests
from tfgraph.steps.selection.selections import Keys


@register
@dataclass(frozen=True, repr=False, init=False)
class Select(Step):
    """Keeps the union. Where a value selection does not hold, the feature is absent in that record.

    Args:
        keys: Names, lists of names or selections.

    >>> schema = {"ids": tg.Feature("int64", (3,)), "label": tg.Feature("int64")}
    >>> tg.Pipeline(tg.Select("ids")).compile(schema).output_spec
    {'ids': TensorSpec(shape=(None, 3), dtype=tf.int64, name=None)}
    """

    keys: tuple[Keys, ...]

    def __init__(self, *keys: Keys) -> None:
        self._set("keys", tuple(map(frozen, keys)))

    @classmethod
    def from_fields(cls, given: Mapping[str, Any]) -> "Select":
        return cls(*given["keys"])

    def __repr__(self) -> str:
        return f"Select({', '.join(map(repr, self.keys))})"

    def _picked(self, scope: Scope) -> Conditions:
        # The mask of an optional feature follows it anyway, so naming it too is harmless.
        masks = {key + MASK for key, value in scope.features.items() if value.shows_presence} - {
            *scope.features
        }
        given: list[Any] = [
            name for keys in self.keys for name in (keys if isinstance(keys, tuple) else [keys])
        ]
        return conditions(
            scope,
            [each.removesuffix(MASK) if isinstance(each, str) and each in masks else each for each in given],
        )

    def forecast(self, forecast: Forecast) -> None:
        if not forecast.unsure:
            with suppress(SchemaError):
                forecast.scope.features = {
                    name: forecast.scope[name] for name in self._picked(forecast.scope)
                }

    def plan(self, scope: Scope) -> None:
        picked = self._picked(scope)
        tests = plan_tests(scope, {key: each for key, each in picked.items() if each is not None})
        for key, test in tests.items():
            ends = scope.ends.get(scope[key])
            scope.update(
                key, SelectOp(), test, feature=replace(scope[key].feature, optional=True), absent_with=()
            )
            scope.filled.discard(scope[key])
            if ends:
                scope.ends[scope[key]] = ends
        scope.features = {
            name: scope[name] for name in picked if not ((owner := scope.owner(name)) and owner[0] in picked)
        }
        scope.companions = {key: each for key, each in scope.companions.items() if key in picked}


class SelectOp(Op):
    """Makes the first input absent where the second is false."""

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, chosen = inputs[0].solid(), inputs[1].solid().values
        present = chosen if column.present is None else chosen & column.present
        return [replace(column, present=present).where_present(lambda kept: kept, context.made.feature.shape)]
