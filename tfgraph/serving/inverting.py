"""`export(invert=)`: a model whose outputs come in the units of stored features."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.inverses import inverses_for, inverted
from tfgraph.compiler.plan import Plan
from tfgraph.compiler.values import Port
from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.tensors import AnyTensor

# From the steps' outputs and their number of rows to an export's answer.
Answer: TypeAlias = Callable[[Mapping[str, AnyTensor], tf.Tensor], dict[str, tf.Tensor]]


class Inverting:
    """`keys` names a feature for some of the model's outputs. `plan` also has the outputs `names`, which it needs."""

    def __init__(self, model: Answer | None, keys: Mapping[str, str], plan: Plan) -> None:
        if model is None or not isinstance(keys, Mapping):
            raise SchemaError(
                'invert= goes with model=, and names a feature for an output of it, as in {"output": "price"}.'
            )
        self._model = model
        self._inverses = {name: inverses_for(key, plan.inverses, plan.steps) for name, key in keys.items()}
        series = (each.series for own in self._inverses.values() for each in own if each.series)
        # No key starts like these.
        self.names = {f"\0series {each.id}": each for each in series}
        self.plan = replace(
            plan, outputs={**plan.outputs, **{name: Port(each) for name, each in self.names.items()}}
        )

    def __call__(self, outputs: Mapping[str, AnyTensor], rows: tf.Tensor) -> dict[str, tf.Tensor]:
        series = {value: outputs[name] for name, value in self.names.items()}
        answer = self._model({name: each for name, each in outputs.items() if name not in self.names}, rows)
        for name, inverses in self._inverses.items():
            if name not in answer:
                raise SchemaError(
                    f"invert= names {quote(name)}, which is no output of the model. {suggest(name, answer)}"
                )
            if not answer[name].shape.rank:
                raise SchemaError(
                    f"The output {quote(name)} has no axis for the records, or no known rank. Give it one."
                )
            answer[name] = inverted(inverses, Column(answer[name]), series).values
        return answer
