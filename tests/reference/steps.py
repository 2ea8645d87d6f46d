"""One entry for each step.

An entry draws a step that is valid for the case, works its effect into the case and returns it. If none is
valid, it returns `None` and leaves the case as it was.
"""

import math
from dataclasses import replace
from itertools import count

import numpy as np
import tensorflow as tf

import tfgraph as tg
from tests.reference.case import Column, Packing, Padding
from tests.reference.nested import flattened, lengths_on, longest, on_axis, variable_axes

REFERENCES = {}
DTYPES = ["uint8", "int16", "int32", "int64", "uint64", "float16", "float32"]


def reference(name):
    return lambda entry: REFERENCES.setdefault(name, entry)


def one_of(rng, choices):
    return rng.choice(choices) if choices else None


def some_of(rng, choices):
    return rng.sample(choices, rng.randint(1, len(choices))) if choices else []


def has_room(column):
    """Whether the values are exact in every dtype, even when doubled."""
    return column.numeric and column.is_exact and max([0, *column.items]) < 128


def total(tensor):
    return tf.reduce_sum(tf.cast(tensor, tf.float32), list(range(1, tensor.shape.rank)))


def condition(rng, case, key):
    """A value selection, and the numbers of the records in which it picks `key`."""
    column = case.columns[key]
    held = {n: value for n, value in column.values.items() if flattened(value)}
    sample = rng.choice(list(held.values()))
    if column.shape[:1] == (None,) and rng.random() < 0.3:
        picked = {n for n, value in column.values.items() if 1 <= len(value or []) <= len(sample)}
        return tg.ByLength(key, min=1, max=len(sample)), picked
    if len(column.shape) < 2 and (not column.numeric or rng.random() < 0.5):
        return tg.ByKeyValue(key, sample), {n for n, value in held.items() if value == sample}
    least = sum(flattened(sample))
    picked = {n for n, value in held.items() if sum(flattened(value)) >= least}
    return tg.ByPredicate(key, lambda tensor: total(tensor) >= least), picked


def testable(case):
    return [] if case.padded else case.names(lambda column: column.items and column.is_exact)


@reference("Select")
def select(rng, case):
    if (key := one_of(rng, testable(case))) and rng.random() < 0.6:
        (selection, picked), column = condition(rng, case, key), case.columns[key]
        values = {n: value if n in picked else None for n, value in column.values.items()}
        case.columns[key] = column.after("Select by value", values=values, optional=True)
        return tg.Select(selection, *(each for each in case.names() if each != key))
    if len(case.columns) < 2:
        return None
    dropped = rng.choice(case.names())
    keys = [key for key in case.names() if key != dropped]
    case.columns = {key: case.columns[key].after("Select by key") for key in keys}
    return tg.Select(rng.choice([keys, ~tg.ByKey(dropped), tg.ByRegex(f"^({'|'.join(keys)})$")]))


@reference("Filter")
def filter_records(rng, case):
    if not (key := one_of(rng, testable(case))):
        return None
    selection, picked = condition(rng, case, key)
    if rng.random() < 0.3:
        selection, picked = tg.ByKey(key), {n for n in case.kept if flattened(case.columns[key].values[n])}
    if rng.random() < 0.4:
        other, more = condition(rng, case, rng.choice(testable(case)))
        selection, picked = selection | other, picked | more
    elif case.columns[key].numeric and rng.random() < 0.3:
        picked = {n for n in case.kept if sum(flattened(case.columns[key].values[n])) >= 25}
        selection = lambda batch: total(batch[key]) >= 25  # noqa: E731
    invert = rng.random() < 0.5
    kept = [n for n in case.kept if (n in picked) != invert]
    if kept != case.kept:
        case.effects.add("Filter inverted" if invert else "Filter plain")
    case.kept = kept
    case.columns = {
        key: replace(each, values={n: each.values[n] for n in kept}) for key, each in case.columns.items()
    }
    return tg.Filter(selection, invert=invert)


