"""The recipes for token labels do what their page says."""

import re

import tensorflow as tf

from tests.support import needs_text, run_example


def accuracy_and_baseline(shown):
    return map(float, re.search(r"Accuracy (\S+) .* against (\S+)", shown).groups())


def test_masked_pretraining_fills_the_masks_and_its_export_sees_every_word(tmp_path, capsys):
    run_example("pretrain_masked", tmp_path)
    accuracy, baseline = accuracy_and_baseline(capsys.readouterr().out)
    assert accuracy > 0.85 and baseline < 0.25
    serve = tf.saved_model.load(tmp_path / "served").signatures["serve_tensors"]
    answers = serve(text=tf.constant(["Owls hunt mice after dark."] * 50))["output"].numpy()[:, 1:7]
    assert {b" ".join(each) for each in answers} == {b"owls hunt mice after dark ."}


@needs_text
def test_a_tagger_is_served_from_raw_words(tmp_path, capsys):
    run_example("label_tokens", tmp_path)
    accuracy, baseline = accuracy_and_baseline(shown := capsys.readouterr().out)
    assert accuracy > 0.98 and baseline < 0.8
    assert "We/O met/O Ada/PERSON and/O flew/O to/O Lisbon/PLACE today/O\n" in shown
