"""Gives leaves the type and shape of their features, and finds the rows that do not fit.

The result is an Arrow table that can be sliced, joined and shuffled, and then handed over without a copy.
"""

import math
from collections.abc import Collection, Mapping
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfgraph.errors import quote
from tfgraph.schema import SCHEMA_FIX, Feature, Filled, fixed_elements, ragged_depth
from tfgraph.sources.tables.leaves import LEAVE_OUT, Leaf, Piece, Problems, flags, is_text
from tfgraph.sources.tables.rows import pruned
from tfgraph.times import inexact, ratio, recounted

# The name of a table's first column, which no key has.
IDS = "\0ids"


def presence_of(key: str) -> str:
    """The name of the column that says which rows have an optional feature."""
    return f"{key}\0present"


@cache
def _carrier(dtype: tf.DType) -> pa.DataType:
    """The Arrow type in which such values travel."""
    if dtype == tf.string:
        return pa.large_binary()
    return pa.from_numpy_dtype(carried_dtype(dtype).as_numpy_dtype)


def carried_dtype(dtype: tf.DType) -> tf.DType:
    return tf.float32 if dtype == tf.bfloat16 else dtype


def without_nulls(values: pa.Array) -> np.ndarray:
    return flags(values.fill_null(pa.scalar(0).cast(values.type)) if values.null_count else values)


def _in_unit(leaf: Leaf, counts: np.ndarray, unit: str, feature: Feature) -> pa.Array:
    assert feature.unit
    times, over = ratio(unit, feature.unit)
    if feature.dtype.is_floating or counts.dtype.kind == "f":
        return pa.array(counts.astype(np.float64) * times / over)
    whole, exact = recounted(counts.astype(np.int64), unit, feature, tf.int64.max)
    # A uint64 may have wrapped.
    inexact_at = np.flatnonzero(~exact | (counts > tf.int64.max))
    cause = inexact(unit, feature)
    leaf.blame(len(leaf.lengths), inexact_at, [f"holds {each}{cause}" for each in counts[inexact_at]])
    return pa.array(whole)


def needs_fill(key: str) -> str:
    """The cause for a null inside a list."""
    return (
        f'has a null inside a list, which no tensor can hold. Put Fill("{key}", ...) before any other step on it, '
        f"or {LEAVE_OUT[0].lower()}{LEAVE_OUT[1:]}"
    )


def nulls_in_lists(leaf: Leaf, feature: Feature) -> np.ndarray:
    """The positions of those among its values that nothing takes the place of."""
    if (
        not (leaf.lengths and leaf.values.null_count)
        or feature.dtype.is_floating
        or isinstance(feature, Filled)
    ):
        return np.arange(0)
    return np.flatnonzero(flags(leaf.values.is_null()))


def _filled(values: pa.Array, fill: object) -> pa.Array:
    """Values of a carrier type, with `fill` in the place of their nulls."""
    if not values.null_count:
        return values
    if not pa.types.is_dictionary(values.type):
        return values.fill_null(pa.scalar(fill).cast(values.type))
    entries = pa.concat_arrays([values.dictionary, pa.array([fill], pa.large_binary())])
    return pa.DictionaryArray.from_arrays(values.indices.fill_null(len(entries) - 1), entries, safe=False)


def _blank(dtype: tf.DType) -> object:
    return b"" if dtype == tf.string else 0


def _values(key: str, leaf: Leaf, feature: Feature) -> pa.Array:
    """In the feature's type, and without nulls. A scalar has a zero or an empty string for each absent row."""
    given = leaf.stored
    if given.type == _carrier(feature.dtype) and not (given.null_count or (leaf.unit and feature.unit)):
        return given
    if not feature.shape and not leaf.lengths and len(given) == len(leaf.present):
        spaced = Leaf(given, [], np.ones(len(given), bool))
        values = _typed(spaced, given, feature, leaf.unit)
        leaf.problems = {
            row: each for row, each in spaced.problems.items() if leaf.present[row]
        } | leaf.problems
        return _filled(values, _blank(feature.dtype))
    values = _typed(leaf, given := leaf.values, feature, leaf.unit)
    if given.null_count:
        leaf.blame(len(leaf.lengths), nulls_in_lists(leaf, feature), needs_fill(key))
        if feature.dtype != tf.string:
            values = pc.if_else(given.is_valid(), values, None)
        fill = (
            feature.fill if isinstance(feature, Filled) else math.nan if feature.dtype.is_floating else None
        )
        values = _filled(values, _blank(feature.dtype) if fill is None else fill)
    return values


