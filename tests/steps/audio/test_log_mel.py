import warnings
from functools import cache

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.clips import encoded, noise, tone
from tests.monitor.test_monitor import scalars
from tests.references import by_transformers
from tests.support import compiled, exact, example, plain, refusal
from tfgraph.graph import defs

BYTES, CLIP = tg.Feature("string"), tg.Feature("float32", (None,))
LONGEST = 480_000
WHISPER = tg.LogMel("x", "y", style="whisper")
OPTIONS = [
    {"sample_rate": 16000, "bands": 80, "window": 400, "hop": 160},
    {"sample_rate": 22050, "bands": 40, "window": 551, "hop": 220},
    {"sample_rate": 1600, "bands": 5, "window": 64, "hop": 100},
]


@cache
def clips():
    fading = noise(40_000) * np.linspace(1, 0, 40_000, dtype=np.float32) ** 20
    loud_later = np.concatenate([noise(LONGEST) / 1e4, noise(9000)])
    lengths = 1, 119, 120, 121, 201, 1600, LONGEST - 250, LONGEST - 30
    return [
        *map(noise, lengths),
        *(noise(0), np.zeros(500, np.float32), noise(900) / 1e5, tone(440, 16000, 8000), fading, loud_later),
    ]


def ragged(arrays):
    return {"x": tf.RaggedTensor.from_row_lengths(np.concatenate(arrays), list(map(len, arrays)))}


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    folder = tmp_path_factory.mktemp("references")
    np.savez(folder / "clips.npz", *clips())
    script = """
import numpy as np
from transformers.audio_utils import mel_filter_bank, spectrogram, window_function
folder, options = given
clips, made = list(np.load(folder + "/clips.npz").values()), {}
for bands in 80, 128:
    made[f"whisper {bands}"] = transformers.WhisperFeatureExtractor(bands)(clips, sampling_rate=16000).input_features
for rate, bands, window, hop in (each.values() for each in options):
    filters = mel_filter_bank(window // 2 + 1, bands, 0, rate / 2, rate, "slaney", "slaney")
    if window % 2:
        # It takes the last frequency to be half the rate, which an odd window falls short of.
        filters = mel_filter_bank(window + 1, bands, 0, rate / 2, rate, "slaney", "slaney")[::2]
    for at, clip in enumerate(clips[:7]):
        made[f"{rate} {at}"] = spectrogram(
            clip, window_function(window), window, hop, power=2, pad_mode="constant", mel_filters=filters, log_mel="log"
        ).T
np.savez(folder + "/made.npz", **made)
found = None
"""
    by_transformers(script, [str(folder), OPTIONS])
    return np.load(folder / "made.npz")


@pytest.mark.parametrize("bands", [80, 128])
def test_whisper_s_own_extractor(bands, references):
    prep = compiled(tg.LogMel("x", "y", bands=bands, style="whisper"), x=CLIP)
    assert prep.output_spec == {"y": tf.TensorSpec([None, bands, 3000], tf.float32)}
    with pytest.warns(UserWarning, match="has cut a clip"):
        found = prep(ragged(clips()))["y"]
    np.testing.assert_allclose(found, references[f"whisper {bands}"], atol=1e-4)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda each: str(each["sample_rate"]))
def test_plain_frames_as_transformers_makes_them(options, references):
    found = compiled(tg.LogMel("x", "y", **options), x=CLIP)(ragged([*clips()[:7], noise(0)]))["y"]
    for at in range(7):
        np.testing.assert_allclose(found[at], references[f"{options['sample_rate']} {at}"], atol=2e-3)
    assert found[7].shape == [0, options["bands"]]


@pytest.mark.parametrize("style", [None, "whisper"])
def test_a_clip_is_the_same_in_any_batch_and_in_an_export(style, tmp_path):
    files = [encoded(noise(9000), 8000), encoded(noise(4000) / 1000, 44100), encoded(noise(0), 16000)]
    steps = tg.Decode("x", "audio", sample_rate=16000), tg.LogMel("x", "y", style=style)
    prep = compiled(*steps, *[] if style else [tg.Pad()], x=BYTES)
    alone = prep({"x": files[1:2]})["y"][0]
    prep.save(tmp_path / "saved")
    tg.load(tmp_path / "saved").export(tmp_path / "model")
    model = tf.saved_model.load(tmp_path / "model")
    serve = model.signatures["serve_tensors"]
    assert not defs.python_ops(serve)
    (batch,) = prep.dataset(tg.read({"x": files}), batch_size=3)
    for each in batch, serve(x=tf.constant(files)):
        np.testing.assert_allclose(each["y"][1, : len(alone)], alone, atol=1e-5)
    assert exact(prep({"x": files})["y"][1, : len(alone)]) == exact(alone)


def test_a_cut_is_told_once_and_counted_unless_it_was_asked_for(tmp_path):
    arrays = [noise(LONGEST + 1), noise(LONGEST), noise(9), noise(LONGEST + 9)]
    source = tg.read({"x": [encoded(each, 16000) for each in arrays]})

    def run(*steps, **options):
        prep = compiled(tg.Decode("x", "audio", sample_rate=16000), *steps, WHISPER, x=BYTES)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            made = np.concatenate([each["y"] for each in prep.dataset(source, batch_size=1, **options)])
        return made, [str(each.message) for each in caught if each.category is UserWarning]

    with tg.Monitor(tmp_path) as monitor:
        cut, (message,) = run(monitor=monitor)
    assert scalars(tmp_path, "y/truncated_fraction") == [0.5]
    assert 'Filter(ByLength("x", max=480000))' in message and 'Truncate("x", 480000)' in message
    for step, wanted in (
        (tg.Truncate("x", LONGEST), cut),
        (tg.Filter(tg.ByLength("x", max=LONGEST)), cut[1:3]),
    ):
        made, messages = run(step)
        assert not messages and np.array_equal(made, wanted)


