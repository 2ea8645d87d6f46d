"""The page on folders, and the classifier that is trained from one."""

import json
import re
import shutil
from pathlib import Path

import tensorflow as tf

from tests.docs.test_docs import assert_outputs, own_programs, ran
from tests.folders import put
from tests.pictures import encoded, noise
from tests.support import ROOT, run_example


def test_the_page(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    photo = encoded(noise(9, 9, 3), "JPEG")
    put("photos/cat/0.jpg photos/dog/1.jpg coco/images/0.jpg scans/0.jpg", photo, root=".")
    put("train/0.wav test/0.wav", root="clips")
    table = re.search(r"```csv\n(.*?)```", (ROOT / "docs/folders.md").read_text(), re.DOTALL)[1]
    put("train/metadata.csv", table, root="clips")
    put("manifest.csv", "image,age\n0.jpg,3\n", root="scans")
    put("instances.json", json.dumps({"images": [{"id": 1, "file_name": "0.jpg"}]}), root="coco")
    page = ran(own_programs("docs/folders.md"), tmp_path / "page.py")
    images, labels = next(iter(page["batches"]))
    assert images.shape == (2, 224, 224, 3) and sorted(labels.numpy()) == [0, 1]
    assert_outputs("docs/folders.md", capsys.readouterr().out)
    assert page["detections"].head()[0]["image"] == photo
    serve = tf.saved_model.load("served/scans").signatures["serve_tensors"]
    served = serve(image=tf.constant([photo]), age=tf.constant([3], tf.int64))["image"]
    assert (served == next(iter(page["scans"]))["image"]).numpy().all()


def test_a_classifier_from_a_folder_is_served_on_a_file_s_bytes(tmp_path, capsys):
    run_example("made_up", tmp_path)
    run_example("classify_images", photos := tmp_path / "photos", tmp_path / "served")
    assert re.search(
        r"Accuracy (0\.9[5-9]|1\.00) on 48 photos\n.*/blue/.* is served as blue", capsys.readouterr().out
    )
    given = [Path(photos, name).read_bytes() for name in ("red/01.JPG", "green/00.png", "blue/02.JPG")]
    shutil.rmtree(photos)
    serve = tf.saved_model.load(tmp_path / "served").signatures["serve_tensors"]
    assert serve(image=tf.constant(given))["output"].numpy().tolist() == [b"red", b"green", b"blue"]
