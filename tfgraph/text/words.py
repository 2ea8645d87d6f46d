"""Words and punctuation marks, in stock ops."""

from dataclasses import dataclass

import tensorflow as tf

from tfgraph.columns.column import Column, positions_of
from tfgraph.text.base import Tokenizer

# Plain spaces are left out, since matching each would take longer than all the rest.
_SPACE = r"[^\PZ ]|[\p{Cc}\x{200B}\x{FEFF}]"
# Joiners and accents belong to their word.
_PUNCTUATION = r"[^\pL\pN\pM\p{Cf}_ ]"
# Beside I and J, these are the capitals that Turkish, Azerbaijani or Lithuanian lowers in a way of its own.
_LOCAL_CAPITALS = "\u0130\u00cc\u00cd\u0128\u012e"


@dataclass(frozen=True)
class Words(Tokenizer):
    lowercase: bool
    revision: int

    dtype = tf.string
    summary = "words and punctuation marks"

    def __call__(self, texts: tf.Tensor, key: str) -> Column:
        # This comes first, because `lower` stops at a zero byte.
        texts = tf.strings.regex_replace(texts, _SPACE, " ")
        if self.lowercase:
            texts = lowered(texts) if self.revision > 1 else tf.strings.lower(texts, "utf-8")
        return Column.of(tf.strings.split(tf.strings.regex_replace(texts, _PUNCTUATION, r" \0 ")))


def lowered(texts: tf.Tensor) -> tf.Tensor:
    """For UTF-8, `lower` follows the process's locale. So it sees no letter on which locales disagree."""
    texts = tf.strings.lower(texts)
    rows = positions_of(~tf.strings.regex_full_match(texts, r"[\x00-\x7F]*"))
    others = tf.gather(texts, rows)
    for capital in _LOCAL_CAPITALS:
        others = tf.strings.regex_replace(others, capital, capital.lower())
    return tf.tensor_scatter_nd_update(texts, rows[:, None], tf.strings.lower(others, "utf-8"))