@reference("Rename")
def rename(rng, case):
    new, pair = case.new_key(), case.unpadded(lambda column: column.optional)[:2]
    if len(pair) == 2:
        a, b = (case.columns[key] for key in pair)
        apart = all(a.values[n] is None or b.values[n] is None for n in case.kept)
        if apart and (a.dtype, a.shape, a.encoding) == (b.dtype, b.shape, b.encoding):
            values = {n: b.values[n] if value is None else value for n, value in a.values.items()}
            case.columns = {key: each for key, each in case.columns.items() if key not in pair}
            case.columns[new] = replace(a, history=a.history | b.history).after(
                "Rename merging", values=values
            )
            return tg.Rename(dict.fromkeys(pair, new))
    old = rng.choice(case.names())
    case.columns[new] = case.columns.pop(old).after("Rename padded" if case.padded else "Rename plain")
    return tg.Rename({old: new})


@reference("Cast")
def cast(rng, case):
    if not (key := one_of(rng, case.names(has_room))):
        return None
    column = case.columns[key]
    dtype = rng.choice(
        [each for each in DTYPES if each != column.dtype and ("float" in each or not column.padding)]
    )
    case.columns[key] = column.after("Cast padded" if column.padding else "Cast plain", dtype=dtype)
    return tg.Cast(key, dtype)


