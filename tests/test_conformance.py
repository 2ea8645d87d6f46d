"""What BigDL, go-tfdata, biopb and TensorFlow's histogram return."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import GraphError, both_forms, compiled, needs_shared, shared_json

pytestmark = needs_shared

# What the message says for each of the cases' errors, so that no other error can pass for it.
MESSAGES = {
    "fixed_length_too_short": "longer than",
    "padding_shape": "pad_value of `f.` has the shape",
    "lengths_count": "sizes for . features",
    "negative_increment": "extra.*at least 0",
    "rank_mismatch": "has rank",
    "negative_bound": "negative bound",
    "start_after_stop": "after its stop",
    "stop_out_of_range": "out of range",
    "bad_syntax": "Cannot read",
    "length_mismatch": "the same number of each",
    "no_buckets": "0 limits and 0 buckets",
    "limits_not_increasing": "increasing limits",
}


def cases(name):
    return pytest.mark.parametrize(
        "case", shared_json(f"conformance/{name}.json").get("cases", []), ids=lambda case: case["id"]
    )


def pad_batch(case):
    params, columns = case["params"], list(zip(*case["input"]["samples"], strict=True))
    keys = [f"f{index}" for index in range(len(columns))]
    batch, schema = {}, {}
    for key, values in zip(keys, columns, strict=True):
        arrays = [np.array(each, np.float32) for each in values]
        shapes = [each.shape for each in arrays if each.size]
        inner = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)][1:]
        schema[key] = tg.Feature("float32", (None, *inner))
        batch[key] = tf.ragged.constant(list(values), tf.float32, len(inner) + 1)
    kind = {
        "default": lambda _: tg.DefaultPadding(),
        "fixed_length": tg.FixedLength,
        "padding_longest": tg.PaddingLongest,
    }
    fills = dict(zip(keys, params["padding"], strict=True)) if params["padding"] else None
    result = both_forms(
        compiled(tg.Pad(keys, kind[params["strategy"]](params["lengths"]), pad_value=fills), **schema), batch
    )
    return [result[key] for key in keys]


@cases("padding")
def test_padding(case):
    if "error" in case:
        kind = GraphError if case["error"] == "fixed_length_too_short" else tg.SchemaError
        with pytest.raises(kind, match=MESSAGES[case["error"]]):
            pad_batch(case)
    else:
        assert pad_batch(case) == case["expected"]["batches"]


def value(stored):
    if isinstance(stored, dict):
        return bytes.fromhex(stored["hex"]) if "hex" in stored else stored["str"]
    return stored.encode()


def samples(stored):
    return [{key: value(each) for key, each in sample.items()} for sample in stored]


@cases("selection")
def test_selection(case):
    kinds = {"key": tg.ByKey, "prefix": tg.ByPrefix, "suffix": tg.BySuffix, "substring": tg.BySubstring}
    found = samples(case["input"]["samples"])
    for step in case["params"]["steps"]:
        if step["step"] == "filter_empty":
            found = list(filter(None, found))
            continue
        selection = tg.BySampleF(lambda _: [])
        for part in step["any_of"]:
            selection |= (
                kinds[part["by"]](part["arg"])
                if part["by"] in kinds
                else tg.ByKeyValue(part["arg"], value(part["value"]))
            )
        found = [{key: sample[key] for key in selection.select_sample(sample)} for sample in found]
    assert found == samples(case["expected"]["samples"])


def slice_case(case, variable):
    if case["op"] == "parse":
        hint = tg.SliceHint.parse(case["input"]["text"])
        return {"start": list(hint.start), "stop": list(hint.stop)}
    shape, hint = case["input"]["shape"], case["params"]["hint"]
    values = np.array(case["input"].get("values", np.zeros(shape)), np.int64).reshape(shape)
    steps = [] if hint is None else [tg.Slice("x", tg.SliceHint(**hint))]
    prep = compiled(*steps, x=tg.Feature("int64", [None] * len(shape) if variable else shape))
    result = prep({"x": values[None]})["x"]
    return {"values": both_forms(prep, {"x": values[None]})["x"][0]} | (
        {} if variable else {"shape": list(result.shape[1:])}
    )


@pytest.mark.parametrize("variable", [False, True])
@cases("slice")
def test_slice(case, variable):
    if "error" in case:
        # A variable size is checked only in the graph, so a case's negative bound is found before it.
        negative = variable and min((case["params"].get("hint") or {}).get("start") or [0]) < 0
        message = MESSAGES["negative_bound" if negative else case["error"]]
        with pytest.raises((tg.SchemaError, GraphError), match=message):
            slice_case(case, variable)
    else:
        found, expected = slice_case(case, variable), case["expected"]
        if case["op"] == "slice":
            expected = {"values": np.zeros(expected["shape"]).tolist()} | expected
        assert found == {key: expected[key] for key in found}


@cases("histogram")
def test_histogram(case):
    if case["op"] == "decode" and "error" in case:
        with pytest.raises(tg.DataError, match=MESSAGES[case["error"]]):
            tg.HistogramBuilder.from_proto(tf.compat.v1.HistogramProto(**case["input"]["histo"]))
        return
    values = np.array(case["input"]["values"], object).astype(float).astype(case["input"]["dtype"])
    builder, expected = tg.HistogramBuilder(case["params"]["limits"]).add(values), case["expected"]
    assert expected and expected.keys() <= {"histo", "percentiles", "mean", "stddev"}
    for name, wanted in expected.get("histo", {}).items():
        found = getattr(builder.build(), name)
        assert (list(found) if name.startswith("bucket") else found) == (
            pytest.approx(float(wanted), rel=1e-12) if "sum" in name else wanted
        )
    stats = expected | case.get("derived_stats", {})
    for percent, wanted in stats.get("percentiles", []):
        assert builder.percentile(percent) == pytest.approx(wanted, rel=1e-9, abs=1e-15)
    for name in stats.keys() & {"mean", "stddev"}:
        assert getattr(builder, name) == pytest.approx(stats[name], rel=1e-6)
