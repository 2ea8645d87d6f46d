"""The tf.data ops of a dataset. They fetch batches from Python, many at a time, and cut them apart.

The functions that do not depend on the steps are traced once in a process, and raw ops need no tracing. So an iterator
can have a chain of its own at little cost.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import no_problem
from tfgraph.dataset.driver import Driver
from tfgraph.dataset.handles import handle_for, object_of
from tfgraph.dataset.iteration import Iteration
from tfgraph.dataset.passes import PEEKED_BATCHES
from tfgraph.errors import DataError, Error
from tfgraph.graph.calling import Function
from tfgraph.graph.traced import no_autograph
from tfgraph.graph_errors import graph_message

_FOR_EVER = 2**62
_NUMBER, _HANDLE = tf.TensorSpec([], tf.int64), tf.TensorSpec([1], tf.int64)
_STATE = tf.TensorSpec([Iteration.STATE_SIZE], tf.int64)

dataset_function = partial(Function, for_tf_data=True)


class Node(NamedTuple):
    """A dataset whose elements are flat."""

    variant: tf.Tensor
    dtypes: Sequence[tf.DType]

    def then(
        self, op: Callable[..., tf.Tensor], dtypes: Sequence[tf.DType] | None = None, **arguments: object
    ) -> "Node":
        return node(op, self.dtypes if dtypes is None else dtypes, input_dataset=self.variant, **arguments)

    def prefetch(self, count: int) -> "Node":
        return self.then(tf.raw_ops.PrefetchDataset, buffer_size=count)

    def map(self, function: Function, *others: tf.Tensor, calls: int = 0) -> "Node":
        """`others` are the function's last arguments. With `calls`, so many run at once."""
        traced = function.traced
        parallel = {"num_parallel_calls": calls, "deterministic": "true"} if calls else {}
        return self.then(
            tf.raw_ops.ParallelMapDatasetV2 if calls else tf.raw_ops.MapDataset,
            [each.dtype for each in traced.outputs],
            other_arguments=[*others, *traced.captured_inputs],
            f=traced,
            use_inter_op_parallelism=not traced.runs_on_one_thread,
            preserve_cardinality=True,
            **parallel,
        )

    def flat_map(self, function: Function, dtypes: Sequence[tf.DType], *others: tf.Tensor) -> "Node":
        given = [*others, *function.traced.captured_inputs]
        return self.then(tf.raw_ops.FlatMapDataset, dtypes, other_arguments=given, f=function.traced)

    def paced_by(self, zeros: "Node") -> "Node":
        """Each request takes an element of `zeros` first."""
        return node(
            tf.raw_ops.DirectedInterleaveDataset,
            self.dtypes,
            selector_input_dataset=zeros.variant,
            data_input_datasets=[self.variant],
            stop_on_empty_dataset=True,
        )


def node(op: Callable[..., tf.Tensor], dtypes: Sequence[tf.DType], **arguments: object) -> Node:
    return Node(op(**arguments, output_types=dtypes, output_shapes=[None] * len(dtypes)), dtypes)


def numbers(count: int = _FOR_EVER) -> Node:
    return Node(
        tf.raw_ops.RangeDataset(start=0, stop=count, step=1, output_types=[tf.int64], output_shapes=[[]]),
        [tf.int64],
    )


def _repeated(tensors: Sequence[tf.Tensor]) -> Node:
    once = tf.raw_ops.TensorDataset(components=tensors, output_shapes=[None] * len(tensors))
    return Node(once, [each.dtype for each in tensors]).then(tf.raw_ops.RepeatDataset, count=-1)


def _blanks(dtypes: Sequence[tf.DType]) -> list[tf.Tensor]:
    return [tf.zeros([0], each) for each in dtypes]


@cache
def _fetch(dtypes: tuple[tf.DType, ...]) -> Function:
    def advance(handle: tf.Tensor, saved: tf.Tensor, driver: tf.Tensor) -> list[object]:
        state, iteration = saved.numpy().tolist(), object_of(handle)
        try:
            if iteration is None or (found := iteration.advance(state)) is None:
                # A checkpoint has brought this state.
                handle = handle_for(iteration := Iteration(_driver_of(driver), state))
                iteration.progress.requests = partial(int, _FOR_EVER)
                found = iteration.advance(state)
        except (Error, tf.errors.OpError) as error:
            message = str(error) if isinstance(error, Error) else graph_message(error)
            return [message.encode(errors="backslashreplace"), handle, saved, *_blanks(dtypes)]
        return [b"", handle, np.array(found[1], np.int64), *found[0]]

    def step(handle: tf.Tensor, state: tf.Tensor, _: tf.Tensor, driver: tf.Tensor) -> list[tf.Tensor]:
        error, *found = tf.py_function(
            advance, [handle, state, driver], [tf.string, tf.int64, tf.int64, *dtypes]
        )
        # An error that Python raised would come with its whole stack.
        no_problem(error)
        return found

    return dataset_function(step, [_HANDLE, _STATE, _NUMBER, _HANDLE])


