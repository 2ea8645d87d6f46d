"""A dataset of nested structures. tf.data sees only tuples, since `scan` and the service take no others."""

import atexit
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tfgraph import private_tf
from tfgraph.exits import in_this_process
from tfgraph.graph.traced import no_autograph
from tfgraph.tensors import Nest

_Made = TypeVar("_Made")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _close_at_exit() -> None:
    """A thread that calls Python while that shuts down is killed, and its iterator would wait for it for ever."""
    atexit.register(in_this_process(private_tf.close_iterators))


def tuned(dataset: tf.data.Dataset, saveable: bool = True) -> tf.data.Dataset:
    """Parallelism is set by hand, since autotuning times every record that is read and so slows reading."""
    _close_at_exit()
    options = tf.data.Options()
    options.autotune.enabled = False
    # The search for a bad record calls TensorFlow from a thread of the pipeline, so the two must not share a pool.
    options.threading.private_threadpool_size = cores()
    options.threading.max_intra_op_parallelism = 1
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    if saveable:
        # Asserts count as state to a checkpoint, but hold none.
        options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    # tf.distribute cannot see the files inside this dataset, so it must deal out batches.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    return dataset.with_options(options)


def either(condition: tf.Tensor, if_true: Callable[[], _Made], if_false: Callable[[], _Made]) -> _Made:
    """tf.cond for functions that return structures with Batches in them."""
    made = []

    def flat(branch: Callable[[], _Made]) -> list[tf.Tensor]:
        made.append(branch())
        return tf.nest.flatten(made[-1])

    parts = tf.compat.v1.cond(condition, lambda: flat(if_true), lambda: flat(if_false), strict=True)
    return tf.nest.pack_sequence_as(made[0], parts)


def call_if(condition: tf.Tensor, fn: Callable[..., object], *arguments: tf.Tensor) -> tf.Operation:
    """The op that calls the Python function `fn` where `condition` holds. Checkpoints can pass over it."""

    def call(_: object, *arrays: object) -> bool:
        fn(*arrays)
        return True

    # With no tensor to wait for, the call would be folded to a constant, and so be made in any case.
    given = [condition, *arguments]
    done = tf.cond(
        condition,
        lambda: tf.ensure_shape(tf.numpy_function(call, given, tf.bool, stateful=False), []),
        lambda: tf.constant(True),
    )
    # A stateless op is pruned unless something uses it.
    return tf.raw_ops.Assert(condition=done, data=[done])


def loosened(tensor: tf.Tensor) -> tf.Tensor:
    """With an unknown number of rows, so that an empty start does not fix a shape."""
    if not tensor.shape.rank or tensor.shape[0] is None:
        return tensor
    return tf.compat.v1.placeholder_with_default(tensor, [None, *tensor.shape[1:]])


