"""Fails when a private TensorFlow API moves or changes."""

import re

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import ROOT, compiled, run_python
from tfgraph import private_tf
from tfgraph.dataset.batch_dataset import Transformed
from tfgraph.graph.calling import Function


def test_they_are_all_in_one_module():
    private = re.compile(r"tensorflow\.(python|core)|__internal__")
    assert [path.name for path in (ROOT / "tfgraph").rglob("*.py") if private.search(path.read_text())] == [
        "private_tf.py"
    ]


def test_the_registries():
    assert [arg.name for arg in private_tf.op_def("AddV2").input_arg] == ["x", "y"]
    assert private_tf.op_def("NoSuchOp") is None
    assert {kernel.device_type for kernel in private_tf.kernel_defs("StringJoin")} == {"CPU"}
    assert private_tf.kernel_defs("StringJoin")[0] in private_tf.all_kernel_defs()
    if tf.test.is_built_with_cuda():
        assert {kernel.device_type for kernel in private_tf.kernel_defs("ExperimentalMapDataset")} == {"GPU"}


def test_the_map_that_stays_on_the_gpu():
    def make():
        counter, numbers = private_tf.new_counter("CPU:0"), tf.data.Dataset.range(1)
        return private_tf.GpuMap(lambda n: n + 1, numbers.element_spec, counter)(numbers, counter)

    traced = tf.function(make).get_concrete_function()
    assert "ExperimentalMapDataset" in {op.type for op in traced.graph.get_operations()}


def test_int32_results_leave_the_gpu_s_function_directly():
    function, spec = private_tf.trace_for_gpu(lambda n: tf.cast(n, tf.int32), tf.TensorSpec([None], tf.int64))
    assert list(function.function_def.ret.values()) == ["Cast:y:0"] and spec.dtype == tf.int32
    assert function.function_def.attr["experimental_ints_on_device"].b


def test_a_function_leaves_one_thread_for_control_flow():
    for fn, expected in (
        (lambda n: [n * 2], True),
        (lambda n: [tf.cond(n > 0, lambda: n * 2, lambda: n)], False),
    ):
        traced = private_tf.trace(fn, [tf.TensorSpec([], tf.int64)])
        assert traced.runs_on_one_thread is expected
        assert list(map(int, private_tf.call(traced, [3], [tf.int64]))) == [6]


def test_the_iterator_that_refuses_checkpoints(tmp_path):
    numbers = tf.data.Dataset.range(3)
    iterator = private_tf.unsaveable_iterator(numbers, "Not this one.")
    with pytest.raises(tf.errors.FailedPreconditionError, match="^Not this one.$"):
        tf.train.Checkpoint(numbers=iterator).write(tmp_path / "state")
    assert [int(each) for each in iterator] == [0, 1, 2]
    tf.train.Checkpoint(numbers=iter(numbers)).write(tmp_path / "state")


def test_the_quick_iterator_gives_what_the_stock_one_does():
    dense = tf.data.Dataset.range(2).map(lambda n: ({"b": n, "a": tf.range(n)}, (n + 1, tf.cast(n, tf.bool))))
    for dataset in (dense, dense.map(lambda x, _: x["b"]), dense.ragged_batch(2)):
        quick = Transformed(dataset)
        assert repr(list(quick)) == repr(list(dataset))
        first = tf.function(lambda iterator: next(iterator))
        assert repr(first(iter(quick))) == repr(first(iter(dataset)))


def test_an_op_is_added_by_its_name():
    assert tf.function(lambda: private_tf.add_op("Unique", x=[5, 5, 7])[1])().numpy().tolist() == [0, 0, 1]


def test_autograph_inside_code_without_it():
    def sign(n):
        if n < 0:
            return -1
        return 1

    assert tf.function(lambda n: private_tf.with_autograph(sign)(n), autograph=False)(tf.constant(-3)) == -1


def test_a_process_ends_although_an_iterator_is_still_calling_python():
    script = """
import time
import tfgraph as tg
from tfgraph.sources.tables import reader

good = reader.conformed
reader.conformed = lambda *given: time.sleep(0.5) or good(*given)
source = tg.read({"x": range(100_000)})
batches = iter(tg.Pipeline().compile(source.schema).dataset(source, batch_size=4096).take(20))
print(next(batches)["x"].shape)
"""
    assert run_python("-c", script, timeout=60).stdout == "(4096,)\n"


def test_only_a_graph_with_a_user_s_code_is_optimized():
    """Otherwise a per-record map would compute its constants, such as a matrix of mel filters, for each record."""
    prep = compiled(tg.Map(lambda record: {"x": record["x"] + 1}, per_record=True), x=tg.Feature("int64"))
    specs = [tf.TensorSpec([None], tf.int64)]
    mapped = Function(lambda x: prep({"x": x})["x"], specs)
    looping = Function(lambda x: tf.map_fn(lambda each: each + 1, x), specs)
    assert mapped.traced.is_optimized and not looping.traced.is_optimized
    assert mapped([1, 2])[0].numpy().tolist() == [2, 3]
