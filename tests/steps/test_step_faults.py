"""Steps and calls that could give wrong data without a word."""

import pickle
import warnings

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import (
    INT,
    INTS,
    GraphError,
    both_forms,
    compiled,
    example,
    plain,
    read_all,
    refusal,
    rows,
    write,
)

# A warning that no test asks for is a false one.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

OPTIONAL = tg.Feature("int64", optional=True)
TEXT = tg.Feature("string")
FILL = tg.Map(lambda batch: {"x": tf.where(batch["x_mask"], batch["x"], -1)})


def served(prep, folder, records):
    prep.export(folder)
    return plain(tf.saved_model.load(folder).signatures["serving_default"](examples=tf.constant(records)))


def the_warning(*steps, schema=None, **features):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        tg.Pipeline(*steps).compile(schema or features or {"x": INTS})
    (warning,) = (each for each in caught if each.category is UserWarning)
    assert warning.filename == __file__
    return str(warning.message)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([], [3, -1]),
        ([tg.Cast("x", "int8")], [3, -1]),
        ([tg.Reshape("x", (1, 1)), tg.Slice("x", "0:1"), tg.Truncate("x", 1)], [[[3]], [[-1]]]),
        ([tg.Rename({"x": "y"}), tg.Select("y"), tg.Rename({"y": "x"})], [3, -1]),
        ([tg.Map(lambda batch: {"x": batch["x"] * 2})], [6, -2]),
        ([tg.Map(lambda batch: {"x_mask": batch["x"] > 0})], [3, 0]),
        ([tg.Select(tg.ByKeyValue("x", 3)), tg.Map(lambda batch: {"x": batch["x"] + 1})], [4, 0]),
    ],
)
def test_a_map_fills_absent_values(later, expected):
    result = both_forms(compiled(FILL, *later, x=OPTIONAL), rows(3, []))
    assert result == {"x": expected, "x_mask": [True, False]}


def test_a_fill_in_the_device_half_and_through_a_merge():
    assert both_forms(compiled(tg.Pad(), FILL, x=OPTIONAL), rows(3, []))["x"] == [3, -1]
    prep = compiled(FILL, tg.Rename({"a": "y", "x": "y"}), a=OPTIONAL, x=OPTIONAL)
    assert both_forms(prep, [example(a=5), example(x=3), example()])["y"] == [5, 3, -1]


def test_a_map_that_ignores_the_mask_leaves_zeros():
    prep = compiled(
        tg.Map(lambda batch: {"x": tf.math.log(batch["x"])}), x=tg.Feature("float32", optional=True)
    )
    assert both_forms(prep, rows(1.0, []))["x"] == [0, 0]


def test_fills_reach_datasets_and_exports_but_no_histogram(tmp_path):
    # So many columns travel as a bundle, and the Filter puts the Map before the batching.
    keys = [f"x{number}" for number in range(16)]
    fill = tg.Map(lambda batch: {key: tf.where(batch[f"{key}_mask"], batch[key], -1) for key in keys})
    steps = fill, tg.Histogram("x0"), tg.Filter(tg.ByKeyValue("y", 1))
    records = [example(dict.fromkeys(keys, 3), y=1), example(y=1)]
    source = tg.read(write(tmp_path / "a", records))
    with tg.Monitor(tmp_path / "logs") as monitor:
        result = read_all(source, *steps, cache=tmp_path / "cache", monitor=monitor)
    assert (result["x7"], result["x7_mask"]) == ([3, -1], [True, False])
    assert monitor.histograms()["x0/values"].num == 1
    assert served(compiled(FILL, x=OPTIONAL), tmp_path / "model", rows(3, []))["x"] == [3, -1]


def shifted(*names):
    return tg.Map(lambda batch: {name: batch[name][:, 1:] for name in names})


