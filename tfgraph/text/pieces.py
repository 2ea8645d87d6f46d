"""Cuts texts into pieces. Bytes that UTF-8 never uses mark the places, since no pattern can match or cross them."""

from typing import NamedTuple

import tensorflow as tf

CUT, MATCH = b"\xff", b"\xfe"


class Pieces(NamedTuple):
    texts: tf.Tensor
    # For each, the position of the text that it comes from.
    rows: tf.Tensor

    @classmethod
    def of(cls, texts: tf.Tensor) -> "Pieces":
        return cls(texts, tf.range(tf.size(texts, tf.int64)))

    def replaced(self, pattern: str, rewrite: bytes) -> "Pieces":
        return self._replace(texts=tf.strings.regex_replace(self.texts, pattern, rewrite))

    def cut(self, skip_empty: bool = True) -> "Pieces":
        found = tf.raw_ops.StringSplit(input=self.texts, delimiter=CUT, skip_empty=skip_empty)
        return Pieces(found.values, tf.gather(self.rows, found.indices[:, 0]))

    def around(self, pattern: str) -> "Pieces":
        """Each match starts with MATCH, and stands between two other pieces of its text, which may be empty."""
        return self.replaced(pattern, CUT + MATCH + rb"\0" + CUT).cut(skip_empty=False)
