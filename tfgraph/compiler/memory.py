"""What ops keep from one block of records to the next."""

import uuid

import tensorflow as tf


class Memory:
    """It lasts as long as one dataset, or one pass of `fit`. A single call or a request has none."""

    def __init__(self, is_divided: bool = False) -> None:
        # The workers of a service each get a copy, and know only their own records.
        self.is_divided = is_divided
        self._tables: dict[int, tf.Tensor] = {}

    def with_earlier(self, owner: int, numbers: tf.Tensor) -> tf.Tensor:
        """Adds int64 `numbers` to the set of the value whose id is `owner`, and gives that set in any order.

        Of two blocks that run at once, at least one sees the other's.
        """
        if owner not in self._tables:
            # Unlike a variable, a table is not mirrored by tf.distribute. With a name, it can be serialized.
            with tf.init_scope(), tf.device("CPU:0"):
                self._tables[owner] = tf.raw_ops.MutableHashTableV2(
                    key_dtype=tf.int64, value_dtype=tf.int64, shared_name=f"memory_{uuid.uuid4().hex}"
                )
        table = self._tables[owner]
        added = tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=numbers, values=numbers)
        with tf.control_dependencies([added]):
            return tf.raw_ops.LookupTableExportV2(table_handle=table, Tkeys=tf.int64, Tvalues=tf.int64).keys
