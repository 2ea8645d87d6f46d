"""`serve_lengths`, alone and on requests that are merged as TensorFlow Serving's batcher merges them."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, INTS, GraphError, compiled, example, plain

NESTED = tg.Feature("int64", (None, None))
MAYBE = tg.Feature("float32", optional=True)


class Served:
    def __init__(self, folder, prep, **options):
        prep.export(folder, **options)
        self.model = tf.saved_model.load(folder)

    def specs(self, signature="serve_lengths"):
        return self.model.signatures[signature].structured_input_signature[1]

    def __call__(self, request, signature="serve_lengths"):
        specs = self.specs(signature)
        tensors = {name: tf.constant(each, specs[name].dtype) for name, each in request.items()}
        return self.model.signatures[signature](**tensors)


def padded(array, sizes, value):
    result = np.full([len(array), *sizes], value, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def merged(requests):
    """Pads each input to the largest with its own first element, on every axis but the first, and joins them."""
    result = {}
    for name in requests[0]:
        arrays = [np.array(request[name], object) for request in requests]
        sizes = np.max([array.shape for array in arrays], axis=0)[1:]
        result[name] = np.concatenate([padded(array, sizes, array.flat[0]) for array in arrays]).tolist()
    return result


def answers(served, *requests):
    """The answer to the merged requests, once each part of it is known to be that request's answer alone."""
    together, alone = served(merged(requests)), [served(request) for request in requests]
    for key, found in together.items():
        blank = b"" if found.dtype == tf.string else 0
        parts = [padded(each[key].numpy(), found.shape[1:], blank) for each in alone]
        assert plain(found) == np.concatenate(parts).tolist(), key
    return plain(together)


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    schema = tg.Schema({"x": tg.Feature("int64", (None, None), optional=True)}, ["x"])
    return Served(tmp_path_factory.mktemp("nested"), tg.Pipeline(tg.Pad(lengths=True)).compile(schema))


@pytest.fixture(scope="module")
def optional(tmp_path_factory):
    prep = compiled(tg.Cast("box", "uint8"), score=MAYBE, box=tg.Feature("int64", (3, 2), optional=True))
    return Served(tmp_path_factory.mktemp("optional"), prep)


def test_the_batcher_corrupts_a_mask_and_not_lengths(nested):
    data = [{"x": [[[7, 8]]]}, {"x": [[[1, 2, 3], [4, 5, 6]]]}]
    masks = [{"x_mask": [[[True] * 2]]}, {"x_mask": [[[True] * 3] * 2]}]
    lengths = [{"x_length": [1], "x_length_1": [[2]]}, {"x_length": [2], "x_length_1": [[3, 3]]}]
    masked = plain(nested(merged(data) | merged(masks), "serve_tensors"))
    assert (masked["x"][0], np.sum(masked["x_mask"][0])) == ([[7, 8, 7], [7, 7, 7]], 6)
    counted = answers(nested, data[0] | lengths[0], data[1] | lengths[1])
    assert (counted["x"][0], np.sum(counted["x_mask"][0])) == ([[7, 8, 0], [0, 0, 0]], 2)


def test_empty_steps_are_kept_and_lengths_past_a_length_are_not_read(nested):
    request = {
        "x": np.arange(24).reshape(4, 3, 2).tolist(),
        "x_length": [2, 0, 3, 1],
        "x_length_1": [[1, 0, 99], [-5, 99, 1], [0, 2, 0], [0, 2, 2]],
    }
    records = [example(lists={"x": steps}) for steps in ([[0], []], [], [[], [14, 15], []], [[]])]
    answer = plain(nested(request))
    assert answer == plain(nested({"examples": records}, "serving_default"))
    assert answer["x_length"] == [2, 0, 3, 1]


