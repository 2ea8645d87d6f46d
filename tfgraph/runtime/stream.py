"""A dataset of nested structures. tf.data sees only tuples, since `scan` and the service take no others."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.graph.traced import plain


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def tuned(dataset: tf.data.Dataset, saveable: bool = True) -> tf.data.Dataset:
    """Parallelism is set by hand, since autotuning times every record that is read and so slows reading."""
    options = tf.data.Options()
    options.autotune.enabled = False
    # A rescue calls TensorFlow from a thread of the pipeline, so the two must not share a pool.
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


def loosened(tensor: Any) -> Any:
    """With an unknown number of rows, so that an empty start does not fix a shape."""
    if not tensor.shape.rank or tensor.shape[0] is None:
        return tensor
    return tf.compat.v1.placeholder_with_default(tensor, [None, *tensor.shape[1:]])


@dataclass(frozen=True)
class Stream:
    dataset: tf.data.Dataset
    # An element in which a TensorSpec stands for each tensor.
    spec: Any

    @classmethod
    def of(cls, dataset: tf.data.Dataset) -> "Stream":
        return cls(dataset, dataset.element_spec)

    def _whole(self, parts: Any) -> Any:
        return tf.nest.pack_sequence_as(self.spec, tf.nest.flatten(parts))

    def _through(self, transform: Callable[[Callable[[Any], Any]], tf.data.Dataset]) -> "Stream":
        """`transform` gets a function that flattens the new elements."""
        made = []

        def flatten(element: Any) -> tuple[Any, ...]:
            made.append(element)
            return tuple(tf.nest.flatten(element))

        dataset = transform(flatten)
        return Stream(dataset, tf.nest.pack_sequence_as(made[-1], tf.nest.flatten(dataset.element_spec)))

    def apply(self, transform: Callable[[tf.data.Dataset], tf.data.Dataset]) -> "Stream":
        """For transformations that keep the elements as they are."""
        return Stream(transform(self.dataset), self.spec)

    def finish(self, fn: Callable[[Any], Any], parallel: int = 0) -> tf.data.Dataset:
        """A map of few, small ops, to elements that tf.data knows. `parallel` is calls for each core."""
        call = plain(lambda *parts: fn(self._whole(parts)))
        return (
            private_tf.map_one_thread_each(self.dataset, call, parallel * cores())
            if parallel
            else self.dataset.map(call)
        )

    def map(self, fn: Callable[[Any], Any], parallel: int = 0) -> "Stream":
        def transform(flatten: Callable[[Any], Any]) -> tf.data.Dataset:
            call = plain(lambda *parts: flatten(fn(self._whole(parts))))
            return self.dataset.map(call, parallel * cores(), True) if parallel else self.dataset.map(call)

        return self._through(transform)

    def filter(self, keep: Callable[[Any], Any]) -> "Stream":
        return Stream(self.dataset.filter(plain(lambda *parts: keep(self._whole(parts)))), self.spec)

    def flat_map(self, fn: Callable[[Any], "Stream"]) -> "Stream":
        def transform(flatten: Callable[[Any], Any]) -> tf.data.Dataset:
            def inner(*parts: Any) -> tf.data.Dataset:
                stream = fn(self._whole(parts))
                flatten(stream.spec)
                return stream.dataset

            return self.dataset.flat_map(plain(inner))

        return self._through(transform)

    def scan(self, start: Any, step: Callable[[Any, Any], tuple[Any, Any]]) -> "Stream":
        def transform(flatten: Callable[[Any], Any]) -> tf.data.Dataset:
            def call(state: Any, parts: Any) -> tuple[Any, Any]:
                state, element = step(tf.nest.pack_sequence_as(start, list(state)), self._whole(parts))
                return tuple(tf.nest.flatten(state)), flatten(element)

            return self.dataset.scan(tuple(tf.nest.flatten(start)), plain(call))

        return self._through(transform)

    def numbered(self) -> "Stream":
        return Stream(self.dataset.enumerate(), (tf.TensorSpec([], tf.int64), self.spec))

    def ending_with(self, element: Any) -> "Stream":
        return self.apply(
            lambda each: each.concatenate(tf.data.Dataset.from_tensors(tuple(tf.nest.flatten(element))))
        )

    def pieces(self, numbers: Callable[[Any], tuple[Any, ...]]) -> "Stream":
        """Gives (element, n, ...) for each place in the vectors that `numbers` returns. Nothing is copied."""

        def each(*parts: Any) -> tf.data.Dataset:
            places = tf.data.Dataset.from_tensor_slices(numbers(self._whole(parts)))
            return tf.data.Dataset.zip(tf.data.Dataset.from_tensors(parts).repeat(), places)

        dataset = self.dataset.flat_map(plain(each))
        return Stream(dataset, (self.spec, *dataset.element_spec[1]))
