"""What a bytes feature seems to hold, and which Decode reads it."""

import io
import math
import re
from collections.abc import Sequence
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from tfgraph.decoding import exif
from tfgraph.decoding.file_kinds import Kind, kind_of
from tfgraph.decoding.wav_headers import CODECS, FLOAT, PCM, read_headers
from tfgraph.private_tf import TensorProto
from tfgraph.schema import Shape
from tfgraph.sources.inspection import first_values
from tfgraph.sources.source import Source
from tfgraph.sources.values import is_text

_RECORDS = 64


class Hint(NamedTuple):
    holds: str
    step: str = ""


def hints(source: Source) -> dict[str, Hint]:
    """Guesses from the first records."""
    seen = first_values(source, _RECORDS)
    found = {}
    for key, feature in source.schema.items():
        strings = [each for values in seen[key] for each in values if isinstance(each, bytes) and each]
        if feature.dtype == tf.string and strings:
            names = (f"{key}_shape", f"{key}/shape", f"{key.rpartition('/')[0]}/shape")
            shapes = next((seen[name] for name in names if seen.get(name)), [])
            found[key] = _hint(key, strings, shapes)
    return found


def _decode(key: str, encoding: str, dtype: str, shapes: Sequence[Sequence[int]]) -> str:
    shape: Shape = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=False))
    return f"tg.Decode({key!r}, {encoding!r}, dtype={dtype!r}, shape={shape})"


def _hint(key: str, strings: list[bytes], shapes: list[Any]) -> Hint:
    kinds = [kind for kind in map(kind_of, strings) if kind]
    if len(kinds) == len(strings):
        return _media_hint(key, strings, kinds)
    for encoding, holds, header in (
        ("npy", ".npy arrays", _npy_header),
        ("tensor", "serialized tensors", _tensor_header),
    ):
        headers = [each for each in map(header, strings) if each]
        if len(headers) == len(strings):
            return Hint(holds, _decode(key, encoding, headers[0][0], [shape for _, shape in headers]))
    if all(re.fullmatch(rb"\s*[+-]?\d{1,18}\s*", each) for each in strings):
        return Hint("whole numbers as text", f"tg.Decode({key!r}, 'number')")
    if all(re.fullmatch(rb"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", each[:64]) for each in strings):
        return Hint("numbers as text", f"tg.Decode({key!r}, 'number', dtype='float32')")
    if all(map(is_text, strings)):
        return Hint(
            "JSON"
            if all(each.lstrip()[:1] in b"{[" and each.rstrip()[-1:] in b"}]" for each in strings)
            else "text"
        )
    return _raw_hint(key, strings, shapes)


def _media_hint(key: str, strings: list[bytes], kinds: list[Kind]) -> Hint:
    """The step is for the files that Decode reads, and the others are named."""
    read = [each for each, kind in zip(strings, kinds, strict=True) if kind.encoding]
    encodings = {kind.encoding for kind in kinds if kind.encoding}
    holds = ", ".join(
        " and ".join(sorted({kind.name for kind in kinds if kind.holds == thing})) + f" {thing}"
        for thing in sorted({kind.holds for kind in kinds})
    )
    hint = Hint(holds)
    if encodings == {"image"}:
        hint = _image_hint(key, read, holds)
    elif encodings == {"wav"}:
        hint = _wav_hint(key, read, holds)
    elif encodings - {"wav"} == {"audio"}:
        # Most models for speech take this rate.
        hint = Hint(holds, f"tg.Decode({key!r}, 'audio', sample_rate=16000)")
    return _with_unread(hint, {kind.name for kind in kinds if not kind.encoding})


def _with_unread(hint: Hint, names: set[str]) -> Hint:
    return (
        hint._replace(holds=f"{hint.holds}; Decode reads no {' or '.join(sorted(names))}") if names else hint
    )


