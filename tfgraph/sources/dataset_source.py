"""A user's own dataset of serialized records as a Source."""

import re
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfgraph import private_tf
from tfgraph.errors import DataError, SchemaError
from tfgraph.graph.defs import nodes_in
from tfgraph.limits import Limits
from tfgraph.schema import Schema
from tfgraph.sources.blocks import Block, ObjectBlock
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import Faults, without_skip_advice
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.reader import Reader, Wanted
from tfgraph.sources.source import Request
from tfgraph.sources.tfrecord.decoders import ExampleDecoder

_RANDOM_OPS = re.compile("Shuffle|^Random|DataService")
# Its records may be large, so only this many are asked for at a time.
_READ_ROWS = 64


def _has_random_order(dataset: tf.data.Dataset) -> bool:
    """Whether it shuffles, draws, or gives elements as they become ready. A seed may well differ by worker."""
    nodes = list(nodes_in(private_tf.dataset_graph(dataset)))
    orders = {node.attr["deterministic"].s for node in nodes if "deterministic" in node.attr}
    is_sloppy = b"false" in orders or (b"default" in orders and dataset.options().deterministic is False)
    return is_sloppy or any(_RANDOM_OPS.search(node.op) for node in nodes)


class _NeverSkipped(Faults):
    def report(self, record_id: int, message: str) -> None:
        raise DataError(without_skip_advice(message))


class _DatasetReader(Reader):
    """The dataset's errors pass through as they are, since one of the user's own is no bad record."""

    kind = "a tf.data dataset"

    def __init__(self, records: tf.data.Dataset) -> None:
        super().__init__(None)
        self._records = records

    def where(self, index: int) -> str:
        return f"Record {index} of the dataset"

    def blocks(self, first_id: int, wanted: Wanted) -> Iterator[Block]:
        with tf.device("CPU:0"):
            reads = iter(self._records.batch(_READ_ROWS).prefetch(2))
        for read in reads:
            yield ObjectBlock.of(np.arange(first_id, first_id + len(read)), read.numpy())
            first_id += len(read)


class DatasetSource(FileSource):
    # Looking at a record could use up the user's dataset.
    typical_record_bytes = 4096.0

    def __init__(self, records: tf.data.Dataset, schema: Schema) -> None:
        super().__init__([_DatasetReader(records)], schema, _NeverSkipped(skipping=False), Limits())
        spec = records.element_spec
        if not isinstance(spec, tf.TensorSpec) or spec.dtype != tf.string or spec.shape.rank not in (0, None):
            raise SchemaError(
                f"dataset takes single serialized records, but this dataset has {spec!r}. "
                "For batches or dicts, use dataset.map(prep) or dataset.apply(prep.on(device))."
            )
        self.records = records

    def decoder(self, request: Request) -> Decoder:
        if request.order.permutes:
            raise SchemaError(
                "shuffle=True reads the records in any order, which a tf.data dataset cannot. Shuffle in a buffer, "
                "as with shuffle=10_000, or pass tg.read(files), with cache= if they are compressed or remote."
            )
        if request.order.num_shards > 1 and _has_random_order(self.records):
            raise SchemaError(
                "num_shards deals out records by their position, but this dataset's order is random, so the shards "
                "would overlap. Give it a fixed order (list_files needs shuffle=False) and pass shuffle= here, or "
                "call its own shard() before its shuffle and leave num_shards out."
            )
        return ExampleDecoder(request.features, request.schema, self.describe)

    def can_resume(self) -> bool:
        return not _has_random_order(self.records)

    def fingerprint(self) -> str:
        raise SchemaError("cache= needs a Source, to know when its files change. Pass tg.read(files).")
