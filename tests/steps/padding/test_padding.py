import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, INTS, GraphError, both_forms, compiled, example, plain, rows


def test_left_padding_and_lengths():
    prep = compiled(tg.Pad("x", tg.FixedLength(3), padding_side="left", lengths=True))
    result = both_forms(prep, rows([1, 2, 3], [4], []))
    assert result["x"] == [[1, 2, 3], [0, 0, 4], [0, 0, 0]]
    assert result["x_length"] == [3, 1, 0]


def test_a_real_zero_is_not_padding():
    assert both_forms(compiled(tg.Pad("x", tg.FixedLength(4))), rows([5, 0, 0]))["x_mask"] == [[1, 1, 1, 0]]


@pytest.mark.parametrize(("strategy", "width"), [(tg.FixedLength(2), 2), (tg.DefaultPadding(), 0)])
def test_only_empty_records(strategy, width):
    prep = compiled(tg.Pad("x", strategy, pad_value=7))
    assert both_forms(prep, rows([], []))["x"] == [[7] * width] * 2
    assert both_forms(prep, tf.constant([], tf.string))["x"] == []
    assert prep(tf.constant([], tf.string))["x"].shape == (0, width)


class Doubled(tg.PaddingStrategy):
    def padding_size(self, longest):
        return [2 * tf.reduce_max(longest)] * len(longest)


@pytest.mark.parametrize(
    ("strategy", "widths"),
    [
        (tg.DefaultPadding(), [3, 1]),
        (tg.PaddingLongest([1, 2]), [4, 3]),
        (tg.FixedLength([-1, 5]), [3, 5]),
        (tg.MultipleOf(2), [4, 2]),
        (tg.Buckets([2, 3, 8]), [3, 3]),
        (Doubled(), [6, 6]),
    ],
)
def test_strategies(strategy, widths):
    result = both_forms(compiled(tg.Pad(["b", "a"], strategy), a=INTS, b=INTS), [example(b=[1, 2, 3], a=[4])])
    assert [len(result[key][0]) for key in "ba"] == widths


@pytest.mark.parametrize("strategy", [tg.FixedLength(3), tg.Buckets([2, 3])])
def test_pad_never_truncates(strategy):
    with pytest.raises(GraphError, match="`x`.* 5, .* 3.*Truncate"):
        compiled(tg.Pad("x", strategy))(rows([1, 2, 3, 4, 5]))


@pytest.mark.parametrize("padding_side", ["left", "right"])
@pytest.mark.parametrize(("side", "kept"), [("right", [1, 2, 3]), ("left", [3, 4, 5])])
def test_truncation_sides(side, kept, padding_side):
    prep = compiled(tg.Truncate("x", 3, truncation_side=side), tg.Pad("x", padding_side=padding_side))
    short = [0, 0, 6] if padding_side == "left" else [6, 0, 0]
    assert both_forms(prep, rows([1, 2, 3, 4, 5], [6]))["x"] == [kept, short]


def test_truncation_spares_the_end_token():
    assert both_forms(compiled(tg.Truncate("x", 3, keep=1)), rows([5, 6, 7, 1], [5, 1]))["x"] == [
        [5, 6, 1],
        [5, 1],
    ]


def test_a_wider_pad_does_not_undo_a_cut():
    prep = compiled(tg.Truncate("x", 2), tg.Pad("x", tg.FixedLength(4)))
    assert both_forms(prep, rows([1, 2, 3, 4, 5]))["x"] == [[1, 2, 0, 0]]


def test_slices():
    prep = compiled(tg.Slice("x", "1:3", clamp=True), tg.Pad("x", pad_value=-1))
    assert both_forms(prep, rows([1, 2, 3], [4]))["x"] == [[2, 3], [-1, -1]]
    strict = compiled(tg.Slice("x", np.s_[1:3]))
    assert strict.output_spec["x"] == tf.TensorSpec([None, 2], tf.int64)
    with pytest.raises(GraphError, match="reaches 3.*`x`.* 1.*clamp=True"):
        strict(rows([1, 2, 3], [4]))


def test_slice_hint_on_the_wire():
    hint = tg.SliceHint([0, 50], [100, 300])
    assert hint.to_bytes() == b"\n\x02\x002\x12\x03d\xac\x02"
    assert tg.SliceHint.from_bytes(hint.to_bytes()) == hint


def test_sequence_steps_of_unequal_length():
    schema = tg.Schema({"x": tg.Feature("int64", (None, None))}, sequence_keys=["x"])
    prep = tg.Pipeline(tg.Pad("x", [tg.FixedLength(3), tg.FixedLength(2)], pad_value=-1)).compile(schema)
    result = both_forms(prep, [example(lists={"x": [[4], [5, 6]]})])
    assert result == {"x": [[[4, -1], [5, 6], [-1, -1]]], "x_mask": [[[1, 0], [1, 1], [0, 0]]]}


def test_fills_by_row_and_by_key():
    prep = compiled(
        tg.Pad(strategy=tg.FixedLength(2), pad_value={"x": [8, 9], "s": "-"}),
        x=tg.Feature("int64", (None, 2)),
        s=tg.Feature("string", (None,)),
    )
    result = both_forms(prep, [example(x=[1, 2], s=b"a")])
    assert (result["x"], result["s"], result["x_mask"]) == ([[[1, 2], [8, 9]]], [[b"a", b"-"]], [[1, 0]])


def test_a_fixed_feature_becomes_a_list_when_padded():
    assert both_forms(compiled(tg.Pad("x"), x=INT), rows([1], [2, 3], []))["x"] == [[1, 0], [2, 3], [0, 0]]


def test_static_shapes_reach_the_dataset():
    prep = compiled(tg.Pad("x", tg.FixedLength(4), lengths=True))
    records = tf.data.Dataset.from_tensor_slices(rows([1], [2], [3]))
    assert records.batch(2).map(prep).element_spec == prep.output_spec
    assert prep.dataset(records, batch_size=2, drop_remainder=True).element_spec["x"].shape == (2, 4)
    assert plain(next(iter(records.map(prep))))["x"] == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "values", [[0, 255], [0, 256], [-5, 65_530], [-1, 2**32], [-(2**63), 2**63 - 1], [2**62, 2**62 + 9]]
)
def test_the_narrow_copy_loses_nothing(values):
    assert both_forms(compiled(tg.Pad()), rows(values))["x"] == [values]


def test_the_copy_is_narrow():
    sent = tf.nest.flatten(compiled(tg.Pad()).host(rows(list(range(30_000, 31_000)))))
    assert sum(each.numpy().nbytes for each in sent) < 3100
