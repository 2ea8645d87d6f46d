"""Every way of running a pipeline gives what the reference gives."""

import tempfile

import numpy as np
import tensorflow as tf
from hypothesis import given, settings

import tfgraph as tg
from tests.reference import cases
from tests.support import both_forms, plain, write


@settings(max_examples=150)
@given(cases())
def test_calls_and_both_forms_of_densifying(case):
    prep = tg.Pipeline(*case.steps).compile(case.schema)
    assert both_forms(prep, case.serialized()) == case.expected(case.kept)
    parsed = tg.Pipeline().compile(case.schema)(case.serialized())
    assert plain(prep(parsed)) == case.expected(case.kept)


@settings(max_examples=8)
@given(cases())
def test_datasets(case):
    prep = tg.Pipeline(*case.steps).compile(case.schema)
    expected = [case.expected(case.kept[start : start + 2]) for start in range(0, len(case.kept), 2)]
    with tempfile.TemporaryDirectory() as folder:
        source = tg.read(write(f"{folder}/data", case.serialized()), schema=case.schema)
        assert list(map(plain, prep.dataset(source, batch_size=2))) == expected
        deferred = prep.dataset(source, batch_size=2, device="defer", cache=f"{folder}/cache")
        assert list(map(plain, deferred.map(prep.device))) == expected


@settings(max_examples=15)
@given(cases())
def test_graph_functions_and_exports(case):
    prep, records = tg.Pipeline(*case.steps).compile(case.schema), tf.constant(case.serialized())
    expected = case.expected(case.kept)
    assert [plain(each) for each in prep.graph_function(records)] == [
        expected[key] for key in sorted(expected)
    ]
    with tempfile.TemporaryDirectory() as folder:
        prep.export(f"{folder}/model")
        model = tf.saved_model.load(f"{folder}/model")
    served = model.signatures["serving_default"](examples=records)
    keep = served.pop("keep", np.ones(len(records), bool))
    assert {key: each.numpy()[keep].tolist() for key, each in served.items()} == expected
    assert not served["x_mask"].numpy()[~np.asarray(keep)].any()

    # A mask cannot show a list that is empty and last, so the records' own values are compared.
    padded = tg.Pipeline(tg.Pad("x", lengths=True)).compile(case.schema)(records)
    tensors = model.signatures["serve_tensors"]
    answer = tensors(**{key: padded[key] for key in tensors.structured_input_signature[1]})
    if case.schema["x"].shape.count(None) == 1:
        assert {key: plain(answer[key]) for key in served} == plain(served)
    elif not any(getattr(step, "axis", 1) == 0 for step in case.steps):
        assert plain(answer["x"][answer["x_mask"]]) == plain(served["x"][served["x_mask"]])
