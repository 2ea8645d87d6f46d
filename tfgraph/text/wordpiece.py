"""A BERT vocab.txt, run by tensorflow-text so that it gives Hugging Face's ids.

The two agree on plain ASCII. Any other text is first spelt out as Hugging Face would clean and part it. Its other
letters and the special tokens then get private characters for names, about which tensorflow-text has no opinion.
"""

import re
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column, positions_of
from tfgraph.text.base import Tokenizer, from_extra
from tfgraph.text.bert_characters import UNKNOWN, spellings

UNKNOWN_TOKEN = "[UNK]"
SPECIAL_TOKENS = ("[PAD]", UNKNOWN_TOKEN, "[CLS]", "[SEP]", "[MASK]")

# A longer word is unknown.
_LONGEST_WORD = 100
# Where the private characters start that name letters and special tokens, and one that no text can hold.
_NAMES, _SPECIAL_NAMES, _UNREACHABLE = 0xF0000, 0xE002, "\ue001"
# The table of code points is stored in blocks, since most of those are alike.
_BLOCK = 128


class WordPiece(Tokenizer):
    def __init__(self, tokens: Sequence[str], lowercase: bool, strip_accents: bool) -> None:
        library = from_extra("tensorflow_text")
        self._lowercase, self._specials = lowercase, [each for each in SPECIAL_TOKENS if each in tokens]
        self.num_ids = len(tokens)
        self.summary = f"WordPiece, {len(tokens)} ids, {'uncased' if lowercase else 'cased'}"
        if strip_accents != lowercase:
            self.summary += f", accents {'stripped' if strip_accents else 'kept'}"
        alphabet = {each for each in "".join(tokens) if each not in f" \n{UNKNOWN}"}
        names = {ord(each): _NAMES + n for n, each in enumerate(sorted(alphabet)) if not each.isascii()}
        special_names = {each: chr(_SPECIAL_NAMES + n) for n, each in enumerate(self._specials)}

        strings, table = spellings(alphabet, lowercase, strip_accents)
        strings = [each.translate(names) for each in strings]
        # `_spelt_out` marks special tokens with the first control characters.
        table[: len(special_names)] = len(strings) + np.arange(len(special_names))
        strings += [f" {each} " for each in special_names.values()]
        blocks, numbers = np.unique(table.reshape(-1, _BLOCK), axis=0, return_inverse=True)

        # Of two equal lines, the later counts.
        ids = {special_names.get(each) or each.translate(names): n for n, each in enumerate(tokens) if each}
        vocabulary = [f"{_UNREACHABLE}{n}" for n in range(len(tokens))]
        for token, n in ids.items():
            vocabulary[n] = token if UNKNOWN not in token else vocabulary[n]
        with tf.init_scope(), tf.device("CPU:0"):
            self._strings, self._blocks = tf.constant(strings), tf.constant(blocks.ravel())
            self._block_starts = tf.constant(numbers.ravel() * _BLOCK, tf.int32)
            self._model = library.FastWordpieceTokenizer(
                vocabulary,
                max_bytes_per_word=4 * _LONGEST_WORD + 1,
                unknown_token=special_names[UNKNOWN_TOKEN],
            )

    def __call__(self, texts: tf.Tensor, key: str) -> Column:
        hard = rf"[^\t\n\r -~]|[A-Za-z0-9]{{{_LONGEST_WORD + 1}}}|{'|'.join(map(re.escape, self._specials))}"
        rows = positions_of(tf.strings.regex_full_match(texts, f"(?s).*({hard}).*"))
        plain = tf.strings.lower(texts) if self._lowercase else texts
        texts = tf.tensor_scatter_nd_update(plain, rows[:, None], self._spelt_out(tf.gather(texts, rows)))
        return Column.of(self._model.tokenize(texts))

    def _spelt_out(self, texts: tf.Tensor) -> tf.Tensor:
        # Control characters vanish, but only after special tokens are found. So one can stand in for the others.
        texts = tf.strings.regex_replace(texts, r"[\x00-\x06]", "\x07")
        for code, token in enumerate(self._specials):
            texts = tf.strings.regex_replace(texts, re.escape(token), chr(code))
        decoded = tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8")
        codes = decoded.char_values
        kinds = tf.gather(self._blocks, tf.gather(self._block_starts, codes // _BLOCK) + codes % _BLOCK)
        parts = tf.RaggedTensor.from_row_splits(
            tf.gather(self._strings, kinds), decoded.row_splits, validate=False
        )
        texts = tf.strings.reduce_join(parts, axis=1)
        return tf.strings.regex_replace(texts, f"[^ ]{{{_LONGEST_WORD + 1},}}", UNKNOWN)
