"""Copy."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.errors import SchemaError, quote
from tfgraph.steps._keys import name_mapping


@register
@dataclass(frozen=True, repr=False)
class Copy(Step):
    """Adds a second name for features, so that one can be treated in two ways.

    Args:
        mapping: `{old: new}`.

    >>> prep = tg.Pipeline(tg.Copy({"a": "b"}), tg.Cast("b", "uint8")).compile({"a": tg.Feature("int64", (3,))})
    >>> for key, spec in prep.output_spec.items():
    ...     print(key, spec.dtype.name, spec.shape)
    a int64 (None, 3)
    b uint8 (None, 3)
    """

    mapping: Mapping[str, str]

    def __post_init__(self) -> None:
        self._set("mapping", name_mapping("Copy", self.mapping))

    def forecast(self, forecast: Forecast) -> None:
        for old, new in self.mapping.items():
            if old in forecast.scope.features:
                # What a step takes the copy for must not change how the original is parsed.
                forecast.scope[new] = forecast.scope[old]
                forecast.reshaped(new)

    def plan(self, scope: Scope) -> None:
        originals, uses = {old: scope[old] for old in self.mapping}, Counter(self.mapping.values())
        for old, new in self.mapping.items():
            if new in scope.ports() or uses[new] > 1:
                raise SchemaError(f"The name {quote(new)} is taken. Give the copy of {quote(old)} another.")
            scope.features[new] = scope.derive(originals[old], key=new, stored_key=None)
            scope.emit(CopyOp(), [originals[old]], [scope[new]])
            if old in scope.companions:
                scope.companions[new] = dict(scope.companions[old])
            if originals[old] in scope.ends:
                scope.ends[scope[new]] = scope.ends[originals[old]]
            if old in scope.facts:
                scope.facts[new] = scope.facts[old]


class CopyOp(Op):
    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [inputs[0]]
