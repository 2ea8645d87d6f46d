"""Decode."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.deferred import Deferred
from tfgraph.columns.shapes import fold
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Decoder, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, register
from tfgraph.decoding.encodings import READERS, checked_raw
from tfgraph.decoding.windows import ImageDecoder
from tfgraph.errors import SchemaError, one_of, quote, whole_number
from tfgraph.schema import Feature, as_dtype, as_shape, fixed_elements
from tfgraph.steps.keys import KeyedStep, known_names, unpadded_names

_DEFAULT_ITEMS = {
    "image": Feature(tf.uint8, (None, None, 3)),
    "mask": Feature(tf.uint8, (None, None, 1)),
    "wav": Feature(tf.float32, (None, 1)),
    "number": Feature(tf.int64),
}
# Images and clips are large, and small blocks of them share out the work and stay in the processor's cache.
_MEDIA, MEDIA_AT_ONCE = ("image", "mask", "wav"), 32


@register
@dataclass(frozen=True, repr=False)
class Decode(KeyedStep):
    """Turns each string into a tensor. Bytes that do not fit are an error.

    Args:
        keys: A name, a list of names or a key selection.
        encoding: `"raw"`, `"tensor"`, `"npy"`, `"image"`, `"mask"`, `"wav"` or `"number"`.
        dtype: The tensor's. By default an image or a mask is uint8, a WAV float32 and a number int64. The others
            need one.
        shape: The tensor's. By default an image is `(None, None, 3)`, a mask `(None, None, 1)`, a WAV `(None, 1)`
            for its frames and channels, and a number `()`. The others need one.
        sample_rate: For `"wav"`: the rate in Hz that every clip must have. Nothing is resampled.
        orient: For `"image"`: whether to turn each image as its EXIF orientation says.

    >>> step = tg.Decode("x", "raw", dtype="uint8", shape=(None, 2))
    >>> x = tg.Pipeline(step).compile({"x": tg.Feature("string")})({"x": [b"abcd", b"ef"]})["x"]
    >>> x.shape, x.to_list()
    (TensorShape([2, None, 2]), [[[97, 98], [99, 100]], [[101, 102]]])
    """

    encoding: str
    _: KW_ONLY
    dtype: tf.DType | None = None
    shape: Sequence[int | None] | None = None
    sample_rate: int | None = None
    orient: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("Decode: encoding", self.encoding, READERS)
        if self.encoding not in _DEFAULT_ITEMS and (self.dtype is None or self.shape is None):
            raise SchemaError(
                f"Decode({self.keys!r}, {self.encoding!r}) needs dtype= and shape=, to check the bytes "
                "against. `tfgraph inspect` suggests both."
            )
        self._set("dtype", None if self.dtype is None else as_dtype(self.dtype))
        self._set("shape", None if self.shape is None else as_shape(self.shape))
        if self.sample_rate is not None:
            self._only_for("wav", "sample_rate")
            self._set("sample_rate", whole_number("Decode: sample_rate", self.sample_rate, 1))
        if not isinstance(self.orient, bool):
            raise SchemaError(f"Decode: orient must be True or False, not {self.orient!r}.")
        if self.orient:
            self._only_for("image", "orient")

    def _only_for(self, encoding: str, option: str) -> None:
        if self.encoding != encoding:
            raise SchemaError(
                f"Decode: {option} is for the encoding {encoding!r}, not {self.encoding!r}. Leave it out."
            )

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys):
            forecast.reshaped(name)

    def plan(self, scope: Scope) -> None:
        default = _DEFAULT_ITEMS.get(self.encoding, Feature(tf.uint8))
        item = Feature(self.dtype or default.dtype, default.shape if self.shape is None else self.shape)
        self._check_item(item)
        for name in unpadded_names(scope, self.keys, "Decode"):
            feature = scope[name].feature
            if feature.dtype != tf.string:
                raise SchemaError(
                    f"{quote(name)} is {feature}, but Decode reads strings. Use Cast or Reshape."
                )
            decoded = Feature(item.dtype, feature.shape + item.shape, feature.optional)
            is_mask, decoder = self.encoding == "mask", None
            if (is_mask or self.encoding == "image") and not feature.shape and item.shape[2]:
                decoder = ImageDecoder(item, name, is_mask, self.orient)
            op = DecodeOp(self.encoding, item, self.sample_rate, self.orient, decoder)
            scope.update(name, op, feature=decoded, stored_key=None, holds_classes=is_mask)
            scope.filled.discard(scope[name])

    def _check_item(self, item: Feature) -> None:
        if self.encoding == "image":
            if (
                item.dtype not in (tf.uint8, tf.uint16)
                or len(item.shape) != 3
                or item.shape[2] not in (1, 3, 4, None)
            ):
                raise SchemaError(
                    f"An image is uint8 or uint16 of shape (height, width, channels) with 1, 3 or 4 channels, "
                    f"not {item}. For floats, add a Cast."
                )
        elif self.encoding == "mask":
            if item.dtype not in (tf.uint8, tf.uint16) or item.shape[2:] != (1,):
                raise SchemaError(
                    f"A mask is uint8 or uint16 of shape (height, width, 1), not {item}. For another dtype, add a Cast."
                )
        elif self.encoding == "wav":
            if item.dtype != tf.float32 or len(item.shape) not in (1, 2) or 0 in item.shape:
                raise SchemaError(
                    f"A WAV is float32 of shape (frames, channels), or (frames,) for one channel, not {item}. "
                    "For another dtype, add a Cast."
                )
        elif item.dtype == tf.string and self.encoding != "tensor":
            raise SchemaError(
                f"The {self.encoding} encoding holds numbers, not strings. Give a numeric dtype."
            )
        elif self.encoding in ("raw", "number") and (
            item.shape.count(None) > 1 or not fixed_elements(item.shape)
        ):
            raise SchemaError(
                f"The {self.encoding} encoding stores no shape, so {item.shape} may hold one None and no 0. "
                "Fix the other axes."
            )


@dataclass(frozen=True)
class DecodeOp(Op):
    """The result has the strings' own axes, then the item's."""

    encoding: str
    item: Feature
    sample_rate: int | None = None
    orient: bool = False
    decoder: Decoder | None = None

    traits = ROW_WISE

    @property
    def most_rows(self) -> int | None:
        return MEDIA_AT_ONCE if self.encoding in _MEDIA else None

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, shape, key = inputs[0].solid(), context.made.feature.shape, context.made.key
        outer = len(shape) - len(self.item.shape)
        if self.encoding == "raw" and not outer and shape[:1] == (None,):
            strings = replace(column, values=checked_raw(column.values, self.item, key))
            return [Deferred(strings, raw=Feature(self.item.dtype, shape[1:]))]

        given = {"sample_rate": self.sample_rate, "orient": self.orient}
        options = {name: value for name, value in given.items() if value}

        def decoded(strings: Column) -> Column:
            strings = strings.deepened(outer)
            items = READERS[self.encoding](strings.values, self.item, key, context.limits, **options)
            return fold(items.nested(*strings.splits), shape)

        return [column.where_present(decoded, shape)]
