"""The pieces between separators, as in a cell of tags."""

from dataclasses import dataclass

import tensorflow as tf

from tfgraph.columns.column import Column, splits_of
from tfgraph.errors import quote
from tfgraph.text.base import Tokenizer
from tfgraph.text.words import lowered


@dataclass(frozen=True)
class Separated(Tokenizer):
    separator: str
    lowercase: bool

    dtype = tf.string

    @property
    def summary(self) -> str:  # type: ignore[override]
        return f"the pieces between {quote(self.separator)}"

    def __call__(self, texts: tf.Tensor, key: str) -> Column:
        split = Column.of(tf.strings.split(texts, self.separator))
        pieces = tf.strings.strip(split.values)
        is_kept = tf.not_equal(pieces, "")
        pieces = tf.boolean_mask(pieces, is_kept)
        splits = tf.gather(splits_of(tf.cast(is_kept, tf.int64)), split.splits[0])
        return Column(lowered(pieces) if self.lowercase else pieces, (splits,))
