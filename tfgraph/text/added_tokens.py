"""Finds a tokenizer.json's added tokens, which no later step may take apart."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfgraph.text.characters import as_ranges, members
from tfgraph.text.pieces import MATCH, Pieces
from tfgraph.text.table import StringTable

# They make one pattern, for which RE2 has only so much room.
MOST_BYTES = 2**17


class AddedToken(NamedTuple):
    text: str
    id: int
    # It is looked for after the normaliser has run, in what the others have left.
    normalized: bool
    # It takes the white space on that side with it.
    lstrip: bool
    rstrip: bool

    @property
    def stand_in(self) -> bytes:
        """Its id in bytes that start no character, so that no pattern matches them."""
        return bytes(0x80 + int(digit) for digit in str(self.id))


class AddedTokens:
    """Gives each a piece of its own, which holds its stand-in."""

    def __init__(self, tokens: Sequence[AddedToken]) -> None:
        self._tokens = tokens
        longest_first = sorted((each.text for each in tokens), key=len, reverse=True)
        self._pattern = "|".join("".join(map(_escaped, each)) for each in longest_first)
        self._numbers = StringTable({MATCH + each.text.encode(): n for n, each in enumerate(tokens)})

    def __call__(self, pieces: Pieces) -> Pieces:
        if not self._tokens:
            return pieces
        texts, rows = pieces.around(self._pattern)
        # Each token's position from 1, and 0 for the text between them.
        found = self._numbers(texts) + 1
        for side, shift, pattern in ("lstrip", -1, "[{}]+$"), ("rstrip", 1, "^[{}]+"):
            if any(flags := [getattr(each, side) for each in self._tokens]):
                stripped = tf.strings.regex_replace(texts, pattern.format(as_ranges(members(r"\s"))), "")
                texts = tf.where(tf.gather([False, *flags], tf.roll(found, shift, 0)), stripped, texts)
        stand_ins = tf.gather([b"", *(each.stand_in for each in self._tokens)], found)
        return Pieces(tf.where(found > 0, stand_ins, texts), rows)


def _escaped(character: str) -> str:
    return character if character.isalnum() else rf"\x{{{ord(character):X}}}"
