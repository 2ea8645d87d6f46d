"""Says where each block comes from, for a client that must know whether a service has sent them all."""

from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.column import positions_of
from tfgraph.sources.reader import ID_BITS
from tfgraph.sources.stored import Stored

# A worker ends each file with a blank record, whose id is this plus the id that the next record would have.
# For `receipts`, it is this plus a count.
END = 1 << 62


class Origin(NamedTuple):
    """The records that the worker has read, whether or not they could be parsed."""

    file: int  # -1 for a block that holds nothing.
    start: int
    stop: int
    ends_file: int


def with_origin(stored: Stored) -> Stored:
    """Takes the end of a file out of the block. Its records must be consecutive, as they are unshuffled."""
    ids = stored.ids
    is_end = ids >= END
    # A marker has the id ~id, and stands for no record that the worker has read.
    numbers = tf.where(ids < 0, -1 - ids, ids % END)
    first = tf.concat([numbers, [-(1 << ID_BITS)]], 0)[0]
    start, count = first % (1 << ID_BITS), tf.math.count_nonzero((ids >= 0) & ~is_end)
    origin = tf.stack([first // (1 << ID_BITS), start, start + count, tf.math.count_nonzero(is_end)])
    kept = positions_of(~is_end)
    return stored._replace(
        records=tf.gather(stored.records, kept), ids=tf.gather(ids, kept), origin=(origin,)
    )
