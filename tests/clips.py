"""Makes sounds, and files of them."""

import io

import numpy as np
import soundfile

# For soundfile: the format, and what it holds.
KINDS = {
    "WAV": ("WAV", "PCM_16"),
    "float WAV": ("WAV", "FLOAT"),
    "FLAC": ("FLAC", "PCM_16"),
    "MP3": ("MP3", None),
    "Vorbis": ("OGG", "VORBIS"),
    "Opus": ("OGG", "OPUS"),
}


def noise(*shape):
    return np.random.default_rng(shape).uniform(-0.5, 0.5, shape).astype(np.float32)


def tone(hertz, rate, length):
    return (0.5 * np.sin(2 * np.pi * hertz / rate * np.arange(length))).astype(np.float32)


def encoded(samples, rate, kind="float WAV", **options):
    file, (format, subtype) = io.BytesIO(), KINDS.get(kind, (kind, None))
    soundfile.write(file, samples, rate, **{"format": format, "subtype": subtype} | options)
    return file.getvalue()


def by_soundfile(data):
    """Mixed down, at the file's own rate."""
    return soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0].mean(axis=1)
