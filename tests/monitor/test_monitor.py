import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfgraph as tg
from tests.support import INT, INTS, compiled, example, rows, run_python, write

FLOATS = tg.Feature("float64", (None,))


def events(logdir):
    return EventAccumulator(str(logdir), {"histograms": 0, "scalars": 0}).Reload()


def scalars(logdir, tag):
    return [each.value for each in events(logdir).Scalars(tag)]


def observed(values, logdir, dtype="float64", **options):
    with tg.Monitor(logdir) as monitor:
        compiled(tg.Histogram("x", **options), x=tg.Feature(dtype, (None,))).monitored(monitor)(
            {"x": np.array([values], dtype)}
        )
    return monitor.histograms()["x/values"]


@settings(max_examples=40)
@given(
    st.lists(st.floats(-1e25, 1e25, allow_subnormal=False), min_size=1)
    | st.lists(st.integers(0, 2**18 - 1), min_size=1)
    | st.lists(st.integers(-(2**40), 2**40), min_size=1)
)
def test_agrees_with_tensorflow_s_op(tmp_path_factory, values):
    array = np.array(values)
    theirs = (
        tf.compat.v1.Summary.FromString(
            tf.raw_ops.HistogramSummary(tag="x", values=array.astype(float)).numpy()
        )
        .value[0]
        .histo
    )
    halves = (
        tg.HistogramBuilder()
        .add(array[::2])
        .merge(tg.HistogramBuilder.from_proto(tg.HistogramBuilder().add(array[1::2]).build()))
    )
    for ours in (halves.build(), observed(values, tmp_path_factory.mktemp("logs"), array.dtype.name)):
        assert (ours.bucket_limit, ours.bucket, ours.min, ours.max, ours.num) == (
            theirs.bucket_limit,
            theirs.bucket,
            theirs.min,
            theirs.max,
            theirs.num,
        )
        assert ours.sum_squares == pytest.approx(theirs.sum_squares, rel=1e-12)


def test_a_parallel_map_never_counts_padding(tmp_path):
    prep = compiled(tg.Pad("x", tg.FixedLength(4)), tg.Histogram("x"))
    with tg.Monitor(tmp_path) as monitor:
        list(
            tf.data.Dataset.from_tensor_slices(rows([1, 2], [3]))
            .batch(1)
            .map(prep.monitored(monitor), num_parallel_calls=4)
        )
    (written,) = events(tmp_path).Histograms("x/values")
    assert (written.step, written.histogram_value.num, written.histogram_value.sum) == (2, 3, 6)
    assert scalars(tmp_path, "x/padding_fraction") == [5 / 8]


def test_non_finite_and_huge_values(tmp_path):
    found = observed([1, 2, np.nan, np.inf, -np.inf], tmp_path / "a")
    assert (found.num, found.sum, scalars(tmp_path / "a", "x/non_finite")) == (2, 3, [3])
    assert observed([np.nan], tmp_path / "b").num == observed([], tmp_path / "c").num == 0
    assert observed([np.finfo(float).max] * 2, tmp_path / "d").num == 2


def test_own_limits(tmp_path):
    found = observed([0, 1, 5, 99], tmp_path, "int64", limits=[1, 10])
    assert (list(found.bucket), list(found.bucket_limit)) == ([1, 2, 1], [1, 10, np.finfo(float).max])


def test_sixteen_million_values(tmp_path):
    """A tensor of values by buckets would need 200 GB."""
    assert observed(np.ones(2**24, "float32"), tmp_path, "float32").num == 2**24


