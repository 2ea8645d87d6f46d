import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, INTS, GraphError, both_forms, column, compiled, example, plain, rows

OPTIONAL = tg.Feature("int64", optional=True)


def test_filter_and_prefix():
    steps = tg.Filter(tg.ByKeyValue("label", 1)), tg.Select(tg.ByPrefix("a/"))
    prep = compiled(*steps, **dict.fromkeys(["a/x", "a/y", "ab", "label"], INT))
    records = [example({"a/x": i, "a/y": -i, "ab": 0, "label": label}) for i, label in enumerate([0, 1, 1])]
    assert both_forms(prep, records) == {"a/x": [1, 2], "a/y": [-1, -2]}
    assert "Skipped: ab\n" in prep.explain()


def test_only_what_is_needed_is_parsed():
    prep = compiled(
        tg.Map(lambda batch: {"y": batch["a"] + 1, "z": batch["b"]}), tg.Select("y"), a=INT, b=INT
    )
    # Parsing `b` would fail on its type.
    assert plain(prep([example(a=1, b=b"text")])) == {"y": [2]}


def test_a_value_selection_makes_features_absent():
    prep = compiled(
        tg.Select(tg.ByPredicate("n", lambda n: n > 1), tg.ByKeyValue("x", [1, 2])), n=INT, x=INTS
    )
    result = both_forms(prep, [example(n=1, x=[1, 2]), example(n=2, x=[1, 2, 3])])
    assert result == {"n": [0, 2], "n_mask": [False, True], "x": [[1, 2], []]}


def test_selections_on_one_record():
    record = tf.train.Example.FromString(example(name="é".encode(), n=3, m=1))
    assert (tg.ByKeyValue("name", "é") | tg.ByRegex("^m$")).select_example(record) == ["m", "name"]
    assert (~tg.ByPrefix("n") & ~tg.ByKey("z")).select_sample({"name": 1, "m": 2, "z": 3}) == ["m"]
    assert tg.ByPredicate("n", lambda n: n > 2).select_example(record) == ["n"]


@pytest.mark.parametrize(
    "selection",
    [
        tg.BySampleF(lambda sample: ["x"] if sample["n"] else []),
        tg.ByExampleF(lambda record: ["x"] * record.features.feature["n"].int64_list.value[0]),
    ],
)
def test_python_selections(selection, tmp_path):
    prep = compiled(tg.Filter(selection), tg.Pad(), n=INT, x=INTS)
    records = tf.data.Dataset.from_tensor_slices([example(n=n, x=[n, 5]) for n in (0, 1, 0, 2)])
    assert column(prep.dataset(records, batch_size=2), "n") == [1, 2]
    assert "Python" in prep.explain()
    with pytest.raises(tg.SchemaError, match="cannot hold Python"):
        prep.export(tmp_path / "model")


def test_optional_features_merge():
    prep = compiled(tg.Rename({"a": "x", "b": "x"}), a=OPTIONAL, b=OPTIONAL)
    assert both_forms(prep, [example(a=1), example(b=2), example()]) == {"x": [1, 2, 0], "x_mask": [1, 1, 0]}
    with pytest.raises(GraphError, match="`a`, `b`.*`x`"):
        prep([example(a=1, b=2)])


@pytest.mark.parametrize(
    ("source", "target", "good", "bad"),
    [
        ("int64", "uint8", 255, 256),
        ("int64", "uint64", 2**63 - 1, -1),
        ("int64", "int32", -(2**31), 2**31),
        ("int64", "bool", 1, 2),
        ("uint64", "int64", 2**63 - 1, 2**63),
        ("float32", "int32", 4.0, 4.5),
        ("float32", "int64", -(2.0**63), 2.0**63),
        ("float32", "uint8", 0.0, float("nan")),
    ],
)
def test_a_cast_never_changes_a_value(source, target, good, bad):
    prep = compiled(tg.Cast("x", target), x=tg.Feature(source))
    result = prep({"x": np.array([good], source)})["x"]
    assert (result.dtype, plain(result)) == (target, [good])
    with pytest.raises(GraphError, match=f"`x` holds .*{target} cannot hold"):
        prep({"x": np.array([bad], source)})


