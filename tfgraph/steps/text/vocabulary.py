"""Vocabulary."""

import os
import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.accumulators.base import Arrays
from tfgraph.accumulators.counts import Counts
from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column, with_zeros
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.dictionary import Dictionary
from tfgraph.columns.search import Search
from tfgraph.compiler.analyzers import Facts
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register, storable
from tfgraph.errors import DataError, SchemaError, quote, quote_all, whole_number
from tfgraph.monitor.metrics import FlagMetric
from tfgraph.schema import Feature
from tfgraph.steps._constants import constant
from tfgraph.steps._fitted import FittedKeys, where_real
from tfgraph.steps.text._hashing import bucket_of, category_names, ids_of

_SHOWN_VALUES = 5


@storable
@dataclass(frozen=True, repr=False)
class GivenValues:
    items: tuple[str | bytes | int, ...]
    # A file's lines are text, even for integers.
    is_from_file: bool = False

    def __repr__(self) -> str:
        return repr(list(self.items)) if len(self.items) <= _SHOWN_VALUES else f"<{len(self.items)} values>"


def _lines_of(path: storage.PathLike) -> GivenValues:
    lines = storage.read_bytes(path).removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n").splitlines()
    if not lines:
        raise DataError(f"{quote(path)} is empty, so every value would be unknown. Write one on each line.")
    if any(b"\0" in each for each in lines):
        raise DataError(f"{quote(path)} holds zero bytes, as UTF-16 does. Save it as UTF-8, or give a list.")
    if b"" in lines:
        raise DataError(
            f"{quote(path)}, line {lines.index(b'') + 1}: it is blank, so the ids after it are in doubt. Remove it, "
            "or give the values as a list."
        )
    if spaced := [line for line, each in enumerate(lines, 1) if each != each.rstrip()]:
        raise DataError(
            f"{quote(path)}, line {spaced[0]}: it ends in white space, which may not belong to the value. Remove "
            "that, or give the values as a list if it is meant."
        )
    return GivenValues(tuple(lines), is_from_file=True)


@register
@dataclass(frozen=True, repr=False)
class Vocabulary(FittedKeys):
    """Turns strings or integers into int64 ids: the reserved ones, the values, and buckets for unknown values.

    Fitted values come by falling count, with ties in ascending order.

    Args:
        keys: A name, a list of names or a key selection.
        values: A list, or the path of a file with one on each line. With these, nothing is fitted.
        top_k: The most values to keep.
        min_count: How often a value must occur.
        oov_buckets: How many ids the unknown values share. With 0, one is an error.
        reserved: How many ids to leave unused at the start. 0 is also that of padding and absent values.
        shared: Fits one vocabulary for all the keys.

    >>> prep = tg.Pipeline(tg.Vocabulary("x")).fit(tg.read({"x": ["b", "a", "b"]}))
    >>> x = prep({"x": ["a", "b", "new"]})["x"]
    >>> x.shape, x.numpy().tolist(), prep.vocabulary("x"), prep.num_ids("x")
    (TensorShape([3]), [2, 1, 3], ['b', 'a'], 4)
    """

    _: KW_ONLY
    values: Sequence[str | bytes | int] | storage.PathLike | GivenValues | None = None
    top_k: int | None = None
    min_count: int = 1
    oov_buckets: int = 1
    reserved: int = 1
    shared: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in {"top_k": 1, "min_count": 1, "oov_buckets": 0, "reserved": 0}.items():
            if name != "top_k" or self.top_k is not None:
                self._set(name, whole_number(f"Vocabulary: {name}", getattr(self, name), least))
        if self.values is None or isinstance(self.values, GivenValues):
            return
        if self.top_k is not None or self.min_count > 1:
            raise SchemaError(
                "Vocabulary: top_k and min_count choose among fitted values. With values=, leave them out."
            )
        if isinstance(self.values, str | os.PathLike):
            self._set("values", _lines_of(self.values))
        elif isinstance(self.values, Iterable) and not isinstance(self.values, bytes | set | frozenset):
            self._set(
                "values",
                GivenValues(
                    tuple(self.values.tolist() if isinstance(self.values, np.ndarray) else self.values)
                ),
            )
        else:
            raise SchemaError(
                "Vocabulary: values takes a list, in the order of the ids, or the path of a file."
            )

    def plan(self, scope: Scope) -> None:
        found = category_names(scope, self.keys, "Vocabulary")
        dtypes = {name: tf.string if scope[name].feature.dtype == tf.string else tf.int64 for name in found}
        if self.shared and len(set(dtypes.values())) > 1:
            raise SchemaError(
                f"{quote_all(found)} mix strings and integers, so they cannot share a vocabulary."
            )
        if isinstance(self.values, GivenValues):
            for name in found:
                self._apply(scope, name, {"values": _as_array(self.values, dtypes[name], name)})
            return
        for names in [found] if self.shared else [[name] for name in found]:
            counts = partial(Counts, dtypes[names[0]], top_k=self.top_k, min_count=self.min_count)
            self.learn(scope, names, counts, partial(self._apply, scope))

    def _apply(self, scope: Scope, name: str, known: Arrays | None) -> None:
        before, values = scope[name], known["values"] if known else np.zeros(0, object)
        ids = replace(before.feature, dtype=tf.int64, unit=None)
        scope[name] = scope.derive(
            before, key=name, feature=ids, changed=True, reserves_zero=self.reserved > 0
        )
        scope.filled.discard(scope[name])
        unknown = scope.new(name, Feature(tf.bool, (None,)), late=before.late, hidden=True)
        op = VocabularyOp(name, values, self.reserved, self.oov_buckets)
        scope.emit(op, [before], [scope[name], unknown])
        scope.can_undo(before, scope[name], op.undo)
        scope.observe(FlagMetric(f"{name}/unknown_fraction"), unknown, subject=scope[name])
        scope.facts[name] = Facts(
            self.reserved + len(values) + self.oov_buckets,
            values,
            counts=(known or {}).get("counts"),
            reserved=self.reserved,
        )