def _typed(leaf: Leaf, values: pa.Array, feature: Feature, unit: str | None) -> pa.Array:
    """A cast to a float rounds. Any other that would change a value blames its row."""
    kind, level, dtype = values.type, len(leaf.lengths), feature.dtype
    if pa.types.is_null(kind):
        return pa.nulls(len(values), _carrier(dtype))
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
        if dtype == tf.string:
            entries = values.dictionary.cast(pa.large_binary())
            entries = entries.fill_null(b"") if entries.null_count else entries
            return pa.DictionaryArray.from_arrays(values.indices.cast(pa.int32()), entries, safe=False)
    elif pa.types.is_decimal(kind):
        values = values.cast(pa.large_string())
    elif pa.types.is_temporal(kind):
        values = values.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    if is_text(values.type) != (dtype == tf.string):
        fix = "Declare the stored type, and add a Decode or a Map."
        leaf.blame(level, np.arange(len(values)), f"holds {kind}, but the schema has {dtype.name}. {fix}")
        return pa.nulls(len(values), _carrier(dtype))
    if unit and feature.unit and unit != feature.unit:
        values = _in_unit(leaf, without_nulls(values), unit, feature)
    if dtype == tf.string or values.type == _carrier(dtype):
        return values.cast(_carrier(dtype))
    given = without_nulls(values)
    with np.errstate(all="ignore"):
        cast = given.astype(carried_dtype(dtype).as_numpy_dtype)
        if dtype.is_floating:
            changed = np.isinf(cast) & np.isfinite(given)
        else:
            changed = (cast.astype(given.dtype) != given) | ((cast < 0) != (given < 0))
    positions = np.flatnonzero(changed)
    fix = "Declare a type that can, in schema=."
    leaf.blame(
        level, positions, [f"holds {each}, which {dtype.name} cannot. {fix}" for each in given[positions]]
    )
    return pa.array(cast)


def _counts(leaf: Leaf) -> np.ndarray:
    """How many values each present row holds."""
    bounds = np.arange(np.count_nonzero(leaf.present) + 1)
    for lengths in leaf.lengths:
        bounds = np.append(0, lengths.cumsum())[bounds]
    return np.diff(bounds)


def _shaped(leaf: Leaf, feature: Feature) -> list[np.ndarray]:
    """The lengths on each axis of the feature, for the present rows. Flat values may fill any shape."""
    shape = feature.shape
    if len(leaf.lengths) == len(shape):
        for axis, (lengths, size) in enumerate(zip(leaf.lengths, shape, strict=True)):
            wrong = np.flatnonzero(lengths != size) if size is not None else np.arange(0)
            causes = [
                f"has {each} items on axis {axis}, but the shape is {shape}. {SCHEMA_FIX}"
                for each in lengths[wrong]
            ]
            leaf.blame(axis, wrong, causes)
        return leaf.lengths
    counts, fixed = _counts(leaf), max(fixed_elements(shape), 1)
    fits = counts % fixed == 0 if shape.count(None) == 1 else counts == (0 if None in shape else fixed)
    wrong = np.flatnonzero(~fits)
    leaf.blame(
        0,
        wrong,
        [f"has {each} values, which do not fill the shape {shape}. {SCHEMA_FIX}" for each in counts[wrong]],
    )
    filled, lists = [], np.ones_like(counts)
    for size in shape:
        sizes = counts // fixed if size is None else np.full_like(counts, size)
        filled.append(np.repeat(sizes, lists))
        lists = lists * sizes
    return filled


def _without(leaf: Leaf, values: pa.Array, kept: np.ndarray) -> Leaf:
    """Only the rows where `kept` is true."""
    is_spaced = not leaf.lengths and len(values) == len(kept)
    chosen, lengths = kept if is_spaced else kept[leaf.present], []
    for each in leaf.lengths:
        lengths.append(each[chosen])
        chosen = np.repeat(chosen, each)
    return Leaf(values.filter(pa.array(chosen)), lengths, leaf.present[kept])


def stays_dictionary(key: str, feature: Feature, repeated: Collection[str]) -> bool:
    return key in repeated and feature.dtype == tf.string and not feature.shape