def test_reshape():
    prep = compiled(tg.Reshape("x", (2, None)), tg.Pad())
    assert both_forms(prep, rows([1, 2, 3, 4], [5, 6]))["x"] == [[[1, 2], [3, 4]], [[5, 0], [6, 0]]]
    with pytest.raises(GraphError, match="`x` has 3 values.*multiple of 2"):
        prep(rows([1, 2, 3]))


def test_declared_and_actual_size():
    with pytest.raises(GraphError, match="`x` has 5 values.*needs 4"):
        compiled(x=tg.Feature("int64", (4,)))(rows([1, 2, 3, 4, 5]))


def test_maps_on_both_sides_of_a_pad():
    prep = compiled(
        tg.Map(lambda batch: {"n": batch["x"].row_lengths()}),
        tg.Pad("x"),
        tg.Cast("x", "float32"),
        tg.Map(lambda batch: {"x": tf.where(batch["x_mask"], batch["x"] / 2, -1.0)}),
        tg.Rename({"x": "y"}),
    )
    assert both_forms(prep, rows([2, 4], [6])) == {
        "n": [2, 1],
        "y": [[1, 2], [3, -1]],
        "y_mask": [[1, 1], [1, 0]],
    }


def test_a_map_must_keep_its_rows():
    with pytest.raises(GraphError, match="1 rows of `x` for 2 records"):
        compiled(tg.Map(lambda batch: {"x": batch["x"][:1]}), x=INT)(rows(1, 2))


def test_batch_dicts():
    batches = tf.data.Dataset.from_tensors(
        {"x": tf.ragged.constant([[1, 2], [3]], tf.int32), "y": [0.5, 1.5]}
    )
    prep = tg.Pipeline(tg.Pad()).compile(tg.Schema.from_element_spec(batches.element_spec))
    assert column(batches.apply(prep.on("auto")), "x") == [[1, 2], [3, 0]]
    with pytest.raises(tg.SchemaError, match="`x` is int64 in this batch"):
        prep({"x": tf.constant([[1]], tf.int64), "y": [1.0]})
    with pytest.raises(tg.SchemaError, match="lacks `y`"):
        prep({"x": [[1]]})
    with pytest.raises(tg.SchemaError, match="declared int32"):
        prep(rows([1]))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([tg.Select("lable")], "Did you mean `label`"),
        ([tg.Pad(tg.ByPrefix("zz"))], "matches no key"),
        ([tg.Pad("x", pad_value=0.5)], "cannot hold the pad_value"),
        ([tg.Pad("x"), tg.Truncate("x", 2)], "Swap the steps"),
        ([tg.Pad("x"), tg.Filter(tg.ByKeyValue("label", 1))], "Swap the steps"),
        ([tg.Rename({"label": "x_mask"}), tg.Pad("x")], "clashes"),
        ([tg.Pack("x", 4)], "`label`.*Select"),
        ([tg.Slice("x", "2:1")], "after its stop"),
        ([tg.Map(lambda batch: {"y": batch["lable"]})], "Did you mean `label`"),
        ([tg.Decode("x", "image")], "reads strings"),
    ],
)
def test_compile_errors(steps, message):
    with pytest.raises(tg.SchemaError, match=message):
        compiled(*steps, x=INTS, label=INT)


def test_one_record_cannot_be_filtered():
    with pytest.raises(tg.SchemaError, match="Batch first"):
        compiled(tg.Filter("x"))(example(x=[1]))


def test_bytes_that_are_no_record():
    with pytest.raises(tg.DataError, match="not a tf.train.Example"):
        compiled()([b"\xff\xfe junk"])
