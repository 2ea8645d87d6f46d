"""Words and punctuation marks, in stock ops."""

from dataclasses import dataclass

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.text.base import Tokenizer

# Plain spaces are left out, since matching each would take longer than all the rest.
_SPACE = r"[^\PZ ]|[\p{Cc}\x{200B}\x{FEFF}]"
# Joiners and accents belong to their word.
_PUNCTUATION = r"[^\pL\pN\pM\p{Cf}_ ]"


@dataclass(frozen=True)
class Words(Tokenizer):
    lowercase: bool

    dtype = tf.string
    summary = "words and punctuation marks"

    def __call__(self, texts: tf.Tensor) -> Column:
        # This comes first, because `lower` stops at a zero byte.
        texts = tf.strings.regex_replace(texts, _SPACE, " ")
        texts = tf.strings.lower(texts, "utf-8") if self.lowercase else texts
        return Column.of(tf.strings.split(tf.strings.regex_replace(texts, _PUNCTUATION, r" \0 ")))
