"""Decode."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.deferred import Deferred
from tfgraph.columns.shapes import fold
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Decoder, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.values import Value
from tfgraph.decoding import datetimes
from tfgraph.decoding.colours import Colour, Colours
from tfgraph.decoding.datetime_formats import DatetimeFormat
from tfgraph.decoding.drafts import DraftDecoder
from tfgraph.decoding.encodings import READERS, checked_raw
from tfgraph.decoding.readers import PictureReader
from tfgraph.decoding.windows import WindowDecoder
from tfgraph.errors import SchemaError, one_of, quote, whole_number
from tfgraph.schema import Feature, as_dtype, as_shape, fixed_elements
from tfgraph.steps._keys import KeyedStep, known_names, unpadded_names
from tfgraph.steps.audio._decoding import AudioOp, check_audio
from tfgraph.steps.image._annotations import first_annotation

_ENCODINGS = ("raw", "tensor", "npy", "image", "mask", "wav", "audio", "number", "datetime")
_DEFAULT_ITEMS = {
    "image": Feature(tf.uint8, (None, None, 3)),
    "mask": Feature(tf.uint8, (None, None, 1)),
    "wav": Feature(tf.float32, (None, 1)),
    "audio": Feature(tf.float32, (None,)),
    "number": Feature(tf.int64),
    "datetime": Feature(tf.int64),
}
# Images and clips are large, and small blocks of them share out the work and stay in the processor's cache.
_MEDIA, MEDIA_AT_ONCE = ("image", "mask", "wav"), 32
_PICTURES, _WHITE = ("image", "mask"), 255
_SETTLE = "In its Decode, pass orient=True to turn it, or orient=False to keep"


@register
@dataclass(frozen=True, repr=False)
class Decode(KeyedStep):
    """Turns each string into a tensor. Bytes that do not fit are an error.

    Args:
        keys: A name, a list of names or a key selection.
        encoding: `"raw"`, `"tensor"`, `"npy"`, `"image"`, `"mask"`, `"wav"`, `"audio"`, `"number"` or
            `"datetime"`. `"audio"` gives float32 `(None,)` from WAV, FLAC, MP3 or Ogg, with its channels mixed down.
            The last gives int64 microseconds since 1970, in UTC.
        dtype: The tensor's. By default an image or a mask is uint8, a WAV float32 and a number int64. The others
            need one.
        shape: The tensor's. By default an image is `(None, None, 3)`, a mask `(None, None, 1)`, a WAV `(None, 1)`
            for its frames and channels, and a number `()`. The others need one.
        sample_rate: For `"wav"`: the rate in Hz that every clip must have. Without it, the clips must share
            one rate. `"audio"` needs it, and resamples each clip to it.
        orient: For `"image"` and `"mask"`: whether to turn each as its EXIF orientation says. By default an image
            is turned, but it is an error if a mask needs turning, or an image beside a mask or boxes does.
        background: For `"image"`: what lies behind transparent pixels, as a grey from 0 to 255 or as red, green
            and blue. `None` drops the alpha.
        draft: For `"image"`: decodes a large JPEG at the smallest scale that the `Resize` or `RandomResizedCrop`
            after it needs. That is much faster, and the pixels differ a little.
        format: For `"datetime"`: the numeric fields of `strptime`, such as `"%d/%m/%Y %H:%M"`. The default is
            ISO 8601, with or without a time and an offset.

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
    orient: bool | None = None
    background: Colour | None = _WHITE
    draft: bool = False
    format: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("Decode: encoding", self.encoding, _ENCODINGS)
        if self.encoding not in _DEFAULT_ITEMS and (self.dtype is None or self.shape is None):
            raise SchemaError(
                f"Decode({self.keys!r}, {self.encoding!r}) needs dtype= and shape=, to check the bytes "
                "against. `tfgraph inspect` suggests both."
            )
        self._set("dtype", None if self.dtype is None else as_dtype(self.dtype))
        self._set("shape", None if self.shape is None else as_shape(self.shape))
        if self.format is not None:
            self._only_for("format", "datetime")
            DatetimeFormat.of(self.format)
        if self.sample_rate is not None:
            self._only_for("sample_rate", "wav", "audio")
            self._set("sample_rate", whole_number("Decode: sample_rate", self.sample_rate, 1))
        if self.encoding == "audio":
            check_audio(self.sample_rate, self.dtype, self.shape)
        if not isinstance(self.orient, bool | None):
            raise SchemaError(f"Decode: orient must be None, True or False, not {self.orient!r}.")
        if self.orient:
            self._only_for("orient", *_PICTURES)
        if not isinstance(self.draft, bool):
            raise SchemaError(f"Decode: draft must be True or False, not {self.draft!r}.")
        if self.draft:
            self._only_for("draft", "image")
        self._set("background", None if self.background is None else _as_colour(self.background))
        if self.background not in (None, _WHITE):
            self._only_for("background", "image")
            if self.shape is not None and self.shape[2:] in ((4,), (None,)):
                raise SchemaError(
                    f"Decode: the shape {self.shape} keeps the alpha, so no background shows. Leave one out."
                )

    @classmethod
    def from_fields(cls, given: Mapping[str, Any]) -> Step:
        """A file without `background` is from revision 1, which drops the alpha and turns nothing unasked."""
        if "background" in given:
            return cls(**given)
        earlier = {"orient": False, **given}
        if given["encoding"] == "image":
            earlier["background"] = None
        elif given["encoding"] != "mask":
            del earlier["orient"]
        return cls(**earlier)

    def _only_for(self, option: str, *encodings: str) -> None:
        if self.encoding not in encodings:
            raise SchemaError(
                f"Decode: {option} is for the encoding {' or '.join(map(repr, encodings))}, not "
                f"{self.encoding!r}. Leave it out."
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
                    f"{quote(name)} is {feature}, but Decode reads strings. {self._fix(feature)}"
                )
            if self.encoding == "datetime":
                times = replace(feature, dtype=tf.int64, unit="us")
                scope.update(name, DatetimeOp(DatetimeFormat.of(self.format)), feature=times, stored_key=None)
                continue
            decoded = Feature(item.dtype, feature.shape + item.shape, feature.optional)
            if self.encoding == "audio" and self.sample_rate:
                scope.update(name, AudioOp(self.sample_rate), feature=decoded, stored_key=None)
                scope.filled.discard(scope[name])
                continue
            op = DecodeOp(
                self.encoding,
                item,
                self.sample_rate,
                has_one_rate=self.encoding == "wav" and self.sample_rate is None and scope.revision > 1,
                reader=self._reader(item, name, scope.revision) if self.encoding in _PICTURES else None,
                is_list=bool(feature.shape),
                is_draft=self.draft,
            )
            scope.update(name, op, feature=decoded, stored_key=None, holds_classes=self.encoding == "mask")
            scope.filled.discard(scope[name])
            if self.draft:
                if feature.shape or item.dtype != tf.uint8 or item.shape[2] not in (1, 3):
                    raise SchemaError(
                        f"draft is for one uint8 image in each record, of 1 or 3 channels, but {quote(name)} would "
                        f"be {decoded}. Leave it out."
                    )
                scope.review_later(partial(_warn_of_no_resize, scope[name]))
            if self.encoding == "image" and self.orient is None:
                scope.review_later(partial(_doubt_turning, scope[name], op))

    def _fix(self, feature: Feature) -> str:
        if self.encoding != "datetime":
            return "Use Cast or Reshape."
        if feature.unit:
            return "It is a time already, so leave this step out."
        return "For digits such as 20240229, declare it a string in schema=. For a count, declare its unit."

    def _reader(self, item: Feature, key: str, revision: int) -> PictureReader:
        orient = self.orient is not False
        if self.encoding == "image":
            return PictureReader(item, key, Colours(item.shape[2] or 0, self.background, revision), orient)
        doubt = f"which a mask may have only copied from its image. {_SETTLE} it as stored."
        return PictureReader(item, key, None, orient, doubt if self.orient is None else "")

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
        elif self.encoding == "datetime":
            if item != _DEFAULT_ITEMS["datetime"]:
                raise SchemaError(f"A datetime is one int64, not {item}. Leave dtype= and shape= out.")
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


