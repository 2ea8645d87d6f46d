"""Call."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import tensorflow as tf

from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.graph.function import GraphFunction
from tfgraph.graph.traced import no_autograph
from tfgraph.steps.user.map import Map


@register
@dataclass(frozen=True, repr=False)
class Call(Step):
    """Runs a graph function on dense features.

    Args:
        function: A `GraphFunction`, which gets and gives whole batches.
        inputs: The feature for each of its arguments.
        outputs: The feature that each of its results adds or replaces.

    >>> builder = tg.FunctionBuilder("square")
    >>> x = builder.add_input("x", "int64")
    >>> _ = builder.add_output("y", builder.add_node("Mul", [x, x]))
    >>> step = tg.Call(builder.build(), inputs=["x"], outputs=["y"])
    >>> y = tg.Pipeline(step).compile({"x": tg.Feature("int64", (2,))})({"x": np.array([[2, 3]])})["y"]
    >>> y.shape, y.numpy().tolist()
    (TensorShape([1, 2]), [[4, 9]])
    """

    function: GraphFunction
    _: KW_ONLY
    inputs: Sequence[str]
    outputs: Sequence[str]

    def __post_init__(self) -> None:
        if not isinstance(self.function, GraphFunction):
            raise SchemaError(
                f"Call takes a tg.GraphFunction, not {self.function!r}. For Python code, use Map."
            )
        signature = self.function.function_def.signature
        for field, args in (("inputs", signature.input_arg), ("outputs", signature.output_arg)):
            given = getattr(self, field)
            names = (given,) if isinstance(given, str) else tuple(given)
            if len(names) != len(args) or (field == "outputs" and len(set(names)) < len(names)):
                raise SchemaError(
                    f"Call: {self.function!r} has {len(args)} {field}, but {field}= is {names}. "
                    "Name one feature for each."
                )
            self._set(field, names)

    def forecast(self, forecast: Forecast) -> None:
        forecast.unsure = True

    def plan(self, scope: Scope) -> None:
        ports = scope.ports()
        for name in self.inputs:
            if name not in ports:
                raise SchemaError(f"There is no feature {quote(name)} here. {suggest(name, ports)}")
            if ports[name].is_ragged:
                raise SchemaError(
                    f"{quote(name)} is ragged, but a graph function takes dense tensors. Pad it first."
                )

        def run(batch: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            results = self.function(*(batch[name] for name in self.inputs))
            return dict(zip(self.outputs, results if isinstance(results, tuple) else [results], strict=True))

        Map(no_autograph(run)).plan(scope)
