"""Byte-pair encoding in stock ops. Each round makes the best merge of every word at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column, positions_of, size_of
from tfgraph.text.characters import BYTE_LETTERS
from tfgraph.text.pieces import CUT
from tfgraph.text.table import Table

# After so many rounds, the words that are done are set aside, so that a long word does not slow the others.
_ROUNDS = 16
_VECTOR = tf.TensorShape([None])


class Merges:
    """The words lie end to end as one vector of symbols. A symbol is an id, or the end of a word."""

    def __init__(self, model: Mapping[str, Any]) -> None:
        vocab = model["vocab"]
        self._end = max(vocab.values()) + 1
        # The library drops a byte that has no token, unless there is one for the unknown.
        ids = [vocab.get(each, vocab.get(model.get("unk_token"), -1)) for each in BYTE_LETTERS]
        ids[ord(CUT)] = self._end
        self._byte_ids, self._drops_bytes = tf.constant(ids, tf.int64), -1 in ids

        lines = (
            each for each in model["merges"] if isinstance(each, list) or not each.startswith("#version")
        )
        pairs = (each if isinstance(each, list) else each.split(" ") for each in lines)
        merges = np.array([(vocab[a], vocab[b], vocab[a + b]) for a, b in pairs], np.int64).reshape(-1, 3)
        self._count, keys = len(merges), self._key(merges[:, 0], merges[:, 1])
        # Of two equal merges, the later counts.
        self._ranks = Table({key: rank for rank, key in enumerate(keys.tolist())}, self._count)
        self._products = tf.constant(merges[:, 2], tf.int32)
        # Training never gives a merge whose product an earlier one takes, but converting tiktoken's ranks does.
        parts, first_uses = np.unique(merges[:, :2], return_index=True)
        first_use = dict(zip(parts.tolist(), (first_uses // 2).tolist(), strict=True))
        in_order = [
            first_use.get(each, self._count) > rank for rank, each in enumerate(merges[:, 2].tolist())
        ]
        self._is_in_order = None if all(in_order) else tf.constant(in_order)

    def _key(self, left: Any, right: Any) -> Any:
        return left * (self._end + 1) + right

    def __call__(self, words: tf.Tensor) -> Column:
        """The ids of each."""
        data = tf.io.decode_raw(tf.strings.reduce_join(words + CUT), tf.uint8)
        symbols = tf.gather(self._byte_ids, tf.cast(data, tf.int32))
        symbols = _where(symbols, symbols >= 0) if self._drops_bytes else symbols

        def some_rounds(*state: tf.Tensor) -> list[tf.Tensor]:
            """The symbols and the positions of the words that are left, and of those that are done."""
            symbols, numbers, done_symbols, done_numbers = state
            symbols, goes_on = tf.while_loop(
                lambda _, goes_on: tf.reduce_any(goes_on),
                lambda symbols, _: self._round(symbols),
                [symbols, tf.ones_like(numbers, tf.bool)],
                [_VECTOR] * 2,
                maximum_iterations=_ROUNDS,
            )
            sides = tf.cast(goes_on, tf.int32)
            done, symbols = tf.dynamic_partition(symbols, tf.gather(sides, self._words_of(symbols)), 2)
            finished, numbers = tf.dynamic_partition(numbers, sides, 2)
            return [
                symbols,
                numbers,
                tf.concat([done_symbols, done], 0),
                tf.concat([done_numbers, finished], 0),
            ]

        start = [symbols, tf.range(tf.size(words)), tf.zeros([0], tf.int64), tf.zeros([0], tf.int32)]
        *_, symbols, numbers = tf.while_loop(
            lambda symbols, *_: tf.size(symbols) > 0, some_rounds, start, [_VECTOR] * 4
        )
        ends = positions_of(tf.equal(symbols, self._end))
        splits = tf.concat([[0], ends - tf.range(size_of(ends))], 0)
        return Column(_where(symbols, symbols < self._end), (splits,)).take(
            tf.math.invert_permutation(numbers)
        )

    def _words_of(self, symbols: tf.Tensor) -> tf.Tensor:
        return tf.cumsum(tf.cast(tf.equal(symbols, self._end), tf.int32), exclusive=True)

    def _round(self, symbols: tf.Tensor) -> list[tf.Tensor]:
        """The new symbols, and for each word whether it had a merge to make."""
        words, ranks = self._words_of(symbols), self._ranks(self._key(symbols, tf.roll(symbols, -1, 0)))
        best = tf.math.segment_min(ranks, words)
        goes_on = best < self._count
        at = positions_of(tf.equal(ranks, tf.gather(tf.where(goes_on, best, -1), words)))
        # In "aaaa", the pairs overlap. Every other one is merged, from the left.
        index = tf.range(size_of(at))
        is_made = tf.equal((index - _first_equal(at - index)) % 2, 0)
        if self._is_in_order is not None:
            # The product of the first may take a part of the next.
            is_first = tf.equal(index, _first_equal(tf.gather(words, at)))
            is_made &= is_first | tf.gather(self._is_in_order, tf.gather(ranks, at))
        at = tf.gather(at, tf.where(is_made))
        products = tf.cast(tf.gather(self._products, tf.gather_nd(ranks, at)), tf.int64)
        symbols = tf.tensor_scatter_nd_update(symbols, at, products)
        symbols = tf.tensor_scatter_nd_update(symbols, at + 1, -1 - products)
        return [_where(symbols, symbols >= 0), goes_on]


def _where(values: tf.Tensor, flags: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, positions_of(flags))


def _first_equal(ascending: tf.Tensor) -> tf.Tensor:
    row = tf.expand_dims(ascending, 0)
    return tf.squeeze(tf.raw_ops.LowerBound(sorted_inputs=row, values=row, out_type=tf.int64), 0)
