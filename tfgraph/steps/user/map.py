"""Map."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import KW_ONLY, dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column
from tfgraph.columns.shapes import fold
from tfgraph.compiler.op import Columns, Context, Op, Results, Traits
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.user_code import TRACING_FAILED, UserCode
from tfgraph.compiler.values import Port, Value
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Feature, Shape
from tfgraph.steps.selection._conditions import require_host
from tfgraph.steps.user import _changed_widths, _map_absence, _per_record, _python
from tfgraph.tensors import AnySpec, AnyTensor

# A result's name, or the position of the input that stays.
_Origin = str | int


class _Output(NamedTuple):
    values: _Origin
    presence: tuple[_Origin, ...]  # It is present where all of these are. Without any, it is required.
    filled: bool  # Its absent rows keep what the function gave them.


@register
@dataclass(frozen=True, repr=False)
class Map(Step):
    """Runs your TensorFlow code. After the first `Pad` or `Pack`, it runs in the device half.

    Args:
        fn: Takes a batch dict, and returns the features to add or replace, with every row kept.
        track: The Keras layers, tables and variables that it uses, so that they are exported.
        training_only: Leaves it out of evaluation and exports.
        seeded: Calls it as `fn(batch, seed)`, for stateless random ops.
        per_record: `fn` takes and returns one record's dense tensors instead, before any `Pad`.
        on_device: Starts the device half here, for features of a fixed shape.
        python: The `Feature` of each result, by name, for a `per_record` function that takes and returns NumPy
            arrays. An absent value is `None`, and a `seeded` function gets a `numpy.random.Generator`.

    >>> step = tg.Map(lambda batch: {"n": batch["x"].row_lengths()})
    >>> n = tg.Pipeline(step).compile({"x": tg.Feature("int64", (None,))})({"x": [[7, 8, 9], [7]]})["n"]
    >>> n.shape, n.numpy().tolist()
    (TensorShape([2]), [3, 1])
    """

    fn: Callable[..., Mapping[str, AnyTensor]]
    _: KW_ONLY
    track: Any = ()
    training_only: bool = False
    seeded: bool = False
    per_record: bool = False
    on_device: bool = False
    python: Mapping[str, Feature] | None = None

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise SchemaError(f"Map takes a function from a batch dict to a dict, not {self.fn!r}.")
        if self.per_record and self.on_device:
            raise SchemaError(
                "Map: per_record runs on the host, so it does not go with on_device. Leave one out."
            )
        if self.python is not None:
            self._set("python", _python.as_results(self.python))
            if not self.per_record:
                raise SchemaError(
                    "Map: a function in Python gets one record at a time. Pass per_record=True."
                )
            _python.check_arguments(self.fn, self.seeded)
        tracked = self.track.values() if isinstance(self.track, Mapping) else self.track
        self._set("track", tuple(tracked) if isinstance(self.track, list | tuple | Mapping) else (tracked,))

    def for_evaluation(self) -> "Map | None":
        return None if self.training_only else self

    @property
    def holds_python(self) -> bool:
        """Whether its function runs in Python, so that it cannot be saved."""
        return self.python is not None

    def forecast(self, forecast: Forecast) -> None:
        forecast.unsure = True

    def _traced(self, scope: Scope, ports: Mapping[str, Port]) -> tuple[UserCode, Mapping[str, AnySpec]]:
        """With the type of a batch of each result."""
        if self.per_record:
            require_host(scope, "A per_record Map")
            specs = {name: _per_record.record_spec(port) for name, port in ports.items()}
            try:
                code = UserCode(self.fn, specs, self.seeded, scope.step)
            except SchemaError as error:
                if not str(error).startswith(TRACING_FAILED):
                    raise
                raise SchemaError(
                    f"{error}\nIf it is written for NumPy, declare its results in python=."
                ) from error
            return code, {name: _per_record.batch_spec(name, spec) for name, spec in code.results.items()}
        try:
            code = UserCode(
                self.fn, {name: port.spec for name, port in ports.items()}, self.seeded, scope.step
            )
        except SchemaError as error:
            if scope.first_padding or not str(error).startswith(TRACING_FAILED):
                raise
            raise SchemaError(f"{error}\nIf it is written for one record, pass per_record=True.") from error
        if self.on_device:
            for name in sorted(code.always_reads.union(*code.reads.values())):
                if ports[name].is_ragged:
                    raise SchemaError(
                        f"{quote(name)} is {ports[name].value.feature}, but on_device takes features of a fixed "
                        "shape. Pad it first."
                    )
            scope.first_padding = scope.first_padding or "Map(on_device=True)"
        return code, code.results

    def plan(self, scope: Scope) -> None:
        if self.python is not None:
            _python.plan(scope, self.fn, self.python, self.seeded)
            return
        ports = scope.ports()
        code, specs = self._traced(scope, ports)
        late = scope.first_padding is not None
        scope.keep_code(self.fn, code)
        inputs = list(dict.fromkeys(port.value for port in ports.values()))
        positions = {value: position for position, value in enumerate(inputs)}
        arguments = {name: (positions[port.value], port.presence) for name, port in ports.items()}

        def read_by(origin: _Origin) -> frozenset[int]:
            if isinstance(origin, str):
                return frozenset(arguments[name][0] for name in code.reads[origin])
            return frozenset({origin})

        made, results = {}, []
        for key, absence in _map_absence.of_results(scope, ports, code, specs).items():
            before = ports[key].value if key in ports else None
            if key in code.results:
                read = [ports[name].value for name in sorted(code.reads[key])]
                made[key] = absence.applied(_result_value(scope, key, specs[key], before, read), before)
            else:
                made[key] = absence.applied(scope.derive(ports[key].value, late=late), before)
            if absence.is_filled:
                scope.filled.add(made[key])
            if absence.is_combined:
                scope.combined.append(made[key])
            if before in scope.ends and made[key].feature.shape[:1] == (None,):
                scope.ends[made[key]] = replace(scope.ends[before], are_exact=False)
            presence: tuple[_Origin, ...] = (
                *filter(None, [absence.mask]),
                *(positions[each] for each in absence.inputs),
            )
            results.append(
                _Output(key if key in code.results else arguments[key][0], presence, absence.is_filled)
            )
        replaced = {key: scope[key] for key in made if key in ports}
        made |= _changed_widths.review(scope, self.fn, code, made)
        always_reads = {arguments[name][0] for name in code.always_reads}
        if self.per_record and self.seeded:
            always_reads.add(len(inputs))
            inputs.append(scope.record_id)
        scope.emit(
            (RecordMapOp if self.per_record else MapOp)(code, arguments, tuple(results), late),
            inputs,
            made.values(),
            reads=tuple(read_by(values).union(*map(read_by, presence)) for values, presence, _ in results),
            always_reads=frozenset(always_reads),
            has_effect=code.has_effect and not made,
        )
        for key, value in made.items():
            scope[key] = value
        _changed_widths.check_at_run_time(scope, code, replaced)
        _refuse_unadapted(scope, self.track)
        scope.tracked += self.track


def _refuse_unadapted(scope: Scope, tracked: Iterable[Any]) -> None:
    """Keras's Normalization is traced with the numbers that it has, and a later `adapt` does not reach those."""
    for layer in tracked:
        if getattr(layer, "adapt_mean", None) is not None and not (
            np.any(layer.adapt_mean) or np.any(np.asarray(layer.adapt_variance) != 1)
        ):
            scope.refuse(
                f"The layer {quote(layer.name)} would change nothing. Call its adapt before you compile."
            )