def test_no_rows_and_no_width(nested):
    for rows in (0, 2):
        request = {"x": np.zeros([rows, 0, 0]), "x_length": [0] * rows, "x_length_1": np.zeros([rows, 0])}
        assert plain(nested(request))["x_length"] == [0] * rows


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x_length": [3]}, r"`x_length` holds 3, but `x` has the shape \[1 2 3\]. Send lengths from 0 to 2"),
        ({"x_length": [-1]}, "`x_length` holds -1"),
        ({"x_length_1": [[1, 4]]}, "`x_length_1` holds 4.* from 0 to 3"),
        ({"x_length_1": [[-2, 1]]}, "`x_length_1` holds -2"),
        ({"x_length": [2, 2]}, r"`x_length` has the shape \[2\].* Send lengths of the shape \[1\]"),
        ({"x_length_1": [[1]]}, r"`x_length_1` has the shape \[1 1\].* of the shape \[1 2\]"),
    ],
)
def test_wrong_lengths(nested, change, words):
    with pytest.raises(GraphError, match=words):
        nested({"x": [[[1, 2, 3], [4, 5, 6]]], "x_length": [2], "x_length_1": [[3, 3]]} | change)


def test_lists(tmp_path):
    served = Served(tmp_path, compiled(tg.Pad(), x=INTS, points=tg.Feature("int64", (None, 2)), n=INT))
    short = {"x": [[7], [8]], "x_length": [1, 0], "points": [[[1, 2], [3, 4]]] * 2, "points_length": [2, 1]}
    long = {"x": [[1, 2, 3]], "x_length": [3], "points": [[[5, 6]]], "points_length": [1]}
    answer = answers(served, short | {"n": [1, 2]}, long | {"n": [3]})
    assert answer["x"] == [[7, 0, 0], [0, 0, 0], [1, 2, 3]]
    assert answer["points"] == [[[1, 2], [3, 4]], [[1, 2], [0, 0]], [[5, 6], [0, 0]]]


def test_fixed_axes_among_variable_ones(tmp_path):
    features = {"pair": tg.Feature("int64", (2, None)), "deep": tg.Feature("int64", (None, 2, None))}
    served = Served(tmp_path, compiled(tg.Pad(), **features))
    shapes = {name: each.shape.as_list() for name, each in served.specs().items() if "length" in name}
    assert shapes == {"pair_length": [None, 2], "deep_length": [None], "deep_length_1": [None, None, 2]}
    small = {"deep": [[[[1], [2]]]], "deep_length": [1], "deep_length_1": [[[1, 0]]]}
    large = {"deep": [[[[1, 2], [3, 4]]] * 2], "deep_length": [2], "deep_length_1": [[[0, 1], [2, 2]]]}
    answer = answers(
        served,
        small | {"pair": [[[1, 2, 3], [4, 5, 6]]], "pair_length": [[3, 1]]},
        large | {"pair": [[[7], [8]]], "pair_length": [[0, 1]]},
    )
    assert answer["pair"] == [[[1, 2, 3], [4, 0, 0]], [[0, 0, 0], [8, 0, 0]]]
    assert answer["deep"] == [[[[1, 0], [0, 0]], [[0, 0], [0, 0]]], [[[0, 0], [3, 0]], [[1, 2], [3, 4]]]]
    masked = {"deep": [[[[1], [2]]]] * 2, "deep_mask": [[[[True]] * 2]] * 2}
    alike = served(masked | {"pair": [[[1, 2], [3, 4]]] * 2, "pair_length": [1, 2]}, "serve_tensors")
    assert plain(alike["pair"]) == [[[1, 0], [3, 0]], [[1, 2], [3, 4]]]


def test_optional_features(optional):
    box, too_large = [[1, 2], [3, 4], [5, 6]], [[300, 300]] * 3
    answer = answers(
        optional,
        {"score": [0.5, 9.0], "score_length": [1, 0], "box": [too_large, box], "box_length": [0, 3]},
        {"score": [9.0], "score_length": [0], "box": [box], "box_length": [3]},
    )
    assert (answer["score"], answer["score_mask"]) == ([0.5, 0, 0], [True, False, False])
    assert (answer["box"], answer["box_mask"]) == ([[[0, 0]] * 3, box, box], [False, True, True])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"score_length": [2]}, "`score_length` holds 2. Send 1 where `score` is present, and 0 where"),
        ({"score_length": [-1]}, "`score_length` holds -1"),
        ({"box_length": [1]}, "`box_length` holds 1. Send 3 where `box` is present"),
        ({"score_length": [1, 0]}, r"`score_length` has the shape \[2\], but `score` has \[1\]"),
        ({"score": [1.0, 2.0], "score_length": [1, 0]}, "Give each one row for each record"),
    ],
)
def test_wrong_lengths_of_optional_features(optional, change, words):
    with pytest.raises(GraphError, match=words):
        optional({"score": [0.5], "score_length": [1], "box": [[[1, 2]] * 3], "box_length": [3]} | change)


