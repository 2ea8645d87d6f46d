"""A user's own dataset of serialized records as a Source."""

import re

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.errors import SchemaError
from tfgraph.graph.defs import nodes_in
from tfgraph.graph.traced import no_autograph
from tfgraph.limits import Limits
from tfgraph.schema import Schema
from tfgraph.sources.blocks import Epoch, join_reads
from tfgraph.sources.faults import Faults
from tfgraph.sources.formats import Examples
from tfgraph.sources.receipts import audited, with_receipt
from tfgraph.sources.sides import Side
from tfgraph.sources.source import Request, Source
from tfgraph.sources.stored import Parser, stored_blocks
from tfgraph.stream import Stream

_RANDOM_OPS = re.compile("Shuffle|^Random|DataService")


def _has_random_order(dataset: tf.data.Dataset) -> bool:
    """Whether it shuffles, draws, or gives elements as they become ready. A seed may well differ by worker."""
    nodes = list(nodes_in(private_tf.dataset_graph(dataset)))
    orders = {node.attr["deterministic"].s for node in nodes if "deterministic" in node.attr}
    is_sloppy = b"false" in orders or (b"default" in orders and dataset.options().deterministic is False)
    return is_sloppy or any(_RANDOM_OPS.search(node.op) for node in nodes)


class DatasetSource(Source):
    """Its errors pass through as they are, since one of the user's own must not be taken for a bad record."""

    # Looking at a record could use up the user's dataset.
    typical_record_bytes = 4096.0

    def __init__(self, records: tf.data.Dataset, schema: Schema) -> None:
        super().__init__(schema, Faults(skipping=False), Limits())
        spec = records.element_spec
        if not isinstance(spec, tf.TensorSpec) or spec.dtype != tf.string or spec.shape.rank not in (0, None):
            raise SchemaError(
                f"dataset takes single serialized records, but this dataset has {spec!r}. "
                "For batches or dicts, use dataset.map(prep) or dataset.apply(prep.on(device))."
            )
        self._records = records

    def blocks(self, request: Request) -> Stream:
        order, records = request.order, self._records
        if order.num_shards > 1:
            if _has_random_order(records):
                raise SchemaError(
                    "num_shards deals out records by their position, but this dataset's order is random, so the shards "
                    "would overlap. Give it a fixed order (list_files needs shuffle=False) and pass shuffle= here, or "
                    "call its own shard() before its shuffle and leave num_shards out."
                )
            records = records.shard(order.num_shards, order.shard_index)

        def number(count: tf.Tensor, block: tf.Tensor) -> tuple[tf.Tensor, tuple[tf.Tensor, tf.Tensor]]:
            after = count + tf.size(block, tf.int64)
            return after, (block, tf.range(count, after) * order.num_shards + order.shard_index)

        def read(_: Epoch | None) -> tf.data.Dataset:
            found = records.batch(order.turn or request.size.read_rows)
            if records.element_spec.shape.rank is None:
                found = found.map(no_autograph(lambda block: tf.ensure_shape(block, [None])))
            if not order.turn:
                found = join_reads(found, request.size)
            return found.scan(tf.zeros([], tf.int64), no_autograph(number))

        parser = Parser(Examples(request.features, request.schema), request)
        stored = stored_blocks(request, read)
        if not request.service:
            return stored.map(parser, parallel=1)
        if (count := int(records.cardinality())) < 0 or order.num_shards > 1:
            raise SchemaError(
                "service= can take a tf.data dataset only whole, and if its length is known. Otherwise records that a "
                "worker loses would go unnoticed. Pass tg.read(files), or apply tf.data.experimental.service."
                "distribute to your dataset and leave service= out."
            )
        blocks = request.service(stored.map(with_receipt).map(parser, parallel=1), parser.traced)
        return audited(blocks, unannounced=count)

    def indexed_count(self, num_shards: int, shard_index: int) -> int:
        raise SchemaError(
            "shuffle=True reads the records in any order, which a tf.data dataset cannot. Shuffle in a buffer, "
            "as with shuffle=10_000, or pass tg.read(files), with cache= if they are compressed or remote."
        )

    def on_side(self, side: Side) -> Source:
        raise SchemaError(
            "A tf.data dataset cannot be split, since its records have no fixed places. Use tg.read."
        )

    def describe(self, record_id: int) -> str:
        return f"Record {record_id} of the dataset"

    def fingerprint(self) -> str:
        raise SchemaError("cache= needs a Source, to know when its files change. Pass tg.read(files).")

    def with_own_faults(self) -> "DatasetSource":
        return self