def doubled_width():
    builder = tg.FunctionBuilder("twice")
    x = builder.add_input("x", "int64")
    builder.add_output("y", builder.add_node("Pack", [x, x], axis=1))
    return tg.Call(builder.build(), inputs=["x"], outputs=["x"])


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([tg.Pad("x", tg.FixedLength(8)), shifted("x")], "`x` but not `x_mask`,"),
        ([tg.Pad("x"), shifted("x")], "`x` but not `x_mask`,"),
        ([tg.Pad("x"), shifted("x_mask")], "`x_mask` but not `x`,"),
        ([tg.Pad("x"), tg.Map(lambda batch: {"x": batch["x"][:, :512]})], "not `x_mask`,"),
        ([tg.Pad("x"), tg.Map(lambda batch: {"x": tf.reduce_sum(batch["x"], 1)})], "not `x_mask`,"),
        ([tg.Pad("x", lengths=True), shifted("x", "x_mask")], "not `x_length`,"),
        ([tg.Pack("x", 8), shifted("x", "x_mask")], "not `x_segment_ids`, `x_positions`,"),
        ([tg.Pad("x"), doubled_width()], "not `x_mask`,"),
    ],
)
def test_a_resized_feature_that_leaves_its_mask_behind(steps, words):
    message = refusal(lambda: compiled(*steps))
    assert message.startswith("Step 2, ") and words in message


@pytest.mark.parametrize(
    "steps",
    [
        [tg.Pad("x"), tg.Map(lambda batch: {"x": tf.one_hot(batch["x"] + 1, 5)})],
        [tg.Pad("x"), tg.Map(lambda batch: {"x": tf.pad(batch["x"][:, 1:], [[0, 0], [0, 1]])})],
        [tg.Pad("x"), tg.Map(lambda batch: {"y": batch["x"][:, 1:]})],
        [tg.Pad("x"), tg.Map(lambda batch: {"x": batch["x"] + [1, 2]})],
        [tg.Pad("x", mask=False), shifted("x")],
        [tg.Pack("x", 8), shifted("x", "x_mask", "x_segment_ids", "x_positions")],
    ],
)
def test_maps_that_keep_masks_in_line_pass(steps):
    compiled(*steps)


@pytest.mark.parametrize("strategy", [tg.DefaultPadding(), tg.FixedLength(4)])
def test_a_histogram_follows_the_returned_mask(strategy, tmp_path):
    prep = compiled(tg.Pad("x", strategy), shifted("x", "x_mask"), tg.Histogram("x"))
    with tg.Monitor(tmp_path) as monitor:
        prep.monitored(monitor)(rows([1, 2, 3], [4]))
    assert (monitor.histograms()["x/values"].num, monitor.histograms()["x/values"].sum) == (2, 5)


def test_one_warning_however_often_the_steps_are_planned(tmp_path):
    # After a Map, only planning shows that `x` is a list. Evaluation has a plan of its own.
    steps = tg.Map(lambda batch: {}, training_only=True), tg.Pad("x")
    with pytest.warns(UserWarning) as caught:
        compiled(*steps, x=tg.Feature("string")).export(tmp_path / "model")
    assert sum("one string" in str(each.message) for each in caught) == 1


@pytest.mark.parametrize("axis", [1, -1])
def test_a_cut_of_an_inner_axis_leaves_the_first_fixed(axis):
    prep = compiled(tg.Truncate("x", 2, axis=axis), x=tg.Feature("int64", (3, 4)))
    assert prep.output_spec == {"x": tf.TensorSpec([None, 3, 2], tf.int64)}
    assert both_forms(prep, rows(list(range(12))))["x"] == [[[0, 1], [4, 5], [8, 9]]]
    with pytest.raises(GraphError, match="`x` has 4 values.*needs 12"):
        prep(rows([1, 2, 3, 4]))


@pytest.mark.parametrize(("shape", "axis"), [((3, 1), 0), ((3, 1), -2), ((), -1)])
def test_a_cut_of_the_first_axis_takes_a_list(shape, axis):
    prep = compiled(tg.Truncate("x", 2, axis=axis), x=tg.Feature("int64", shape))
    assert plain(prep(rows([1], [2, 3, 4, 5]))["x"].row_lengths()) == [1, 2]