@pytest.mark.parametrize("device", [None, "defer"])
@pytest.mark.parametrize(
    "last",
    [tg.Pad("x", tg.FixedLength(3)), tg.Pad("x"), tg.Pad("x", tg.Buckets([2, 3])), tg.Pack("x", 3)],
    ids=repr,
)
def test_counts_are_exact_at_each_point(tmp_path, last, device):
    steps = [
        *(
            tg.Histogram("x", of="lengths"),
            tg.Filter(tg.ByKeyValue("n", 0)),
            tg.Select("x"),
            tg.Truncate("x", 3),
            tg.Histogram("x"),
            last,
        ),
        *([tg.Map(lambda batch: {"y": batch["x"] + 10}), tg.Histogram("y")] if device else []),
    ]
    source = tg.read(write(tmp_path / "a", [example(x=[2] * (n % 6), n=n % 2) for n in range(60)]))
    with tg.Monitor(tmp_path / "logs", every=1000) as monitor:
        batches = list(
            compiled(*steps, x=INTS, n=INT).dataset(
                source, batch_size=4, epochs=2, monitor=monitor, device=device
            )
        )
    totals = {tag: (each.num, each.sum) for tag, each in monitor.histograms().items()}
    assert totals == {"x/lengths": (120, 300), "x/values": (100, 200)} | (
        {"y/values": (100, 1200)} if device else {}
    )
    assert [scalars(tmp_path / "logs", f"x/lengths_p{percent}") for percent in (50, 99)] == [[2], [5]]
    assert scalars(tmp_path / "logs", "x/truncated_fraction") == pytest.approx([1 / 3])
    assert [each.step for each in events(tmp_path / "logs").Histograms("x/values")] == [len(batches)]
    if not device:
        real = 100 / sum(batch["x"].numpy().size for batch in batches)
        assert scalars(tmp_path / "logs", "x/padding_fraction") == pytest.approx([1 - real])


@pytest.mark.parametrize("limits", [None, [-1, 2.5, 100]])
def test_percentiles_of_lengths_are_true_in_each_window(tmp_path, limits):
    rng = np.random.default_rng(0)
    windows = [rng.integers(0, most, 200) for most in (1, 40, 2049, 9000)]
    prep = compiled(tg.Histogram("x", of="lengths", limits=limits), tg.Histogram("x"))
    with tg.Monitor(tmp_path, every=1) as monitor:
        for each in windows:
            prep.monitored(monitor)({"x": tf.RaggedTensor.from_row_lengths(np.ones(each.sum(), int), each)})
    for percent in 50, 95, 99:
        *exact, close = (np.percentile(each, percent, method="inverted_cdf") for each in windows)
        *written, last = scalars(tmp_path, f"x/lengths_p{percent}")
        assert written == exact and close <= last <= close * (1 + 1 / 64) and last.is_integer()
    assert monitor.histograms()["x/lengths"] == tg.HistogramBuilder(limits).add(windows).build()
    assert "x/values_p50" not in events(tmp_path).Tags()["scalars"]


def test_steps_never_go_back(tmp_path):
    source, prep = tg.read(write(tmp_path / "a", rows(1, 2, 3, 4))), compiled(tg.Histogram("x"), x=INT)
    for options in ({"epochs": 2}, {"epochs": 3, "start_batch": 4}):
        with tg.Monitor(tmp_path / "logs", every=2) as monitor:
            list(prep.dataset(source, batch_size=2, monitor=monitor, **options))
    written = events(tmp_path / "logs").Histograms("x/values")
    assert [(each.step, each.histogram_value.sum) for each in written] == [(2, 10), (4, 10), (6, 10)]
    # Within one second, the names of the files would not sort as they were made.
    assert len({each.name.split(".")[3] for each in (tmp_path / "logs").iterdir()}) == 2


def test_the_process_s_exit_writes_the_rest(tmp_path):
    script = (
        "import sys, tfgraph as tg\n"
        "prep = tg.Pipeline(tg.Histogram('x')).compile({'x': tg.Feature('int64')})\n"
        "prep.monitored(tg.Monitor(sys.argv[1]))({'x': [5]})"
    )
    run_python("-c", script, tmp_path)
    assert events(tmp_path).Histograms("x/values")[0].histogram_value.sum == 5


def test_without_a_monitor_a_histogram_adds_no_op():
    def ops(*steps):
        return sorted(
            node.op
            for node in compiled(*steps, tg.Select("x"), x=INTS, n=INT).graph_function.function_def.node_def
        )

    assert ops(tg.Histogram(["x", "n"])) == ops() != ops(tg.Truncate("x", 1))


def test_an_unwritable_folder_fails_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tg.DataError, match="Cannot write to"):
        tg.Monitor(tmp_path / "file/logs")
