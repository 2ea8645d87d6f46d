"""Unicode's normal form C in stock ops, by the tables of Hugging Face's library."""

from functools import cache
from itertools import accumulate, pairwise

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import positions_of, size_of, splits_of
from tfgraph.errors import quote
from tfgraph.text.characters import as_ranges, asked, normalized
from tfgraph.text.pieces import MATCH, Pieces
from tfgraph.text.table import Table

# Composing takes a round for each of the marks on a letter.
MOST_MARKS = 1000

_CODE_POINTS = 0x110000
# The marks of the lowest and of the highest combining class.
_FIRST_MARK, _LAST_MARK = "\u0334", "\u0345"


def _combining_ranks(characters: list[str]) -> dict[str, int]:
    """For each mark, a number from 1 that sorts as its combining class does."""
    probes = [_LAST_MARK + each + _FIRST_MARK for each in characters]
    moved = zip(characters, probes, normalized("NFD", probes), strict=True)
    (marks,) = normalized("NFD", ["".join(each for each, before, after in moved if before != after)])
    swapped = [later + earlier for earlier, later in pairwise(marks)]
    is_higher = map(str.__ne__, swapped, normalized("NFD", swapped))
    return dict(zip(marks, accumulate(is_higher, initial=1), strict=True))


class Nfc:
    def __init__(self) -> None:
        characters = asked()
        parts = {a: b for a, b in zip(characters, normalized("NFD", characters), strict=True) if a != b}
        ranks = _combining_ranks([each for each in characters if each not in parts])
        kept = [a for a, b in zip(parts, normalized("NFC", list(parts)), strict=True) if a == b]
        firsts = normalized("NFC", [parts[each][:-1] for each in kept])
        pairs = {(first, parts[each][-1]): each for first, each in zip(firsts, kept, strict=True)}
        # What may join or pass the character before it. The others have no rank, and start anew.
        ranks = {second: 0 for _, second in pairs} | ranks
        restless = {*ranks, *(parts.keys() - kept), *(each for each in parts if parts[each][0] in ranks)}
        self._span = f"[{as_ranges([*parts, *firsts])}]?[{as_ranges(restless)}]+"

        self._ranks = Table({ord(each): rank for each, rank in ranks.items()}, -1)
        self._pairs = Table({ord(a) * _CODE_POINTS + ord(b): ord(c) for (a, b), c in pairs.items()}, -1)
        self._part_rows = Table({ord(each): n for n, each in enumerate(parts, 1)}, 0)
        grid = np.array(["", *parts.values()])
        self._parts = tf.constant(grid.view(np.int32).reshape(len(grid), -1))

    def __call__(self, texts: tf.Tensor, key: str) -> tf.Tensor:
        """Only the spans that may change are decoded, and most texts have none."""
        pieces, rows = Pieces.of(texts).around(self._span)
        at = tf.where(tf.equal(tf.strings.substr(pieces, 0, 1), MATCH))

        def changed() -> tf.Tensor:
            done = tf.tensor_scatter_nd_update(pieces, at, self._normalized(tf.gather_nd(pieces, at), key))
            return tf.strings.unsorted_segment_join(done, rows, size_of(texts))

        return tf.ensure_shape(tf.cond(tf.size(at) > 0, changed, lambda: texts), [None])

    def _normalized(self, spans: tf.Tensor, key: str) -> tf.Tensor:
        # A span's MATCH is decoded as a space, which keeps it apart from the span before.
        splits, codes = tf.raw_ops.UnicodeDecode(
            input=spans, input_encoding="UTF-8", replacement_char=ord(" ")
        )
        rows = self._part_rows(tf.cast(codes, tf.int64))
        grid = tf.gather(self._parts, rows)
        grid = tf.concat([tf.where(rows > 0, grid[:, 0], codes)[:, None], grid[:, 1:]], 1)
        splits = tf.gather(splits_of(tf.math.count_nonzero(grid, 1)), splits)
        codes = self._composed(self._sorted(tf.cast(tf.gather_nd(grid, tf.where(grid)), tf.int64)), key)
        splits = tf.gather(splits_of(tf.cast(codes > 0, tf.int64)), splits)
        codes = tf.cast(tf.gather(codes, positions_of(codes > 0)), tf.int32)
        spans = tf.raw_ops.UnicodeEncode(input_values=codes, input_splits=splits, output_encoding="UTF-8")
        return tf.strings.substr(spans, 1, -1)

    def _sorted(self, codes: tf.Tensor) -> tf.Tensor:
        """Each run of marks by their ranks. TopK keeps equal ones in order."""
        ranks = tf.cast(self._ranks(codes), tf.int64)
        at = positions_of(ranks > 0)
        order = tf.math.top_k((tf.range(size_of(at)) - at) * 256 - tf.gather(ranks, at), tf.size(at)).indices
        return tf.tensor_scatter_nd_update(codes, at[:, None], tf.gather(codes, tf.gather(at, order)))

    def _composed(self, codes: tf.Tensor, key: str) -> tf.Tensor:
        """Unicode's own walk, from every base at once. A character that has joined its base becomes 0."""
        ranks = tf.concat([self._ranks(codes), [-1]], 0)

        def step(codes: tf.Tensor, at: tf.Tensor, bases: tf.Tensor, last: tf.Tensor) -> list[tf.Tensor]:
            """`last` is the rank of the last mark that is left between a base and `at`, or -1."""
            base, code, rank = tf.gather(codes, bases), tf.gather(codes, at), tf.gather(ranks, at)
            made = tf.cast(self._pairs(base * _CODE_POINTS + code), tf.int64)
            joins = (made > 0) & (last < rank)
            updates = tf.concat([tf.where(joins, made, base), code * tf.cast(~joins, tf.int64)], 0)
            codes = tf.tensor_scatter_nd_update(codes, tf.concat([bases, at], 0)[:, None], updates)
            is_base = ~joins & tf.equal(rank, 0)
            walks = (
                at + 1,
                tf.where(is_base, at, bases),
                tf.where(joins | is_base, tf.where(joins, last, -1), rank),
            )
            going = positions_of(tf.gather(ranks, at + 1) >= 0)
            return [codes, *(tf.gather(each, going) for each in walks)]

        bases = positions_of((ranks[:-1] < 0) & (ranks[1:] >= 0))
        codes, left, *_ = tf.while_loop(
            lambda _, at, *__: tf.size(at) > 0,
            step,
            [codes, bases + 1, bases, tf.fill(tf.shape(bases), -1)],
            [tf.TensorShape([None])] * 4,
            maximum_iterations=MOST_MARKS,
        )
        return checked(
            codes,
            tf.equal(tf.size(left), 0),
            f"{quote(key)} has a letter with over {MOST_MARKS:,} combining marks, which is the limit for a "
            "tokenizer.json in the graph. Remove some, or put a space among them.",
        )


shared_nfc = cache(Nfc)