def test_buckets_on_an_inner_axis_only_pick_the_width():
    schema = tg.Schema({"x": tg.Feature("int64", (None, None)), "y": INTS}, sequence_keys=["x"])
    inner = tg.Pad("x", [tg.DefaultPadding(), tg.Buckets([2, 4])])
    prep = tg.Pipeline(inner, tg.Pad("y", tg.Buckets([1, 2]))).compile(schema)
    (line,) = (line for line in prep.explain().splitlines() if "only picks the width" in line)
    assert line.strip().startswith("1. Pad")
    assert both_forms(prep, [example(lists={"x": [[1, 2, 3]]})])["x"] == [[[1, 2, 3, 0]]]


@pytest.mark.parametrize(
    ("source", "value", "target"),
    [
        ("int64", 70_000, "float16"),
        ("int32", -70_000, "float16"),
        ("uint16", 65_535, "float16"),
        ("float32", 70_000, "float16"),
        ("bfloat16", 70_000, "float16"),
        ("float32", 3.4e38, "bfloat16"),
        ("float64", 1e39, "float32"),
    ],
)
def test_a_cast_never_makes_infinity(source, value, target):
    prep = compiled(tg.Cast("x", target), x=tg.Feature(source))
    with pytest.raises(GraphError, match=f"`x` holds .*, which {target} cannot hold"):
        prep({"x": tf.constant([1, value], source)})


def test_a_cast_rounds_and_keeps_what_was_not_finite():
    result = compiled(tg.Cast("x", "float16"), x=tg.Feature("float32"))(rows(65_519.0, -np.inf, np.nan))
    np.testing.assert_array_equal(result["x"], [65_504, -np.inf, np.nan])


@pytest.mark.parametrize(
    "steps", [[tg.Truncate("x", 8), tg.Pad("x")], [tg.Pad("x", tg.FixedLength(8))], [tg.Pack("x", 8)]]
)
def test_raw_text_taken_as_a_list(steps):
    message = the_warning(*steps, x=TEXT)
    assert message.startswith("Step 1, ") and "`x` is one string" in message and "Tokenize" in message


def test_lists_of_words_get_no_warning():
    steps = tg.Truncate("x", 2), tg.Pad("x")
    split = tg.Map(lambda batch: {"x": tf.strings.split(batch["x"])})
    assert plain(compiled(split, *steps, x=TEXT)(rows(b"a b c")))["x"] == [[b"a", b"b"]]
    compiled(*steps, x=tg.Feature("string", (None,)))
    compiled(tg.Decode("x", "raw", dtype="uint8", shape=(None,)), *steps, x=TEXT)


def inferred(path, *steps_of_records):
    return tg.read(write(path, [example(lists={"x": steps}) for steps in steps_of_records])).schema


@pytest.mark.parametrize("second", [[4, 5, 6], [4]])
def test_a_feature_list_of_one_step(second, tmp_path):
    schema = inferred(tmp_path / "a", [[1, 2, 3]], [second], [])
    declared = tg.Schema(dict(schema), ["x"])
    assert (schema, hash(schema), repr(schema)) == (declared, hash(declared), repr(declared))
    steps = tg.Truncate("x", 2), tg.Pad("x", tg.FixedLength(2))
    for some in (steps, steps[1:]):
        assert "Reshape('x', (None,))" in the_warning(*some, schema=pickle.loads(pickle.dumps(schema)))
    fixed = tg.Pipeline(tg.Reshape("x", (None,)), *steps).compile(schema)
    assert plain(fixed([example(lists={"x": [[1, 2, 3]]})]))["x"] == [[1, 2]]
    tg.Pipeline(tg.Truncate("x", 2, axis=1), tg.Pad("x")).compile(schema)
    tg.Pipeline(tg.Pad()).compile(schema)