def _as_colour(given: Any) -> Colour:
    levels = given.tolist() if hasattr(given, "tolist") else given
    parts = levels if isinstance(levels, list | tuple) else [levels] * 3
    if len(parts) != 3 or not all(type(each) is int and 0 <= each <= _WHITE for each in parts):
        raise SchemaError(
            f"Decode: background is a whole number from 0 to 255, three of those, or None, not {given!r}."
        )
    return tuple(parts) if parts is levels else int(parts[0])


def _warn_of_no_resize(image: Value, scope: Scope) -> None:
    if not any(each.op.resizes and image in each.inputs for each in scope.nodes):
        scope.warn(
            f"draft=True gains nothing, since no Resize or RandomResizedCrop takes {quote(image.key)} as it is "
            "decoded. Put one before the other steps that change the image."
        )


def _doubt_turning(image: Value, op: "DecodeOp", scope: Scope) -> None:
    """Some tools draw masks and boxes on the upright image, and others on the stored one."""
    if op.reader and (beside := first_annotation(scope)):
        doubt = (
            f"and {quote(beside.key)} may describe it upright or as stored. {_SETTLE} it as stored, whichever "
            "lines up."
        )
        careful = replace(op, reader=replace(op.reader, doubt=doubt))
        scope.nodes[:] = [
            replace(each, op=careful) if image in each.outputs else each for each in scope.nodes
        ]