def _driver_of(handle: tf.Tensor) -> Driver:
    if not isinstance(driver := object_of(handle), Driver):
        raise DataError(
            "This is a copy of a dataset that is gone, or that another process made. Call `dataset` here."
        )
    return driver


@cache
def _cut(dtypes: tuple[tf.DType, ...]) -> Function:
    def cut(pieces: tf.Tensor, *shared: tf.Tensor) -> tf.Tensor:
        each = tf.raw_ops.TensorSliceDataset(components=[pieces], output_shapes=[None])
        return node(tf.raw_ops.ZipDataset, dtypes, input_datasets=[each, _repeated(shared).variant]).variant

    return dataset_function(cut, [tf.TensorSpec(None, each) for each in dtypes])


def pieces(driver: tf.Tensor, iteration: tf.Tensor, state: tf.Tensor, dtypes: tuple[tf.DType, ...]) -> Node:
    """Python hands over tensors of `dtypes`. An element has one row of the first, and the others without a copy."""
    fetched = numbers().then(
        tf.raw_ops.ScanDataset,
        dtypes,
        initial_state=[iteration, state],
        other_arguments=[driver],
        f=_fetch(dtypes).traced,
    )
    # Python may have to wait for its turn.
    return fetched.prefetch(2).flat_map(_cut(dtypes), dtypes)


@cache
def _count() -> Function:
    def count(_: tf.Tensor, counter: tf.Tensor) -> tf.Tensor:
        tf.raw_ops.AssignAddVariableOp(resource=counter, value=tf.ones([], tf.int64))
        return tf.zeros([], tf.int64)

    return dataset_function(count, [_NUMBER, tf.TensorSpec([], tf.resource)])


def counted(batches: Node, counter: tf.Tensor) -> Node:
    """Adds 1 to an int64 variable for each request, whether Python makes it or a graph."""
    return batches.paced_by(numbers().map(_count(), counter))


@cache
def _note_request() -> Function:
    def note(number: tf.Tensor, handle: tf.Tensor) -> int:
        if iteration := object_of(handle):
            iteration.progress.requests = partial(int, int(number) + 1)
        return 0

    return dataset_function(lambda *given: tf.py_function(note, given, tf.int64), [_NUMBER, _HANDLE])


def for_any_use(driver: tf.Tensor, chain: Callable[..., Node], dtypes: Sequence[tf.DType]) -> Node:
    """A dataset that tf.data itself can iterate, copy and transform. `chain` takes what `pieces` does."""
    # The first requests tell a peek from a pass, and the last shows only where records are carried to the next pass.
    options = _driver_of(driver).options
    carries_on = options.remainder == "carry" and options.epochs is not None and not options.repeatable
    noted = _FOR_EVER if carries_on else PEEKED_BATCHES + 1

    def batches(_: tf.Tensor, driver: tf.Tensor) -> tf.Tensor:
        iteration, state = tf.py_function(_begin, [driver], [tf.int64] * 2)
        first = numbers(noted).map(_note_request(), iteration)
        pace = first.then(
            tf.raw_ops.ConcatenateDataset, another_dataset=_repeated([tf.zeros([], tf.int64)]).variant
        )
        return chain(driver, iteration, state).paced_by(pace).variant

    function = dataset_function(batches, [_NUMBER, _HANDLE])
    return numbers(1).flat_map(function, dtypes, driver)


def _begin(driver: tf.Tensor) -> list[object]:
    iteration = Iteration(_driver_of(driver))
    return [handle_for(iteration), np.array(iteration.state(), np.int64)]


@cache
def _count_pass() -> Function:
    def count(driver: tf.Tensor) -> int:
        _driver_of(driver).passes.count_latest()
        return 0

    return dataset_function(lambda _, driver: tf.py_function(count, [driver], tf.int64), [_NUMBER, _HANDLE])


def counting_as_a_pass(taken: tf.data.Dataset, count: int, driver: tf.Tensor) -> tf.data.Dataset:
    """Tells the driver when the last of its `count` elements has been given."""
    with tf.device("CPU:0"):
        last = numbers(1).map(_count_pass(), driver)
        marks = numbers(count - 1).then(tf.raw_ops.ConcatenateDataset, another_dataset=last.variant)
    pairs = tf.data.Dataset.zip(
        taken, tf.data.experimental.from_variant(marks.variant, tf.TensorSpec(None, tf.int64))
    )
    return pairs.map(no_autograph(lambda element, _: element))