def test_frames_get_no_warning(tmp_path):
    schema = inferred(tmp_path / "a", [[0.5] * 80], [[0.5] * 80] * 3)
    tg.Pipeline(tg.Truncate("x", 2), tg.Pad("x")).compile(schema)


class Scaled(tg.PaddingStrategy):
    def __init__(self, factor, dtype):
        self.factor, self.dtype = factor, dtype

    def padding_size(self, longest):
        return [tf.cast(each, self.dtype) * self.factor for each in longest]


@pytest.mark.parametrize(
    "step",
    [
        tg.Pack("x", 2**27),
        tg.Pad("x", tg.PaddingLongest(2**31 - 2)),
        tg.Pad("x", tg.PaddingLongest(2**40)),
        tg.Pad("x", tg.MultipleOf(2**31 - 1)),
        tg.Pad("x", tg.FixedLength(2**31 - 1)),
        tg.Pad("x", tg.Buckets([2, 2**32 + 3])),
        tg.Pad("x", Scaled(2**30, tf.int32)),
        tg.Pad("x", Scaled(2**32 + 1, tf.int64)),
    ],
    ids=lambda step: repr(step)[:40].partition(" object")[0],
)
def test_huge_widths_get_the_refusal_of_the_limit(step):
    prep = compiled(step)
    for run in (prep, tf.function(prep)):
        with pytest.raises(GraphError, match="`x`.*over the limit of 1073741824.*batch_elements"):
            run(tf.constant(rows([1, 2, 3])))


@pytest.mark.parametrize(
    "make",
    [
        lambda: tg.Pack("x", 2**31),
        lambda: tg.MultipleOf(2**63),
        lambda: compiled(tg.Pad("x", tg.FixedLength(2**31))),
    ],
)
def test_widths_that_no_limit_allows(make):
    with pytest.raises(tg.SchemaError, match="over the limit"):
        make()


def test_a_batch_without_rows_is_limited_too():
    prep = tg.Pipeline(tg.Pad("x", tg.PaddingLongest(101))).compile(
        {"x": INTS}, limits=tg.Limits(batch_elements=100)
    )
    with pytest.raises(GraphError, match="over the limit of 100"):
        prep(tf.constant([], tf.string))


def test_the_limit_on_a_pack_in_datasets_and_exports(tmp_path):
    prep = tg.Pipeline(tg.Pack("x", 50)).compile({"x": INTS}, limits=tg.Limits(batch_elements=100))
    records = rows([1], [2], [3])
    with pytest.raises(tg.SchemaError, match="`x` would hold 150 elements, over the limit of 100"):
        prep.dataset(tf.data.Dataset.from_tensor_slices(records), batch_size=3)
    prep.export(tmp_path / "model")
    serve = tf.saved_model.load(tmp_path / "model").signatures["serving_default"]
    assert serve(examples=tf.constant(records[:2]))["x"].shape == (2, 50)
    with pytest.raises(GraphError, match="over the limit of 100"):
        serve(examples=tf.constant(records))


@pytest.mark.parametrize("step", [tg.Pack("x", 1000), tg.Pad("x", tg.FixedLength(1000))])
def test_a_graph_allocates_only_after_the_check_of_the_limit(step):
    graph = tf.function(compiled(step)).get_concrete_function(tf.TensorSpec([None], tf.string)).graph
    waiting = set()
    for op in graph.get_operations():
        before = {*op.control_inputs, *(each.op for each in op.inputs)}
        if before & waiting or (op.type == "StringFormat" and b"batch_elements" in op.get_attr("template")):
            waiting.add(op)
    layout = [op for op in graph.get_operations() if op.name.startswith("step1_")]
    large = [op for op in layout if op.type in ("RaggedTensorToTensor", "Range")]
    assert len(large) >= 2 and waiting.issuperset(large)