def test_strings_past_a_length_are_not_decoded(tmp_path):
    decode = tg.Decode(["x", "one"], "raw", dtype="uint8", shape=(2,))
    features = {"x": tg.Feature("string", (None, None)), "one": tg.Feature("string", optional=True)}
    served = Served(tmp_path, compiled(decode, tg.Pad("x"), **features))
    junk = {"x": [[[b"junk"], [b"\1\2"]]], "x_length": [2], "x_length_1": [[0, 1]]}
    junk |= {"one": [b"junk"], "one_length": [0]}
    wide = {"x": [[[b"\3\4", b"\5\6"]] * 3], "x_length": [1], "x_length_1": [[2, 9, 9]]}
    answer = answers(served, junk, wide | {"one": [b"\7\7"], "one_length": [1]})
    assert answer["x"] == [[[[0, 0], [0, 0]], [[1, 2], [0, 0]]], [[[3, 4], [5, 6]], [[0, 0], [0, 0]]]]
    assert answer["one"] == [[0, 0], [7, 7]]
    with pytest.raises(GraphError, match="Correct the Decode"):
        served(junk | {"x_length_1": [[1, 1]]})


def test_a_filter_and_a_pack(tmp_path):
    steps = tg.Filter(tg.ByKeyValue("score", 1.0)), tg.Select("x"), tg.Pack("x", 3)
    answer = answers(
        Served(tmp_path, compiled(*steps, x=INTS, score=MAYBE)),
        {"x": [[7], [8]], "x_length": [1, 1], "score": [1.0, 1.0], "score_length": [1, 0]},
        {"x": [[1, 2, 3, 4]] * 2, "x_length": [4, 2], "score": [2.0, 1.0], "score_length": [1, 1]},
    )
    assert answer["keep"] == [True, False, False, True]
    assert answer["x"] == [[7, 0, 0], [0, 0, 0], [0, 0, 0], [1, 2, 0]]


def test_a_model_and_a_table(tmp_path):
    scale = tf.Variable(2, dtype=tf.int64)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.arange(9), np.arange(9) * 10), 0)
    lookup = tg.Map(lambda batch: {"x": tf.ragged.map_flat_values(table.lookup, batch["x"])}, track=[table])
    prep = compiled(lookup, tg.Pad("x"), x=NESTED, label=INT)
    served = Served(tmp_path, prep, model=lambda batch: scale * tf.reduce_sum(batch["x"], [1, 2]))
    requests = (
        {"x": [[[7, 8]]], "x_length": [1], "x_length_1": [[2]]},
        {"x": [[[1, 2, 3], [4, 5, 6]]], "x_length": [2], "x_length_1": [[3, 1]]},
    )
    assert answers(served, *requests) == {"output": [300, 200]}
    # Serving loads in graph mode.
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path)).signature_def[
            "serve_lengths"
        ]
        feeds = {signature.inputs[name].name: each for name, each in merged(requests).items()}
        assert session.run(signature.outputs["output"].name, feeds).tolist() == [300, 200]


def test_names_that_clash_or_that_tensorflow_rejects(tmp_path):
    served = Served(tmp_path, compiled(tg.Pad("x"), **{"x": NESTED, "x_length_1": INT, "a b": MAYBE}))
    inner, odd, odd_length = "x__length_1_056a3270", "a_b_c8687a08", "a_b_length_84181b62"
    request = {"x": [[[1, 2]]], "x_length": [1], inner: [[1]], "x_length_1": [9], odd: [0.5], odd_length: [1]}
    answer = plain(served(request))
    assert (answer["x"], answer["x_length_1"], answer["a b"]) == ([[[1]]], [9], [0.5])
    with pytest.raises(GraphError, match=f"`{inner}` holds 3"):
        served(request | {inner: [[3]]})