def _image_hint(key: str, strings: list[bytes], holds: str) -> Hint:
    options = ""
    if all(each.startswith(b"\x89PNG") for each in strings):
        # The header's bit depth, and its colour type: 0 is grey, and 3 a palette.
        depths, colours = ({each[place : place + 1] for each in strings} for place in (24, 25))
        options = ", dtype='uint16'" if b"\x10" in depths else ""
        if colours - {b"\0"} == {b"\3"}:
            return Hint(f"{holds} with a palette, perhaps masks", f"tg.Decode({key!r}, 'mask'{options})")
    # Tracing takes a moment, which files without EXIF are spared.
    if any(re.search(b"Exif|eXIf|EXIF", each) and exif.orientation(each) != 1 for each in strings):
        holds += ", some turned by EXIF"
    return Hint(holds, f"tg.Decode({key!r}, 'image'{options})")


def _wav_hint(key: str, strings: list[bytes], holds: str) -> Hint:
    headers = read_headers(tf.constant(strings))
    columns = [each.numpy()[headers.found].tolist() for each in (headers.tag, headers.rate, headers.channels)]
    clips = [clip for clip in zip(*columns, strict=True) if all(clip)]
    if not clips:
        return Hint(f"{holds}, damaged")
    tags, rates, channels = (sorted(set(each)) for each in zip(*clips, strict=True))
    holds += f", {' or '.join(map(str, rates))} Hz, {' or '.join(map(str, channels))}-channel"
    options = "" if channels == [1] else f", shape={(None, channels[0] if len(channels) == 1 else None)}"
    encoding, options = ("wav", options) if len(rates) == 1 else ("audio", "")
    options += f", sample_rate={max(rates, key=[rate for _, rate, _ in clips].count)}"
    unread = {CODECS.get(tag, f"format {tag}") for tag in tags if tag not in (PCM, FLOAT)}
    step = f"tg.Decode({key!r}, {encoding!r}{options})" if {PCM, FLOAT} & set(tags) else ""
    return _with_unread(Hint(holds, step), unread)


def _npy_header(data: bytes) -> tuple[str, Sequence[int]] | None:
    file = io.BytesIO(data)
    try:
        old = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        )(file)
    except (ValueError, SyntaxError, TypeError, TokenError):
        return None
    return dtype.name, shape


def _tensor_header(data: bytes) -> tuple[str, Sequence[int]] | None:
    try:
        proto = TensorProto.FromString(data)
        dtype, shape = tf.as_dtype(proto.dtype), [each.size for each in proto.tensor_shape.dim]
    except (DecodeError, TypeError):
        return None
    whole = len(proto.string_val) if dtype == tf.string else len(proto.tensor_content) / dtype.size
    return (dtype.name, shape) if proto.HasField("tensor_shape") and whole == math.prod(shape) else None


def _looks_like(dtype: str, strings: list[bytes]) -> bool:
    """Other bytes read as floats give absurd sizes, and read as integers, huge ones."""
    if any(len(each) % np.dtype(dtype).itemsize for each in strings):
        return False
    with np.errstate(all="ignore"):
        sizes = np.abs(np.frombuffer(b"".join(each[:4096] for each in strings), dtype).astype(np.float64))
        return bool((((sizes > 1e-12) & (sizes < 2**24)) | (sizes == 0)).mean() > 0.99)


def _raw_hint(key: str, strings: list[bytes], shapes: list[Any]) -> Hint:
    dtype = next(
        (each for each in ("float32", "float64", "int64", "int32") if _looks_like(each, strings)), "uint8"
    )
    counts = [len(each) // np.dtype(dtype).itemsize for each in strings]
    stated = all(isinstance(size, int) for shape in shapes for size in shape) and counts == [
        math.prod(each) for each in shapes
    ]
    return Hint(
        f"raw bytes, perhaps {dtype}",
        _decode(key, "raw", dtype, shapes if stated else [[each] for each in counts]),
    )
