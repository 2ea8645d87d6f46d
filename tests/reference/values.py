"""The entries for the steps that change single values. Each is given what it would otherwise learn."""

import bisect
from dataclasses import replace

import numpy as np
import tensorflow as tf

import tfgraph as tg
from tests.reference.case import Column
from tests.reference.nested import blank, on_axis
from tests.reference.steps import has_room, one_of, reference


def each_value(case, key, form, change, dtype):
    """Absent values stay so, and padding becomes 0."""
    column = case.columns[key]
    case.columns[key] = column.after(
        form,
        lambda value: on_axis(value, len(column.shape), change),
        dtype=dtype,
        encoding=None,
        padding=column.padding and replace(column.padding, fill=0),
    )


def categories(case):
    return case.unpadded(lambda column: "float" not in column.dtype and column.items)


def bucket(value, buckets):
    text = bytes(value) if isinstance(value, bytes) else str(int(value))
    return int(tf.strings.to_hash_bucket_fast(text, buckets))


@reference("Copy")
def copy(rng, case):
    old, new = rng.choice(case.names()), case.new_key()
    case.columns[new] = case.columns[old].after("Copy padded" if case.columns[old].padding else "Copy plain")
    return tg.Copy({old: new})


@reference("Fill")
def fill(rng, case):
    keys = case.unpadded(lambda column: column.optional and not column.variable and not column.encoding)
    if not (
        key := one_of(rng, [each for each in keys if each in case.schema and case.schema[each].optional])
    ):
        return None
    column = case.columns[key]
    value = 5 if column.numeric else b"none"
    values = {n: blank(column.shape, value) if each is None else each for n, each in column.values.items()}
    case.columns[key] = replace(column, values=values).after("Fill plain", optional=False)
    if rng.random() < 0.5:
        learnt = {"mode": np.array(value, None if column.numeric else object)}
        return tg.Fill(key, using="mode").with_state({key: learnt})
    return tg.Fill(key, value)


@reference("Hash")
def hash_values(rng, case):
    scalars = [key for key in categories(case) if not case.columns[key].shape][:2]
    if scalars and rng.random() < 0.5:
        columns, into = [case.columns[key] for key in scalars], case.new_key()

        def crossed(values):
            return (
                None
                if None in values
                else 1 + bucket(b" ".join(b"%d" % bucket(each, 2**63 - 1) for each in values), 50)
            )

        values = {n: crossed([each.values[n] for each in columns]) for n in case.kept}
        history = frozenset().union(*(each.history for each in columns))
        optional = any(each.optional for each in columns)
        case.columns[into] = Column("int64", (), values, optional, history=history).after("Hash crossed")
        return tg.Hash(scalars, 50, into=into)
    if not (key := one_of(rng, categories(case))):
        return None
    each_value(case, key, "Hash plain", lambda value: 1 + bucket(value, 50), "int64")
    return tg.Hash(key, 50)


@reference("Vocabulary")
def vocabulary(rng, case):
    if not (key := one_of(rng, categories(case))):
        return None
    seen = sorted({bytes(each) if isinstance(each, bytes) else int(each) for each in case.columns[key].items})
    values, reserved, buckets = (
        rng.sample(seen, rng.randint(0, min(len(seen), 20))),
        rng.randint(0, 2),
        rng.choice([1, 3]),
    )

    def id_of(value):
        return reserved + (values.index(value) if value in values else len(values) + bucket(value, buckets))

    each_value(case, key, "Vocabulary plain", id_of, "int64")
    return tg.Vocabulary(key, values=values, reserved=reserved, oov_buckets=buckets)


def doubled(rng, case, name):
    """Adds 1, and doubles."""
    if key := one_of(rng, case.names(lambda column: has_room(column) and max([0, *column.items]) < 127)):
        form = f"{name} padded" if case.columns[key].padding else f"{name} plain"
        each_value(case, key, form, lambda value: (value + 1) * 2, "float32")
    return key


@reference("Standardize")
def standardize(rng, case):
    return (key := doubled(rng, case, "Standardize")) and tg.Standardize(key, mean=-1, stddev=0.5)


@reference("Rescale")
def rescale(rng, case):
    key = doubled(rng, case, "Rescale")
    return key and tg.Rescale(key).with_state({key: {"min": np.array(-1.0), "max": np.array(-0.5)}})


@reference("Bucketize")
def bucketize(rng, case):
    if not (key := one_of(rng, case.unpadded(has_room))):
        return None
    edges = sorted(rng.sample([0, 1, 2.5, 4, 9], 3))
    each_value(case, key, "Bucketize plain", lambda value: bisect.bisect_right(edges, value), "int64")
    return tg.Bucketize(key, edges)
