"""What a model takes from the pipeline, and what it gives."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import tensorflow as tf

from tfgraph.compiler.plan import Plan
from tfgraph.compiler.user_code import UserCode
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.graph.traced import no_autograph
from tfgraph.tensors import AnySpec, AnyTensor, Nest


def _is_keras(model: object) -> bool:
    return any(kind.__module__.startswith("keras.") for kind in type(model).__mro__)


def _is_on_another_back_end(model: object) -> bool:
    return _is_keras(model) and sys.modules["keras"].backend.backend() != "tensorflow"


def _is_plain_torch(model: object) -> bool:
    return isinstance(model, getattr(sys.modules.get("torch.nn"), "Module", ())) and not _is_keras(model)


def _is_numeric(spec: AnySpec) -> bool:
    return isinstance(spec, tf.TensorSpec) and spec.dtype != tf.string


def _sized(spec: tf.TensorSpec, declared: Any) -> tf.TensorSpec:
    """With the sizes that the model's input states, where the pipeline leaves them open."""
    shape = tf.TensorShape(getattr(declared, "shape", None))
    return (
        tf.TensorSpec(spec.shape.merge_with(shape), spec.dtype)
        if spec.shape.is_compatible_with(shape)
        else spec
    )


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


def _cannot_call(names: Iterable[str], error: Exception) -> SchemaError:
    return SchemaError(f"Cannot call the model on {quote_all(names)}. Name its keys with inputs=. {error}")


class Model:
    def __init__(self, model: object, inputs: str | Iterable[str] | None, plan: Plan) -> None:
        if not callable(model):
            raise SchemaError(
                f"model= takes a Keras model, a callable tf.Module or a tf.function, not {model!r}."
            )
        if _is_plain_torch(model):
            raise SchemaError(
                f"The model {quote(type(model).__name__)} is a torch.nn.Module, which TensorFlow cannot run. Build it "
                "from Keras's layers, which train on PyTorch too. Or leave out model=, and run it on the pipeline's "
                "outputs yourself."
            )
        # It holds the variables and tables that the results read.
        self.owner: Any = model
        self._declared = _declared(model)
        self._run: Callable[[Nest], Nest] = partial(model, training=False) if _is_keras(model) else model
        specs = {name: port.spec for name, port in plan.outputs.items()}
        self._code: UserCode | None = None
        if inputs is not None:
            self.inputs = [inputs] if isinstance(inputs, str) else list(inputs)
        elif isinstance(self._declared, Mapping):
            self.inputs = list(self._declared)
        elif self._declared is not None:
            self.inputs = [str(each.name) for each in tf.nest.flatten(self._declared)]
        else:
            if _is_on_another_back_end(model):
                specs = {name: spec for name, spec in specs.items() if _is_numeric(spec)}
                self._carry_over(specs)
            self.inputs = self._traced_inputs(specs)
        self.given_inputs = None if inputs is None else self.inputs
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
                # Keras makes up a name for an input that has none.
                is_made_up = inputs is None and name.startswith(("input", "keras_tensor"))
                advice = f"Those are {quote_all(plan.outputs)}." if is_made_up else plan.advice_for(name)
                raise SchemaError(
                    f"The model takes {quote(name)}, which is no output of the pipeline. "
                    f"{plan.why_missing.get(name, advice)} To name the keys yourself, pass inputs=."
                )
        if _is_on_another_back_end(self.owner):
            self._carry_over({name: specs[name] for name in self.inputs})

    def _carry_over(self, specs: dict[str, AnySpec]) -> None:
        """Puts a copy on TensorFlow in the model's place."""
        # It imports Keras, which takes long.
        from tfgraph.serving.keras_copy import CannotCall, carried_over

        if odd := [name for name, spec in specs.items() if not _is_numeric(spec)]:
            raise SchemaError(
                f"The model takes {quote_all(odd)}, but on its back end it can take only dense numbers. Add a "
                "Vocabulary for strings, and a Pad for lists."
            )
        declared = self._declared
        if not isinstance(declared, Mapping):
            declared = dict(zip(specs, tf.nest.flatten(declared), strict=False))
        sizes = {name: _sized(spec, declared.get(name)) for name, spec in specs.items()}
        try:
            self.owner = copy = carried_over(self.owner, self._arranged(specs), self._arranged(sizes))
        except CannotCall as error:
            raise _cannot_call(specs, error) from error
        self._run = lambda batch: copy.call(*tf.nest.flatten(batch))

    def _traced_inputs(self, specs: Mapping[str, AnySpec]) -> list[str]:
        """The keys that the model's graph reads."""
        try:
            code = UserCode(no_autograph(lambda batch: self._call(dict(batch))), specs)
        except SchemaError as error:
            raise _cannot_call(specs, error) from error
        self._code = code
        return sorted(code.always_reads.union(*code.reads.values()))

    def __call__(self, outputs: Mapping[str, AnyTensor], rows: tf.Tensor) -> dict[str, tf.Tensor]:
        if self._code:
            # The model may mention keys that its results do not read. The trace stands in for those.
            return self._code(outputs, self._code.results, rows)
        return self._call({name: outputs[name] for name in self.inputs})

    def _arranged(self, batch: dict[str, Any]) -> Nest:
        if self._declared is None or isinstance(self._declared, Mapping):
            return batch
        return tf.nest.pack_sequence_as(self._declared, list(batch.values()))

    def _call(self, batch: dict[str, AnyTensor]) -> dict[str, tf.Tensor]:
        result = self._run(self._arranged(batch))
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
