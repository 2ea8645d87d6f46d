"""The recipes for text do what their page says."""

import json
import re

import keras
import numpy as np

import tfgraph as tg
from tests.support import WITHOUT_TFGRAPH, run_example, run_python


def test_a_classifier_is_served_as_it_was_trained(tmp_path, capsys):
    run_example("classify_text", tmp_path)
    assert float(re.search(r"Accuracy (\S+)", capsys.readouterr().out)[1]) > 0.95
    texts = ["Where is my PIN?", "MORTGAGE, s'il vous plaît", "wire " * 50]
    script = f"""
import tensorflow as tf
served = tf.saved_model.load(sys.argv[1]).signatures["serve_tensors"]
print(served(text=tf.constant({texts}))["output"].numpy().tolist())
"""
    served = json.loads(run_python("-c", WITHOUT_TFGRAPH + script, tmp_path / "served").stdout)
    prep, model = (
        tg.load(tmp_path / "questions.tfgraph"),
        keras.saving.load_model(tmp_path / "questions.keras"),
    )
    np.testing.assert_allclose(served, model(prep({"text": texts, "label": ["card"] * 3})["text"]), rtol=1e-4)
    assert [prep.vocabulary("label")[each] for each in np.argmax(served, 1)] == [
        "card",
        "loan",
        "transfer",
    ]


def test_pretraining_resumes_exactly(tmp_path, capsys):
    logs = []
    for name, stops in {"whole": [60], "stopped": [45, 60]}.items():
        (tmp_path / name).mkdir()
        found = [run_example("pretrain", tmp_path / name, stop) for stop in stops][-1]
        logs.append(re.findall(r"Step (\d+): loss (\S+)", capsys.readouterr().out))
    assert logs[0] == logs[1] and len(logs[0]) == 60
    assert float(logs[0][-1][1]) < float(logs[0][0][1]) - 2
    ids, labels = (found["batch"][key].numpy().ravel().tolist() for key in ("ids", "labels"))
    assert labels[:-1] == ids[1:]


def test_fine_tuning_weighs_only_answers_and_no_label_crosses_a_record(capsys):
    found = run_example("finetune")
    assert "name the capital of india . new delhi\n" in capsys.readouterr().out
    records = 0
    for features, labels, weights in found["batches"].unbatch().as_numpy_iterator():
        segments = features["seq_segment_ids"]
        assert not weights[segments == 0].any()
        for own in (segments == each for each in range(1, segments.max() + 1)):
            ids, records = features["ids"][own].tolist(), records + 1
            assert labels[own].tolist() == [*ids[1:], 0]
            assert labels[own][weights[own] > 0].tolist() == ids[ids.index(found["SEPARATOR"]) + 1 :]
    assert records == 1200
