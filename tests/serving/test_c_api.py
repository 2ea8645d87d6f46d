"""A C program with no Python in it gets the training path's values from an export."""

import json
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests import c_server
from tests.pictures import encoded, noise
from tests.support import INTS, compiled, example, plain

TEXTS = ["The cat sat.", "", 'Ünïcode, "quoted" words and @more of the cat', "the=dog: sat"]


def table():
    ages, jobs = [70, None, 20, 41], ["cook", "pilot", None, "cook"]
    scores = [[0.5, 1.5], [], [2.5], [1.0, 2.0]]
    source = tg.read({"age": ages, "job": jobs, "scores": scores})
    steps = (
        tg.Standardize("age"),
        tg.Fill("age", 0),
        tg.Fill("job", "?"),
        tg.Vocabulary("job"),
        tg.Pad("scores"),
    )
    records = [
        example({"scores": row} | ({"age": age} if age else {}) | ({"job": job.encode()} if job else {}))
        for age, job, row in zip(ages, jobs, scores, strict=True)
    ]
    values = {
        "age": [70, 0, 20, 41],
        "job": ["cook", "pilot", "", "cook"],
        "scores": [[0.5, 1.5], [9, 9], [2.5, 9], [1, 2]],
        "scores_length": [2, 0, 1, 2],
    }
    masks = {"age_mask": [True, False, True, True], "job_mask": [True, True, False, True]}
    lengths = {"age_length": [1, 0, 1, 1], "job_length": [1, 1, 0, 1]}
    return source, steps, None, (records, values | masks, values | lengths)


def text():
    steps = tg.Tokenize("text"), tg.Vocabulary("text"), tg.Truncate("text", 6), tg.Pad("text")
    ids = keras.Input((None,), dtype="int64", name="text")
    pooled = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(99, 4)(ids))
    model = keras.Model({"text": ids}, {"scores": keras.layers.Dense(2)(pooled), "ids": keras.ops.copy(ids)})
    records = [example(text=each.encode()) for each in TEXTS]
    return tg.read({"text": TEXTS}), steps, model, (records, {"text": TEXTS}, {"text": TEXTS})


def image():
    files = [encoded(noise(30, 20, 3), "JPEG"), encoded(noise(9, 40, 3), "PNG")]
    steps = tg.Decode("image", "image"), tg.Resize("image", (8, 8)), tg.Standardize("image")
    records = [example(image=each) for each in files]
    return tg.read({"image": files}), steps, None, (records, {"image": files}, {"image": files})


@pytest.mark.parametrize("case", [table, text, image])
def test_each_signature_gives_what_a_dataset_gives(case, tmp_path):
    source, steps, model, (records, tensors, lengths) = case()
    prep = tg.Pipeline(*steps).fit(source)
    (batch,) = prep.dataset(source, batch_size=8)
    expected = plain(model({"text": batch["text"]}) if model else batch)
    prep.export(tmp_path, model=model)
    requests = {"serving_default": {"examples": records}, "serve_tensors": tensors, "serve_lengths": lengths}
    assert requests.keys() == tf.saved_model.load(tmp_path).signatures.keys()
    for signature, inputs in requests.items():
        found = c_server.served_by_c(tmp_path, signature, inputs)
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            assert np.shape(found[name]) == np.shape(values)
            np.testing.assert_allclose(found[name], values, rtol=1e-5, atol=1e-6)


def test_the_program_links_no_python():
    libraries = subprocess.run(["ldd", c_server.program()], capture_output=True, text=True, check=True).stdout
    names = [line.split()[0] for line in libraries.splitlines()]
    assert "libtensorflow_cc.so.2" in names and not [
        name for name in names if "python" in name or "pywrap" in name
    ]


def test_arguments_as_a_user_types_them(tmp_path):
    compiled(tg.Pad("x"), x=INTS, note=tg.Feature("string")).export(tmp_path)
    request = [tmp_path, "serve_lengths", "x=7", "x=8", "x_length=1", f"note={TEXTS[2]}"]
    found = json.loads(c_server.run(*request, "x:1,2").stdout)
    assert found["x"] == [[7]] and found["note"] == [TEXTS[2]]
    assert "The shape of `x` is open" in c_server.run(*request).stderr
    assert "`x=1.5` is no number" in c_server.run(*request, "x=1.5", "x:1,3").stderr
    refused = c_server.run(*request[:4], "x_length=3", "note=", "x:1,2")
    assert refused.returncode == 1 and "Send lengths from 0 to 2" in refused.stderr
