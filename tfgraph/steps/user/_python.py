"""Runs the function of a Map in Python, on one record's NumPy arrays at a time."""

import inspect
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import no_problem
from tfgraph.columns.column import Column
from tfgraph.columns.shapes import box_sizes, from_boxes
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results, Traits
from tfgraph.compiler.scope import Scope
from tfgraph.errors import SchemaError, printable, quote, suggest
from tfgraph.schema import Feature, Shape
from tfgraph.steps.decode import MEDIA_AT_ONCE
from tfgraph.steps.image._annotations import holds_classes
from tfgraph.steps.selection._conditions import require_host

# Libraries keep their random state in an object or a module, so a seed would not hold if calls overlapped.
_ONE_AT_A_TIME = threading.RLock()


class _BadResult(Exception):
    pass


class _Flat(NamedTuple):
    """One feature of some records: their scalars end to end, a row of sizes for each, and which are present."""

    values: Any
    sizes: Any
    present: Any


def as_results(python: object) -> dict[str, Feature]:
    if not (
        isinstance(python, Mapping)
        and python
        and all(isinstance(name, str) and isinstance(each, Feature) for name, each in python.items())
    ):
        raise SchemaError(
            'Map: python declares the results, as in python={"image": tg.Feature("uint8", (None, None, 3))}, '
            f"not {python!r}."
        )
    return dict(python)


def check_arguments(fn: Callable[..., object], seeded: bool) -> None:
    try:
        inspect.signature(fn, follow_wrapped=False).bind(*[None] * (1 + seeded))
    except ValueError:
        # A function in C may have no signature.
        return
    except TypeError as error:
        call, fix = (
            ("fn(record, generator)", "Give it those two arguments, or leave seeded out.")
            if seeded
            else (
                "fn(record)",
                "Give it that one argument, or for a random generator as the second, pass seeded=True.",
            )
        )
        raise SchemaError(f"Map: the function cannot be called as {call}: {error}. {fix}") from None


def plan(scope: Scope, fn: Callable[..., object], results: Mapping[str, Feature], seeded: bool) -> None:
    """Nothing shows what the function reads, so it gets every feature."""
    require_host(scope, "A per_record Map")
    given = dict(scope.features)
    masks = {name for name in results if name in given and holds_classes(scope, given[name])}
    for name, feature in results.items():
        before = given.get(name)
        pad_with = before.pad_with if before and feature.dtype == before.feature.dtype else None
        scope[name] = scope.new(name, feature, holds_classes=name in masks, pad_with=pad_with)
    op = PythonMapOp(fn, {name: each.feature for name, each in given.items()}, results, seeded)
    scope.emit(op, [*given.values(), *[scope.record_id] * seeded], [scope[name] for name in results])


@dataclass(frozen=True)
class PythonMapOp(Op):
    """If it is seeded, its last input is the record ids."""

    fn: Callable[..., object]
    given: Mapping[str, Feature]
    results: Mapping[str, Feature]
    seeded: bool

    most_rows = MEDIA_AT_ONCE
    remark = "in Python: cannot be exported"
    python_fix = "If only training needs it, pass training_only=True. Otherwise, write it in TensorFlow ops."

    @property
    def traits(self) -> Traits:
        return replace(ROW_WISE, pure=False, random=self.seeded)

    def lower(self, inputs: Columns, context: Context) -> Results:
        given = [
            part
            for position, (name, feature) in enumerate(self.given.items())
            for part in _flattened(inputs[position].solid(), feature.shape, name)
        ]
        seeds = tf.zeros([context.rows, 0], tf.int64)
        if self.seeded:
            seeds = context.record_seeds(inputs[len(self.given)].solid())
        dtypes = [kind for each in self.results.values() for kind in (each.dtype, tf.int64, tf.bool)]
        problem, *made = tf.numpy_function(self._or_problem, [seeds, *given], [tf.string, *dtypes])
        problem = tf.ensure_shape(problem, [])
        with tf.control_dependencies([no_problem(problem)]):
            made = tf.identity_n(made)
        return [_column(*each) for each in zip(_in_threes(made), self.results.values(), strict=True)]

    def _or_problem(self, seeds: np.ndarray, *arrays: np.ndarray) -> list[object]:
        try:
            return [b"", *self._joined(list(self._run(seeds, _in_threes(arrays))))]
        except _BadResult as error:
            return [printable(str(error)).encode(), *self._joined([])]

    def _run(self, seeds: np.ndarray, given: Sequence[_Flat]) -> Iterator[list[np.ndarray | None]]:
        for seed, *values in zip(seeds, *map(_records, given), strict=True):
            record = dict(zip(self.given, values, strict=True))
            extra = [np.random.default_rng(seed)] if self.seeded else []
            with _ONE_AT_A_TIME:
                returned = self._called(dict(record), *extra)
                for name in returned.keys() - self.results.keys():
                    if name not in record or returned[name] is not record[name]:
                        raise _BadResult(
                            f"The Map's function returned {quote(str(name))}, which python= does not declare. "
                            "Declare it there, or do not return it."
                        )
                # The function may fill the same array again in its next call.
                made = [_conformed(returned, name, each) for name, each in self.results.items()]
            yield made

    def _called(self, *arguments: object) -> Mapping[str, object]:
        try:
            returned = self.fn(*arguments)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[:2][-1]
            raise _BadResult(
                f"The Map's function failed in line {frame.lineno} of {Path(frame.filename).name}, with "
                f"{type(error).__name__}: {error}"
            ) from None
        if not isinstance(returned, Mapping):
            raise _BadResult(
                f"The Map's function returned a {type(returned).__name__}. Return a dict of the features that "
                "python= declares."
            )
        return returned

    def _joined(self, rows: Sequence[Sequence[np.ndarray | None]]) -> Iterator[np.ndarray]:
        for position, feature in enumerate(self.results.values()):
            absent = np.full([size or 0 for size in feature.shape], *_zero(feature))
            if None in feature.shape:
                absent = absent[:0]
            own = [row[position] for row in rows]
            arrays = [absent if each is None else each for each in own]
            yield np.concatenate([absent.ravel()[:0], *(each.ravel() for each in arrays)])
            yield np.array([each.shape for each in arrays], np.int64).reshape(len(rows), len(feature.shape))
            yield np.array([each is not None for each in own], bool)


