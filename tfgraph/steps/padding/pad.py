"""Pad."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import tensorflow as tf

from tfgraph.columns import densify
from tfgraph.compiler.op import Columns, Context
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.values import LENGTH, MASK
from tfgraph.errors import SchemaError, one_of, quote_all
from tfgraph.schema import Feature, Shape, list_shape
from tfgraph.steps import _first_axis
from tfgraph.steps._keys import frozen, known_names, unpadded_names
from tfgraph.steps.padding import _planning
from tfgraph.steps.padding._layout import LayoutOp
from tfgraph.steps.padding._widths import WidthsOp
from tfgraph.steps.padding.strategies import Buckets, DefaultPadding, PaddingStrategy
from tfgraph.steps.selection.selections import Keys
from tfgraph.tensors import Size

_LONGEST = DefaultPadding()


@register
@dataclass(frozen=True, repr=False)
class Pad(Step):
    """Makes variable features dense, and never truncates. The first `Pad` or `Pack` starts the device half.

    Args:
        keys: A name, a list of names or a key selection. `None` means every variable feature.
        strategy: The width of the first variable axis, or a list with a strategy for each such axis.
        pad_value: A scalar, a whole row, or a dict of those by key. By default 0 or `b""`. The labels that a step
            made get -100, unless the dict names them or nothing else is padded.
        padding_side: `"right"` or `"left"`.
        mask: Adds the bool output `<key>_mask`.
        lengths: Adds the int32 output `<key>_length`.

    >>> prep = tg.Pipeline(tg.Pad("x", tg.FixedLength(3))).compile({"x": tg.Feature("int64", (None,))})
    >>> for key, each in prep({"x": [[1, 2], [3]]}).items():
    ...     print(key, each.shape, each.numpy().tolist())
    x (2, 3) [[1, 2, 0], [3, 0, 0]]
    x_mask (2, 3) [[True, True, False], [True, False, False]]
    """

    keys: Keys | None = None
    strategy: PaddingStrategy | Sequence[PaddingStrategy] = _LONGEST
    _: KW_ONLY
    pad_value: object = None
    padding_side: str = "right"
    mask: bool = True
    lengths: bool = False

    def __post_init__(self) -> None:
        self._set("keys", None if self.keys is None else frozen(self.keys))
        one_of("Pad: padding_side", self.padding_side, ("right", "left"))
        listed = self.strategy if isinstance(self.strategy, list | tuple) else [self.strategy]
        if not listed or not all(isinstance(each, PaddingStrategy) for each in listed):
            raise SchemaError(
                f"Pad takes a strategy such as tg.FixedLength(128), or a list of them, not {self.strategy!r}."
            )
        if isinstance(self.strategy, list):
            self._set("strategy", tuple(self.strategy))

    def forecast(self, forecast: Forecast) -> None:
        for name in [] if self.keys is None else known_names(forecast.scope, self.keys):
            forecast.as_list(name)

    def plan(self, scope: Scope) -> None:
        if self.keys is None:
            features = sorted(scope.features.items())
            names = [key for key, each in features if None in each.feature.shape and not each.padded]
        else:
            names = unpadded_names(scope, self.keys, "Pad")
        if names:
            self._plan_features(scope, names)
        scope.first_padding = scope.first_padding or "Pad"

    def _plan_features(self, scope: Scope, names: list[str]) -> None:
        inputs = [scope.take_as_list(name) for name in names]
        strategies = self._strategies(names, [list_shape(value.feature.shape) for value in inputs])
        measure = WidthsOp.of(strategies, [value.feature.shape for value in inputs])
        measure.offer_for_saving(scope)
        if measure.bucketing:
            _planning.claim_grouping(scope, "Pad with Buckets", names)
        inner_buckets = any(isinstance(each, Buckets) for each in strategies[1:])
        # Neither a bare Pad() nor a strategy for each axis mistakes one axis for another.
        if isinstance(self.strategy, PaddingStrategy):
            for name, value in zip(names, inputs, strict=True):
                if list_shape(value.feature.shape)[0] is None and (
                    self.keys is not None or self.strategy != _LONGEST
                ):
                    _first_axis.warn_if_single(scope, name)
        shapes = [measure.padded_shape(position) for position in range(len(names))]
        widths = _planning.plan_widths(scope, measure, names, shapes, joint=measure.is_joint)
        fills = _planning.fills(scope, self.pad_value, names)
        for name, value, shape, width, fill in zip(names, inputs, shapes, widths, fills, strict=True):
            mask = _planning.replace_by_padded(scope, name, shape, fill)
            length = scope.new(name + LENGTH, Feature(tf.int32), late=True)
            scope.companions[name] = ({MASK: mask} if self.mask else {}) | (
                {LENGTH: length} if self.lengths else {}
            )
            snug = type(strategies[0]) is DefaultPadding
            op = PadOp(value.feature.dtype, fill, self.padding_side == "left", snug, inner_buckets)
            scope.emit(op, [value, width], [scope[name], mask, length])

    def _strategies(self, names: list[str], shapes: list[Shape]) -> list[PaddingStrategy]:
        """One for each variable axis."""
        axes = max(shape.count(None) for shape in shapes)
        if isinstance(self.strategy, PaddingStrategy):
            return [self.strategy, *[_LONGEST] * (axes - 1)]
        if len(self.strategy) != axes:
            raise SchemaError(
                f"There are {len(self.strategy)} strategies for the {axes} variable axes of {quote_all(names)}. "
                "Give one for each variable axis, or a single one for the first."
            )
        return list(self.strategy)


@dataclass(frozen=True)
class PadOp(LayoutOp):
    """Makes the data, the mask and the lengths."""

    left: bool
    snug: bool  # The first width is no more than the longest list.
    inner_buckets: bool

    @property
    def rearranges(self) -> bool:
        return self.left

    @property
    def remark(self) -> str:
        return (
            "Buckets on an inner axis only picks the width, and groups no records"
            if self.inner_buckets
            else ""
        )

    def lay_out(self, inputs: Columns, widths: list[Size], context: Context) -> list[tf.Tensor]:
        shape = context.inputs[0].feature.shape
        lists = inputs[0].as_list(shape)
        made = [*densify.padded(lists, widths, self.fill, context.kernels, self.left, self.snug)]
        if 2 in context.outputs:
            made.append(tf.cast(lists.record_lengths(list_shape(shape)), tf.int32))
        return made