def test_absent_clips_fixed_lengths_and_one_channel():
    decode = tg.Decode("x", "audio", sample_rate=16000)
    records = [example(), example(x=encoded(noise(320), 16000))]
    optional = tg.Feature("string", optional=True)
    found = compiled(decode, WHISPER, x=optional)(records)
    assert plain(found["y_mask"]) == [False, True] and not found["y"][0].numpy().any()
    absent, wanted = plain(compiled(decode, tg.LogMel("x", "x"), x=optional)(records)["x"])
    assert absent == [] and len(wanted) == 3
    for shape, dtype in ((320,), "float32"), ((320, 1), "float64"):
        prep = compiled(tg.LogMel("x", "y"), x=tg.Feature(dtype, shape))
        assert plain(prep({"x": noise(320).reshape(1, *shape).astype(dtype)})) == {"y": [wanted]}


AT_8000 = tg.Decode("x", "audio", sample_rate=8000)


@pytest.mark.parametrize(
    "steps",
    [
        [AT_8000],
        [tg.Decode("x", "wav", sample_rate=8000)],
        [AT_8000, tg.Truncate("x", 99), tg.Rename({"x": "a"}), tg.Copy({"a": "x"}), tg.Clip("x", -1, 1)],
        [AT_8000, tg.Chunk("x", 800)],
        [AT_8000, tg.Map(lambda batch: {"other": batch["x"] * 2})],
    ],
)
def test_another_rate_than_the_decode_s_is_an_error(steps):
    with pytest.raises(tg.SchemaError, match="Step 1 decodes `x` at 8000 Hz, but sample_rate is 16000"):
        compiled(*steps, tg.LogMel("x", "y"), x=BYTES)
    assert "y" in compiled(*steps, tg.LogMel("x", "y", sample_rate=8000), x=BYTES).output_spec


def test_a_map_may_resample_and_another_clip_has_its_own_rate():
    with pytest.warns(UserWarning, match="8000 Hz.*your own code"):
        compiled(AT_8000, tg.Map(lambda batch: {"x": batch["x"] * 2}), WHISPER, x=BYTES)
    steps = AT_8000, tg.Decode("z", "audio", sample_rate=16000), tg.LogMel("z", "y")
    assert set(compiled(*steps, x=BYTES, z=BYTES).output_spec) == {"x", "y"}


def test_a_wav_whose_rate_no_decode_states_is_checked():
    prep = compiled(tg.Decode("x", "wav"), tg.LogMel("x", "y"), x=BYTES)
    assert prep({"x": [encoded(noise(160), 16000)]})["y"][0].shape == [2, 80]
    assert "at 8000 Hz, but the steps state sample_rate=16000" in refusal(
        lambda: prep({"x": [encoded(noise(160), 8000)]})
    )


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: tg.LogMel(["x"], "y"), "names of a clip and a result"),
        (lambda: tg.LogMel("x", "y", hop=0), "hop must be at least 1"),
        (lambda: tg.LogMel("x", "y", window=0.025), "window must be a whole number"),
        (lambda: tg.LogMel("x", "y", bands=10**6), "bands must be at most"),
        (lambda: tg.LogMel("x", "y", style="kaldi"), 'None or "whisper"'),
        (lambda: tg.LogMel("x", "y", style="whisper", sample_rate=8000), "Whisper has sample_rate=16000"),
        (lambda: compiled(WHISPER, x=BYTES), r'Decode\("x", "audio", sample_rate=16000\)'),
        (lambda: compiled(WHISPER, x=tg.Feature("float32", (None, 2))), "of one channel"),
        (lambda: compiled(WHISPER, x=tg.Feature("int64", (None,))), "Rescale"),
        (lambda: compiled(WHISPER, x=CLIP, y=CLIP), "`y` already"),
        (lambda: compiled(tg.Pad("x"), WHISPER, x=CLIP), "put LogMel before it"),
    ],
)
def test_mistakes(make, words):
    with pytest.raises(tg.SchemaError, match=words):
        make()


def test_bands_that_hear_nothing_are_named():
    with pytest.warns(UserWarning, match="of the 128 bands .* Raise window"):
        compiled(tg.LogMel("x", "y", sample_rate=48000, bands=128), x=CLIP)


def test_memory_is_bounded():
    for step, most in (WHISPER, 240_000), (tg.LogMel("x", "y"), 880):
        prep = tg.Pipeline(step).compile({"x": CLIP}, limits=tg.Limits(batch_elements=most))
        assert prep(ragged([noise(1600)]))["y"][0].numpy().size == most
        assert "batch_elements" in refusal(lambda prep=prep: prep(ragged([noise(1600), noise(1)])))
    # A block of tiny records would otherwise make gigabytes, and so pass this limit.
    prep = tg.Pipeline(WHISPER).compile({"x": CLIP}, limits=tg.Limits(batch_elements=16 * 240_000))
    source = tg.read({"x": [[0.5]] * 200}, schema={"x": CLIP})
    assert sum(len(each["y"]) for each in prep.dataset(source, batch_size=4)) == 200
