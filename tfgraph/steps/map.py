"""Map."""

from collections.abc import Callable, Mapping, Set
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column
from tfgraph.columns.shapes import fold
from tfgraph.compiler.op import Columns, Context, Op, Results, Traits
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.user_code import TRACING_FAILED, UserCode
from tfgraph.compiler.values import MASK, PRESENCE_SPEC, Port, Value
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Feature
from tfgraph.steps import changed_widths, per_record
from tfgraph.steps.conditions import require_host
from tfgraph.tensors import AnySpec, AnyTensor

# A result's name, or the position of the input that stays.
_Origin = str | int


class _Output(NamedTuple):
    values: _Origin
    presence: _Origin | None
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

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise SchemaError(f"Map takes a function from a batch dict to a dict, not {self.fn!r}.")
        if self.per_record and self.on_device:
            raise SchemaError(
                "Map: per_record runs on the host, so it does not go with on_device. Leave one out."
            )
        tracked = self.track.values() if isinstance(self.track, Mapping) else self.track
        self._set("track", tuple(tracked) if isinstance(self.track, list | tuple | Mapping) else (tracked,))

    def for_evaluation(self) -> "Map | None":
        return None if self.training_only else self

    def forecast(self, forecast: Forecast) -> None:
        forecast.unsure = True

    def _traced(self, scope: Scope, ports: Mapping[str, Port]) -> tuple[UserCode, Mapping[str, AnySpec]]:
        """With the type of a batch of each result."""
        if self.per_record:
            require_host(scope, "A per_record Map")
            specs = {name: per_record.record_spec(port) for name, port in ports.items()}
            code = UserCode(self.fn, specs, self.seeded)
            return code, {name: per_record.batch_spec(name, spec) for name, spec in code.results.items()}
        try:
            code = UserCode(self.fn, {name: port.spec for name, port in ports.items()}, self.seeded)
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
        ports = scope.ports()
        code, specs = self._traced(scope, ports)
        late = scope.first_padding is not None
        scope.keep_code(self.fn, code)
        inputs = list(dict.fromkeys(port.value for port in ports.values()))
        positions = {value: position for position, value in enumerate(inputs)}
        arguments = {name: (positions[port.value], port.presence) for name, port in ports.items()}

        def read_by(origin: _Origin | None) -> frozenset[int]:
            if isinstance(origin, str):
                return frozenset(arguments[name][0] for name in code.reads[origin])
            return frozenset() if origin is None else frozenset({origin})

        # A new mask for an optional feature changes that feature.
        keys = (
            name.removesuffix(MASK) if name in ports and ports[name].presence else name
            for name in code.results
        )
        made, results = {}, []
        for key in dict.fromkeys(keys):
            before = ports[key].value if key in ports else None
            if key in code.results:
                read = [ports[name].value for name in sorted(code.reads[key])]
                made[key] = _result_value(scope, key, specs[key], before, read)
            else:
                made[key] = scope.derive(ports[key].value, late=late)
            presence: _Origin | None = None
            if made[key].shows_presence:
                presence = key + MASK if key + MASK in code.results else arguments[key][0]
                if key + MASK in specs and not PRESENCE_SPEC.is_compatible_with(specs[key + MASK]):
                    raise SchemaError(
                        f"{quote(key + MASK)} must stay one bool for each record. Use another name."
                    )
            # A function that never looks at the mask cannot mean its log(0) as a fill.
            filled = (
                presence is not None
                and key in code.results
                and (key + MASK in code.reads[key] or before in scope.filled)
            )
            (scope.filled.add if filled else scope.filled.discard)(made[key])
            results.append(_Output(key if key in code.results else arguments[key][0], presence, filled))
        made |= changed_widths.review(scope, self.fn, code, made)
        always_reads = {arguments[name][0] for name in code.always_reads}
        if self.per_record and self.seeded:
            always_reads.add(len(inputs))
            inputs.append(scope.record_id)
        scope.emit(
            (RecordMapOp if self.per_record else MapOp)(code, arguments, tuple(results), late),
            inputs,
            made.values(),
            reads=tuple(read_by(values) | read_by(presence) for values, presence, _ in results),
            always_reads=frozenset(always_reads),
            has_effect=code.has_effect and not made,
        )
        for key, value in made.items():
            scope[key] = value
        scope.tracked += self.track


def _result_value(scope: Scope, key: str, spec: AnySpec, before: Value | None, read: list[Value]) -> Value:
    if not spec.shape.rank:
        found = "an unknown rank. Set it with tf.ensure_shape" if spec.shape.rank is None else "no axes"
        raise SchemaError(f"The result {quote(key)} needs one row for each record, but has {found}.")
    shape = tuple(spec.shape.as_list()[1:])
    late, dense = scope.first_padding is not None, isinstance(spec, tf.TensorSpec)
    optional = before is not None and before.shows_presence and None not in shape
    feature = Feature(spec.dtype, shape, optional)
    if late and dense:
        # What is computed from a padded feature, and keeps its leading axes, has the same padding.
        for source in filter(None, [before, *read]):
            if source.mask and shape[: len(source.mask.feature.shape)] == source.mask.feature.shape:
                details = {"mask": source.mask, "unpadded": source.unpadded, "changed": True}
                return scope.new(key, feature, late=True, padded=True, **details)
    padded = late and dense and (None in shape or (before is not None and before.padded))
    return scope.new(key, feature, late=late, padded=padded, truncated=before.truncated if before else None)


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
        wanted = {
            name for position in context.outputs for name in self.results[position] if isinstance(name, str)
        }
        results, made = self._run(columns, wanted, context), {}
        for position, value in context.outputs.items():
            origin, presence, filled = self.results[position]
            column = (
                columns[origin] if isinstance(origin, int) else _result(results[origin], value, context.rows)
            )
            if presence is not None:
                present = columns[presence].present if isinstance(presence, int) else results[presence].values
                values = column.values
                if not filled:
                    kept = tf.reshape(present, [-1] + [1] * len(column.item_shape))
                    values = tf.where(kept, values, tf.zeros_like(values))
                column = Column(values, (), present)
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
            readers[name] = per_record.reader(column, context.inputs[position].feature.shape, name)
        seeds = context.record_seeds(columns[max(columns)]) if self.code.seeded else None

        def run(row: tf.Tensor) -> dict[str, tf.Tensor]:
            record = {name: each(row) for name, each in readers.items()}
            seed = None if seeds is None else tf.gather(seeds, row)
            return self.code(record, wanted, tf.ones([], tf.int64), seed)

        return per_record.collected(
            run, {name: self.code.results[name] for name in sorted(wanted)}, context.rows
        )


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
