import io
import json
import struct
import wave
from functools import cache

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import both_forms, column, compiled, example, plain, read_all, refusal, rows, write
from tfgraph.pipeline import archive
from tfgraph.profiling.hints import hints

BYTES = tg.Feature("string")
GUID_END = bytes.fromhex("000000001000800000aa00389b71")


def chunk(name, body, size=None):
    return name + struct.pack("<I", len(body) if size is None else size) + body + bytes(len(body) % 2)


def riff(*chunks, size=None):
    return chunk(b"RIFF", b"WAVE" + b"".join(chunks), size)


def form(tag=1, channels=1, bits=16, rate=8000, extensible=False, frame=None):
    frame = channels * -(-bits // 8) if frame is None else frame
    body = struct.pack("<HHIIHH", 0xFFFE if extensible else tag, channels, rate, rate * frame, frame, bits)
    return chunk(b"fmt ", body + (struct.pack("<HHIH", 22, bits, 0, tag) + GUID_END) * extensible)


def clip(width=2, channels=1, frames=5, rate=8000):
    """Written by Python, with noise and both ends of the range."""
    ends = bytes(width - 1) + b"\x80" + b"\xff" * (width - 1) + b"\x7f" if width > 1 else b"\0\xff"
    size = width * channels * frames
    file = io.BytesIO()
    with wave.open(file, "wb") as out:
        out.setparams((channels, width, rate, 0, "NONE", ""))
        out.writeframes((ends + np.random.default_rng(size).bytes(size))[:size])
    return file.getvalue()


def by_python(data):
    with wave.open(io.BytesIO(data)) as file:
        width, channels, raw = file.getsampwidth(), file.getnchannels(), file.readframes(10**6)
    numbers = [
        int.from_bytes(raw[at : at + width], "little", signed=True) if width > 1 else raw[at] - 128
        for at in range(0, len(raw), width)
    ]
    return (np.array(numbers) / 2 ** (8 * width - 1)).astype("f4").reshape(-1, channels).tolist()


@cache
def reader(**options):
    return compiled(tg.Decode("x", "wav", **options), x=BYTES)


def decoded(*clips, **options):
    return plain(reader(**options)(rows(*clips))["x"])


PCM = struct.pack("<3h", -32768, 16384, 1)
SAMPLES = [[-1], [0.5], [2**-15]]
DATA = chunk(b"data", PCM)
ANY = {"shape": (None, None)}


def test_every_width_and_channel_count_as_python_reads_them():
    clips = [clip(width, channels, 3 + width) for width in (1, 2, 3, 4) for channels in (1, 2, 5)]
    for batch in (clips, clips[::-5], *([each] for each in clips)):
        assert decoded(*batch, **ANY) == list(map(by_python, batch))


def test_every_16_bit_value_as_tensorflow_reads_it():
    data = riff(form(), chunk(b"data", np.arange(2**16, dtype="<u2").tobytes()))
    np.testing.assert_array_equal(reader()(rows(data))["x"].flat_values, tf.audio.decode_wav(data).audio)


@pytest.mark.parametrize("extensible", [False, True])
def test_floats_and_the_extensible_header(extensible):
    values = np.array([[0.1, -3.5], [np.inf, 1e-9]])
    clips = [
        *(
            riff(
                form(3, 2, bits, extensible=extensible),
                chunk(b"data", values.astype(f"f{bits // 8}").tobytes()),
            )
            for bits in (32, 64)
        ),
        riff(form(extensible=extensible), DATA),
        riff(form(bits=20, extensible=extensible), chunk(b"data", b"\0\0\x40")),
    ]
    assert decoded(*clips, **ANY) == [*[values.astype("f4").tolist()] * 2, SAMPLES, [[0.5]]]


STREAMED = [0, 2**32 - 1, 2**32 - 37, 0x7FFFF000, 0x7FFFEFFC, 0x7FFFFFFF, 0x7FFFFFD3, 0x80000000, 0x7FFF0000]
LAYOUTS = {
    "chunks before": riff(
        chunk(b"JUNK", bytes(27)), chunk(b"bext", bytes(70001)), form(), chunk(b"fact", bytes(4)), DATA
    ),
    "chunks after": riff(form(), DATA, chunk(b"LIST", b"INFO!")),
    "names within a chunk": riff(chunk(b"LIST", form(channels=2) + chunk(b"data", b"abcd")), form(), DATA),
    "format last": riff(DATA, form()),
    "format of 18 bytes": riff(chunk(b"fmt ", form()[8:] + bytes(2)), DATA),
    "a tag after the end": riff(form(), DATA) + b"TAG" + bytes(125),
    **{f"streamed {n:x}": riff(form(), chunk(b"data", PCM, n), size=n) for n in STREAMED},
    "only the data's size is 0": riff(form(), chunk(b"data", PCM, 0)),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(name):
    assert decoded(LAYOUTS[name], clip()) == [SAMPLES, by_python(clip())]


def test_a_padding_byte_is_no_sample():
    sample = b"\0\0\x40"
    clips = [riff(form(bits=24), chunk(b"data", sample, size)) for size in (3, 4, 0)]
    assert decoded(*clips, riff(form(bits=8), chunk(b"data", b"\xc0"))) == [[[0.5]]] * 4


def test_empty_clips_and_batches():
    tagged = riff(form(), chunk(b"data", b""), chunk(b"LIST", b"INFO"))
    assert decoded(clip(frames=0), tagged, clip(3, frames=0)) == [[], [], []]
    assert decoded(tagged) == [[]]
    assert plain(reader()(tf.constant([], tf.string))["x"]) == []


def test_shapes():
    stereo = reader(shape=(None, 2), sample_rate=8000)(rows(clip(channels=2)))["x"]
    assert (stereo.shape[1:], stereo.dtype) == ([None, 2], tf.float32)
    assert plain(stereo) == [by_python(clip(channels=2))]
    assert reader().output_spec["x"].shape[1:] == [None, 1]
    assert decoded(riff(form(), DATA), shape=(3,)) == [[-1, 0.5, 2**-15]]
    assert "5 frames" in refusal(lambda: decoded(clip(), shape=(3,)))


def test_lists_of_clips_and_absent_ones():
    features = {"x": tg.Feature("string", (None,)), "y": tg.Feature("string", optional=True)}
    prep, data = compiled(tg.Decode(["x", "y"], "wav"), **features), riff(form(), DATA)
    found = plain(prep([example(x=[data, data]), example(y=data)]))
    assert (found["x"], found["y"]) == ([[SAMPLES] * 2, []], [[], SAMPLES])


BAD = {
    "stereo": (
        clip(channels=2),
        {},
        r"channel count of 2.*shape=\(None, 2\), or shape=\(None, None\).*audio.*mixes",
    ),
    "rate": (
        clip(channels=2, rate=44100),
        {"shape": (None, 2), "sample_rate": 8000},
        "44100 Hz.*=8000.*audio",
    ),
    "short": (clip()[:-2], {}, "claims 10 bytes of samples, but has 8"),
    "huge": (riff(form(bits=8), chunk(b"data", PCM, 2**32 - 2)), ANY, "claims 4294967294 bytes"),
    "half a frame": (riff(form(), chunk(b"data", PCM[:5])), {}, "5 bytes of samples end within a frame"),
    "no channels": (riff(form(channels=0), DATA), ANY, "0 channels"),
    "frame size": (riff(form(frame=6), DATA), {}, "frames of 6 bytes"),
    "no data": (riff(form()), {}, "without whole fmt and data"),
    "no format": (riff(DATA), {}, "without whole fmt and data"),
    "short format": (riff(chunk(b"fmt ", form()[8:20]), DATA), {}, "without whole fmt and data"),
    "endless chunks": (riff(bytes(2**22), form(), DATA), {}, "first 1024"),
    "mu-law": (riff(form(7, bits=8), DATA), {}, "holds mu-law in a WAV.*ffmpeg"),
    "A-law": (riff(form(6, bits=8, extensible=True), DATA), {}, "holds A-law"),
    "ADPCM": (riff(form(0x11, bits=4, frame=256), DATA), {}, "IMA ADPCM"),
    "unknown tag": (riff(form(999), DATA), {}, "the format 999"),
    "half floats": (riff(form(3), DATA), {}, "16-bit samples"),
    "overflow": (riff(form(3, bits=64), chunk(b"data", struct.pack("<d", 1e300))), {}, "cannot hold"),
    "image": (b"\x89PNG\r\n", {}, "PNG. Decode it as image"),
    "nothing": (b"", {}, "not a WAV file. tfgraph inspect"),
}
OTHER_AUDIO = [
    ("FLAC", b"fLaC\0\0\0\x22"),
    ("MP3", b"ID3\4\0\0"),
    ("MP3", b"\xff\xfb\x90\x64"),
    ("Ogg", b"OggS\0\2"),
    ("AIFF", b"FORM\0\0\1\0AIFC"),
    ("MP4/M4A", b"\0\0\0\x20ftypM4A "),
    ("RF64", b"RF64\xff\xff\xff\xffWAVE"),
    ("RIFX", b"RIFX\0\0\0\x24WAVE"),
    ("NIST SPHERE", b"NIST_1A\n   1024\n"),
]


@pytest.mark.parametrize("name", BAD)
def test_clips_that_are_refused(name):
    data, options, words = BAD[name]
    good = clip(channels=2 if "sample_rate" in options else 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"`x` .*{words}"):
        decoded(good, data, good, **options)


@pytest.mark.parametrize(("name", "data"), OTHER_AUDIO, ids=[name for name, _ in OTHER_AUDIO])
def test_other_formats_are_named(name, data, tmp_path):
    message = refusal(lambda: decoded(clip(), data))
    is_read = name in ("FLAC", "MP3", "Ogg")
    fix = 'Decode it as "audio"' if is_read else "Convert it to PCM WAV"
    assert message.startswith(f"`x` is not a WAV file. It seems to be {name}. {fix}")
    hint = hints(tg.read(write(tmp_path / "a", rows(data))))["x"]
    if is_read:
        assert hint == (f"{name} audio", "tg.Decode('x', 'audio', sample_rate=16000)")
    else:
        assert hint.holds.endswith(f"Decode reads no {name}") and not hint.step


def test_a_file_cut_anywhere_is_refused_by_name():
    data = riff(chunk(b"JUNK", b"a"), form(extensible=True), DATA)
    for size in range(0, len(data), 3):
        assert refusal(lambda size=size: decoded(data[:size])).startswith("`x` ")


def test_the_limit():
    prep = tg.Pipeline(tg.Decode("x", "wav")).compile({"x": BYTES}, limits=tg.Limits(record_bytes=20))
    assert plain(prep(rows(clip()))["x"]) == [by_python(clip())]
    assert "24 bytes, over the limit of 20" in refusal(lambda: prep(rows(clip(frames=6))))


@pytest.mark.parametrize(
    ("encoding", "options", "words"),
    [
        ("image", {"sample_rate": 8000}, "sample_rate is for the encoding 'wav' or 'audio', not 'image'"),
        ("wav", {"sample_rate": 0}, "at least 1"),
        ("wav", {"sample_rate": "16k"}, "whole number"),
        ("wav", {"dtype": "int16"}, "A WAV is float32"),
        ("wav", {"shape": (None, 0)}, "A WAV is float32"),
        ("wav", {"shape": ()}, "A WAV is float32"),
        ("wav", {"orient": True}, "orient is for the encoding 'image' or 'mask', not 'wav'"),
        ("mask", {"background": 0}, "background is for the encoding 'image', not 'mask'"),
        *(("image", {"background": each}, "from 0 to 255") for each in (256, 1.0, True, "white", (1, 2))),
        ("image", {"background": 0, "shape": (None, None, 4)}, "keeps the alpha"),
        ("image", {"orient": 6}, "True or False"),
        ("mask", {"dtype": "int32"}, "A mask is uint8 or uint16"),
        ("mask", {"shape": (None, None, 3)}, "A mask is uint8 or uint16"),
    ],
)
def test_arguments_that_do_not_fit(encoding, options, words):
    with pytest.raises(tg.SchemaError, match=words):
        compiled(tg.Decode("x", encoding, **options), x=BYTES)


def test_datasets_saving_and_exports(tmp_path):
    prep = compiled(tg.Decode("x", "wav", sample_rate=8000), tg.Pad(), x=BYTES)
    clips = [clip(), clip(3, frames=2)]
    expected = both_forms(prep, rows(*clips))
    assert expected["x"] == [by_python(clips[0]), by_python(clips[1]) + [[0]] * 3]

    path = write(tmp_path / "a", rows(clips[0], b"fLaC", clip(rate=100), clips[1], clip()[:-1]))
    assert column(prep.dataset(tg.read(path, on_error="skip"), batch_size=8), "x") == expected["x"]

    prep.save(tmp_path / "saved")
    loaded = tg.load(tmp_path / "saved")
    assert "100 Hz" in refusal(lambda: loaded(rows(clip(rate=100))))
    loaded.export(tmp_path / "model")
    model = tf.saved_model.load(tmp_path / "model")
    assert plain(model.signatures["serving_default"](examples=tf.constant(rows(*clips)))) == expected


TWO_RATES = "`x` holds clips at 8000 Hz and at 44100 Hz"
WAV = tg.Decode("x", "wav")


def test_two_rates_in_a_call_or_a_request(tmp_path):
    slow, fast = clip(), clip(rate=44100)
    assert decoded(slow) == decoded(fast)
    assert refusal(lambda: decoded(slow, fast)).startswith(TWO_RATES)
    compiled(WAV, tg.Pad(), x=BYTES).export(tmp_path / "model")
    model = tf.saved_model.load(tmp_path / "model")
    serve = model.signatures["serving_default"]
    assert plain(serve(examples=tf.constant(rows(slow)))) == plain(serve(examples=tf.constant(rows(fast))))
    assert TWO_RATES in refusal(lambda: serve(examples=tf.constant(rows(slow, fast))))


PASSES = {
    "dataset": lambda source, _: read_all(source, WAV, batch_size=1),
    "after a Map": lambda source, _: read_all(source, tg.Map(lambda batch: batch), WAV, batch_size=1),
    "into a cache": lambda source, path: read_all(source, WAV, batch_size=1, cache=path),
    "from a cache": lambda source, path: read_all(source, tg.Cache(), WAV, batch_size=1, cache=path),
    "fit": lambda source, _: tg.Pipeline(WAV, tg.Standardize("x")).fit(source),
    "write": lambda source, path: compiled(WAV, x=BYTES).write(source, path, batch_size=1),
}


@pytest.mark.parametrize("name", PASSES)
def test_two_rates_in_a_pass_although_no_block_holds_both(name, tmp_path):
    files = [write(tmp_path / str(rate), rows(*[clip(rate=rate)] * 32)) for rate in (8000, 44100)]
    assert TWO_RATES in refusal(lambda: PASSES[name](tg.read(files), tmp_path / "out"))


@pytest.mark.parametrize("is_table", [False, True])
def test_only_a_stated_rate_says_which_clips_to_skip(is_table, tmp_path):
    clips = [clip(rate=44100), *[clip()] * 40]
    source = tg.read({"x": clips} if is_table else write(tmp_path / "a", rows(*clips)), on_error="skip")
    message = refusal(lambda: read_all(source, WAV))
    assert TWO_RATES in message and '"audio" with a sample_rate=' in message and source.skipped == 0
    assert len(read_all(source, tg.Decode("x", "wav", sample_rate=8000))["x"]) == 40
    assert source.skipped == 1


def test_a_service_needs_a_stated_rate(tmp_path):
    source, address = tg.read(write(tmp_path / "a", rows(clip()))), "grpc://localhost:1"
    assert "needs sample_rate=" in refusal(lambda: read_all(source, WAV, service=address))
    pipeline = tg.Pipeline(WAV, tg.Standardize("x"))
    assert "needs sample_rate=" in refusal(lambda: pipeline.fit(source, service=address))


def test_each_dataset_and_each_feature_has_a_rate_of_its_own():
    prep = compiled(tg.Decode(["x", "y"], "wav"), x=BYTES, y=BYTES)
    for rate in 16000, 44100:
        # The clip that is cut short is skipped, so its rate does not count.
        clips = {"x": [clip(rate=rate), clip(rate=100)[:-2]], "y": [clip()] * 2}
        dataset = prep.dataset(tg.read(clips, on_error="skip"), batch_size=2, epochs=2)
        assert column(dataset, "x") == [by_python(clip())] * 2


def test_a_decode_that_was_saved_without_the_options_loads(tmp_path):
    compiled(tg.Decode("x", "number"), x=BYTES).save(tmp_path / "new")
    parts = dict(archive.read(tmp_path / "new"))
    manifest = json.loads(parts["manifest.json"])
    for option in "sample_rate", "orient", "background":
        del manifest["steps"][0]["arguments"][option]
    archive.write(tmp_path / "old", parts | {"manifest.json": json.dumps(manifest).encode()})
    assert plain(tg.load(tmp_path / "old")(rows(b"7"))) == {"x": [7]}


@pytest.mark.parametrize(
    ("clips", "holds", "arguments"),
    [
        ([clip(), clip(3)], "WAV audio, 8000 Hz, 1-channel", "'wav', sample_rate=8000"),
        (
            [clip(channels=2), riff()],
            "WAV audio, 8000 Hz, 2-channel",
            "'wav', shape=(None, 2), sample_rate=8000",
        ),
        (
            [clip(), clip(2, 2, rate=9000)],
            "WAV audio, 8000 or 9000 Hz, 1 or 2-channel",
            "'audio', sample_rate=8000",
        ),
        ([clip(), b"fLaC"], "FLAC and WAV audio", "'audio', sample_rate=16000"),
        ([BAD["mu-law"][0]], "WAV audio, 8000 Hz, 1-channel; Decode reads no mu-law", None),
        ([riff()], "WAV audio, damaged", None),
    ],
    ids=["mono", "stereo", "mixed", "with FLAC", "mu-law", "damaged"],
)
def test_hints(clips, holds, arguments, tmp_path):
    hint = hints(tg.read(write(tmp_path / "a", rows(*clips))))["x"]
    assert hint == (holds, f"tg.Decode('x', {arguments})" if arguments else "")