def _zero(feature: Feature) -> tuple[object, Any]:
    return b"" if feature.dtype == tf.string else 0, feature.dtype.as_numpy_dtype


def _in_threes(parts: Sequence[Any]) -> list[_Flat]:
    return [_Flat(*parts[start : start + 3]) for start in range(0, len(parts), 3)]


def _flattened(column: Column, shape: Shape, key: str) -> _Flat:
    depth = len(column.splits)
    sizes = tf.zeros([column.rows, 0], tf.int64)
    if depth:
        sizes = box_sizes(
            column, depth, key, "so it is no NumPy array. Leave it out with a Select before the Map."
        )
    # An empty record still has the sizes that its shape fixes.
    fixed = [0 if size is None or (depth and not axis) else size for axis, size in enumerate(shape)]
    sizes = tf.maximum(tf.pad(sizes, [[0, 0], [0, len(shape) - depth]]), tf.constant(fixed, tf.int64))
    present = tf.ones([column.rows], tf.bool) if column.present is None else column.present
    return _Flat(tf.reshape(column.values, [-1]), sizes, present)


def _records(flat: _Flat) -> Iterator[object]:
    """Copies, since the function may change them, and a cache may hold the originals."""
    start = 0
    for sizes, is_present in zip(flat.sizes, flat.present, strict=True):
        stop = start + int(sizes.prod())
        yield flat.values[start:stop].reshape(sizes).copy()[()] if is_present else None
        start = stop


def _column(flat: _Flat, feature: Feature) -> Column:
    sizes = tf.ensure_shape(flat.sizes, [None, len(feature.shape)])
    column = from_boxes(flat.values, sizes, feature.shape)
    return replace(column, present=tf.ensure_shape(flat.present, [None])) if feature.optional else column


def _conformed(returned: Mapping[str, object], name: str, feature: Feature) -> np.ndarray | None:
    """A copy in the feature's type, or None if it is absent."""
    if name not in returned:
        raise _BadResult(
            f"The Map's function returned no {quote(name)}, which python= declares. {suggest(name, returned)}"
        )

    def refusal(found: str, fix: str = "Convert it, or declare what it is.") -> _BadResult:
        return _BadResult(
            f"The Map's function returned {found} for {quote(name)}, which python= declares as {feature}. {fix}"
        )

    if returned[name] is None:
        if not feature.optional:
            raise refusal("None", "If it can be absent, declare it with optional=True.")
        return None
    try:
        array = np.array(returned[name], object if feature.dtype == tf.string else None)
    except ValueError:
        raise refusal("lists of different lengths", "Return one rectangular array.") from None
    if array.shape == (0,) and feature.shape[:1] == (None,):
        array = array.reshape([0, *(size or 0 for size in feature.shape[1:])])
    if not tf.TensorShape(feature.shape).is_compatible_with(array.shape):
        raise refusal(f"the shape {array.shape}", "Reshape it, or declare a size that varies as None.")
    if feature.dtype == tf.string:
        if not all(isinstance(each, str | bytes) for each in array.flat):
            raise refusal("something other than text")
        texts = [each.encode() if isinstance(each, str) else bytes(each) for each in array.flat]
        return np.array(texts, object).reshape(array.shape)
    if array.dtype.kind not in "biuf" and array.dtype != feature.dtype.as_numpy_dtype:
        raise refusal("something other than numbers")
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(feature.dtype.as_numpy_dtype, copy=False)
    if cast is not array:
        lost = np.isfinite(array) & ~np.isfinite(cast) if feature.dtype.is_floating else cast != array
        if lost.any():
            raise refusal(f"the value {array[lost][0]}")
    return cast
