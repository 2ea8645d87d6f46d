"""Notices by the end of an epoch that a service has lost records, in whatever order they were sent.

A worker follows each file with a blank record that says how many it has read. That goes through the shuffle as any
record does. The client adds up the receipts of the blocks, and must find every file and nothing owing.
"""

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import positions_of
from tfgraph.sources.blocks import Block
from tfgraph.sources.origins import END
from tfgraph.sources.stored import Stored
from tfgraph.stream import Stream

_LOST = (
    "The service did not give each record of this epoch once. It loses some when a worker dies, even if that is "
    "started again. Check the workers, and run the epoch again."
)


def with_receipt(stored: Stored) -> Stored:
    """Takes out the ends of files, whose ids are END plus the count.

    The receipt is the block's records less those that its ends announce, and the number of its ends.
    """
    is_end = stored.ids >= END
    amounts = tf.where(is_end, END - stored.ids, tf.ones_like(stored.ids))
    receipt, kept = tf.stack([tf.reduce_sum(amounts), tf.math.count_nonzero(is_end)]), positions_of(~is_end)
    return stored._replace(
        records=tf.gather(stored.records, kept), ids=tf.gather(stored.ids, kept), origin=(receipt,)
    )


def audited(blocks: Stream, *, files: int = 0, unannounced: int = 0) -> Stream:
    """One job's Blocks without their receipts. After the last, it fails unless those add up."""
    due, nothing = tf.constant([unannounced, files], tf.int64), tf.zeros([2], tf.int64)

    def add(total: tf.Tensor, block: Block) -> tuple[tf.Tensor, tuple[tf.Tensor, Block]]:
        total += block.origin[0]
        is_sent = checked(~block.last, ~block.last | tf.reduce_all(tf.equal(total, due)), _LOST)
        return total, (is_sent, block._replace(origin=()))

    end = blocks.spec.ending()._replace(origin=(nothing,))
    return (
        blocks.ending_with(end)
        .scan(nothing, add)
        .filter(lambda each: each[0])
        .map_inline(lambda each: each[1])
    )
