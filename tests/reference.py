"""Random pipelines, each with the answer that plain Python and NumPy give."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from hypothesis import strategies as st

import tfgraph as tg
from tests.support import example

SHAPES = [(None,), (None,), (None, 2), (None, None), (2, None), (None, None, 2)]


def nested(shape, items):
    if not shape:
        return items
    return st.lists(nested(shape[1:], items), min_size=shape[0] or 0, max_size=shape[0] or 5 - len(shape))


def on_axis(record, axis, change):
    return [on_axis(each, axis - 1, change) for each in record] if axis else change(record)


def lengths_on(record, axis):
    return [length for each in record for length in lengths_on(each, axis - 1)] if axis else [len(record)]


def flattened(record):
    return [item for each in record for item in flattened(each)] if isinstance(record, list) else [record]


def truncated(length, side, keep, items):
    if len(items) <= length:
        return items
    head = length - keep if side == "right" else keep
    return items[:head] + items[len(items) - (length - head) :]


def lay_out(record, data, mask, left):
    for place, item in enumerate(record, len(mask) - len(record) if left else 0):
        if mask.ndim == 1:
            data[place], mask[place] = item, True
        else:
            lay_out(item, data[place], mask[place], left)


@dataclass
class Case:
    schema: tg.Schema
    records: list  # The value of `x` in each record; `n` numbers them.
    steps: list
    kept: list  # Pairs of `n` and the value of `x` before padding.
    shape: tuple
    dtype: str
    width_of: object
    fill: int
    left: bool

    def serialized(self):
        if not self.schema.sequence_keys:
            return [example(x=flattened(x), n=n) for n, x in enumerate(self.records)]
        return [example(n=n, lists={"x": list(map(flattened, x))}) for n, x in enumerate(self.records)]

    def expected(self, kept):
        depth = max(axis for axis, size in enumerate(self.shape, 1) if size is None)
        longest = [max((n for _, x in kept for n in lengths_on(x, axis)), default=0) for axis in range(depth)]
        first = self.shape.index(None)
        sizes = [
            size if size is not None else self.width_of(longest[axis]) if axis == first else longest[axis]
            for axis, size in enumerate(self.shape)
        ]
        data = np.full([len(kept), *sizes], self.fill, self.dtype)
        mask = np.zeros(data.shape[: depth + 1], bool)
        for row, (_, x) in enumerate(kept):
            lay_out(x, data[row], mask[row], self.left)
        lengths = [max(lengths_on(x, first), default=0) for _, x in kept]
        return {"n": [n for n, _ in kept], "x": data.tolist(), "x_mask": mask.tolist(), "x_length": lengths}


@st.composite
def cases(draw):
    stored = shape = draw(st.sampled_from(SHAPES))
    records = draw(st.lists(nested(shape, st.integers(0, 100)), min_size=1, max_size=6))
    kept, steps, dtype = list(enumerate(records)), [], "int64"
    for kind in draw(
        st.lists(st.sampled_from(["truncate", "truncate", "slice", "filter", "cast", "map"]), max_size=4)
    ):
        axis = draw(st.sampled_from([axis for axis, size in enumerate(shape) if size is None]))
        if kind == "truncate":
            length, side = draw(st.integers(0, 3)), draw(st.sampled_from(["right", "left"]))
            keep = draw(st.integers(0, min(length, 1)))
            steps.append(tg.Truncate("x", length, truncation_side=side, axis=axis, keep=keep))
            kept = [(n, on_axis(x, axis, partial(truncated, length, side, keep))) for n, x in kept]
        elif kind == "slice":
            cut = slice(draw(st.integers(0, 2)), draw(st.sampled_from([2, 3, None])))
            steps.append(tg.Slice("x", (*[slice(None)] * axis, cut), clamp=True))
            kept = [(n, on_axis(x, axis, lambda items, cut=cut: items[cut])) for n, x in kept]
        elif kind == "filter":
            number, invert = draw(st.integers(0, 3)), draw(st.booleans())
            steps.append(
                tg.Filter(tg.ByKeyValue("n", number) | tg.ByPredicate("n", lambda n: n > 3), invert=invert)
            )
            kept = [(n, x) for n, x in kept if (n == number or n > 3) != invert]
        elif kind == "cast":
            dtype = draw(st.sampled_from(["uint8", "int16", "int32", "uint64", "float16", "float32"]))
            steps.append(tg.Cast("x", dtype))
        else:
            steps.append(
                tg.Map(lambda batch: {"x": batch["x"] + batch["x"].flat_values.dtype.as_numpy_dtype(1)})
            )
            kept = [(n, on_axis(x, len(shape), lambda item: item + 1)) for n, x in kept]
    strategy, width_of = draw(
        st.sampled_from(
            [
                (tg.DefaultPadding(), lambda longest: longest),
                (tg.PaddingLongest(1), lambda longest: longest + 1),
                (tg.MultipleOf(3), lambda longest: -(-longest // 3) * 3),
                (tg.FixedLength(4), lambda _: 4),
            ]
        )
    )
    fill, left = draw(st.sampled_from([0, 7])), draw(st.booleans())
    steps.append(
        tg.Pad("x", strategy, pad_value=fill, padding_side="left" if left else "right", lengths=True)
    )
    is_list = None in stored[1:] or draw(st.booleans())
    schema = tg.Schema({"x": tg.Feature("int64", stored), "n": tg.Feature("int64")}, ["x"] if is_list else [])
    return Case(schema, records, steps, kept, shape, dtype, width_of, fill, left)
