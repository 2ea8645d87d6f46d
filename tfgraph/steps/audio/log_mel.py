"""LogMel."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column, splits_of
from tfgraph.columns.looping import end_to_end
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.monitor.metrics import FlagMetric
from tfgraph.notices import Once
from tfgraph.schema import Feature
from tfgraph.steps._keys import known_names, unpadded_names
from tfgraph.steps._warnings import warn_if
from tfgraph.steps.audio._rates import require_rate
from tfgraph.steps.audio._spectra import WHISPER_FRAMES, WHISPER_SAMPLES, Spectra
from tfgraph.steps.sequence._lists import check_new_name

_WHISPER = {"sample_rate": 16000, "window": 400, "hop": 160}
# These bound the filters, which are a constant of the graph.
_MOST = {"sample_rate": 2**24, "bands": 1024, "window": 2**14, "hop": 2**16}


@register
@dataclass(frozen=True, repr=False)
class LogMel(Step):
    """Replaces a clip by its log-mel spectrogram: float32 `(None, bands)`, with a frame for each hop.

    Args:
        key: The name of the clip, which is floats of one channel. It is dropped.
        into: The name of the result.
        sample_rate: The clip's, in Hz. It must be that of the `Decode` before.
        bands: How many mel filters lie between 0 Hz and half that rate.
        window: The samples in a frame.
        hop: The samples from one frame to the next.
        style: `"whisper"` gives that model's features, `(bands, 3000)`, of a clip's first 30 seconds.

    >>> prep = tg.Pipeline(tg.LogMel("clip", "frames")).compile({"clip": tg.Feature("float32", (None,))})
    >>> frames = prep({"clip": [[0.5] * 1600, [0.5] * 200]})["frames"]
    >>> frames.shape, frames.row_lengths().numpy().tolist()
    (TensorShape([2, None, 80]), [11, 2])
    """

    key: str
    into: str
    _: KW_ONLY
    sample_rate: int = 16000
    bands: int = 80
    window: int = 400
    hop: int = 160
    style: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.key, str) and isinstance(self.into, str) and self.into):
            raise SchemaError(
                f"LogMel takes the names of a clip and a result, not {self.key!r} and {self.into!r}."
            )
        for name, most in _MOST.items():
            self._set(
                name, whole_number(f"LogMel: {name}", getattr(self, name), 2 if name == "window" else 1)
            )
            if getattr(self, name) > most:
                raise SchemaError(f"LogMel: {name} must be at most {most}, not {getattr(self, name)}.")
        if self.style not in (None, "whisper"):
            raise SchemaError(f'LogMel: style must be None or "whisper", not {self.style!r}.')
        for name, wanted in _WHISPER.items() if self.style else ():
            if getattr(self, name) != wanted:
                raise SchemaError(
                    f"LogMel: Whisper has {name}={wanted}, not {getattr(self, name)}. Leave it out."
                )

    def value_keys(self, scope: Scope) -> list[str]:
        return known_names(scope, self.key)

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.key):
            if forecast.scope[name].feature.shape:
                forecast.as_list(name)
        forecast.adds(self.into)

    def plan(self, scope: Scope) -> None:
        unpadded_names(scope, self.key, "LogMel")
        self._check_clip(scope[self.key].feature)
        clip = scope.take_as_list(self.key)
        require_rate(scope, self.key, self.sample_rate)
        spectra = Spectra(self.sample_rate, self.bands, self.window, self.hop)
        if empty := int((~spectra.filters.any(axis=0)).sum()):
            scope.warn(
                f"{empty} of the {self.bands} bands lie between the frequencies that a window of {self.window} "
                "samples tells apart, and are always silent. Raise window, or lower bands."
            )
        check_new_name(scope, self.into, [self.key])
        scope.features.pop(self.key)
        shape = (self.bands, WHISPER_FRAMES) if self.style else (None, self.bands)
        feature = Feature(tf.float32, shape, clip.feature.optional)
        scope[self.into] = made = scope.new(self.into, feature, late=clip.late, absent_with=clip.gaps)
        scope.facts.pop(self.into, None)
        scope.emit(WhisperOp(spectra, Once()) if self.style else LogMelOp(spectra), [clip], [made])
        if self.style:
            flag = scope.new(self.into, Feature(tf.bool), late=clip.late, hidden=True)
            scope.emit(_TooLongOp(), [clip], [flag])
            scope.observe(FlagMetric(f"{self.into}/truncated_fraction"), flag, subject=made)

    def _check_clip(self, feature: Feature) -> None:
        if feature.dtype.is_floating and feature.shape and feature.shape[1:] in ((), (1,)):
            return
        fix = (
            f'Decode("{self.key}", "audio", sample_rate={self.sample_rate}) gives that from a file\'s bytes.'
        )
        if feature.dtype.is_integer:
            fix = "Scale whole numbers to the range from -1 to 1 first, with Rescale."
        raise SchemaError(
            f"{quote(self.key)} is {feature}, but LogMel takes one clip of floats, of one channel. {fix}"
        )


def _clips(column: Column) -> Column:
    lists = column.flat()
    return replace(lists, values=tf.cast(lists.values, tf.float32))


def _within_limit(subject: tf.Tensor, values: tf.Tensor, context: Context) -> tf.Tensor:
    over = context.limits.exceeded("batch_elements")
    message = f"The values of {quote(context.made.key)} would be {over} Otherwise, use a smaller batch."
    return checked(subject, values <= context.limits.batch_elements, message)


@dataclass(frozen=True)
class LogMelOp(Op):
    """It works on one clip at a time, so that not even its rounding depends on the batch."""

    spectra: Spectra

    traits = ROW_WISE
    most_rows = 32

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [inputs[0].solid().where_present(partial(self._frames, context), context.made.feature.shape)]

    def _frames(self, context: Context, column: Column) -> Column:
        clips, spectra = _clips(column), self.spectra
        counts, bounds = spectra.counts(clips.lengths()), clips.splits[0]
        counts = _within_limit(counts, tf.reduce_sum(counts) * spectra.bands, context)

        def one(index: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
            samples = clips.values[bounds[index] : bounds[index + 1]]
            return [spectra.logs(samples, tf.cast(counts[index], tf.int32), spectra.window // 2)]

        (values,) = end_to_end(one, tf.size(counts), [tf.float32], at_once=2)
        return Column(tf.reshape(values, [-1, spectra.bands]), (splits_of(counts),))


@dataclass(frozen=True)
class WhisperOp(Op):
    spectra: Spectra
    # For the first clip that it cuts. Only Python can warn.
    warn: Once | None

    traits = ROW_WISE
    # Each result is a megabyte or more, however short its clip is.
    most_rows = 16

    @property
    def without_python(self) -> Op:
        return replace(self, warn=None) if self.warn else self

    def lower(self, inputs: Columns, context: Context) -> Results:
        shape = context.made.feature.shape

        def features(column: Column) -> Column:
            clips = _clips(column)
            bounds = _within_limit(
                clips.splits[0], context.rows * self.spectra.bands * WHISPER_FRAMES, context
            )
            bounds = self._after_warning(bounds, tf.reduce_any(clips.lengths() > WHISPER_SAMPLES), context)

            def one(index: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
                return [self.spectra.as_whisper(clips.values[bounds[index] : bounds[index + 1]])]

            return Column(
                tf.reshape(end_to_end(one, tf.size(bounds) - 1, [tf.float32], at_once=2)[0], [-1, *shape])
            )

        return [inputs[0].solid().where_present(features, shape)]

    def _after_warning(self, subject: tf.Tensor, cuts: tf.Tensor, context: Context) -> tf.Tensor:
        warn, key = self.warn, context.inputs[0].key
        if warn is None:
            return subject
        message = (
            f"Step {context.step + 1} has cut a clip of {quote(key)} to the 30 seconds that Whisper hears, so "
            "its transcript may hold words that its features lack. Before that step, leave such clips out with "
            f'Filter(ByLength("{key}", max={WHISPER_SAMPLES})), or cut them with Truncate("{key}", '
            f"{WHISPER_SAMPLES}). A Monitor counts them as {context.made.key}/truncated_fraction."
        )
        return checked(subject, warn_if(cuts, warn, message), "")


class _TooLongOp(Op):
    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [Column(inputs[0].solid().flat().lengths() > WHISPER_SAMPLES)]
