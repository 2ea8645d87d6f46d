"""Pack."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass

import tensorflow as tf

from tfgraph.columns import densify
from tfgraph.columns.checks import checked, largest
from tfgraph.columns.column import Column
from tfgraph.compiler.op import Columns, Context, Op, Packing, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, register
from tfgraph.compiler.values import MASK, POSITIONS, SEGMENT_IDS, Value
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.schema import Feature, Shape, fixed_elements, ragged_depth
from tfgraph.steps import _first_axis
from tfgraph.steps._keys import KeyedStep, known_names, unpadded_names
from tfgraph.steps.padding import _planning
from tfgraph.steps.padding._batch_limit import limited_widths
from tfgraph.steps.padding._best_fit import plan_rows
from tfgraph.steps.padding._layout import LayoutOp
from tfgraph.steps.padding.strategies import TOO_WIDE
from tfgraph.steps.sequence._lists import common_lengths
from tfgraph.tensors import Size

# Planning costs each record time in proportion to the window. These shape the batches, so they must stay.
_LARGEST_WINDOW, _SMALLEST_WINDOW = 1024, 32
_WINDOW_ELEMENTS = 2**24

# Numbering a row's segments takes about this many arrays of its length. For a longer row than this, they
# alone take gigabytes, so they count against the limit.
_WORKING_ARRAYS, _LONG_ROW = 8, 2**24


@register
@dataclass(frozen=True, repr=False)
class Pack(KeyedStep):
    """Puts several records in one row, and adds `<key>_mask`, `<key>_segment_ids` and `<key>_positions`.

    Args:
        keys: A name, a list of names or a key selection. Every feature of the output must be packed.
        length: The width of a row, or a dict of widths by key. A longer record is an error.
        max_segments: The most records in one row.
        pad_value: As for `Pad`.
        ids: A name such as `"seq"`. The keys then have equal lengths in each record, and share one `seq_mask`,
            `seq_segment_ids` and `seq_positions`.

    >>> prep = tg.Pipeline(tg.Pack("x", 4)).compile({"x": tg.Feature("int64", (None,))})
    >>> rows = prep({"x": [[7, 8], [9]]})
    >>> rows["x"].shape, rows["x"].numpy().tolist(), rows["x_segment_ids"].numpy().tolist()
    (TensorShape([1, 4]), [[7, 8, 9, 0]], [[1, 1, 2, 0]])
    """

    length: int | Mapping[str, int]
    _: KW_ONLY
    max_segments: int | None = None
    pad_value: object = None
    ids: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for length in self.length.values() if isinstance(self.length, Mapping) else [self.length]:
            if whole_number("Pack: length", length, 1) >= 2**31:
                raise SchemaError(f"Pack: length is {length}, {TOO_WIDE}")
        if self.max_segments is not None:
            self._set("max_segments", whole_number("Pack: max_segments", self.max_segments, 1))
        if not isinstance(self.ids, str | None):
            raise SchemaError(f'Pack: ids takes a name such as "seq", not {self.ids!r}.')

    def value_keys(self, scope: Scope) -> list[str]:
        """It goes by the mask."""
        return []

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys):
            forecast.as_list(name)

    def plan(self, scope: Scope) -> None:
        names = unpadded_names(scope, self.keys, "Pack")
        _planning.claim_grouping(scope, "Pack", names)
        inputs, lengths = [scope.take_as_list(name) for name in names], []
        for name, value, length in zip(
            names, inputs, _planning.by_key(self.length, names, "length"), strict=True
        ):
            if length is None:
                raise SchemaError(
                    f"The length dict lacks {quote(name)}. Give a length for each packed feature."
                )
            if ragged_depth(value.feature.shape) > 1:
                raise SchemaError(
                    f"{quote(name)} is {value.feature}, but only a feature's first axis may vary in a Pack. "
                    "Fix the others with Slice or Reshape."
                )
            lengths.append(int(length))
            _first_axis.warn_if_single(scope, name)
        shapes: list[Shape] = [
            (length, *value.feature.shape[1:]) for value, length in zip(inputs, lengths, strict=True)
        ]
        if self.ids is not None and len(set(lengths)) > 1:
            raise SchemaError("With ids=, the keys share their places in a row. Give them one length.")
        rows = RowsOp(tuple(inputs), tuple(lengths), self.max_segments, self.ids is not None)
        widths = _planning.plan_widths(scope, rows, names, shapes, joint=True)
        fills = _planning.fills(scope, self.pad_value, names)
        for name, value, shape, width, fill in zip(names, inputs, shapes, widths, fills, strict=True):
            mask = _planning.replace_by_padded(scope, name, shape, fill, self.ids)
            scope.companions[name] = {MASK: mask} | {
                suffix: scope.new(
                    (self.ids or name) + suffix,
                    Feature(tf.int32, shape[:1]),
                    late=True,
                    padded=True,
                    mask=mask,
                )
                for suffix in (SEGMENT_IDS, POSITIONS)
            }
            outputs = [scope[name], *scope.companions[name].values()]
            scope.emit(PackOp(value.feature.dtype, fill), [value, width], outputs)
        if self.ids is not None:
            _share_companions(scope, names, self.ids)
        scope.first_padding = scope.first_padding or "Pack"


def _share_companions(scope: Scope, names: list[str], stem: str) -> None:
    """The first feature's serve all, and so stand on their own, whatever becomes of that feature."""
    first, *_ = (scope.companions.pop(name) for name in names)
    scope.shared_companions |= {name: [stem + suffix for suffix in first] for name in names}
    for suffix, value in first.items():
        if stem + suffix in scope.features:
            raise SchemaError(f"There is a feature {quote(stem + suffix)} already. Give ids= another name.")
        scope.features[stem + suffix] = value


