"""Compares what tfgraph gives with a case."""

from bisect import bisect_right
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import tensorflow as tf

from tests.reference.case import Padding
from tests.reference.nested import flattened, longest, padded, variable_axes


def described(batch):
    """The dtype, shape and values of each output. A ragged one has no shape."""
    return {
        key: (each.dtype.name, None, each.to_list())
        if isinstance(each, tf.RaggedTensor)
        else dense(each.dtype.name, each.numpy())
        for key, each in batch.items()
    }


def dense(dtype, array):
    return dtype, np.shape(array), np.asarray(array).tolist()


def outputs(key, column, numbers):
    values, padding = [column.seen(n) for n in numbers], column.padding
    if padding:
        data, mask = padded(values, column.shape, padding.widths(numbers), padding.fill, padding.left)
        lengths = [longest(value, column.shape.index(None)) for value in values]
        more = {"_mask": dense("bool", mask), "_length": dense("int32", lengths)}
        return {key: dense(column.dtype, data)} | {key + each: more[each] for each in padding.suffixes}
    if column.variable:
        return {key: (column.dtype, None, values)}
    mask = {f"{key}_mask": dense("bool", [column.values[n] is not None for n in numbers])}
    return {key: (column.dtype, (len(values), *column.shape), values)} | (mask if column.optional else {})


def expected(case, numbers):
    return {
        name: each for key in case.columns for name, each in outputs(key, case.columns[key], numbers).items()
    }


def expected_rows(case, rows):
    """The outputs for packed `rows`. Each is a list of records, which are dicts."""
    found = {}
    for key, column in case.columns.items():
        widths, parts = column.padding.widths([]), [[record[key] for record in row] for row in rows]
        joined = [[item for part in row for item in part] for row in parts]
        data, mask = padded(joined, column.shape, widths, column.padding.fill)
        ids = [[n for n, part in enumerate(row, 1) for _ in part] for row in parts]
        positions = [[n for part in row for n in range(len(part))] for row in parts]
        more = {
            "_mask": dense("bool", mask),
            "_segment_ids": dense("int32", padded(ids, (None,), widths, 0)[0]),
            "_positions": dense("int32", padded(positions, (None,), widths, 0)[0]),
        }
        found |= {key: dense(column.dtype, data)} | {
            key + each: more[each] for each in column.padding.suffixes
        }
    return found


def records_of(case):
    return [{key: column.seen(n) for key, column in case.columns.items()} for n in case.kept]


def unpacked(case, batch):
    """The rows of a packed batch, as lists of records. What a Map added goes by its source's segment ids."""
    owners = {each.padding.widths: key for key, each in case.columns.items() if each.padding.suffixes}
    ids = {
        key: batch[f"{owners[each.padding.widths]}_segment_ids"].numpy() for key, each in case.columns.items()
    }
    return [
        [
            {key: batch[key].numpy()[row][ids[key][row] == segment].tolist() for key in ids}
            for segment in range(1, max(each[row].max() for each in ids.values()) + 1)
        ]
        for row in range(len(next(iter(ids.values()))))
    ]


def check_packed(case, batches):
    """Any choice of rows will do that holds each record once, and in which no two rows could be one."""
    rows, records = [], records_of(case)
    for batch in batches:
        found = unpacked(case, batch)
        assert described(batch) == expected_rows(case, found)
        rows += found

    def visible(records):
        return sorted(list(each.values()) for each in records if any(each.values()))

    assert visible(record for row in rows for record in row) == visible(records)
    most = case.packing.max_segments or len(records)
    assert sum(map(len, rows)) <= len(records) and all(len(row) <= most for row in rows)
    # An empty record, or a feature that a Select dropped, takes room that the outputs do not show.
    shown = len(case.names(lambda column: column.padding.suffixes)) == case.packing.features
    if shown and len(visible(records)) == len(records):
        room = {key: each.padding.widths([])[0] for key, each in case.columns.items()}
        for a, b in combinations(rows, 2):
            assert len(a + b) > most or any(sum(len(each[key]) for each in a + b) > room[key] for key in room)


def check(case, batches, batch_size=None):
    """`batches` is an epoch, or without a `batch_size` the one result of a call."""
    if case.packing:
        check_packed(case, batches)
        if batch_size:
            sizes = [len(batch[case.names()[0]]) for batch in batches]
            assert sizes == list(map(len, chunks(range(sum(sizes)), batch_size)))
    elif not batch_size:
        assert list(map(described, batches)) == [expected(case, case.kept)]
    elif not case.bucket_of:
        assert list(map(described, batches)) == [
            expected(case, each) for each in chunks(case.kept, batch_size)
        ]
    else:
        buckets = [
            [n for n in case.kept if case.bucket_of(n) == each]
            for each in set(map(case.bucket_of, case.kept))
        ]
        wanted = [expected(case, each) for bucket in buckets for each in chunks(bucket, batch_size)]
        found = list(map(described, batches))
        # The buckets may take turns in any way.
        assert len(found) == len(wanted) and all(found.count(each) == wanted.count(each) for each in wanted)


def chunks(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def check_served(case, answer):
    """An export keeps a row for every record, even one that is rejected or packed."""
    answer, keep = dict(answer), np.isin(range(len(case.serialized)), case.kept)
    assert np.array_equal(answer.pop("keep", np.ones_like(keep)), keep)
    wanted = (
        expected_rows(case, [[each] for each in records_of(case)])
        if case.packing
        else expected(case, case.kept)
    )
    assert {key: dense(each.dtype.name, each.numpy()[keep]) for key, each in answer.items()} == wanted
    assert [key for key in answer if key.endswith("_mask") and answer[key].numpy()[~keep].any()] == []


def request(case):
    """The stored features as `serve_tensors` takes them, with junk in the padding."""
    numbers, tensors = range(len(case.serialized)), {}
    for key, column in case.stored.items():
        if axes := variable_axes(column.shape):
            widths = [max(longest(value, axis) for value in column.present) + 1 for axis in axes]
            junk = 99 if column.numeric else b"junk"
            padding = Padding(lambda _, widths=widths: widths, junk, ("_mask", "_length"))
            column = replace(column, padding=padding)
        for name, (dtype, shape, values) in outputs(key, column, numbers).items():
            tensors[name] = tf.constant(flattened(values), dtype, shape)
    return tensors


def check_histograms(case, totals):
    assert totals.keys() <= case.histograms.keys()
    for tag, (values, limits) in case.histograms.items():
        if not values:
            assert tag not in totals or totals[tag].num == 0
            continue
        found = totals[tag]
        moments = len(values), sum(values), sum(each**2 for each in values), min(values), max(values)
        assert (found.num, found.sum, found.sum_squares, found.min, found.max) == moments, tag
        edges = [*limits, np.finfo(float).max] if limits else found.bucket_limit
        counts = Counter(edges[bisect_right(edges, each)] for each in values)
        assert {edge: n for edge, n in zip(found.bucket_limit, found.bucket, strict=True) if n} == counts, tag
