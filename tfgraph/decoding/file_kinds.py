"""Tells media files apart by their first bytes, so that an error or a hint can name what it found."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import first_bad
from tfgraph.decoding.refusals import refused_unless

# In a magic, this stands for any byte.
_ANY = ord("?")
# One line of text with a suffix.
_PATH = r"[^\x00-\x1f]+\.[A-Za-z][A-Za-z0-9]{1,3} *"
_OPEN_IT = (
    "It seems to be a file's path. Put an Open before the Decode, or in a request, send the file's bytes."
)


class Kind(NamedTuple):
    name: str
    # What such files hold, as in "FLAC audio".
    holds: str
    magics: tuple[bytes, ...]
    # The encoding that reads it, if any does.
    encoding: str = ""


def _brands(*brands: bytes) -> tuple[bytes, ...]:
    return tuple(b"????ftyp" + each for each in brands)


# The first that matches counts.
KINDS = (
    Kind("JPEG", "images", (b"\xff\xd8\xff",), "image"),
    Kind("PNG", "images", (b"\x89PNG",), "image"),
    Kind("GIF", "images", (b"GIF87a", b"GIF89a"), "image"),
    Kind("WebP", "images", (b"RIFF????WEBP",), "image"),
    Kind("BMP", "images", (b"BM????\0\0\0\0",), "image"),
    Kind("TIFF", "images", (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")),
    Kind("AVIF", "images", _brands(b"avif", b"avis")),
    Kind("HEIC", "images", _brands(b"hei", b"hev", b"mif1", b"msf1")),
    Kind("JPEG 2000", "images", (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")),
    Kind("JPEG XL", "images", (b"\0\0\0\x0cJXL ", b"\xff\x0a")),
    Kind("Netpbm", "images", (b"P4\n", b"P5\n", b"P6\n")),
    Kind("OpenEXR", "images", (b"v/1\x01",)),
    Kind("Photoshop", "images", (b"8BPS\0",)),
    Kind("DICOM", "images", (b"?" * 128 + b"DICM",)),
    Kind("WAV", "audio", (b"RIFF????WAVE",), "wav"),
    Kind("RF64", "audio", (b"RF64????WAVE", b"BW64????WAVE")),
    Kind("RIFX", "audio", (b"RIFX????WAVE",)),
    Kind("Wave64", "audio", (b"riff\x2e\x91",)),
    Kind("FLAC", "audio", (b"fLaC",), "audio"),
    Kind(
        "MP3",
        "audio",
        (b"ID3\2", b"ID3\3", b"ID3\4", *(bytes([255, n]) for n in b"\xfb\xfa\xf3\xf2\xe3\xe2")),
        "audio",
    ),
    Kind("AAC", "audio", (b"\xff\xf1", b"\xff\xf9")),
    Kind("Ogg", "audio", (b"OggS\0",), "audio"),
    Kind("AIFF", "audio", (b"FORM????AIF",)),
    Kind("AU", "audio", (b".snd\0",)),
    Kind("CAF", "audio", (b"caff\0\1",)),
    Kind("AMR", "audio", (b"#!AMR",)),
    Kind("NIST SPHERE", "audio", (b"NIST_1A\n",)),
    Kind("MP4/M4A", "audio or video", _brands(b"")),
    Kind("WebM/Matroska", "audio or video", (b"\x1aE\xdf\xa3",)),
    Kind("gzip", "data", (b"\x1f\x8b\x08",)),
    Kind("zip", "archives", (b"PK\3\4",)),
)
_MAGICS = [(magic, kind) for kind in KINDS for magic in kind.magics]
_HEAD = max(len(magic) for magic, _ in _MAGICS)


def kind_of(data: bytes) -> Kind | None:
    for magic, kind in _MAGICS:
        if len(data) >= len(magic) and all(a in (b, _ANY) for a, b in zip(magic, data, strict=False)):
            return kind
    return None


def checked_kind(
    strings: tf.Tensor,
    ok: tf.Tensor,
    key: str,
    wanted: str,
    holds: str,
    fix: str,
    fixes: Mapping[str, str] | None = None,
) -> tf.Tensor:
    """Returns `strings` once all are `ok`. The error names the kind of the first that is not.

    `fix` is the advice for a kind that `holds` the right thing, "images" or "audio", in the wrong format.
    `fixes` has other advice for the kinds of some encodings.
    """

    def sentence(kind: Kind) -> str:
        other = f"Decode it as {kind.encoding}." if kind.encoding else f"Store the {holds} in its place."
        advice = fix if holds in kind.holds else other
        return f"It seems to be {kind.name}. {(fixes or {}).get(kind.encoding, advice)}"

    def found() -> tf.Tensor:
        head = first_bad(tf.io.decode_raw(strings, tf.uint8, fixed_length=_HEAD), ok)
        table = np.array([list(magic.ljust(_HEAD, b"?")) for magic, _ in _MAGICS], np.uint8)
        matches = tf.reduce_all(tf.equal(table, head) | tf.equal(table, _ANY), axis=1)
        is_path = tf.strings.regex_full_match(first_bad(strings, ok), _PATH)
        sentences = [
            *(sentence(kind) for _, kind in _MAGICS),
            _OPEN_IT,
            "tfgraph inspect shows what it seems to hold.",
        ]
        return tf.gather(sentences, tf.argmax(tf.concat([matches, [is_path, True]], 0)))

    return refused_unless(strings, ok, key, lambda: f"is not {wanted}. " + found())
