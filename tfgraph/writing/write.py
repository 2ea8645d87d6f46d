"""Stores a pipeline's outputs, or a model's, in the order of the records."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Protocol

import numpy as np
import tensorflow as tf

from tfgraph import storage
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
from tfgraph.errors import SchemaError, one_of, quote, quote_all, suggest
from tfgraph.graph_errors import python_errors
from tfgraph.schema import Feature, Schema
from tfgraph.serving.models import Model
from tfgraph.sources.source import Source
from tfgraph.sources.tfrecord.serialize import Serializer
from tfgraph.sources.tfrecord.units import note_units
from tfgraph.tensors import AnyTensor
from tfgraph.times import units_of
from tfgraph.writing import output
from tfgraph.writing.output import Written

# No key starts like these, which name the stored features among a program's outputs.
_KEPT, _PRESENT = "\0kept ", "\0present "

_Columns = dict[str, Column]


class _Shards(Protocol):
    suffix: str

    def begin(self, path: str) -> None: ...

    def add(self, columns: Mapping[str, Column], rows: int) -> int:
        """Gives the bytes that this added to the shard."""

    def end(self) -> None: ...

    def finish(self) -> None:
        """After the last shard's end."""

    def close(self) -> None:
        """Also after a failure."""


class _RecordShards:
    suffix = "tfrecord"

    def __init__(self, features: Mapping[str, Feature], sequence_keys: tuple[str, ...]) -> None:
        self._serializer = Serializer(features, sequence_keys, "Cast it to float32")
        self._writer: tf.io.TFRecordWriter | None = None

    def begin(self, path: str) -> None:
        self._writer = tf.io.TFRecordWriter(path)

    def add(self, columns: Mapping[str, Column], rows: int) -> int:
        assert self._writer is not None
        records = self._serializer(columns, rows)
        for record in records:
            self._writer.write(record)
        return sum(map(len, records))

    def end(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()

    def finish(self) -> None:
        self._serializer.finish()

    close = end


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
        self, steps: Sequence[Step], plan: Plan, model: object, inputs: Names, keep: str | Iterable[str]
    ) -> None:
        self._steps = steps
        self._model, self._plan = None if model is None else Model(model, inputs, plan), plan
        self._keep = keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        self.sequence_keys = tuple(key for key in plan.schema.sequence_keys if key in keep)
        if model is None and inputs is not None:
            raise SchemaError(
                "inputs= names what the model takes. Pass model=, or leave outputs out with Select."
            )
        self._names = self._model.inputs if self._model else list(plan.outputs)
        whole = _with_kept(plan, keep)
        names = [*self._names, *(whole.outputs.keys() - plan.outputs.keys())]
        if not names:
            raise SchemaError("There is nothing to write. Select a feature, or name one in keep=.")
        self.program = Program(
            requiring_inputs(whole, self._names if self._model else ()), names, in_order=True
        )
        specs = {name: port.spec for name, port in self.program.outputs.items()}
        self._run = tf.function(self._columns, autograph=False).get_concrete_function(specs)

    def _columns(self, batch: Mapping[str, AnyTensor]) -> tuple[tf.Tensor, _Columns]:
        rows = Column.of(next(iter(batch.values()))).rows
        tensors = {name: batch[name] for name in self._names}
        tensors = self._model(tensors, rows) if self._model else tensors
        if odd := [name for name, each in tensors.items() if not each.shape.rank]:
            raise SchemaError(
                f"The output {quote_all(odd)} has no axis for the records, or no known rank. Give it one."
            )
        ports = {} if self._model else self.program.outputs
        units = {name: port.value.feature.unit for name, port in ports.items() if not port.presence}
        self.features = {
            name: Feature(each.dtype, each.shape[1:], unit=units.get(name)) for name, each in tensors.items()
        }
        columns = {name: Column.of(each) for name, each in tensors.items()}
        for key in self._keep:
            value = self._plan.parsed[key]
            if key in columns and (self._model or self._plan.outputs[key].value is not value):
                raise SchemaError(
                    f"keep= names {quote(key)}, which is also an output. Give the output another name with Rename."
                )
            columns[key] = replace(Column.of(batch[_KEPT + key]), present=batch.get(_PRESENT + key))
            self.features[key] = value.feature
        return rows, columns

    def missed_in(self, source: Source) -> list[str]:
        """The keys that would be written too, if the sample from which the schema comes had not missed them."""
        schema = self._plan.schema
        # Looking for them reads all the data, which a pipeline that names its outputs is spared.
        if (
            self._model
            or not schema.keys() >= source.schema.keys()
            or not self._passes_on(output.ANY_OTHER_KEY)
        ):
            return []
        return [key for key in source.keys_beyond_sample() if key not in schema and self._passes_on(key)]

    def _passes_on(self, key: str) -> bool:
        plan = self._plan
        schema = Schema({**plan.schema, key: Feature(tf.int64, (None,))}, plan.schema.sequence_keys)
        try:
            return (
                make_plan(self._steps, schema, plan.limits, training=False).outputs.keys()
                != plan.outputs.keys()
            )
        except SchemaError:
            # A step would take it, and objects to the stand-in.
            return True

    def batches(self, source: Source, batch_size: int) -> Iterator[tuple[int, _Columns]]:
        delivery = Delivery(self.program, Roles(tuple(self.program.outputs)), training=False)
        for batch in Assembly(delivery, source, Options(batch_size=batch_size, seed=0)).build():
            rows, columns = tf.nest.map_structure(np.asarray, self._run(batch))
            for name, column in columns.items():
                if (found := len(column.splits[0]) - 1 if column.splits else len(column.values)) != rows:
                    raise SchemaError(
                        f"{quote(name)} has {found} rows for {rows} records. Give it one for each."
                    )
            yield int(rows), columns

    def nothing(self) -> _Columns:
        with tf.device("CPU:0"):
            return tf.nest.map_structure(
                np.asarray, {key: Column.absent(each, 0) for key, each in self.features.items()}
            )


def _shards_for(format: str, job: Job) -> _Shards:
    if format == "tfrecord":
        return _RecordShards(job.features, job.sequence_keys)
    # pyarrow takes long to import, and only tables need it.
    from tfgraph.writing.parquet import ParquetShards

    return ParquetShards(job.features)


def write(
    job: Job,
    source: Source,
    out: storage.PathLike,
    format: str,
    batch_size: int,
    overwrite: bool,
    progress: Callable[[int], None] | None,
) -> Written:
    one_of("write: format", format, ("tfrecord", "parquet"))
    folder = storage.located(out)
    records = size = 0
    with (
        output.replacing_shards(folder, overwrite, source) as draft,
        closing(_shards_for(format, job)) as shards,
    ):
        output.refuse_missed(job.missed_in(source), "Select")
        # The names hold the count of shards, which shows only at the end.
        paths = [storage.join(draft, "0")]
        shards.begin(paths[0])
        with python_errors():
            for rows, columns in job.batches(source, batch_size):
                if size >= output.SHARD_BYTES:
                    shards.end()
                    paths, size = [*paths, storage.join(draft, str(len(paths)))], 0
                    shards.begin(paths[-1])
                size, records = size + shards.add(columns, rows), records + rows
                if progress:
                    progress(rows)
        if not records:
            shards.add(job.nothing(), 0)
        shards.end()
        shards.finish()
        if format == "tfrecord":
            note_units(draft, units_of(job.features))
        names = output.shard_names(len(paths), shards.suffix)
        for path, name in zip(paths, names, strict=True):
            tf.io.gfile.rename(path, storage.join(draft, name))
    return Written([str(storage.join(folder, name)) for name in names], records)
