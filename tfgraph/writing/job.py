"""What `write` stores of each batch: the outputs of a pipeline or of a model, and the features to keep."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.plan import Plan
from tfgraph.compiler.planner import make_plan
from tfgraph.compiler.presence import requiring_inputs
from tfgraph.compiler.program import Program
from tfgraph.compiler.step import Step
from tfgraph.compiler.values import Port
from tfgraph.dataset.assembly import Assembly
from tfgraph.dataset.delivery import Delivery, Names, Roles
from tfgraph.dataset.options import Options
from tfgraph.errors import SchemaError, quote, quote_all, suggest
from tfgraph.schema import Feature, Schema
from tfgraph.serving.inverting import Answer, Inverting
from tfgraph.serving.models import Model
from tfgraph.sources.source import Source
from tfgraph.tensors import AnyTensor
from tfgraph.writing.output import ANY_OTHER_KEY

# No key starts like these, which name the stored features among a program's outputs.
_KEPT, _PRESENT = "\0kept ", "\0present "

Columns = dict[str, Column]


def _with_kept(plan: Plan, keep: list[str]) -> Plan:
    if unknown := [key for key in keep if key not in plan.parsed]:
        raise SchemaError(
            f"keep= names {quote(unknown[0])}, which is no stored feature. {suggest(unknown[0], plan.parsed)}"
        )
    ports = {_KEPT + key: Port(plan.parsed[key]) for key in keep}
    ports |= {
        _PRESENT + key: Port(plan.parsed[key], presence=True)
        for key in keep
        if plan.parsed[key].feature.optional
    }
    return replace(plan, outputs={**plan.outputs, **ports})


class Job:
    """From a source to batches of what is to be written."""

    def __init__(
        self,
        steps: Sequence[Step],
        plan: Plan,
        model: object,
        inputs: Names,
        keep: str | Iterable[str],
        invert: Mapping[str, str] | None,
    ) -> None:
        self.steps, self.invert = steps, invert
        self.model, self.plan = None if model is None else Model(model, inputs, plan), plan
        self.keep = keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        self.sequence_keys = tuple(key for key in plan.schema.sequence_keys if key in keep)
        if model is None and inputs is not None:
            raise SchemaError(
                "inputs= names what the model takes. Pass model=, or leave outputs out with Select."
            )
        self._names = self.model.inputs if self.model else list(plan.outputs)
        self._answer: Answer | None = self.model
        if invert:
            self._answer = inverting = Inverting(self.model, invert, plan)
            plan, self._names = inverting.plan, [*self._names, *inverting.names]
        whole = _with_kept(plan, keep)
        names = [*self._names, *(whole.outputs.keys() - plan.outputs.keys())]
        if not names:
            raise SchemaError("There is nothing to write. Select a feature, or name one in keep=.")
        # A model gets what it would in an export.
        whole = requiring_inputs(whole, self.model.inputs if self.model else ())
        self.program = Program(whole, names, serving=self.model is not None, in_order=True)
        specs = {name: port.spec for name, port in self.program.outputs.items()}
        self._run = tf.function(self._columns, autograph=False).get_concrete_function(specs)

    def _columns(self, batch: Mapping[str, AnyTensor]) -> tuple[tf.Tensor, Columns]:
        rows = Column.of(next(iter(batch.values()))).rows
        tensors = {name: batch[name] for name in self._names}
        tensors = self._answer(tensors, rows) if self._answer else tensors
        if odd := [name for name, each in tensors.items() if not each.shape.rank]:
            raise SchemaError(
                f"The output {quote_all(odd)} has no axis for the records, or no known rank. Give it one."
            )
        ports = {} if self.model else self.program.outputs
        units = {name: port.value.feature.unit for name, port in ports.items() if not port.presence}
        self.features = {
            name: Feature(each.dtype, each.shape[1:], unit=units.get(name)) for name, each in tensors.items()
        }
        columns = {name: Column.of(each) for name, each in tensors.items()}
        for key in self.keep:
            value = self.plan.parsed[key]
            if key in columns and (self.model or self.plan.outputs[key].value is not value):
                raise SchemaError(
                    f"keep= names {quote(key)}, which is also an output. Give the output another name with Rename."
                )
            columns[key] = replace(Column.of(batch[_KEPT + key]), present=batch.get(_PRESENT + key))
            self.features[key] = value.feature
        return rows, columns

    def missed_in(self, source: Source, keys_beyond_sample: Callable[[], set[str]]) -> list[str]:
        """The keys that would be written too, if the sample from which the schema comes had not missed them."""
        schema = self.plan.schema
        # Looking for them reads all the data, which a pipeline that names its outputs is spared.
        if self.model or not schema.keys() >= source.schema.keys() or not self._passes_on(ANY_OTHER_KEY):
            return []
        return [key for key in keys_beyond_sample() if key not in schema and self._passes_on(key)]

    def _passes_on(self, key: str) -> bool:
        plan = self.plan
        schema = Schema({**plan.schema, key: Feature(tf.int64, (None,))}, plan.schema.sequence_keys)
        try:
            return (
                make_plan(self.steps, schema, plan.limits, training=False).outputs.keys()
                != plan.outputs.keys()
            )
        except SchemaError:
            # A step would take it, and objects to the stand-in.
            return True

    def batches(self, source: Source, batch_size: int) -> tf.data.Dataset:
        delivery = Delivery(self.program, Roles(tuple(self.program.outputs)), training=False)
        return Assembly(delivery, source, Options(batch_size=batch_size, seed=0)).build()

    def results(self, batches: Iterable[Mapping[str, AnyTensor]]) -> Iterator[tuple[int, Columns]]:
        """For each batch, its count of rows and the columns to write."""
        for batch in batches:
            rows, columns = tf.nest.map_structure(np.asarray, self._run(batch))
            for name, column in columns.items():
                if (found := len(column.splits[0]) - 1 if column.splits else len(column.values)) != rows:
                    raise SchemaError(
                        f"{quote(name)} has {found} rows for {rows} records. Give it one for each."
                    )
            yield int(rows), columns

    def nothing(self) -> Columns:
        with tf.device("CPU:0"):
            return tf.nest.map_structure(
                np.asarray, {key: Column.absent(each, 0) for key, each in self.features.items()}
            )