@dataclass(frozen=True)
class RowsOp(Op):
    """Asks for the records in rows, whose widths are known."""

    values: tuple[Value, ...]
    lengths: tuple[int, ...]
    max_segments: int | None
    aligned: bool

    traits = _planning.OF_THE_BATCH

    def lower(self, inputs: Columns, context: Context) -> Results:
        sizes = {}
        for position in context.outputs:
            length, item = self.lengths[position], fixed_elements(self.values[position].feature.shape[1:])
            sizes[position] = [length, item + (_WORKING_ARRAYS if length > _LONG_ROW else 0)]
        return limited_widths(sizes, context)

    @property
    def packing(self) -> Packing:
        return self

    @property
    def window(self) -> int:
        """Smaller for wide rows, so that the records that wait stay few in bytes."""
        elements = sum(
            length * fixed_elements(value.feature.shape[1:])
            for value, length in zip(self.values, self.lengths, strict=True)
        )
        return min(max(_WINDOW_ELEMENTS // max(elements, 1), _SMALLEST_WINDOW), _LARGEST_WINDOW)

    def sizes(self, inputs: Columns) -> dict[int, tf.Tensor]:
        sizes = {}
        for position, column in inputs.items():
            value, room = self.values[position], self.lengths[position]
            lengths = column.as_list(value.feature.shape).lengths()
            sizes[position] = checked(
                lengths,
                lengths <= room,
                f"{quote(value.key)} has a record of length ",
                largest(lengths),
                f", longer than the row of {room}. Add a Truncate before the Pack.",
            )
        if self.aligned:
            named = {self.values[position].key: each for position, each in sizes.items()}
            return dict.fromkeys(sizes, common_lengths(named, "Cut them alike, or leave ids= out."))
        return sizes

    def rows(self, sizes: Mapping[int, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        matrix = tf.cast(tf.stack(list(sizes.values()), axis=1), tf.int32)
        return plan_rows(matrix, [self.lengths[position] for position in sizes], self.max_segments)


class PackOp(LayoutOp):
    """From one feature's rows of records to its data, mask, segment ids and positions."""

    def lay_out(self, inputs: Columns, widths: list[Size], context: Context) -> list[tf.Tensor]:
        packed = inputs[0].solid()
        made = [
            *densify.padded(Column(packed.values, (packed.bounds(),)), widths, self.fill, context.kernels)
        ]
        return made + self._segments(packed, widths[0]) if context.outputs.keys() & {2, 3} else made

    def _segments(self, packed: Column, length: Size) -> list[tf.Tensor]:
        """The segment ids and the positions."""
        rows, records = packed.splits
        index, mask = densify.cell_indexes([packed.bounds()], [length], False)
        after = tf.searchsorted(records[None], tf.reshape(index, [1, -1]), side="right", out_type=tf.int64)
        after = tf.reshape(after, [-1, length])
        found = after - rows[:-1, None], index - tf.gather(records, after - 1)
        return [tf.cast(tf.where(mask, each, tf.zeros([], tf.int64)), tf.int32) for each in found]
