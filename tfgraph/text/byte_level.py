"""A byte-level BPE tokenizer.json, in stock ops."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked, largest
from tfgraph.columns.column import Column, even_splits, size_of
from tfgraph.errors import quote
from tfgraph.text.added_tokens import AddedToken, AddedTokens
from tfgraph.text.base import Tokenizer
from tfgraph.text.characters import BYTE_LETTERS
from tfgraph.text.hugging_face import Encoder
from tfgraph.text.merges import Merges
from tfgraph.text.nfc import shared_nfc
from tfgraph.text.pieces import Pieces
from tfgraph.text.splitting import replacements
from tfgraph.text.table import StringTable

# In bytes. A word takes a round for each different merge in it, and each round goes over all of it.
LONGEST_WORD = 2**13


class ByteLevel(Tokenizer):
    summary = "byte-level BPE"

    def __init__(
        self,
        model: Mapping[str, Any],
        encoder: Encoder,
        added: Sequence[AddedToken],
        is_nfc: bool,
        adds_space: bool,
        patterns: Sequence[str],
    ) -> None:
        self._early = AddedTokens([each for each in added if not each.normalized])
        self._nfc = shared_nfc() if is_nfc else None
        self._late = AddedTokens([each for each in added if each.normalized])
        self._replacements = [("^[^ ]", rb" \0")] * adds_space
        self._replacements += [each for pattern in patterns for each in replacements(pattern)]
        self._merges = Merges(model)
        self._whole = StringTable(
            _whole_words(model, added, encoder) | {each.stand_in: each.id for each in added}
        )

    def __call__(self, texts: tf.Tensor, key: str) -> Column:
        words, rows = self._words(texts, key)
        distinct, which = tf.unique(words)
        ids = self._ids(distinct, key).take(which)
        starts = tf.searchsorted(rows, tf.range(size_of(texts) + 1))
        return Column(ids.values, (tf.gather(ids.splits[0], starts),))

    def _words(self, texts: tf.Tensor, key: str) -> Pieces:
        pieces = self._early(Pieces.of(texts))
        pieces = self._late(pieces._replace(texts=self._nfc(pieces.texts, key)) if self._nfc else pieces)
        for pattern, rewrite in self._replacements:
            pieces = pieces.replaced(pattern, rewrite)
        return pieces.cut()

    def _ids(self, words: tf.Tensor, key: str) -> Column:
        size = largest(tf.strings.length(words))
        words = checked(
            words,
            size <= LONGEST_WORD,
            f"{quote(key)} has a word of ",
            size,
            f" bytes, over the limit of {LONGEST_WORD} for a tokenizer.json in the graph. Cut the text, or break the "
            "word up.",
        )
        whole, count = tf.cast(self._whole(words), tf.int64), size_of(words)
        merged = self._merges(tf.where(whole < 0, words, ""))
        both = merged.followed_by(Column(whole, (even_splits(count, 1),)))
        return both.take(tf.range(count) + count * tf.cast(whole >= 0, tf.int64))


def _whole_words(model: Mapping[str, Any], added: Sequence[AddedToken], encoder: Encoder) -> dict[bytes, int]:
    """The words that are one token. Most words are, and looking them up spares a request most of its rounds."""
    values, found = {letter: value for value, letter in enumerate(BYTE_LETTERS)}, {}
    for token, number in model["vocab"].items():
        # A word has whole characters.
        with suppress(KeyError, UnicodeDecodeError):
            found[bytes(map(values.__getitem__, token)).decode()] = number
    if not model.get("ignore_merges"):
        # Merging does not reach every token.
        for each in added:
            found.pop(each.text, None)
        ids, lengths = encoder(list(found))
        firsts = np.append(ids, -1)[np.cumsum(lengths) - lengths]
        found = dict(compress(found.items(), (lengths == 1) & (firsts == list(found.values()))))
    return {word.encode(): number for word, number in found.items()}