@dataclass(frozen=True)
class DatetimeOp(Op):
    format: DatetimeFormat

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [datetimes.read(inputs[0], self.format, context.made.key)]


@dataclass(frozen=True)
class DecodeOp(Op):
    """The result has the strings' own axes, then the item's."""

    encoding: str
    item: Feature
    sample_rate: int | None
    # All the clips of a call, or of a pass over a source, must share their rate.
    has_one_rate: bool
    reader: PictureReader | None
    # Whether a record holds several strings.
    is_list: bool
    is_draft: bool

    traits = ROW_WISE

    @property
    def decoder(self) -> Decoder | None:
        if not (self.reader and self.item.shape[2]) or self.is_list:
            return None
        return (DraftDecoder if self.is_draft else WindowDecoder)(self.reader)

    @property
    def clip_rate(self) -> int | None:
        return (self.sample_rate or 0) if self.encoding == "wav" else None

    def with_clip_rate(self, rate: int) -> Op:
        return replace(self, sample_rate=rate, has_one_rate=False)

    @property
    def reads_files(self) -> bool:
        return self.encoding in _MEDIA

    @property
    def most_rows(self) -> int | None:
        return MEDIA_AT_ONCE if self.reads_files else None

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, shape, key = inputs[0].solid(), context.made.feature.shape, context.made.key
        outer = len(shape) - len(self.item.shape)
        if self.encoding == "raw" and not outer and shape[:1] == (None,):
            strings = replace(column, values=checked_raw(column.values, self.item, key))
            return [Deferred(strings, raw=Feature(self.item.dtype, shape[1:]))]

        given: dict[str, object] = {"sample_rate": self.sample_rate, "reader": self.reader}
        if self.has_one_rate:
            memory = context.memory
            if memory and memory.is_divided:
                raise SchemaError(
                    f"Workers cannot compare the rates of their clips, so the Decode of {quote(key)} "
                    "needs sample_rate=. `tfgraph inspect` shows the rate."
                )
            given["with_earlier"] = partial(memory.with_earlier, context.made.id) if memory else tf.identity
        options = {name: value for name, value in given.items() if value}

        def decoded(strings: Column) -> Column:
            strings = strings.deepened(outer)
            items = READERS[self.encoding](strings.values, self.item, key, context.limits, **options)
            return fold(items.nested(*strings.splits), shape)

        return [column.where_present(decoded, shape)]