@dataclass(frozen=True)
class Stream:
    dataset: tf.data.Dataset
    # An element in which a TensorSpec stands for each tensor.
    spec: Nest

    @classmethod
    def of(cls, dataset: tf.data.Dataset) -> "Stream":
        return cls(dataset, dataset.element_spec)

    def _whole(self, parts: Nest) -> Nest:
        return tf.nest.pack_sequence_as(self.spec, tf.nest.flatten(parts))

    def _through(self, transform: Callable[[Callable[[Nest], Nest]], tf.data.Dataset]) -> "Stream":
        """`transform` gets a function that flattens the new elements."""
        made = []

        def flatten(element: Nest) -> tuple[tf.Tensor, ...]:
            made.append(element)
            return tuple(tf.nest.flatten(element))

        dataset = transform(flatten)
        return Stream(dataset, tf.nest.pack_sequence_as(made[-1], tf.nest.flatten(dataset.element_spec)))

    def apply(self, transform: Callable[[tf.data.Dataset], tf.data.Dataset]) -> "Stream":
        """For transformations that keep the elements as they are."""
        return Stream(transform(self.dataset), self.spec)

    def finish(self, fn: Callable[[Nest], Nest], parallel: int = 0) -> tf.data.Dataset:
        """A map of few, small ops, to elements that tf.data knows. `parallel` is calls for each core."""
        call = no_autograph(lambda *parts: fn(self._whole(parts)))
        return (
            private_tf.map_one_thread_each(self.dataset, call, parallel * cores())
            if parallel
            else self.dataset.map(call)
        )

    def map(self, fn: Callable[[Nest], Nest], parallel: int = 0) -> "Stream":
        def transform(flatten: Callable[[Nest], Nest]) -> tf.data.Dataset:
            call = no_autograph(lambda *parts: flatten(fn(self._whole(parts))))
            return self.dataset.map(call, parallel * cores(), True) if parallel else self.dataset.map(call)

        return self._through(transform)

    def map_inline(self, fn: Callable[[Nest], Nest]) -> "Stream":
        """Quicker to start and to call, for a few small ops that call no function."""
        return self._through(
            lambda flatten: private_tf.map_inline(
                self.dataset, no_autograph(lambda *parts: flatten(fn(self._whole(parts))))
            )
        )

    def filter(self, keep: Callable[[Nest], tf.Tensor]) -> "Stream":
        return Stream(self.dataset.filter(no_autograph(lambda *parts: keep(self._whole(parts)))), self.spec)

    def take_while(self, keep: Callable[[Nest], tf.Tensor]) -> "Stream":
        return Stream(
            self.dataset.take_while(no_autograph(lambda *parts: keep(self._whole(parts)))), self.spec
        )

    def flat_map(self, fn: Callable[[Nest], "Stream"]) -> "Stream":
        def transform(flatten: Callable[[Nest], Nest]) -> tf.data.Dataset:
            def inner(*parts: tf.Tensor) -> tf.data.Dataset:
                stream = fn(self._whole(parts))
                flatten(stream.spec)
                return stream.dataset

            return self.dataset.flat_map(no_autograph(inner))

        return self._through(transform)

    def scan(self, start: Nest, step: Callable[[Nest, Nest], tuple[Nest, Nest]]) -> "Stream":
        def transform(flatten: Callable[[Nest], Nest]) -> tf.data.Dataset:
            def call(state: Nest, parts: Nest) -> tuple[Nest, Nest]:
                # tf.data traces again when the shapes of the state widen, so a first trace may be a short one.
                if any(each.shape.rank and each.shape[0] is not None for each in state):
                    return tuple(map(loosened, state)), ()
                state, element = step(tf.nest.pack_sequence_as(start, list(state)), self._whole(parts))
                return tuple(tf.nest.flatten(state)), flatten(element)

            return self.dataset.scan(tuple(tf.nest.flatten(start)), no_autograph(call))

        return self._through(transform)

    def numbered(self) -> "Stream":
        return Stream(self.dataset.enumerate(), (tf.TensorSpec([], tf.int64), self.spec))

    def ending_with(self, element: Nest) -> "Stream":
        return self.apply(
            lambda each: each.concatenate(tf.data.Dataset.from_tensors(tuple(tf.nest.flatten(element))))
        )

    def pieces(self, numbers: Callable[[Nest], tuple[tf.Tensor, ...]]) -> "Stream":
        """Gives (element, n, ...) for each place in the vectors that `numbers` returns. Nothing is copied."""

        def each(*parts: tf.Tensor) -> tf.data.Dataset:
            places = tf.data.Dataset.from_tensor_slices(numbers(self._whole(parts)))
            return tf.data.Dataset.zip(tf.data.Dataset.from_tensors(parts).repeat(), places)

        dataset = self.dataset.flat_map(no_autograph(each))
        return Stream(dataset, (self.spec, *dataset.element_spec[1]))


def stepped(
    step: Callable[..., Sequence[np.ndarray | bytes] | None],
    start: Sequence[tf.Tensor],
    specs: Sequence[tf.TensorSpec],
) -> tf.data.Dataset:
    """Elements from Python. Unlike a generator's, their state is in tensors, so a checkpoint can hold it.

    `step` takes the state's arrays. It gives the next state's and then an element's, or None at the end.
    """
    nothing = [
        np.full(
            [size or 0 for size in spec.shape],
            b"" if spec.dtype == tf.string else 0,
            spec.dtype.as_numpy_dtype,
        )
        for spec in specs
    ]

    def call(*state: np.ndarray) -> list[object]:
        found = step(*state)
        return [False, *state, *nothing] if found is None else [True, *found]

    def advance(state: tuple[tf.Tensor, ...], _: tf.Tensor) -> tuple[Nest, Nest]:
        results = [tf.TensorSpec([], tf.bool), *state, *specs]
        made = tf.numpy_function(call, list(state), [each.dtype for each in results], stateful=False)
        for tensor, result in zip(made, results, strict=True):
            tensor.set_shape(result.shape)
        return tuple(made[1 : 1 + len(state)]), (made[0], *made[1 + len(state) :])

    steps = tf.data.Dataset.range(2**62).scan(tuple(start), no_autograph(advance))
    found = private_tf.map_inline(
        steps.take_while(no_autograph(lambda more, *_: more)), no_autograph(lambda _, *parts: parts)
    )
    # Python may have to wait for its turn.
    return found.prefetch(1)
