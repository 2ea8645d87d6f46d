"""Concat."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column, size_of
from tfgraph.columns.deferred import Deferred
from tfgraph.compiler.ends import Ends
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.values import Value, common_padding
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.monitor.metrics import FlagMetric
from tfgraph.schema import Feature
from tfgraph.steps._constants import constant
from tfgraph.steps._keys import known_names, unpadded_names
from tfgraph.steps.sequence._lists import check_new_name, inherit_ids, plain_list

_MARK_DTYPES = {"b": tf.bool, "i": tf.int64, "u": tf.int64, "f": tf.float32}


@register
@dataclass(frozen=True, repr=False)
class Concat(Step):
    """Joins lists and constants to one list. The named parts are dropped.

    Args:
        into: The result's name.
        parts: Names of features, and numbers. Among lists of strings, a constant is `bytes`.
        max_length: Cuts the ends of the named parts, the longest first, until the result is no longer.
        marks: By the name of a list to add: the number that it holds at the items of each part.

    >>> step = tg.Concat("ids", [101, "a", 102, "b"], max_length=5, marks={"type_ids": [0, 0, 0, 1]})
    >>> schema = dict.fromkeys("ab", tg.Feature("int64", (None,)))
    >>> for key, each in tg.Pipeline(step).compile(schema)({"a": [[1, 2, 3]], "b": [[4]]}).items():
    ...     print(key, each.shape, each.to_list())
    ids (1, None) [[101, 1, 2, 102, 4]]
    type_ids (1, None) [[0, 0, 0, 0, 1]]
    """

    into: str
    parts: Sequence[str | float | bytes]
    _: KW_ONLY
    max_length: int | None = None
    marks: Mapping[str, Sequence[float]] | None = None

    def __post_init__(self) -> None:
        listed = isinstance(self.parts, Iterable) and not isinstance(self.parts, str | bytes | set)
        parts = (
            [each.item() if isinstance(each, np.generic) else each for each in self.parts] if listed else []
        )
        if not (
            isinstance(self.into, str)
            and all(isinstance(each, str | bytes | Real) for each in parts)
            and any(isinstance(each, str) for each in parts)
        ):
            raise SchemaError(
                "Concat takes the result's name and a list of names and numbers with at least one name, as in "
                f'Concat("ids", [101, "text", 102]), not {self.into!r} and {self.parts!r}.'
            )
        self._set("parts", tuple(parts))
        if self.max_length is not None:
            self._set("max_length", whole_number("Concat: max_length", self.max_length))
            if self.max_length < (constants := len(parts) - len(self._names)):
                raise SchemaError(
                    f"Concat never cuts its {constants} constants. Raise max_length to at least that."
                )
        if self.marks is not None:
            self._set("marks", self._checked_marks(self.marks))

    def _checked_marks(self, marks: object) -> dict[str, tuple[float, ...]]:
        if not isinstance(marks, Mapping) or not all(isinstance(name, str) for name in marks):
            raise SchemaError(f'Concat: marks takes a dict such as {{"type_ids": [0, 0, 1]}}, not {marks!r}.')
        for name, given in marks.items():
            if np.shape(given) != (len(self.parts),) or np.asarray(given).dtype.kind not in _MARK_DTYPES:
                raise SchemaError(
                    f"Concat: the marks {quote(name)} are {given!r}. Give a number for each of the "
                    f"{len(self.parts)} parts."
                )
        return {name: tuple(np.asarray(given).tolist()) for name, given in marks.items()}

    @property
    def _names(self) -> list[str]:
        return [each for each in self.parts if isinstance(each, str)]

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, tuple(self._names)):
            forecast.as_list(name)
        for name in self._names:
            forecast.scope.features.pop(name, None)
        for name in (self.into, *(self.marks or ())):
            forecast.adds(name)

    def value_keys(self, scope: Scope) -> list[str]:
        return known_names(scope, tuple(self._names))

    def plan(self, scope: Scope) -> None:
        names = unpadded_names(scope, self._names, "Concat")
        for name in names:
            _require_if_fixed(scope, name)
        lists = [plain_list(scope, name) for name in self._names]
        dtype, item = lists[0].feature.dtype, lists[0].feature.shape[1:]
        if any((each.feature.dtype, each.feature.shape[1:]) != (dtype, item) for each in lists):
            kinds = ", ".join(f"{quote(name)} is {scope[name].feature}" for name in names)
            raise SchemaError(
                f"The parts need items of one type, but {kinds}. Tokenize, Cast or Reshape them."
            )
        positions = iter(range(len(lists)))
        parts = [
            next(positions) if isinstance(each, str) else self._constant(each, dtype, names[0])
            for each in self.parts
        ]
        ends = self._ends(scope)
        inherit_ids(scope, self.into, names, self.parts)
        for name in names:
            del scope.features[name]
        marks = {name: np.asarray(each) for name, each in (self.marks or {}).items()}
        made = [(self.into, Feature(dtype, (None, *item)))]
        made += [(name, Feature(_MARK_DTYPES[each.dtype.kind], (None,))) for name, each in marks.items()]
        self._emit(scope, ConcatOp(tuple(parts), self.max_length, tuple(marks.values())), lists, made)
        scope.ends[scope[self.into]] = ends
        scope.ends |= {scope[name]: replace(ends, are_exact=False) for name in marks}

    def _ends(self, scope: Scope) -> Ends:
        """An outermost part may bring constants of its own."""
        inner = {name: scope.ends.get(scope[name], Ends()) for name in self._names}
        for name in [name for name, each in inner.items() if each.closing and self.max_length is not None]:
            scope.refuse(
                f"max_length would cut the constant that an earlier Concat put at the end of {quote(name)}. Join all "
                "the parts in this one."
            )
        is_named = [isinstance(each, str) for each in self.parts]
        first, last = inner[self._names[0]], inner[self._names[-1]]
        return Ends(
            is_named.index(True) + first.opening,
            is_named[::-1].index(True) + last.closing,
            (first.are_exact or not first.opening) and (last.are_exact or not last.closing),
        )

    def _constant(self, given: object, dtype: tf.DType, key: str) -> np.ndarray:
        if dtype == tf.string and not isinstance(given, bytes):
            raise SchemaError(
                f"{quote(key)} holds strings, so the number {given!r} cannot join it. Make ids first, with a model's "
                'Tokenize or a Vocabulary, or give a token as bytes, such as b"<s>".'
            )
        return constant(given, dtype, "part", key)

    def _emit(self, scope: Scope, op: Op, lists: list[Value], made: list[tuple[str, Feature]]) -> None:
        late, outputs = any(each.late for each in lists), []
        flag = scope.new(self.into, Feature(tf.bool), late=late, hidden=True)
        cut = None if self.max_length is None else flag
        for name, feature in made:
            check_new_name(scope, name)
            pad_with = common_padding(lists) if name == self.into else None
            outputs.append(scope.new(name, feature, late=late, truncated=cut, pad_with=pad_with))
            scope[name] = outputs[-1]
        scope.emit(op, lists, [flag, *outputs])
        if cut:
            scope.observe(FlagMetric(f"{self.into}/truncated_fraction"), flag, subject=outputs[0])


def _require_if_fixed(scope: Scope, name: str) -> None:
    """Were a part of a fixed shape left out, the later ones would take its places."""
    value, shape = scope[name], scope.declared_shape(name)
    may_lack = value.feature.optional or None in value.feature.shape
    if scope.revision > 1 and may_lack and None not in shape and all(shape):
        scope.emit(_RequiredOp(), [value], [required := scope.derive(value, key=name, hidden=True)])
        scope[name] = required


class _RequiredOp(Op):
    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, key = inputs[0].solid(), context.made.key
        message = (
            f"{quote(key)} is absent, so the parts after it in the Concat would move up. Put a Fill or a Filter of it "
            "first. If it is a list that may be empty, declare the shape (None,)."
        )
        return [replace(column, values=checked(column.values, column.has_values(), message))]


def _longest_first(lengths: tf.Tensor, room: int) -> tf.Tensor:
    """From the shortest on, each part takes at most an even share of the room that is left."""
    count = lengths.shape[1]
    order = tf.argsort(lengths, axis=1, stable=True) if count > 1 else None
    left, kept = tf.constant(room, tf.int64), []
    for place, own in enumerate(
        tf.unstack(lengths if order is None else tf.gather(lengths, order, batch_dims=1), axis=1)
    ):
        kept.append(tf.minimum(own, left // (count - place)))
        left -= kept[-1]
    shares = tf.stack(kept, axis=1)
    return shares if order is None else tf.gather(shares, tf.argsort(order, axis=1), batch_dims=1)


@dataclass(frozen=True, eq=False)
class ConcatOp(Op):
    """Makes whether each record is cut, the joined list, and the lists of marks."""

    parts: tuple[int | np.ndarray, ...]  # An input's position, or a constant.
    max_length: int | None
    marks: tuple[np.ndarray, ...]

    traits = ROW_WISE
    can_fail = False
    rearranges = True

    @property
    def added_ids(self) -> list[int]:
        return [int(each) for each in self.parts if isinstance(each, np.ndarray)]

    def carries(self, position: int) -> tuple[int, object] | None:
        places = tuple(each if isinstance(each, int) else None for each in self.parts)
        return 1, None if places == (0,) and self.max_length is None else (places, position, self.max_length)

    def lower(self, inputs: Columns, context: Context) -> Results:
        lists = [column.as_list(context.inputs[n].feature.shape) for n, column in inputs.items()]
        lengths = kept = tf.stack([each.lengths() for each in lists], axis=1)
        if self.max_length is not None:
            kept = _longest_first(lengths, self.max_length - (len(self.parts) - len(lists)))
        # A cut that is put off needs no copy of its own, since only `kept` items are taken.
        bases = [
            each.base if isinstance(each, Deferred) and each.raw is None else each.solid() for each in lists
        ]
        dtype, item = bases[0].values.dtype, bases[0].item_shape

        # All the parts' values stand end to end, and each record takes a range of each.
        pieces, starts, sizes, offset = [], [], [], tf.zeros([], tf.int64)
        for part in self.parts:
            if isinstance(part, int):
                pieces.append(bases[part].values)
                starts.append(bases[part].splits[0][:-1] + offset)
                sizes.append(kept[:, part])
            else:
                pieces.append(tf.constant(np.broadcast_to(part, [1, *item]), dtype))
                starts.append(tf.fill([context.rows], offset))
                sizes.append(tf.ones([context.rows], tf.int64))
            offset += size_of(pieces[-1])
        first, size = (tf.reshape(tf.stack(each, axis=1), [-1]) for each in (starts, sizes))
        taken = tf.ragged.range(first, first + size)

        def joined(tables: list[tf.Tensor]) -> Column:
            values = tf.gather(tf.concat(tables, 0), taken.flat_values)
            return Column(values, (taken.row_splits[:: len(self.parts)],))

        made = {0: Column(tf.reduce_any(kept < lengths, axis=1)), 1: joined(pieces)}
        for position in context.outputs.keys() - made.keys():
            marks = tf.constant(self.marks[position - 2], context.outputs[position].feature.dtype)
            made[position] = joined([tf.fill([size_of(each)], marks[n]) for n, each in enumerate(pieces)])
        return made