@pytest.mark.parametrize("step", [tg.Pack("x", 2**20 + 1), tg.Pad("x", tg.FixedLength(2**20 + 1))])
def test_a_large_width_is_no_constant_that_a_graph_could_expand_early(step):
    traced = tf.function(compiled(step)).get_concrete_function(tf.TensorSpec([None], tf.string))
    ranges = [
        op for op in traced.graph.get_operations() if op.type == "Range" and op.name.startswith("step1_")
    ]
    assert ranges and all(tf.get_static_value(op.inputs[1]) is None for op in ranges)
    assert all(each.shape[1] == 2**20 + 1 for each in traced.structured_outputs.values())
    assert traced(tf.constant(rows([7, 8])))["x"][0, :3].numpy().tolist() == [7, 8, 0]


@pytest.mark.parametrize("given", [{}, {"x": None}, {"x": [None, None]}])
@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        (OPTIONAL, {"x": [0, 0], "x_mask": [False, False]}),
        (tg.Feature("string", (2,), optional=True), {"x": [[b"", b""]] * 2, "x_mask": [False, False]}),
        (tg.Feature("int64", (None, 2), optional=True), {"x": [[], []]}),
    ],
)
def test_a_call_without_an_optional_feature(feature, expected, given):
    batch = {**given, "y": [1, 2]}
    assert both_forms(compiled(x=feature, y=INT), batch) == expected | {"y": [1, 2]}
    assert both_forms(compiled(tg.Select("x"), x=feature, y=INT), batch) == expected


@pytest.mark.parametrize(
    ("feature", "given", "expected"),
    [
        (OPTIONAL, [None, 3], {"x": [0, 3], "x_mask": [False, True]}),
        (
            tg.Feature("string", optional=True),
            np.array(["a", None]),
            {"x": [b"a", b""], "x_mask": [True, False]},
        ),
        (
            tg.Feature("int64", (2,), optional=True),
            [[1, 2], None],
            {"x": [[1, 2], [0, 0]], "x_mask": [True, False]},
        ),
        (INTS, [None, [1, 2]], {"x": [[], [1, 2]]}),
    ],
)
def test_none_for_the_records_that_lack_a_feature(feature, given, expected):
    assert both_forms(compiled(x=feature), {"x": given}) == expected


def test_absent_values_with_a_mask_a_pad_and_in_a_graph():
    prep = compiled(FILL, x=OPTIONAL, y=INT)
    assert plain(prep({"x": [1, None, 3], "x_mask": [True, True, False], "y": [0] * 3}))["x"] == [1, -1, -1]
    batches = tf.data.Dataset.from_tensors({"y": tf.constant([1, 2], tf.int64)}).map(prep)
    assert plain(next(iter(batches)))["x"] == [-1, -1]
    padded = compiled(tg.Pad("x"), x=OPTIONAL, y=INT)
    assert plain(padded({"x": [None, 3], "y": [1, 2]}))["x_mask"] == [[False], [True]]
    assert plain(padded({"y": [1, 2]}))["x"] == [[], []]


@pytest.mark.parametrize(
    ("feature", "given", "words"),
    [
        (INT, {"x": [1, None]}, "`x` holds None.*optional=True"),
        (INT, {"x": None}, "`x` holds None.*optional=True"),
        (INTS, {"y": [1]}, "lacks `x`"),
        (INTS, {"x": [[1, None]]}, "`x` has a null inside a list"),
        (OPTIONAL, {}, "number of records is unknown"),
    ],
)
def test_what_a_call_may_not_lack(feature, given, words):
    with pytest.raises(tg.SchemaError, match=words):
        compiled(x=feature)(given)


def test_a_misspelt_optional_key_is_refused():
    prep = compiled(n=tg.Feature("int64"), score=tg.Feature("float32", optional=True))
    with pytest.raises(tg.SchemaError, match="lacks `score`, and has `scroe`"):
        prep({"n": [1], "scroe": [0.5]})
    for others in {"scroe": [0.5], "score": None}, {"score2": [0.5], "source": ["a"]}:
        assert plain(prep({"n": [1], **others}))["score_mask"] == [False]
    with pytest.raises(tg.SchemaError, match="`n` is a single value. Give a list"):
        prep({"n": 1})