class _Brief(list[object]):
    """For a message about a list that may be very long."""

    def __repr__(self) -> str:
        return reprlib.repr(list(self))


def _as_array(given: GivenValues, dtype: tf.DType, key: str) -> np.ndarray:
    values = list(given.items)
    for line, each in enumerate(values if given.is_from_file and dtype != tf.string else (), 1):
        try:
            values[line - 1] = int(each)
        except ValueError:
            raise SchemaError(
                f"{quote(key)} holds integers, but line {line} of values= is {each!r}. Correct it."
            ) from None
    array = constant(_Brief(values), dtype, "values", key) if values else np.zeros(0, dtype.as_numpy_dtype)
    if array.ndim != 1:
        raise SchemaError("values= takes a flat list.")
    if repeated := [value for value, count in Counter(array.tolist()).items() if count > 1]:
        raise SchemaError(f"values= holds {repeated[0]!r} more than once, so its id is in doubt. Keep one.")
    return array


def _first_bad(column: AnyColumn, ok: tf.Tensor) -> tf.Tensor:
    if isinstance(column, Dictionary):
        return tf.gather(with_zeros(column.entries, 1), first_bad(column.indices.values, ok))
    flat = tf.reshape(column.solid().values, [-1])
    return first_bad(flat if flat.dtype == tf.string else tf.cast(flat, tf.int64), ok)


@dataclass(frozen=True, eq=False)
class VocabularyOp(Op):
    """Makes the ids, and a flag for each unknown value."""

    key: str
    values: np.ndarray
    reserved: int
    oov_buckets: int

    traits = ROW_WISE

    @property
    def can_fail(self) -> bool:
        return not self.oov_buckets

    @property
    def learnt(self) -> str:
        first = [
            each.decode(errors="replace") if isinstance(each, bytes) else each
            for each in self.values[:_SHOWN_VALUES]
        ]
        shown = ", ".join(quote(str(each)[:20]) for each in first) + ", ..." * (len(self.values) > len(first))
        return f"{len(self.values)} values: {shown}"

    @cached_property
    def _search(self) -> Search:
        return Search(self.values)

    def _ids(self, values: tf.Tensor) -> tf.Tensor:
        """Those of unknown values come last, even where there is no bucket for them."""
        ids = self._search.positions(values)
        if self.oov_buckets > 1:
            ids = tf.where(ids < len(self.values), ids, ids + bucket_of(values, self.oov_buckets))
        return ids + self.reserved

    def undo(self, column: Column, _: object) -> Column:
        """An id that stands for no one value gives an empty string, or a negative integer that is none of them."""
        ids, count = column.values, self.reserved + len(self.values) + self.oov_buckets
        is_void = tf.constant(False)
        if ids.dtype.is_floating and ids.shape.rank > 1 and ids.shape[-1] == count:
            # A model that gives NaN has chosen nothing.
            ids, is_void = tf.argmax(ids, -1), tf.reduce_any(tf.math.is_nan(ids), -1)
        elif not ids.dtype.is_integer:
            raise SchemaError(
                f"Inverting {quote(self.key)} takes integer ids, or rows with a score for each of its {count} ids on "
                f"the last axis, but these are {ids.dtype.name} of the shape {ids.shape}. Cast ids to an integer type. "
                "For one probability, pass whether it is above 0.5 as an integer, or end the model in a softmax."
            )
        ids = tf.cast(ids, tf.int64)
        ok, flat = tf.reshape((ids >= 0) & (ids < count), [-1]), tf.reshape(ids, [-1])
        ids = checked(
            ids, ok, f"{quote(self.key)} has {count} ids, and ", first_bad(flat, ok), " is none of them."
        )
        blank = b"" if self.values.dtype == object else min(int(self.values.min(initial=0)), 0) - 1
        names = np.full(count + 1, blank, self.values.dtype)
        names[self.reserved :][: len(self.values)] = self.values
        ids = tf.where(is_void, tf.constant(count, tf.int64), ids)
        return replace(column, values=tf.gather(tf.constant(names), ids))

    def lower(self, inputs: Columns, context: Context) -> Results:
        ids = ids_of(inputs[0], self._ids, context)
        unknown = replace(ids, values=ids.values >= self.reserved + len(self.values))
        if not self.oov_buckets:
            ok = ~tf.reshape(where_real({0: unknown}, lambda values: values).values, [-1])
            message = (
                f"{quote(self.key)} holds ",
                _first_bad(inputs[0], ok),
                ", which is not in its vocabulary.",
            )
            fix = " Add it, or give the Vocabulary oov_buckets=1."
            ids = replace(ids, values=checked(ids.values, ok, *message, fix))
        made = {0: ids}
        if 1 in context.outputs:
            made[1] = replace(unknown.where_present(Column.flat, (None,)).flat(), present=None)
        return made
