"""A cache after steps whose results depend on more than the records."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import column

pytestmark = pytest.mark.filterwarnings("ignore:A step before Cache")


def number_in(text):
    return tf.strings.to_number(text, tf.int64)


def from_a_file(path):
    return lambda: number_in(tf.io.read_file(str(path))), lambda n: path.write_text(str(n))


def from_a_dataset(path):
    def read():
        return number_in(tf.data.TextLineDataset(str(path)).get_single_element())

    return read, lambda n: path.write_text(str(n))


def from_a_checkpoint(path):
    return (
        lambda: tf.reshape(
            tf.raw_ops.RestoreV2(
                prefix=str(path), tensor_names=["n"], shape_and_slices=[""], dtypes=[tf.int64]
            )[0],
            [],
        ),
        lambda n: tf.raw_ops.SaveV2(
            prefix=str(path), tensor_names=["n"], shape_and_slices=[""], tensors=[np.int64(n)]
        ),
    )


def from_python(_):
    state = {}
    return (
        lambda: tf.ensure_shape(tf.numpy_function(lambda: np.int64(state["n"]), [], tf.int64), []),
        lambda n: state.update(n=n),
    )


def from_a_variable(_):
    variable = tf.Variable(0, dtype=tf.int64)
    return variable.read_value, variable.assign


def from_a_keras_variable(_):
    variable = keras.Variable(0, dtype="int64")
    return lambda: variable + 0, variable.assign


def from_a_table(_):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    return lambda: tf.reshape(table.lookup(tf.constant("n")), []), lambda n: table.insert(
        ["n"], np.int64([n])
    )


STATES = (
    from_a_file,
    from_a_dataset,
    from_a_checkpoint,
    from_python,
    from_a_variable,
    from_a_keras_variable,
    from_a_table,
)

# A step that reads a number, and what it makes of 1, 2 and 3 when that is 1, and when it is 2.
USES = {
    "map": (lambda read: tg.Map(lambda batch: {"x": batch["x"] * read()}), [1, 2, 3], [2, 4, 6]),
    "record": (
        lambda read: tg.Map(lambda each: {"x": each["x"] * read()}, per_record=True),
        [1, 2, 3],
        [2, 4, 6],
    ),
    "predicate": (lambda read: tg.Filter(tg.ByPredicate("x", lambda x: x > read())), [2, 3], [3]),
    "filter": (lambda read: tg.Filter(lambda batch: batch["x"] > read()), [2, 3], [3]),
}


def check_follows(step, change, before, after, marked, cache):
    source = tg.read({"x": [1, 2, 3]})
    change(1)
    prep = tg.Pipeline(step, *[tg.Cache()] * marked).compile(source.schema)
    first = prep.dataset(source, batch_size=2, cache=cache)
    assert column(first, "x") == before
    change(2)
    assert column(prep.dataset(source, batch_size=2, cache=cache), "x") == after
    # Only Cache() keeps what was computed from the old state. But TensorFlow reads a fixed path once for each function.
    if marked or change.__qualname__.partition(".")[0] != "from_a_file":
        assert column(first, "x") == (before if marked else after)


@pytest.mark.parametrize("state", STATES)
def test_a_second_dataset_sees_what_a_map_reads(tmp_path, state):
    read, change = state(tmp_path / "n")
    check_follows(USES["map"][0](read), change, *USES["map"][1:], True, True)


@pytest.mark.parametrize(("marked", "temporary"), [(True, False), (False, True)])
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("state", STATES)
def test_every_step_that_reads_state(tmp_path, state, use, marked, temporary):
    read, change = state(tmp_path / "n")
    check_follows(USES[use][0](read), change, *USES[use][1:], marked, temporary or tmp_path / "cache")


@pytest.mark.parametrize("marked", [True, False])
def test_a_python_selection(marked):
    state = {}
    step = tg.Filter(tg.BySampleF(lambda sample: ["x"] * bool(np.all(sample["x"] > state["n"]))))
    check_follows(step, lambda n: state.update(n=n), [2, 3], [3], marked, True)


@pytest.mark.parametrize("state", [from_a_variable, from_a_table])
def test_state_that_can_be_compared_keeps_its_cache(tmp_path, state):
    read, change = state(None)
    source = tg.read({"x": [1, 2, 3]})
    step = USES["map"][0](read)
    prep = tg.Pipeline(step, tg.Cache()).compile(source.schema)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for n in 1, 2, 1:
            change(n)
            assert column(prep.dataset(source, batch_size=2, cache=tmp_path), "x") == [n, 2 * n, 3 * n]
    assert len(list(tmp_path.iterdir())) == 2
