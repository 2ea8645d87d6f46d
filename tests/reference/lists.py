"""The entries for the steps that make, join, move and split lists, and for the cache's mark."""

import re
from dataclasses import replace

import tfgraph as tg
from tests.reference.case import Column
from tests.reference.nested import on_axis, variable_axes
from tests.reference.steps import one_of, reference


def plain_lists(case):
    return case.unpadded(lambda column: variable_axes(column.shape) == [0] and not column.encoding)


def filled(shape, value):
    return [filled(shape[1:], value) for _ in range(shape[0])] if shape else value


@reference("Tokenize")
def tokenize(rng, case):
    def is_text(column):
        simple = not column.numeric and not column.encoding and len(column.shape) < 2
        return simple and all(re.fullmatch(rb"[ -~]*", each) for each in column.items)

    if not (key := one_of(rng, case.unpadded(is_text))):
        return None
    column, separator = case.columns[key], rng.choice([None, ","])

    def split(text):
        if separator:
            return [each.strip() for each in text.split(b",") if each.strip()]
        return re.findall(rb"\w+|\S", text.lower())

    case.columns[key] = column.after(
        "Tokenize separated" if separator else "Tokenize words",
        lambda value: on_axis(value, len(column.shape), split),
        shape=(*column.shape, None),
    )
    return tg.Tokenize(key, separator=separator)


@reference("Concat")
def concat(rng, case):
    if not (key := one_of(rng, plain_lists(case))):
        return None
    first, into, marks = case.columns[key], case.new_key(), f"{case.new_key()}marks"
    alike = [
        each
        for each in plain_lists(case)
        if each != key and (case.columns[each].dtype, case.columns[each].shape) == (first.dtype, first.shape)
    ]
    keys, constant, room = [key, *alike[:1]], 8 if first.numeric else b"|", rng.choice([None, 1, 4])
    columns = [case.columns.pop(each) for each in keys]

    def parts(n):
        lists = [list(each.seen(n)) for each in columns]
        while room and sum(map(len, lists)) > room:
            # Of equally long parts, the one that was shorter to begin with gives way, or else the first.
            places = sorted(range(len(lists)), key=lambda place: len(columns[place].seen(n)))
            max((lists[place] for place in places), key=len).pop()
        return [[filled(first.shape[1:], constant)], *lists]

    history = frozenset().union(*(each.history for each in columns))
    joined = {n: [item for part in parts(n) for item in part] for n in case.kept}
    places = {n: [place for place, part in enumerate(parts(n)) for _ in part] for n in case.kept}
    case.columns[into] = Column(first.dtype, first.shape, joined, history=history).after("Concat plain")
    case.columns[marks] = Column("int64", (None,), places).after("Concat marks")
    return tg.Concat(
        into, [constant, *keys], max_length=room and room + 1, marks={marks: range(len(keys) + 1)}
    )


@reference("Shift")
def shift(rng, case):
    if not (key := one_of(rng, plain_lists(case))):
        return None
    column, into, by = case.columns[key], case.new_key(), rng.choice([-2, -1, 1, 3])
    fill = 6 if column.numeric else b"_"

    def moved(items):
        places = range(-by, len(items) - by)
        return [items[n] if 0 <= n < len(items) else filled(column.shape[1:], fill) for n in places]

    case.columns[into] = column.after("Shift plain", moved)
    return tg.Shift(key, into, by=by, fill=fill)


@reference("Chunk")
def chunk(rng, case):
    if case.padded or case.servable or not (key := one_of(rng, plain_lists(case))):
        return None
    column, length = case.columns[key], rng.randint(1, 3)
    overlap = rng.randrange(length)
    # A chunk's number is its record's, and where it starts.
    rows = [
        (n, start)
        for n in case.kept
        for start in range(0, max(len(column.seen(n)) - overlap, 1), length - overlap)
    ]
    for name, each in case.columns.items():
        case.columns[name] = replace(each, values={(n, start): each.values[n] for n, start in rows})
    pieces = {(n, start): column.values[n] and column.values[n][start : start + length] for n, start in rows}
    case.columns[key], case.kept = column.after("Chunk plain", values=pieces), rows
    return tg.Chunk(key, length, overlap=overlap)


@reference("Cache")
def cache(rng, case):
    if (
        case.padded
        or "Cache plain" in case.effects
        or any(type(each).__name__.startswith(("Rand", "ColorJitter", "MaskTokens")) for each in case.steps)
    ):
        return None
    case.effects.add("Cache plain")
    return tg.Cache()
