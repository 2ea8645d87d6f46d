"""The entries for the steps that make a model's input of a table's columns."""

import datetime
import math
import zoneinfo

import numpy as np

import tfgraph as tg
from tests.reference.case import Column
from tests.reference.nested import flattened
from tests.reference.steps import has_room, one_of, reference, some_of
from tests.reference.values import bucket, categories, each_value

# By name: how to get it, its first value and the length of its cycle.
PARTS = {
    "month": (lambda time: time.month, 1, 12),
    "weekday": (lambda time: time.weekday(), 0, 7),
    "hour": (lambda time: time.hour, 0, 24),
}


@reference("Clip")
def clip(rng, case):
    if not (key := one_of(rng, case.unpadded(has_room))):
        return None
    low, high = rng.choice([(5, 30), (None, 3), (20, None)])
    each_value(
        case, key, "Clip plain", lambda value: np.clip(value, low, high).item(), case.columns[key].dtype
    )
    return tg.Clip(key, low, high)


@reference("Log")
def log(rng, case):
    if not (key := one_of(rng, case.unpadded(has_room))):
        return None
    plus = rng.choice([1, 2.5])
    each_value(
        case, key, "Log plain", lambda value: np.float32(np.log(float(value) + plus)).item(), "float32"
    )
    return tg.Log(key, plus=plus)


@reference("Calendar")
def calendar(rng, case):
    column = case.columns.get("when")
    is_new = not any(key.startswith("when_") for key in case.columns)
    if not (column and column.items and column.history <= {"Select by key"} and is_new) or column.padding:
        return None
    parts, zone, cyclic = some_of(rng, list(PARTS)), rng.choice(["UTC", "Europe/Berlin"]), rng.random() < 0.5
    for part in parts:

        def of(second, part=part):
            get, first, length = PARTS[part]
            value = get(datetime.datetime.fromtimestamp(second, zoneinfo.ZoneInfo(zone)))
            angle = 2 * math.pi * (value - first) / length
            return np.float32(np.round([math.sin(angle), math.cos(angle)], 12)).tolist() if cyclic else value

        changes = {"dtype": "float32", "shape": (2,)} if cyclic else {}
        case.columns[f"when_{part}"] = column.after(
            f"Calendar {'cyclic' if cyclic else 'plain'}", of, **changes
        )
    return tg.Calendar("when", parts, zone=zone, cyclic=cyclic)


@reference("Vector")
def vector(rng, case):
    keys = some_of(rng, case.unpadded(lambda each: each.numeric and not (each.variable or each.optional)))
    if not keys:
        return None
    hot = [] if case.padded else some_of(rng, [key for key in categories(case) if key not in keys])[:2]
    for key in hot:
        each_value(case, key, "Hash plain", lambda value: 1 + bucket(value, 3), "int64")
        case.steps.append(tg.Hash(key, 3))
    numbers, ids = ([case.columns.pop(key) for key in each] for each in (keys, hot))

    def row(n):
        items = [item for each in numbers for item in flattened(each.values[n])]
        return np.float32(items + [k in flattened(each.values[n]) for each in ids for k in range(4)]).tolist()

    width = sum(math.prod(each.shape) for each in numbers) + 4 * len(ids)
    history, into = frozenset().union(*(each.history for each in numbers + ids)), case.new_key()
    made = Column("float32", (width,), {n: row(n) for n in case.kept}, history=history)
    case.columns[into] = made.after("Vector one-hot" if hot else "Vector plain")
    return tg.Vector(into, keys, one_hot=hot)


@reference("Lookup")
def lookup(rng, case):
    if not (key := one_of(rng, [each for each in categories(case) if case.columns[each].dtype != "bool"])):
        return None
    column, name = case.columns[key], case.new_key()
    if column.shape or any(isinstance(step, tg.Vocabulary) for step in case.steps):
        return None
    seen = sorted(set(map(plain_key, column.items)))
    table = {each: rng.randrange(9) for each in rng.sample(seen, rng.randint(1, len(seen)))}
    values = {n: table.get(each) for n, each in column.values.items()}
    case.columns[name] = Column("int64", (), values, True, history=column.history).after("Lookup plain")
    return tg.Lookup(key, {"id": list(table), name: list(table.values())}, on="id")


def plain_key(value):
    return bytes(value) if isinstance(value, bytes) else int(value)


@reference("TargetEncode")
def target_encode(rng, case):
    """As if fitted on two records of one value with the label 8, among eight with the mean 2. No fold is left out."""
    labels = case.unpadded(lambda each: each.numeric and not each.shape)
    key = one_of(rng, categories(case))
    is_late = case.padded or any(isinstance(step, tg.Chunk | tg.Vocabulary) for step in case.steps)
    if not key or is_late or not (label := one_of(rng, [each for each in labels if each != key])):
        return None
    known = plain_key(rng.choice(case.columns[key].items))
    each_value(
        case, key, "TargetEncode plain", lambda value: (2 * 8 + 2 * 2) / 4 if value == known else 2, "float32"
    )
    state = {
        key: {
            "values": np.array([known], object if isinstance(known, bytes) else int),
            "count": np.ones((1, 2), int),
            "mean": np.full((1, 2), 8.0),
        },
        "the label": {"values": np.arange(2), "count": np.full((2, 1), 4), "mean": np.full((2, 1), 2.0)},
    }
    return tg.TargetEncode(key, label, smoothing=2, folds=2).with_state(state)
