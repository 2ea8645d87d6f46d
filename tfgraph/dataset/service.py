"""Runs a stream on the workers of a tf.data service."""

import socket
import time
from urllib.parse import urlsplit

import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.checks import checked
from tfgraph.errors import SchemaError, quote
from tfgraph.graph.defs import python_ops
from tfgraph.graph.traced import no_autograph
from tfgraph.stream import Stream
from tfgraph.tensors import ConcreteFunction

CANNOT_RUN = "Service workers cannot run"

_PATIENCE_SECONDS = 10
# As long as a dispatcher waits by default before it takes a worker for missing.
_SILENCE_SECONDS = 600
# The end of an epoch waits for a tick or two.
_TICKS_A_SECOND = 10
_ELEMENT, _TICK, _END = range(3)


def distribute(address: str, stream: Stream, runs: ConcreteFunction) -> Stream:
    if python_ops(runs):
        raise SchemaError(
            f"{CANNOT_RUN} Python, which a ByExampleF, BySampleF or Map here needs. "
            "Use ByKeyValue, ByPredicate and TensorFlow ops, or leave service= out."
        )
    _check_reachable(address)
    options = tf.data.Options()
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    # The other mode gives every worker all the data.
    on_workers = tf.data.experimental.service.distribute("distributed_epoch", address)
    try:
        job = stream.apply(lambda dataset: dataset.with_options(options).apply(on_workers))
    except tf.errors.OpError as error:
        raise SchemaError(
            f"The service at {quote(address)} refused the dataset: {storage.reason(error)}"
        ) from None
    return _watched(job, address)


def _ticks(count: tf.Tensor) -> tf.data.Dataset:
    """No Python sleeps here, since a thread that is in it when the process ends would never be joined."""
    numbers = tf.data.Dataset.range(count)
    slowed = tf.raw_ops.SleepDataset(
        input_dataset=tf.data.experimental.to_variant(numbers),
        sleep_microseconds=10**6 // _TICKS_A_SECOND,
        output_types=[tf.int64],
        output_shapes=[[]],
    )
    return tf.data.experimental.from_variant(slowed, numbers.element_spec)


def _watched(job: Stream, address: str) -> Stream:
    """Fails where TensorFlow would wait for ever, as it does for a dead worker.

    Ticks come between the job's elements. Only those that are taken count, so a client may pause for any time.
    """
    specs = tf.nest.flatten(job.spec)
    blank = [tf.zeros([size or 0 for size in each.shape], each.dtype) for each in specs]

    def marked(dataset: tf.data.Dataset, kind: int) -> tf.data.Dataset:
        return Stream.of(dataset).finish(
            lambda parts: (kind, *(tf.nest.flatten(parts) if kind == _ELEMENT else blank))
        )

    def job_or_ticks(is_job: tf.Tensor) -> tf.data.Dataset:
        sent = marked(job.dataset, _ELEMENT).concatenate(marked(tf.data.Dataset.range(1), _END))
        # A count of -1 takes all.
        return sent.take(-is_job).concatenate(marked(_ticks(2**62 * (1 - is_job)), _TICK))

    both = tf.data.Dataset.range(2).interleave(
        no_autograph(job_or_ticks), 2, num_parallel_calls=2, deterministic=False
    )
    merged = Stream.of(both)
    message = (
        f"The service at {quote(address)} has sent nothing for {_SILENCE_SECONDS} seconds, as when a worker has died "
        "and is not started again. Check the workers, and run again."
    )

    def count(silent: tf.Tensor, parts: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
        silent = tf.where(tf.equal(parts[0], _TICK), silent + 1, 0)
        return silent, (
            checked(parts[0], silent <= _SILENCE_SECONDS * _TICKS_A_SECOND, message),
            *parts[1:],
        )

    watched = merged.scan(tf.constant(0), count).take_while(lambda parts: tf.not_equal(parts[0], _END))
    return watched.filter(lambda parts: tf.equal(parts[0], _ELEMENT)).map_inline(
        lambda parts: tf.nest.pack_sequence_as(job.spec, list(parts[1:]))
    )


def repeat(job: Stream, epochs: int | None) -> Stream:
    """Each epoch is one job of the service, whose Blocks end with none that is `last`."""
    return job.ending_with(job.spec.ending()).apply(lambda epoch: epoch.repeat(epochs))


def _check_reachable(address: str) -> None:
    """TensorFlow would wait an hour for a dispatcher that is not there."""
    try:
        parts = urlsplit(address if "://" in address else f"grpc://{address}")
        host, port = parts.hostname, parts.port
    except (TypeError, ValueError):
        host = port = None
    if not host or not port:
        raise SchemaError(f'service= takes a dispatcher\'s address, "grpc://host:port", not {address!r}.')
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            socket.create_connection((host, port), _PATIENCE_SECONDS).close()
            return
        except OSError as error:
            if time.monotonic() > deadline:
                raise SchemaError(
                    f"No dispatcher answers at {quote(address)}: {error}. Start it, or correct the address."
                ) from None
            time.sleep(0.2)
