"""Runs a stream on the workers of a tf.data service."""

import socket
import time
from urllib.parse import urlsplit

import tensorflow as tf

from tfgraph import seeds, storage
from tfgraph.errors import SchemaError, quote
from tfgraph.graph.defs import python_ops
from tfgraph.sources.blocks import Epoch
from tfgraph.stream import Stream
from tfgraph.tensors import ConcreteFunction

CANNOT_RUN = "Service workers cannot run"

_PATIENCE_SECONDS = 10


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
        return stream.apply(lambda dataset: dataset.with_options(options).apply(on_workers))
    except tf.errors.OpError as error:
        raise SchemaError(
            f"The service at {quote(address)} refused the dataset: {storage.reason(error)}"
        ) from None


def repeat(job: Stream, epochs: int | None) -> Stream:
    """Each epoch is one job of the service, whose Blocks end with none that is `last`."""
    end = job.spec.emptied()._replace(
        epoch=Epoch(tf.zeros([], tf.int64), seeds.fresh()), last=tf.constant(True)
    )
    return job.ending_with(end).apply(lambda epoch: epoch.repeat(epochs))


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