@reference("Reshape")
def reshape(rng, case):
    if not (key := one_of(rng, case.unpadded(lambda column: column.numeric and column.items))):
        return None
    column = case.columns[key]
    sizes = {len(flattened(value)) for value in column.present}
    common = math.gcd(*sizes)
    factor = rng.choice([each for each in (1, 2, 3) if common % each == 0][-2:])
    asked = rng.choice([(None,), (None, factor), (factor, None), *([(1, common)] if len(sizes) == 1 else [])])

    def resolved(size):
        return tuple(size // math.prod(filter(None, asked)) if each is None else each for each in asked)

    case.columns[key] = column.after(
        "Reshape variable" if column.variable else "Reshape fixed",
        lambda value: np.reshape(flattened(value), resolved(len(flattened(value)))).tolist(),
        shape=asked if column.variable else resolved(common),
    )
    return tg.Reshape(key, asked)


@reference("Decode")
def decode(rng, case):
    if not (key := one_of(rng, case.unpadded(lambda column: column.encoding))):
        return None
    column = case.columns[key]
    case.columns[key] = column.after(
        f"Decode {column.encoding['encoding']}",
        lambda value: on_axis(value, len(column.shape), lambda data: data.value),
        dtype=column.encoding["dtype"],
        shape=column.shape + column.encoding["shape"],
        encoding=None,
    )
    return tg.Decode(key, **column.encoding)


def is_bound(column):
    return "int" in column.dtype and not column.shape and column.is_exact


@reference("Slice")
def slice_records(rng, case):
    if not (key := one_of(rng, case.unpadded(lambda column: column.shape))):
        return None
    column = case.columns[key]
    if rng.random() < 0.3 and (stop := one_of(rng, case.unpadded(is_bound))):
        stops = case.columns[stop].values
        values = {n: value and value[: stops[n]] for n, value in column.values.items()}
        case.columns[key] = column.after("Slice own", values=values, shape=(None, *column.shape[1:]))
        return tg.Slice(key, stop=stop, clamp=True)
    axis, shape = rng.randrange(len(column.shape)), list(column.shape)
    shortest = shape[axis] or min((n for value in column.present for n in lengths_on(value, axis)), default=0)
    clamp = not shortest or rng.random() < 0.4
    start = rng.randrange(shape[axis] or (3 if clamp else shortest))
    cut = slice(start, rng.choice([None, rng.randint(start + 1, 4 if clamp and start < 4 else shortest)]))
    if shape[axis] or (cut.stop and not clamp):
        shape[axis] = len(range(shortest)[cut])
    case.columns[key] = column.after(
        "Slice clamped" if clamp else "Slice strict",
        lambda value: on_axis(value, axis, lambda items: items[cut]),
        shape=tuple(shape),
    )
    hints = [(*[slice(None)] * axis, cut), ":," * axis + f"{start}:{cut.stop or ''}"]
    return tg.Slice(key, rng.choice(hints), clamp=clamp)


@reference("Truncate")
def truncate(rng, case):
    if not (key := one_of(rng, case.unpadded(lambda column: column.variable))):
        return None
    column, length, side = case.columns[key], rng.randint(0, 3), rng.choice(["right", "left"])
    axes, keep = variable_axes(column.shape), rng.randint(0, min(length, 1))
    axis, head = rng.choice([None, *axes]), length - keep if side == "right" else keep

    def cut(items):
        return items if len(items) <= length else items[:head] + items[len(items) - (length - head) :]

    case.columns[key] = column.after(
        f"Truncate {side}", lambda value: on_axis(value, axes[0] if axis is None else axis, cut)
    )
    return tg.Truncate(key, length, truncation_side=side, axis=axis, keep=keep)


def fills(rng, case, keys):
    """A `pad_value`, and the fill that it means for each key."""
    columns = {key: case.columns[key] for key in keys}
    if all(each.numeric for each in columns.values()) and rng.random() < 0.3:
        return 7, dict.fromkeys(keys, 7)
    given = {}
    for key in some_of(rng, keys):
        row = columns[key].shape[variable_axes(columns[key].shape)[-1] + 1 :]
        whole_row = np.arange(1, math.prod(row) + 1).reshape(row).tolist()
        given[key] = rng.choice([9, whole_row]) if columns[key].numeric else b"-"
    given = rng.choice([None, given])
    return given, {key: (given or {}).get(key, each.zero) for key, each in columns.items()}


def strategy_for(rng, case, tops):
    """A strategy for features whose longest records are `tops`, and its rule from a batch's longest to widths."""
    extras, edges = [rng.randint(0, 2) for _ in tops], sorted({1, 2, max(tops) + 1})
    sizes = [rng.choice([-1, top, top + 1]) for top in tops]
    choices = [
        (tg.DefaultPadding(), lambda found: found),
        (tg.PaddingLongest(extras), lambda found: np.add(found, extras).tolist()),
        (tg.MultipleOf(3), lambda found: [math.ceil(each / 3) * 3 for each in found]),
        (tg.FixedLength(sizes), lambda found: [a if n < 0 else n for a, n in zip(found, sizes, strict=True)]),
        (tg.Buckets(edges), lambda found: [min(each for each in edges if each >= max(found))] * len(found)),
    ]
    return rng.choice(choices[:-1] if case.padded else choices)


@reference("Pad")
def pad(rng, case, everything=False):
    variable = case.unpadded(lambda column: column.variable)
    if not (keys := variable if everything else some_of(rng, variable)):
        return None
    columns = [case.columns[key] for key in keys]

    def longest_in(numbers, column):
        return [
            max((longest(column.seen(n), axis) for n in numbers), default=0)
            for axis in variable_axes(column.shape)
        ]

    strategy, rule = strategy_for(rng, case, [longest_in(case.kept, each)[0] for each in columns])

    def first_widths(numbers):
        return rule([longest_in(numbers, each)[0] for each in columns])

    pad_value, fill = fills(rng, case, keys)
    side, mask, lengths = rng.choice(["right", "left"]), rng.random() < 0.8, rng.random() < 0.5
    for place, (key, column) in enumerate(zip(keys, columns, strict=True)):

        def widths(numbers, place=place, column=column):
            return [first_widths(numbers)[place], *longest_in(numbers, column)[1:]]

        padding = Padding(widths, fill[key], ("_mask",) * mask + ("_length",) * lengths, side == "left")
        case.columns[key] = column.after(f"Pad {type(strategy).__name__}", padding=padding)
    if isinstance(strategy, tg.Buckets):
        case.bucket_of = lambda n: first_widths([n])[0]
    case.padded = True
    options = {"pad_value": pad_value, "padding_side": side, "mask": mask, "lengths": lengths}
    return tg.Pad(None if everything else keys, strategy, **options)


@reference("Pack")
def pack(rng, case):
    keys = case.names(lambda column: variable_axes(column.shape) == [0])
    if case.padded or not keys:
        return None
    # Every feature in the output must be packed.
    case.steps.append(tg.Select(keys))
    tops = {key: max([1, *map(len, case.columns[key].present)]) for key in keys}
    length = rng.choice([max(tops.values()) + 2, {key: top + rng.randint(0, 4) for key, top in tops.items()}])
    (pad_value, fill), most = fills(rng, case, keys), rng.choice([None, 2])

    def packed(key):
        room = length[key] if isinstance(length, dict) else length
        padding = Padding(lambda _: [room], fill[key], ("_mask", "_segment_ids", "_positions"))
        return case.columns[key].after("Pack limited" if most else "Pack plain", padding=padding)

    case.columns = {key: packed(key) for key in keys}
    case.padded, case.packing = True, Packing(len(keys), most)
    return tg.Pack(keys, length, max_segments=most, pad_value=pad_value)


@reference("Histogram")
def histogram(rng, case):
    choices = [(key, "values") for key in case.names(lambda column: column.numeric and column.is_exact)]
    choices += [
        (key, "lengths") for key in case.names(lambda each: each.shape[:1] == (None,) and not each.optional)
    ]
    if not choices:
        return None
    (key, of), limits = rng.choice(choices), rng.choice([None, [1, 3, 20]])
    column, tags = case.columns[key], (f"{key}/{of}" + (f"_{n}" if n > 1 else "") for n in count(1))
    values = column.items if of == "values" else list(map(len, column.present))
    case.histograms[next(tag for tag in tags if tag not in case.histograms)] = values, limits
    if values:
        case.effects.add("Histogram padded" if column.padding else f"Histogram {of}")
    return tg.Histogram(key, of=of, limits=limits)


def each_item(rng, case, key, name, change):
    """Applies `change` to all that a batch shows of `key`, the padding too. Gives the result's key."""
    column, target = case.columns[key], rng.choice([key, case.new_key()])
    # An absent list is an empty one.
    if column.variable:
        column = replace(column, values={n: column.seen(n) for n in case.kept}, optional=False)
    padding = column.padding and replace(
        column.padding,
        fill=change(np.array(column.padding.fill)).tolist(),
        suffixes=column.padding.suffixes if target == key else (),
    )
    case.columns[target] = column.after(
        f"{name} padded" if padding else f"{name} plain",
        lambda value: on_axis(value, len(column.shape), change),
        padding=padding,
    )
    return target


@reference("Map")
def map_batches(rng, case):
    if not (key := one_of(rng, case.names(has_room))):
        return None
    column = case.columns[key]
    if not column.padding and rng.random() < 0.3:
        target, sums = case.new_key(), {n: sum(flattened(column.values[n])) for n in case.kept}
        if optional := column.optional and not column.variable:
            sums = {n: None if column.values[n] is None else each for n, each in sums.items()}
        case.columns[target] = Column("float32", (), sums, optional, history=column.history).after(
            "Map reducing"
        )
        return tg.Map(lambda batch: {target: total(batch[key])})
    target = each_item(rng, case, key, "Map", lambda item: item + 1)
    per_record = not case.padded and None not in column.shape[1:] and rng.random() < 0.5
    if per_record:
        case.columns[target] = case.columns[target].after("Map per_record")
    return tg.Map(lambda batch: {target: batch[key] + tf.ones([], column.dtype)}, per_record=per_record)


@reference("Call")
def call(rng, case):
    if not (
        key := one_of(rng, case.names(lambda each: has_room(each) and (each.padding or not each.variable)))
    ):
        return None
    builder = tg.FunctionBuilder("double")
    x = builder.add_input("x", case.columns[key].dtype)
    builder.add_output("y", builder.add_node("AddV2", [x, x]))
    return tg.Call(
        builder.build(), inputs=[key], outputs=[each_item(rng, case, key, "Call", lambda item: item * 2)]
    )