def expanded(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def encoded(strings: pa.Array) -> pa.DictionaryArray:
    return pruned(strings) if pa.types.is_dictionary(strings.type) else strings.dictionary_encode()


def _as_bits(present: np.ndarray) -> pa.Array:
    bits = pa.py_buffer(np.packbits(present, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(present), [None, bits])


def _spread(values: pa.Array, present: np.ndarray) -> pa.Array:
    """Scalars, with a zero or an empty string for each absent row."""
    if len(values) == len(present):
        return values
    if pa.types.is_dictionary(values.type):
        # The empty string comes first, so that the zero among the indices stands for it.
        entries = pa.concat_arrays([pa.array([b""], pa.large_binary()), values.dictionary])
        indices = _spread(pa.array(flags(values.indices) + 1), present)
        return pa.DictionaryArray.from_arrays(indices, entries, safe=False)
    if pa.types.is_large_binary(values.type):
        _, offsets, data = values.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(values) + 1, 8 * values.offset)
        offsets = pa.py_buffer(bounds[np.append(0, present.cumsum())])
        return pa.Array.from_buffers(values.type, len(present), [None, offsets, data])
    numbers = np.zeros(len(present), (given := flags(values)).dtype)
    numbers[present] = given
    return pa.array(numbers)


def _column(leaf: Leaf, values: pa.Array, lengths: list[np.ndarray], feature: Feature) -> pa.Array:
    """A list type for each axis through the last variable one, around a fixed list for the other axes."""
    depth = ragged_depth(feature.shape)
    elements = math.prod(size or 0 for size in feature.shape[depth:])
    zero = pa.scalar(_blank(feature.dtype)).cast(values.type)
    items = int(lengths[depth - 1].sum()) if depth else np.count_nonzero(leaf.present)
    is_whole = leaf.present.all()
    if not is_whole:
        # One more row stands for all the absent ones.
        lists, lengths = 1, list(lengths)
        for axis, size in enumerate(feature.shape[:depth]):
            lengths[axis], lists = np.append(lengths[axis], np.full(lists, size or 0)), lists * (size or 0)
        values, items = pa.concat_arrays([values, pa.repeat(zero, lists * elements)]), items + lists
    if feature.shape[depth:]:
        values = pa.Array.from_buffers(pa.list_(values.type, elements), items, [None], children=[values])
    for each in reversed(lengths[:depth]):
        values = pa.LargeListArray.from_arrays(np.append(0, each.cumsum()), values)
    return (
        values
        if is_whole
        else values.take(np.where(leaf.present, leaf.present.cumsum() - 1, len(values) - 1))
    )


def conformed(
    piece: Piece, wanted: Mapping[str, Feature], first_id: int, repeated: Collection[str] = ()
) -> tuple[pa.Table, Problems]:
    """The good rows: their ids, then each feature by its key and, if it is optional, where it is present.

    A scalar string whose key is in `repeated` is a dictionary column. No other is.
    """
    problems, checked = dict(piece.problems), []
    for key, feature in wanted.items():
        leaf = piece.leaves.get(key) or Leaf.absent(len(piece.indexes))
        checked.append((leaf, _values(key, leaf, feature), _shaped(leaf, feature)))
        # A list that a row lacks is an empty one.
        if not feature.optional and feature.shape[:1] != (None,) and not leaf.present.all():
            for row in np.flatnonzero(~leaf.present).tolist():
                leaf.problems.setdefault(row, f"is missing, but the schema requires it. {SCHEMA_FIX}")
        for row, cause in leaf.problems.items():
            problems.setdefault(row, f"{quote(key)} {cause}")
    kept = np.ones(len(piece.indexes) if problems else 0, bool)
    kept[list(problems)] = False
    columns = {IDS: pa.array(first_id + (piece.indexes[kept] if problems else piece.indexes))}
    for (leaf, values, lengths), (key, feature) in zip(checked, wanted.items(), strict=True):
        if problems:
            leaf = _without(leaf, values, kept)
            values, lengths = leaf.values, _shaped(leaf, feature)
        values = encoded(values) if stays_dictionary(key, feature, repeated) else expanded(values)
        column = _column(leaf, values, lengths, feature) if feature.shape else _spread(values, leaf.present)
        columns[key] = column
        if feature.optional:
            is_list = feature.shape[:1] == (None,)
            present = pc.greater(pc.list_value_length(column), 0) if is_list else _as_bits(leaf.present)
            columns[presence_of(key)] = present
    return pa.Table.from_arrays(list(columns.values()), names=list(columns)), problems
