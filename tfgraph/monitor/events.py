"""Writes summaries where TensorBoard finds them, without needing TensorBoard."""

import time
from collections.abc import Mapping

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import SchemaError, printable, quote
from tfgraph.monitor.histogram import HistogramBuilder, HistogramProto


def _resolved(logdir: storage.PathLike) -> str:
    if storage.store_of(folder := storage.resolve(logdir)):
        raise SchemaError(
            f"TensorFlow cannot write event files to {quote(folder)}. Give a local folder, and copy that afterwards."
        )
    return folder


def _wait_for_a_later_name(folder: str) -> None:
    """TensorBoard reads files in the order of their names, which is that of their making only by whole seconds."""
    second = int(time.time())
    if any(name.startswith(f"events.out.tfevents.{second}.") for name in tf.io.gfile.listdir(folder)):
        time.sleep(max(second + 1 - time.time(), 0))


class EventWriter:
    def __init__(self, logdir: storage.PathLike) -> None:
        self.logdir = _resolved(logdir)
        try:
            tf.io.gfile.makedirs(self.logdir)
            _wait_for_a_later_name(self.logdir)
            with tf.init_scope():
                self._writer = tf.summary.create_file_writer(self.logdir)
        except tf.errors.OpError as error:
            raise storage.unwritable(self.logdir, error) from None

    @classmethod
    def check(cls, logdir: storage.PathLike) -> None:
        """Fails now if a later write would."""
        storage.check_writable(_resolved(logdir))

    def write(
        self, step: int, histograms: Mapping[str, HistogramBuilder], scalars: Mapping[str, float]
    ) -> None:
        summary = tf.compat.v1.Summary()
        for tag, builder in histograms.items():
            if builder.count:
                summary.value.add(tag=printable(tag), histo=_for_display(builder))
        for tag, scalar in scalars.items():
            summary.value.add(tag=printable(tag), simple_value=scalar)
        if summary.value:
            with tf.device("CPU:0"), self._writer.as_default(), tf.summary.record_if(True):
                tf.summary.experimental.write_raw_pb(summary.SerializeToString(), step=step)
            self._writer.flush()

    def write_graph(self, graph_def: tf.compat.v1.GraphDef) -> None:
        with self._writer.as_default():
            tf.summary.graph(graph_def)

    def close(self) -> None:
        self._writer.close()


def _for_display(builder: HistogramBuilder) -> HistogramProto:
    """Drops the empty buckets at both ends, which TensorBoard's two loaders draw differently."""
    proto = builder.build()
    for end in (-1, 0):
        if not proto.bucket[end]:
            del proto.bucket[end], proto.bucket_limit[end]
    return proto
