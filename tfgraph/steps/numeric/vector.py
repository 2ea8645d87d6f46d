"""Vector."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import tensorflow as tf

from tfgraph.columns.casts import cast, cast_on_gpu
from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.analyzers import ColumnNames, Facts
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.values import MASK, Port, Value
from tfgraph.errors import SchemaError, quote
from tfgraph.graph_errors import NO_RECORD_IS_BAD
from tfgraph.schema import Feature, fixed_elements
from tfgraph.steps._keys import frozen, known_names, names, unpadded_names
from tfgraph.steps.numeric._column_names import of_ids, of_numbers
from tfgraph.steps.selection.selections import Keys
from tfgraph.steps.sequence._lists import check_new_name

# One-hot rows are far larger than the records by which a block is sized, so it holds no more values than this.
_BLOCK_ELEMENTS = 2**22


@register
@dataclass(frozen=True, repr=False)
class Vector(Step):
    """Joins features into one float32 vector of a fixed size, and drops them. `prep.columns(into)` names its positions.

    Args:
        into: The name of the result.
        keys: Numbers and bools of fixed shapes, in their order: a name, a list of names or a key selection. An
            optional one needs a `Fill` first, or its mask beside it, as in `["age", "age_mask"]`.
        one_hot: Ids, which follow, each as wide as its `num_ids`. A list is multi-hot, and an absent id all zeros.

    >>> source = tg.read({"age": [20, 40], "job": ["cook", "poet"]})
    >>> prep = tg.Pipeline(tg.Vocabulary("job"), tg.Vector("x", "age", one_hot="job")).fit(source)
    >>> x = prep({"age": [30], "job": ["poet"]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([1, 5]), [[30.0, 0.0, 0.0, 1.0, 0.0]])
    >>> prep.columns("x")
    ['age', 'job=<reserved 0>', 'job=cook', 'job=poet', 'job=<unknown 0>']
    """

    into: str
    keys: Keys = ()
    _: KW_ONLY
    one_hot: Keys = ()

    def __post_init__(self) -> None:
        if not isinstance(self.into, str):
            raise SchemaError(
                f'Vector takes the name of its result first, as in Vector("x", keys), not {self.into!r}.'
            )
        for name in ("keys", "one_hot"):
            given = getattr(self, name)
            self._set(name, () if isinstance(given, list | tuple | None) and not given else frozen(given))
        if self.keys == self.one_hot == ():
            raise SchemaError("Vector needs some features: give keys, one_hot= or both.")

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys) + known_names(forecast.scope, self.one_hot):
            forecast.scope.features.pop(name, None)
        forecast.adds(self.into)

    def plan(self, scope: Scope) -> None:
        numbers = _ports(scope, self.keys)
        told = frozenset[Value]().union(*(port.told_gaps for port in numbers.values()))
        for name, port in numbers.items():
            _check_number(scope, name, port, told)
        ids = [] if self.one_hot == () else unpadded_names(scope, self.one_hot, "Vector")
        parts = [_Part(port) for port in numbers.values()] + [_ids_part(scope, name) for name in ids]
        named = [of_numbers(name, _feature(port), scope.facts.get(name)) for name, port in numbers.items()]
        columns = ColumnNames.joined(named + [of_ids(name, scope.facts[name]) for name in ids])
        for name in (*numbers, *ids):
            scope.features.pop(name, None)
            scope.companions.pop(name, None)
        check_new_name(scope, self.into)
        if ids and any(port.value.late for port in numbers.values()):
            # Only the host can check ids.
            parts[len(numbers) :] = [_Part(Port(self._joined(scope, parts[len(numbers) :], hidden=True)))]
        scope.features[self.into] = self._joined(scope, parts, masks_read=told)
        scope.facts[self.into] = Facts(columns=columns)

    def _joined(self, scope: Scope, parts: Sequence["_Part"], **details: object) -> Value:
        op, inputs = VectorOp(tuple(parts)), [part.port.value for part in parts]
        late = any(value.late for value in inputs)
        made = scope.new(self.into, Feature(tf.float32, (op.width,)), late=late, **details)
        scope.emit(op, inputs, [made])
        return made


def _ports(scope: Scope, keys: Keys) -> dict[str, Port]:
    """Like `names`, but the mask of an optional feature counts too."""
    found: dict[str, Port] = {}
    for part in keys if isinstance(keys, tuple) else [keys]:
        stem = part.removesuffix(MASK) if isinstance(part, str) else ""
        if stem not in scope.features or part in scope.features or scope.owner(str(part)):
            found |= {name: Port(scope[name]) for name in names(scope, part)}
        elif scope[stem].shows_presence:
            found[stem + MASK] = Port(scope[stem], presence=True)
        else:
            raise SchemaError(
                f"{quote(stem)} is never absent here, so it has no mask. To keep the one that a Fill removes, put "
                f'Copy({{"{stem}": "{stem}_raw"}}) before that, and name "{stem}_raw{MASK}".'
            )
    return found


def _feature(port: Port) -> Feature:
    return Feature(tf.bool) if port.presence else port.value.feature


def _check_number(scope: Scope, name: str, port: Port, told: frozenset[Value]) -> None:
    feature = _feature(port)
    if feature.dtype == tf.string:
        raise SchemaError(
            f"{quote(name)} holds strings. For a category, put a Vocabulary or a Hash first, and name it in one_hot=. "
            f'For a date, use Decode("{name}", "datetime") and Calendar.'
        )
    if None in feature.shape:
        raise SchemaError(
            f"{quote(name)} is {feature}, but a vector has a fixed size. Reshape lists that all have one length, Pad "
            "others to a FixedLength, or name ids in one_hot=."
        )
    if feature.optional and port.value not in scope.filled and not told.issuperset(port.value.gaps):
        raise SchemaError(
            f"{quote(name)} is optional, and where it is absent the vector would hold a 0 like any other. Put "
            f'Fill("{name}", using="median") or a Fill with a value first, or add "{name}{MASK}" to the keys.'
        )


def _ids_part(scope: Scope, name: str) -> "_Part":
    value, num_ids = scope[name], scope.facts.get(name, Facts()).num_ids
    if num_ids is None or not value.feature.dtype.is_integer:
        raise SchemaError(
            f"one_hot takes ids of a known number, but {quote(name)} is just {value.feature}. Put a Vocabulary, a Hash "
            "or a Bucketize before the Vector, or move it to the keys."
        )
    if value.late:
        raise SchemaError(
            f"{quote(name)} is made in the device half, where its ids cannot be checked. Make it before that."
        )
    return _Part(Port(value), num_ids, is_filled=value in scope.filled)


@dataclass(frozen=True)
class _Part:
    port: Port
    num_ids: int | None = None  # Given if it becomes one-hot.
    is_filled: bool = False  # A Map has put ids in its absent rows.

    @property
    def width(self) -> int:
        return fixed_elements(_feature(self.port).shape) if self.num_ids is None else self.num_ids


@dataclass(frozen=True)
class VectorOp(Op):
    parts: tuple[_Part, ...]

    traits = ROW_WISE

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def _has_ids(self) -> bool:
        return any(part.num_ids for part in self.parts)

    @property
    def _block_rows(self) -> int:
        return max(_BLOCK_ELEMENTS // max(self.width, 1), 1)

    @property
    def most_rows(self) -> int | None:
        return self._block_rows if self._has_ids else None

    @property
    def can_fail(self) -> bool:
        return self._has_ids or any(_feature(part.port).dtype == tf.float64 for part in self.parts)

    def lower(self, inputs: Columns, context: Context) -> Results:
        with tf.control_dependencies([self._fitting_rows(context)] if self._has_ids else []):
            blocks = [
                _numbers(part, inputs[position].solid(), context)
                if part.num_ids is None
                else _one_hot(part, inputs[position].solid())
                for position, part in enumerate(self.parts)
                if part.width
            ]
        return [Column(tf.concat(blocks, 1) if blocks else tf.zeros([context.rows, 0]))]

    def _fitting_rows(self, context: Context) -> tf.Tensor:
        most, key = context.limits.batch_elements // self.width, quote(context.made.key)
        end = (
            f" x {self.width} elements, {context.limits.exceeded('batch_elements')} Otherwise, use smaller batches or "
            "fewer ids, or give the ids to an embedding in the place of one_hot=."
        )
        if not most:
            raise SchemaError(f"A single row of {key} would hold 1{end}")
        # A pass over a source chooses the size of its blocks itself.
        fits = context.rows <= (most if context.memory is None else max(most, self._block_rows))
        return checked(fits, fits, f"A batch of {key} would hold ", context.rows, f"{end} {NO_RECORD_IS_BAD}")


def _numbers(part: _Part, column: Column, context: Context) -> tf.Tensor:
    values = part.port.tensor(column)
    if values.dtype == tf.float64:
        checking = cast_on_gpu if context.kernels is Kernels.GPU else cast
        values = checking(values, tf.float32, part.port.value.key)
    values = tf.cast(values, tf.float32)
    return values if values.shape.rank == 2 else tf.reshape(values, [-1, part.width])


def _one_hot(part: _Part, column: Column) -> tf.Tensor:
    present = None if part.is_filled or column.splits else column.present
    is_scalar = not part.port.value.feature.shape
    if not is_scalar:
        column = replace(column, present=present).where_present(Column.flat, (None,))
    ids = tf.cast(column.values, tf.int64)
    ids = checked(
        ids,
        # Without its sign, a negative id is a huge one.
        tf.bitcast(ids, tf.uint64) < part.width,
        f"{quote(part.port.value.key)} holds an id outside 0 to {part.width - 1}, so one_hot has no place for it. "
        "Let no Map, Fill or Shift put other numbers among its ids.",
    )
    if is_scalar:
        return tf.one_hot(ids if present is None else tf.where(present, ids, np.int64(-1)), part.width)
    hot = tf.raw_ops.RaggedBincount(
        splits=column.splits[0],
        values=ids,
        size=tf.constant(part.width, tf.int64),
        weights=tf.zeros([0]),
        binary_output=True,
    )
    return tf.ensure_shape(hot, [None, part.width])
