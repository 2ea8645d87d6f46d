"""What Decode does for the encoding "audio"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.decoding import audio
from tfgraph.decoding.resampling import LEAST_RATE, MOST_RATE
from tfgraph.errors import SchemaError
from tfgraph.schema import Feature

_CLIP = Feature(tf.float32, (None,))


def check_audio(sample_rate: int | None, dtype: tf.DType | None, shape: Sequence[int | None] | None) -> None:
    if sample_rate is None or not LEAST_RATE <= sample_rate <= MOST_RATE:
        raise SchemaError(
            f'Decode: "audio" needs the rate to resample to, from {LEAST_RATE} to {MOST_RATE} Hz, such as '
            "sample_rate=16000."
        )
    if dtype not in (None, _CLIP.dtype) or shape not in (None, _CLIP.shape):
        raise SchemaError(
            f'Decode: "audio" gives {_CLIP}, so leave dtype= and shape= out. "wav" keeps the channels apart.'
        )


@dataclass(frozen=True)
class AudioOp(Op):
    sample_rate: int
    has_python: bool = True

    traits = ROW_WISE
    most_rows = 32
    reads_files = True
    remark = "FLAC, MP3 and Ogg in Python; an export takes only WAV"

    @property
    def clip_rate(self) -> int:
        return self.sample_rate

    @property
    def without_python(self) -> Op:
        return replace(self, has_python=False) if self.has_python else self

    def lower(self, inputs: Columns, context: Context) -> Results:
        made = context.made

        def decoded(strings: Column) -> Column:
            strings = strings.deepened(len(made.feature.shape) - 1)
            clips = audio.read(strings.values, made.key, context.limits, self.sample_rate, self.has_python)
            return clips.nested(*strings.splits)

        return [inputs[0].solid().where_present(decoded, made.feature.shape)]
