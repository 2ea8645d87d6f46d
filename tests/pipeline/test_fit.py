"""`Pipeline.fit`, and what the fitted steps learn."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfgraph as tg
from tests.support import (
    SHARED,
    compiled,
    example,
    needs_shared,
    plain,
    read_all,
    records_of,
    refusal,
    rows,
    write,
)
from tfgraph.accumulators.quantiles import Quantiles
from tfgraph.dataset import service
from tfgraph.sources import blocks


def fit(*steps, **columns):
    return tg.Pipeline(*steps).fit(tg.read(columns))


def made(prep, **batch):
    return plain(prep(batch))["x"]


def test_ties_do_not_depend_on_the_order_or_the_shards(tmp_path):
    for order in sorted(set(itertools.permutations([b"c", b"b", b"a", b"a"])))[::2]:
        source = tg.read([write(tmp_path / "a", rows(*order[:1])), write(tmp_path / "b", rows(*order[1:]))])
        assert tg.Pipeline(tg.Vocabulary("x", top_k=2)).fit(source).vocabulary("x") == ["a", "b"]


def test_odd_values_have_ids_of_their_own_everywhere(tmp_path):
    values = [b"", b"a\nb", b"a", b"a\r"]
    source = tg.read(write(tmp_path / "a", rows(*values)))
    prep, records = tg.Pipeline(tg.Vocabulary("x")).fit(source), tf.constant(rows(*values, b"new"))
    prep.save(tmp_path / "saved")
    tg.load(tmp_path / "saved").export(tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served").signatures["serving_default"]
    for found in prep(records)["x"], prep.graph_function(records), served(examples=records)["x"]:
        assert plain(found) == [1, 3, 2, 4, 5]
    assert prep.num_ids("x") == 6


def test_the_layout_of_the_ids():
    prep = fit(tg.Vocabulary("x", min_count=2, reserved=2, oov_buckets=3), x=[[9, 9, -1], [-1, 5], [9], None])
    assert prep.vocabulary("x") == [9, -1] and prep.num_ids("x") == 7
    known, unknown = made(prep, x=[[9, -1], list(range(10, 50))])
    assert known == [2, 3] and set(unknown) == {4, 5, 6}


def test_without_buckets_an_unknown_value_is_an_error_and_an_absent_one_is_not():
    prep = fit(tg.Vocabulary("x", reserved=0, oov_buckets=0), x=["b", None, "a"])
    assert plain(prep({"x": ["b", None]})) == {"x": [1, 0], "x_mask": [True, False]}
    message = refusal(lambda: list(prep.dataset(tg.read({"x": ["a", "zz"]}), batch_size=2)))
    assert "row 1: `x` holds" in message and "zz" in message and "oov_buckets=1" in message


def test_values_whose_hashes_collide(monkeypatch):
    monkeypatch.setattr("tfgraph.columns.search._number_of", lambda values: tf.strings.length(values))
    prep = compiled(tg.Vocabulary("x", values=["b", "aa", "c", "a"]), x=tg.Feature("string"))
    assert made(prep, x=["a", "b", "c", "aa", "d", "bbb"]) == [4, 1, 3, 2, 5, 5]


def test_a_shared_vocabulary_and_facts_that_follow_a_name():
    steps = tg.Vocabulary(["a", "b"], shared=True), tg.Rename({"a": "x"}), tg.Copy({"x": "y"}), tg.Pad("b")
    prep = fit(*steps, a=["p", "q"], b=[["q", "r"], []])
    assert [prep.vocabulary(key) for key in "xyb"] == [["q", "p", "r"]] * 3
    assert "`a` has no vocabulary" in refusal(lambda: prep.vocabulary("a"))
    assert (
        "x: int64  (3 values" not in prep.explain()
        and "b: int64[?]  (3 values: `q`, `p`, `r`)" in prep.explain()
    )


def test_values_from_a_file(tmp_path):
    (path := tmp_path / "values.txt").write_bytes("\ufeff7\r\n-2\r\n".encode())
    step = tg.Vocabulary("x", values=path)
    path.write_text("a\n\nb\n")
    assert made(compiled(step, x=tg.Feature("int32")), x=[-2, 7]) == [2, 1]
    assert compiled(step, x=tg.Feature("string")).vocabulary("x") == ["7", "-2"]
    assert "line 2: it is blank" in refusal(lambda: tg.Vocabulary("x", values=path))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.1] * 777, [0] * 777),
        ([10000, 10001, 10002], [-1.2247, 0, 1.2247]),
        ([1e9 + 1, 1e9 + 2, 1e9 + 3], [-1.2247, 0, 1.2247]),
        ([None, 4, 6], [0, -1, 1]),
        ([math.nan, 4, 6, math.inf], [math.nan, -1, 1, math.inf]),
    ],
)
def test_standardizing(values, expected, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 100 if len(values) > 9 else 2)
    source = tg.read({"x": values})
    (batch,) = tg.Pipeline(tg.Standardize("x")).fit(source).dataset(source, batch_size=999)
    np.testing.assert_allclose(batch["x"], expected, rtol=1e-4)
    assert batch["x"].dtype == tf.float32 and ("x_mask" in batch) == (None in values)


def test_channels_lists_and_half_given_statistics():
    frames = [np.array([[0, 10], [2, 30]], np.uint8), np.zeros((0, 2), np.uint8)]
    assert fit(tg.Standardize("x"), x=frames).statistics("x") == {"mean": [1, 20], "stddev": [1, 10]}
    assert fit(tg.Standardize("x", mean=0), x=[[1], [3, 1, 3]]).statistics("x") == {"mean": 0, "stddev": 1}


@pytest.mark.parametrize("padding", [tg.Pad("x", pad_value=99), tg.Pack("x", 4, pad_value=99)])
def test_nothing_is_learnt_from_padding(padding):
    prep = fit(padding, tg.Map(lambda batch: {"x": batch["x"] * 2}), tg.Standardize("x"), x=[[1], [3, 1, 3]])
    assert prep.statistics("x") == {"mean": 4, "stddev": 2}
    assert sorted(np.ravel(made(prep, x=[[1], [3, 3]])))[:2] == [-1, 0]


def test_rescaling():
    assert made(fit(tg.Rescale("x"), x=[7, 7]), x=[7, 8]) == [0, 1]
    assert fit(tg.Rescale("x"), x=[[5.0, math.nan], [-math.inf, 2]]).statistics("x") == {"min": 2, "max": 5}


@pytest.mark.parametrize(
    ("values", "more", "expected"),
    [
        (list(range(1, 9)), [-99, 99], [0, 0, 1, 1, 2, 2, 3, 3, 0, 3]),
        ([2, 2, 2, 9, 9, 9, 9], [], [0, 0, 0, 1, 1, 1, 1]),
        ([5, 5], [6], [0, 0, 0]),
        ([2**60 + n for n in range(4)], [], [0, 1, 2, 3]),
    ],
)
def test_quantiles(values, more, expected):
    prep = fit(tg.Bucketize("x", 4), x=values)
    assert made(prep, x=values + more) == expected and prep.num_ids("x") == max(expected) + 1


def test_given_edges_and_nan():
    prep = compiled(tg.Bucketize("x", [0.7, 2]), x=tg.Feature("float32"))
    assert made(prep, x=[0.6, 0.7, 2, math.inf]) == [0, 1, 2, 2]
    assert "Put a Fill before" in refusal(lambda: prep({"x": [math.nan]}))


@pytest.mark.parametrize("arrange", [np.sort, lambda each: each, lambda each: np.round(each, 2) + 1.7e9])
def test_the_ranks_of_many_values_are_close_and_take_little_memory(arrange):
    values = arrange(np.random.default_rng(0).lognormal(0, 3, 600_000))
    halves = Quantiles(20, 2**12), Quantiles(20, 2**12)
    for number, block in enumerate(np.split(values, 200)):
        halves[number >= 70].add(*np.unique(block, return_counts=True))
    halves[0].merge(halves[1])
    ranks, ordered = halves[0].ranks(), np.sort(values)
    assert len(ranks.values) < 50_000 and ranks.weights.sum() == len(values)
    assert np.abs(
        np.searchsorted(ordered, ranks.values, "right") - ranks.weights.cumsum()
    ).max() < 0.003 * len(values)


def test_steps_share_a_pass_and_see_the_data_as_earlier_steps_leave_it():
    counts = []
    prep = tg.Pipeline(
        tg.Map(lambda batch: {"x": batch["x"] + 100}, training_only=True),
        tg.Standardize("x"),
        tg.Filter(tg.ByPredicate("n", lambda n: n > 0)),
        tg.Vocabulary("word"),
        tg.Rescale("n"),
        tg.Bucketize("x", 2),
    ).fit(tg.read({"x": [0, 0, 4, 4], "n": [0, 1, 2, 3], "word": list("abcc")}), progress=counts.append)
    assert sum(counts) == 2 * 4
    assert prep.vocabulary("word") == ["c", "b"] and prep.statistics("n") == {"min": 1, "max": 3}
    assert prep.statistics("x") == {"mean": 2, "stddev": 2, "edges": [1]}


def test_a_filter_on_a_fitted_feature_delays_what_follows():
    steps = tg.Standardize("x"), tg.Filter(tg.ByPredicate("x", lambda x: x > 0)), tg.Vocabulary("word")
    assert fit(*steps, x=[1, 2, 6], word=list("abc")).vocabulary("word") == ["c"]


def test_only_the_first_records_and_a_pipeline_that_stays_unfitted():
    pipeline, source = tg.Pipeline(tg.Rescale("x")), tg.read({"x": range(9000)})
    assert pipeline.fit(source, records=10).statistics("x")["max"] == 9
    assert pipeline.fit(source).statistics("x")["max"] == 8999
    assert "Call pipeline.fit(source)" in refusal(lambda: pipeline.compile(source.schema))


def test_a_cache_follows_what_was_learnt(tmp_path):
    source = tg.read({"x": ["a", "b"]})
    for seen, expected in (["a", "b"], [1, 2]), (["b", "c"], [3, 1]):
        (batch,) = fit(tg.Vocabulary("x"), x=seen).dataset(source, batch_size=2, cache=tmp_path)
        assert plain(batch["x"]) == expected


@pytest.mark.parametrize("cache", [None, True])
def test_a_monitor_shows_unknown_values_and_filtered_records(tmp_path, cache):
    source = tg.read({"n": range(8), "x": [["a", "z"], None, ["a"], ["a", "a"]] * 2})
    filters = [tg.Filter(tg.ByPredicate("n", lambda n, end=end: n < end)) for end in (6, 4)]
    with tg.Monitor(tmp_path) as monitor:
        read_all(source, *filters, tg.Vocabulary("x", values=["a"]), monitor=monitor, cache=cache)
    events = EventAccumulator(str(tmp_path)).Reload()
    found = {tag: events.Scalars(tag)[0].value for tag in events.Tags()["scalars"]}
    assert found == pytest.approx({"x/unknown_fraction": 0.2, "records/filtered_fraction": 0.5})


def test_fill_lets_a_record_lack_a_required_feature(tmp_path):
    prep = compiled(
        tg.Fill(["x", "pair"], {"x": -1, "pair": [7, 8]}),
        x=tg.Feature("float32"),
        pair=tg.Feature("int64", (2,)),
    )
    records, expected = [example(x=2.0, pair=[1, 2]), example(x=math.nan), example()], {"x": [2, -1, -1]}
    expected["pair"] = [[1, 2], [7, 8], [7, 8]]
    (batch,) = prep.dataset(tg.read(write(tmp_path / "a", records), sample=1), batch_size=3)
    prep.export(tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served").signatures
    assert (
        plain(batch) == plain(prep(records)) == plain(served["serving_default"](examples=records)) == expected
    )
    assert plain(served["serve_tensors"](x=[math.nan], pair=tf.constant([[1, 2]], tf.int64)))["x"] == [-1]
    assert plain(prep({"x": [None]})) == {"x": [-1], "pair": [[7, 8]]}


def test_hashes_stay_and_crosses_tell_their_parts_apart():
    prep = compiled(tg.Hash(["x", "n"], 1000), x=tg.Feature("string"), n=tg.Feature("int64"))
    assert plain(prep({"x": ["Hello", "7"], "n": [7, -1]})) == {
        "x": [152, 89],
        "n": [89, 431],
    }
    prep = compiled(
        tg.Hash(["a", "b"], 10**9, into="x"), a=tg.Feature("string"), b=tg.Feature("string", (None,))
    )
    first, second, third = made(prep, a=["ab", "a", "ab"], b=[["c", "d"], ["bc"], ["d"]])
    assert len({*first, *second}) == 3 and third == first[1:] and prep.num_ids("x") == 10**9 + 1
    prep = compiled(tg.Hash(["a", "b"], 9, into="x"), **dict.fromkeys("ab", tg.Feature("int64", (None,))))
    assert "`a`, `b` differ in length" in refusal(lambda: prep({"a": [[1], [2]], "b": [[1, 2], []]}))


@pytest.mark.parametrize(
    ("step", "values", "message"),
    [
        (lambda: tg.Vocabulary("x"), [None], "Step 1, Vocabulary('x'): `x` has no values to learn from"),
        (lambda: tg.Standardize("x"), [math.nan], "`x` has no values to learn from"),
        (lambda: tg.Standardize("x"), [1e300, -1e300], "spread overflows"),
        (lambda: tg.Vocabulary("x"), [0.5], "Put a Bucketize before it"),
        (lambda: tg.Vocabulary("x", min_count=5), ["a", "a"], "Lower min_count to 2"),
        (lambda: tg.Vocabulary("X"), ["a"], "Step 1, Vocabulary('X'): "),
        (lambda: tg.Rescale("x"), ["a"], "holds strings"),
        (lambda: tg.Vocabulary("x", values=["a", "a"]), ["a"], "more than once"),
        (lambda: tg.Vocabulary("x", values=[1]), ["a"], "cannot hold the values [1]"),
        (lambda: tg.Vocabulary("x", values=["a"], top_k=1), ["a"], "leave them out"),
        (lambda: tg.Standardize("x", mean=[1, 2], stddev=1), [1], "mean= has 2 numbers"),
        (lambda: tg.Standardize("x", stddev=-1), [1], "0 or more"),
        (lambda: tg.Bucketize("x", [2, 1]), [1], "increasing order"),
        (lambda: tg.Fill("x", 0.5), [1], "cannot hold the value 0.5"),
        (lambda: tg.Copy({"x": "x"}), [1], "`x` is taken"),
    ],
)
def test_mistakes(step, values, message):
    assert message in refusal(lambda: fit(step(), x=values))


@pytest.mark.parametrize("values", [list(range(101)), ["a" * 20_000]])
def test_too_many_distinct_values(values):
    pipeline, limits = tg.Pipeline(tg.Vocabulary("x", top_k=1)), tg.Limits(distinct_values=100)
    message = refusal(lambda: pipeline.fit(tg.read({"x": values}), limits=limits))
    assert "`x` has a number of distinct values over the limit of 100" in message and "use Hash" in message


@pytest.mark.parametrize("lost", [None, 0, 2, -1])
def test_blocks_from_a_service_each_count_once_even_if_one_is_lost(tmp_path, monkeypatch, lost):
    """tests/dataset/service_checks.py has real workers."""

    def distribute(_, dataset):
        # The last file comes first.
        elements = sorted(dataset, key=lambda each: -(max(int(each[1][0]), ~int(each[1][0])) % 2**62 >> 40))
        if lost is not None:
            del elements[lost]
        return tf.data.Dataset.from_generator(lambda: elements, output_signature=dataset.element_spec)

    monkeypatch.setattr(service, "distribute", distribute)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 16)
    values = np.random.default_rng(0).normal(size=90).astype(np.float32).tolist()
    parts = rows(*values[:50]), [], [*rows(*values[50:70]), b"\xff", *rows(*values[70:])]
    source = tg.read([write(tmp_path / f"{n}", each) for n, each in enumerate(parts)], on_error="skip")
    pipeline = tg.Pipeline(tg.Standardize("x"))
    found = pipeline.fit(source, service="stand-in").statistics("x")
    assert found == pytest.approx({"mean": np.mean(values), "stddev": np.std(values)}, rel=1e-12)


@needs_shared
@pytest.mark.parametrize("name", ["data/adult", "tables/taxi.parquet"])
def test_real_tables_against_numpy(name):
    source = tg.read(SHARED / name)
    records = records_of(source)
    columns = {key: [each[key] for each in records if each[key] is not None] for key in source.schema}
    words = [key for key, each in source.schema.items() if each.dtype == tf.string]
    numbers = [key for key in columns if key not in words and columns[key]]
    copies = [tg.Copy({key: key + ending for key in numbers}) for ending in ("_r", "_q")]
    steps = (
        tg.Vocabulary(words),
        tg.Standardize(numbers),
        tg.Rescale(tg.BySuffix("_r")),
        tg.Bucketize(tg.BySuffix("_q"), 10),
    )
    prep = tg.Pipeline(*copies, *steps).fit(source)
    for key in words:
        counts = Counter(columns[key])
        assert prep.vocabulary(key) == sorted(counts, key=lambda each: (-counts[each], each.encode()))
    for key in numbers:
        values = np.sort(columns[key])
        assert prep.statistics(key) == pytest.approx(
            {"mean": values.mean(), "stddev": values.std()}, rel=1e-10
        )
        assert prep.statistics(key + "_r") == {"min": values[0], "max": values[-1]}
        below = np.searchsorted(values, values)
        edges = {values[below * 10 >= k * len(values)].min(initial=values[-1]) for k in range(1, 10)}
        assert prep.statistics(key + "_q") == {"edges": sorted(edges - {values[0]})}


def test_a_fill_widens_the_ids():
    prep = fit(tg.Bucketize("x", 2), tg.Fill("x", 2), x=[1, None, 3, 4])
    assert made(prep, x=[None]) == [2] and prep.num_ids("x") == 3


@pytest.mark.parametrize("number", [300, -1])
def test_a_list_does_not_wrap_around(number):
    prep = fit(tg.Rescale("x"), x=np.uint8([1, 2]))
    assert f"holds {number}, which does not fit uint8" in refusal(lambda: prep({"x": [1, number]}))


def test_files_of_values_that_may_not_be_as_meant(tmp_path):
    (tmp_path / "words").write_text("a\nb \n")
    assert "line 2: it ends in white space" in refusal(lambda: tg.Vocabulary("x", values=tmp_path / "words"))
    (tmp_path / "words").write_text("")
    assert "is empty" in refusal(lambda: tg.Vocabulary("x", values=tmp_path / "words"))
    (tmp_path / "words").write_text("a\nb\n", "utf-16")
    assert "Save it as UTF-8" in refusal(lambda: tg.Vocabulary("x", values=tmp_path / "words"))
