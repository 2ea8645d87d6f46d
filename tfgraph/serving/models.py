"""What a model takes from the pipeline, and what it gives."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tfgraph.compiler.plan import Plan
from tfgraph.compiler.user_code import UserCode
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.graph.traced import no_autograph
from tfgraph.tensors import AnyTensor, Nest


def _is_keras(model: object) -> bool:
    return any(kind.__module__.startswith("keras.") for kind in type(model).__mro__)


def _declared(model: Any) -> Nest:
    """The structure of inputs that a model states, if it does."""
    if _is_keras(model):
        try:
            return model.input
        except (AttributeError, ValueError):
            # A Sequential model takes one tensor, and may not know which until it is called.
            is_sequential = any(kind.__name__ == "Sequential" for kind in type(model).__mro__)
            return tf.TensorSpec(None, name="input") if is_sequential else None
    signature = getattr(model, "input_signature", None) or getattr(model.__call__, "input_signature", None)
    if signature:
        return signature[0] if len(signature) == 1 else None
    return None


class Model:
    def __init__(self, model: object, inputs: str | Iterable[str] | None, plan: Plan) -> None:
        if not callable(model):
            raise SchemaError(
                f"model= takes a Keras model, a callable tf.Module or a tf.function, not {model!r}."
            )
        self._model, self._declared = model, _declared(model)
        self._training = {"training": False} if _is_keras(model) else {}
        self._code: UserCode | None = None
        if inputs is not None:
            self.inputs = [inputs] if isinstance(inputs, str) else list(inputs)
        elif isinstance(self._declared, Mapping):
            self.inputs = list(self._declared)
        elif self._declared is not None:
            self.inputs = [str(each.name) for each in tf.nest.flatten(self._declared)]
        else:
            self.inputs = self._traced_inputs(plan)
        takes = len(tf.nest.flatten(self._declared))
        if (
            self._declared is not None
            and not isinstance(self._declared, Mapping)
            and takes != len(self.inputs)
        ):
            raise SchemaError(
                f"The model takes {takes} tensors, but inputs= is {self.inputs}. Name one key for each."
            )
        for name in self.inputs:
            if name not in plan.outputs:
                raise SchemaError(
                    f"The model takes {quote(name)}, which is no output of the pipeline. "
                    f"{plan.advice_for(name)} To name the keys yourself, pass inputs=."
                )

    def _traced_inputs(self, plan: Plan) -> list[str]:
        """The keys that the model's graph reads."""
        specs = {name: port.spec for name, port in plan.outputs.items()}
        try:
            code = UserCode(no_autograph(lambda batch: self._call(dict(batch))), specs)
        except SchemaError as error:
            raise SchemaError(
                f"Cannot call the model on {quote_all(specs)}. Name its keys with inputs=. {error}"
            ) from error
        self._code = code
        return sorted(code.always_reads.union(*code.reads.values()))

    def __call__(self, outputs: Mapping[str, AnyTensor], rows: tf.Tensor) -> dict[str, tf.Tensor]:
        if self._code:
            # The model may mention keys that its results do not read. The trace stands in for those.
            return self._code(outputs, self._code.results, rows)
        return self._call({name: outputs[name] for name in self.inputs})

    def _call(self, batch: dict[str, AnyTensor]) -> dict[str, tf.Tensor]:
        if self._declared is not None and not isinstance(self._declared, Mapping):
            batch = tf.nest.pack_sequence_as(self._declared, list(batch.values()))
        result = self._model(batch, **self._training)
        if isinstance(result, Mapping):
            named = dict(result)
        elif isinstance(result, list | tuple) and len(result) > 1:
            names = getattr(result, "_fields", None) or [f"output_{index}" for index in range(len(result))]
            named = dict(zip(names, result, strict=True))
        else:
            named = {"output": tf.nest.flatten(result)[0]}
        if odd := [name for name, each in named.items() if not isinstance(each, tf.Tensor | tf.Variable)]:
            raise SchemaError(
                f"The model's output {quote_all(odd)} is not a dense tensor, so no server can fetch it. Make it one."
            )
        return {name: tf.identity(each) for name, each in named.items()}