def _result_value(scope: Scope, key: str, spec: AnySpec, before: Value | None, read: list[Value]) -> Value:
    if not spec.shape.rank:
        found = "an unknown rank. Set it with tf.ensure_shape" if spec.shape.rank is None else "no axes"
        raise SchemaError(f"The result {quote(key)} needs one row for each record, but has {found}.")
    shape = tuple(spec.shape.as_list()[1:])
    late, dense = scope.first_padding is not None, isinstance(spec, tf.TensorSpec)
    feature = Feature(spec.dtype, shape)
    if late and dense:
        # What is computed from a padded feature, and keeps its leading axes, has the same padding.
        for source in filter(None, [before, *read]):
            if source.mask and shape[: len(source.mask.feature.shape)] == source.mask.feature.shape:
                details = {"mask": source.mask, "unpadded": source.unpadded, "changed": True}
                return scope.new(key, feature, late=True, padded=True, **details)
    padded = late and dense and (None in shape or (before is not None and before.padded))
    truncated = before.truncated if before else None
    pad_with = before.pad_with if before and spec.dtype.is_integer and not spec.dtype.is_unsigned else None
    return scope.new(key, feature, late=late, padded=padded, truncated=truncated, pad_with=pad_with)


@dataclass(frozen=True)
class MapOp(Op):
    code: UserCode
    arguments: Mapping[str, tuple[int, bool]]  # By name: the input's position, and Port.presence.
    results: tuple[_Output, ...]
    late: bool

    most_rows = 512

    @property
    def traits(self) -> Traits:
        return Traits(rows="same", per_row=False, pure=False, random=self.code.seeded, on_device=self.late)

    @property
    def has_unseeded_draws(self) -> bool:
        return self.code.has_unseeded_draws

    def _run(self, columns: Mapping[int, Column], wanted: Set[str], context: Context) -> dict[str, Column]:
        batch = {
            name: Port(context.inputs[position], presence).tensor(columns[position])
            for name, (position, presence) in self.arguments.items()
            if position in columns
        }
        results = self.code(batch, wanted, context.rows, context.group_seed() if self.code.seeded else None)
        return {name: Column.of(each) for name, each in results.items()}

    def lower(self, inputs: Columns, context: Context) -> Results:
        columns = {position: column.solid() for position, column in inputs.items()}
        used = [self.results[position] for position in context.outputs]
        wanted = {name for each in used for name in (each.values, *each.presence) if isinstance(name, str)}
        results, made = self._run(columns, wanted, context), {}
        for position, value in context.outputs.items():
            origin, presence, filled = self.results[position]
            column = (
                columns[origin] if isinstance(origin, int) else _result(results[origin], value, context.rows)
            )
            if presence:
                flags = (
                    columns[each].present if isinstance(each, int) else results[each].values
                    for each in presence
                )
                column = replace(column, present=reduce(tf.logical_and, flags))
                column = column if filled else _cleared(column, value.feature.shape)
            made[position] = column
        return made


