"""Decode(keys, "audio"): every kind of file, on every route."""

import struct
import sys
from functools import cache

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.clips import KINDS, by_soundfile, encoded, noise, tone
from tests.decoding.test_wav import BAD, LAYOUTS, SAMPLES, chunk, clip, form, riff
from tests.support import column, compiled, example, plain, read_all, refusal, rows
from tfgraph.decoding import audio_streams, compressed_audio
from tfgraph.graph import defs

BYTES, RATE = tg.Feature("string"), 16000
AUDIO = tg.Decode("x", "audio", sample_rate=RATE)


@cache
def reader(rate=RATE, **limits):
    step = tg.Decode("x", "audio", sample_rate=rate)
    prep = tg.Pipeline(step).compile({"x": BYTES}, limits=tg.Limits(**limits))
    return tf.function(lambda x: prep({"x": x})["x"], input_signature=[tf.TensorSpec([None], tf.string)])


def decoded(*clips, **options):
    return [each.numpy() for each in reader(**options)(tf.constant(clips, tf.string))]


@cache
def whole(kind, **options):
    """Loud and then quiet, so that the frames of an MP3 differ in size."""
    return encoded(noise(48000, 2) * np.linspace(1, 0, 48000)[:, None] ** 8, RATE, kind, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_as_soundfile_reads_it(kind):
    clips = [encoded(noise(4000, 1), RATE, kind), whole(kind)]
    clips += [] if kind == "MP3" else [encoded(noise(1, 5), RATE, kind)]
    for found, data in zip(decoded(*clips), clips, strict=True):
        np.testing.assert_allclose(found, by_soundfile(data), atol=1e-6)


def test_a_clip_is_the_same_in_any_container_and_beside_any_other():
    samples = (noise(9000, 2) * 2**15).astype(np.int16)
    same = [encoded(samples, 44100, "WAV", subtype=each) for each in ("PCM_16", "PCM_24", "PCM_32")]
    same += [encoded(samples, 44100, "FLAC"), encoded(samples, 44100, "FLAC", subtype="PCM_24")]
    (alone,) = decoded(same[0])
    found = decoded(whole("MP3"), *same, clip(1, 3, rate=8000))
    assert [each.tobytes() for each in found[1:-1]] == [alone.tobytes()] * len(same)


def test_wav_layouts_and_empty_clips():
    found = decoded(*LAYOUTS.values(), riff(form(), chunk(b"data", b"\0\x80")) + bytes(99), rate=8000)
    assert [each[:, None].tolist() for each in found] == [SAMPLES] * len(LAYOUTS) + [[[-1]]]
    assert list(map(len, decoded(clip(frames=0), clip(frames=1, rate=48000), clip(frames=1)))) == [0, 0, 2]
    assert decoded() == []


def with_length(flac, frames):
    return flac[:22] + struct.pack(">I", frames) + flac[26:]


def without_count(mp3):
    return mp3[audio_streams._mp3_frame(mp3[:4])[0] :]


def pages(ogg):
    return [b"OggS" + each for each in ogg.split(b"OggS")[1:]]


def with_bytes(ogg, page, at, new):
    found = pages(ogg)
    own = found[page][:at] + new + found[page][at + len(new) :]
    found[page] = own[:22] + audio_streams._ogg_checksum(own) + own[26:]
    return b"".join(found)


def with_end(ogg, samples):
    return with_bytes(ogg, -1, 6, struct.pack("<q", samples))


def spoilt(data, at):
    return data[:at] + bytes(255 - each for each in data[at : at + 8]) + data[at + 8 :]


ID3, OLD_TAG = b"ID3\4\0\0\0\0\1\2" + b"\xff" * 130, b"TAG" + b"a" * 125
AS_SAVED = {
    "FLAC from a pipe": ("FLAC", lambda data: with_length(data, 0)),
    "FLAC from a pipe, tagged": ("FLAC", lambda data: with_length(data, 0) + OLD_TAG),
    "FLAC between tags": ("FLAC", lambda data: ID3 + data + b"APETAGEX" + bytes(99)),
    "MP3 between tags": ("MP3", lambda data: ID3 + ID3 + data + OLD_TAG),
    "MP3 whose tag is longer than it says": ("MP3", lambda data: ID3 + b"\0more" + data),
    "MP3 between zeros": ("MP3", lambda data: bytes(200) + data + bytes(200)),
    "Ogg with a tag": ("Vorbis", lambda data: data + OLD_TAG),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_files_as_people_have_them(name):
    kind, change = AS_SAVED[name]
    np.testing.assert_array_equal(*decoded(change(whole(kind)), whole(kind)))


@pytest.mark.parametrize("mode", ["CONSTANT", "VARIABLE"])
def test_an_mp3_without_a_count_is_read_to_its_end(mode, capfd):
    data = whole("MP3", bitrate_mode=mode, compression_level=0.5)
    at = max(data.find(b"Xing", 0, 40), data.find(b"Info", 0, 40)) + 8
    counted, *others = decoded(data, without_count(data), data[:at] + bytes(4) + data[at + 4 :])
    for found in others:
        # The count comes with the encoder's delay, which is otherwise part of the clip.
        np.testing.assert_allclose(found[1105:][:48000], counted, atol=1e-6)
    assert "mpg123" not in capfd.readouterr().err
    # soundfile alone loses most of it.
    assert mode == "CONSTANT" or len(by_soundfile(without_count(data))) < 40000


DAMAGE = {
    "FLAC that claims more": ("FLAC", lambda data: with_length(data, 48001), "48001 frames, but has 48000"),
    "FLAC that claims fewer": ("FLAC", lambda data: with_length(data, 47999), "47999 frames, but has more"),
    "FLAC that claims one block": ("FLAC", lambda data: with_length(data, 4096), "but has more"),
    "FLAC that claims days": ("FLAC", lambda data: with_length(data, 2**32 - 1), "over the limit"),
    "FLAC, spoilt": ("FLAC", lambda data: spoilt(data, 20000), "damaged"),
    "FLAC from a pipe, cut": ("FLAC", lambda data: with_length(data, 0)[:30000], "damaged"),
    "FLAC, joined": ("FLAC", lambda data: data * 2, "joined from several files"),
    "MP3, joined": ("MP3", lambda data: data * 2, r"claims \d+ MP3 frames, but has .*ffmpeg"),
    "MP3, joined with tags": ("MP3", lambda data: (ID3 + data) * 2, "joined from several files"),
    "MP3 without a count, cut": ("MP3", lambda data: without_count(data)[:-9], "ends within a frame"),
    "MP3 with a hole": ("MP3", lambda data: without_count(data[:2000] + data[2050:]), "damaged after"),
    "only a tag": ("MP3", lambda data: ID3, "no frames"),
    "Ogg without its end": ("Vorbis", lambda data: b"".join(pages(data)[:-1]), "lacks its last page"),
    "Ogg with a hole": ("Opus", lambda data: data.replace(pages(data)[3], b""), "out of order"),
    "Ogg, spoilt at its end": ("Vorbis", lambda data: spoilt(data, len(data) - 20), "broken page"),
    "Ogg of another codec": ("Vorbis", lambda data: with_bytes(data, 0, 28, b"Speex"), "neither Vorbis nor"),
    "Ogg, chained": ("Vorbis", lambda data: data * 2, "several streams"),
    "Ogg that claims fewer": ("Opus", lambda data: with_end(data, 1000), "out of order"),
    "Ogg that claims more": ("Vorbis", lambda data: with_end(data, 99000), "99000 frames, but has"),
    "Ogg that claims years": ("Vorbis", lambda data: with_end(data, 2**62), "over the limit"),
    "WAV that claims fewer": ("WAV", lambda data: data[:40] + struct.pack("<I", 400) + data[44:], "follow"),
    "WAV at no rate": ("WAV", lambda _: riff(form(rate=0), chunk(b"data", b"ab")), "at 0 Hz, but"),
    "WAV at a huge rate": ("WAV", lambda _: clip(rate=10**9), "1000000000 Hz.*ffmpeg -i IN -ar 16000"),
    "mu-law": ("WAV", lambda _: BAD["mu-law"][0], "mu-law.*ffmpeg"),
    "M4A": (
        "WAV",
        lambda _: b"\0\0\0\x20ftypM4A ",
        "not WAV, FLAC, MP3 or Ogg. It seems to be MP4/M4A.*ffmpeg",
    ),
    "AAC after a tag": ("WAV", lambda _: ID3 + b"\xff\xf1abcd", "It seems to be AAC"),
    "a photo": ("WAV", lambda _: b"\x89PNG\r\n", "Decode it as image"),
    "nothing": ("WAV", lambda _: b"", "not WAV, FLAC, MP3 or Ogg"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_no_clip_is_short_in_silence(name):
    kind, change, words = DAMAGE[name]
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"`x` .*{words}"):
        decoded(clip(), change(whole(kind)), whole("FLAC"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_cut_anywhere_is_refused(kind):
    data = whole(kind)
    for size in [*range(1, 200, 7), *range(200, len(data), len(data) // 11), len(data) - 1]:
        assert refusal(lambda size=size: decoded(data[:size])).startswith("`x` "), size


def test_the_limits_come_before_any_decoding(monkeypatch):
    unpacked, unpack = [], compressed_audio.unpack
    monkeypatch.setattr(compressed_audio, "unpack", lambda *given: unpacked.append(1) or unpack(*given))
    limits = {"record_bytes": 4000, "batch_elements": 2500}
    fits = encoded(noise(1000), RATE, "FLAC")
    for clips, words in [
        ([encoded(noise(501, 2), RATE, "FLAC")], "decodes to at least 4008 bytes, over the limit of 4000"),
        ([clip(frames=501)], "at 16000 Hz takes 4008 bytes, over the limit of 4000"),
        ([fits] * 2, "batch_elements"),
        # Its length is counted, but not to its end.
        ([with_length(encoded(np.zeros(10**6), RATE, "FLAC"), 0)], "at least 262144 bytes"),
    ]:
        assert words in refusal(lambda clips=clips: decoded(fits, *clips, **limits))
    assert not unpacked
    assert len(decoded(fits, **limits)[0]) == 1000 and unpacked


def test_lists_of_clips_and_absent_ones():
    features = {"x": tg.Feature("string", (2,)), "y": tg.Feature("string", optional=True)}
    prep = compiled(tg.Decode(["x", "y"], "audio", sample_rate=RATE), **features)
    a, b = encoded([0.5, 0, 0], RATE, "FLAC"), encoded([0.25], RATE)
    found = plain(prep([example(x=[a, b]), example(x=[b, b], y=a)]))
    assert found == {"x": [[[0.5, 0, 0], [0.25]], [[0.25], [0.25]]], "y": [[], [0.5, 0, 0]]}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "needs the rate to resample to"),
        ({"sample_rate": 16}, "from 1000 to 768000 Hz"),
        ({"sample_rate": RATE, "shape": (None, 2)}, '"wav" keeps the channels apart'),
        ({"sample_rate": RATE, "dtype": "int16"}, "leave dtype= and shape= out"),
    ],
)
def test_arguments_that_do_not_fit(options, words):
    with pytest.raises(tg.SchemaError, match=words):
        tg.Decode("x", "audio", **options)


def test_datasets_caches_fit_and_write(tmp_path):
    good = [encoded(tone(440, rate, 900), rate, kind) for rate, kind in [(8000, "MP3"), (44100, "FLAC")]]
    good.append(clip(3, 2, 50, 22050))
    clips, wanted = [*good, whole("FLAC")[:-99]], [each.tolist() for each in decoded(*good)]
    assert "row 3" in refusal(lambda: read_all(tg.read({"x": clips}), AUDIO))
    source = tg.read({"x": clips}, on_error="skip")
    prep = compiled(AUDIO, x=BYTES)
    for _ in range(2):
        assert column(prep.dataset(source, batch_size=2, cache=tmp_path / "cache"), "x") == wanted
    # The second dataset has read the first one's cache.
    assert source.skipped == 1 and len(list(tmp_path.rglob("*.tfgraph-cache"))) == 1
    prep.write(source, tmp_path / "out")
    assert [list(each["x"]) for each in tg.read(tmp_path / "out").head(9)] == wanted
    fitted = tg.Pipeline(AUDIO, tg.Standardize("x")).fit(source)
    assert fitted.statistics("x")["mean"] == pytest.approx(np.concatenate(wanted).mean(), abs=1e-6)


def test_an_export_resamples_as_training_does_and_takes_only_wav(tmp_path):
    clips = [encoded(noise(2000, 2), rate, "WAV") for rate in (8000, RATE, 22050, 44100, 48000, 22254)]
    compiled(AUDIO, tg.Pad(lengths=True), x=BYTES).save(tmp_path / "saved")
    tg.load(tmp_path / "saved").export(tmp_path / "model")
    model = tf.saved_model.load(tmp_path / "model")
    serve = model.signatures["serve_tensors"]
    assert not defs.python_ops(serve)
    found = serve(x=tf.constant(clips))
    for served, length, trained in zip(found["x"], found["x_length"], decoded(*clips), strict=True):
        np.testing.assert_array_equal(served[:length], trained)
    for kind, name in ("FLAC", "FLAC"), ("MP3", "MP3"), ("Opus", "Ogg"):
        message = refusal(lambda kind=kind: serve(x=tf.constant([clips[0], whole(kind)])))
        assert f"It seems to be {name}. An export" in message and "ffmpeg" in message
    assert "cut short" in refusal(lambda: model.signatures["serving_default"](examples=rows(clips[0][:-4])))


def test_only_other_kinds_than_wav_need_the_extra(monkeypatch):
    flac = whole("FLAC")
    monkeypatch.setitem(sys.modules, "soundfile", None)
    compressed_audio._file_class.cache_clear()
    assert len(decoded(clip())[0]) == 10
    source = tg.read({"x": [clip(), flac]}, on_error="skip")
    message = refusal(lambda: read_all(source, AUDIO))
    assert "FLAC audio that needs the extra `audio`" in message and source.skipped == 0