class RecordMapOp(MapOp):
    """If it is seeded, its last input is the record ids."""

    # One record's result may be an image or a spectrogram.
    most_rows = 64

    @property
    def traits(self) -> Traits:
        return replace(super().traits, per_row=True)

    def _run(self, columns: Mapping[int, Column], wanted: Set[str], context: Context) -> dict[str, Column]:
        read, readers = self.code.always_reads.union(*(self.code.reads[name] for name in wanted)), {}
        for name in sorted(read):
            position, presence = self.arguments[name]
            column = Column(columns[position].present) if presence else columns[position]
            readers[name] = _per_record.reader(column, context.inputs[position].feature.shape, name)
        seeds = context.record_seeds(columns[max(columns)]) if self.code.seeded else None

        def run(row: tf.Tensor) -> dict[str, tf.Tensor]:
            record = {name: each(row) for name, each in readers.items()}
            seed = None if seeds is None else tf.gather(seeds, row)
            return self.code(record, wanted, tf.ones([], tf.int64), seed)

        return _per_record.collected(
            run, {name: self.code.results[name] for name in sorted(wanted)}, context.rows
        )


def _cleared(column: Column, shape: Shape) -> Column:
    """With zeros or empty lists in its absent rows."""
    if column.splits:
        return column.where_present(lambda kept: kept, shape)
    kept = tf.reshape(column.present, [-1] + [1] * len(column.item_shape))
    return replace(column, values=tf.where(kept, column.values, tf.zeros_like(column.values)))


def _result(column: Column, value: Value, rows: tf.Tensor) -> Column:
    if value.late:
        # An assert would keep the device half off the GPU.
        return column if value.padded else fold(column, value.feature.shape)
    message = "A Map or Call returned ", column.rows, f" rows of {quote(value.key)} for ", rows
    values = checked(
        column.values,
        tf.equal(column.rows, rows),
        *message,
        " records. Keep every row; to drop some, use Filter.",
    )
    return fold(replace(column, values=values), value.feature.shape)
