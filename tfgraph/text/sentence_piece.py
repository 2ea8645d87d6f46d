"""A SentencePiece model, run by tensorflow-text."""

from typing import Any

import tensorflow as tf
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from tfgraph.columns.column import Column
from tfgraph.text.base import Tokenizer, from_extra

# Field numbers and values of SentencePiece's ModelProto.
_PIECES, _TRAINING, _CLEANING = 1, 2, 3
_PIECE_TYPE, _PLAIN_TYPES = 3, {1, 2, 3}  # Normal, unknown and control.
_MODEL_TYPE, _UNIGRAM, _SPACE_AS_SUFFIX = 3, 1, 24
_CHARACTER_MAP, _SPACE_RULES = 2, (3, 4, 5)


class SentencePiece(Tokenizer):
    def __init__(self, data: bytes) -> None:
        self._data, self._library = data, from_extra("tensorflow_text")
        with tf.init_scope(), tf.device("CPU:0"):
            self._general = self._library.SentencepieceTokenizer(data)
            self.num_ids = int(self._general.vocab_size())
            # Between equally likely splits, the fast op agrees more often with `sentencepiece` from 0.2.2 on.
            self._fast = self._library.FastSentencepieceTokenizer(data) if _is_plain_unigram(data) else None
        self.summary = f"SentencePiece, {self.num_ids} ids"

    def __call__(self, texts: tf.Tensor) -> Column:
        if self._fast is not None:
            model = self._fast
        elif tf.executing_eagerly():
            model = self._general
        else:
            # Made inside a graph, the model is one of its ops. A graph function could not hold a captured resource.
            model = self._library.SentencepieceTokenizer(self._data)
        return Column.of(tf.cast(model.tokenize(texts), tf.int64))


def _is_plain_unigram(data: bytes) -> bool:
    """The fast op knows no other kind of model, and would give wrong ids without a word."""
    parts = _fields(data)
    training, cleaning = (dict(_fields(dict(parts).get(number, b""))) for number in (_TRAINING, _CLEANING))
    return (
        training.get(_MODEL_TYPE, _UNIGRAM) == _UNIGRAM
        and not training.get(_SPACE_AS_SUFFIX)
        and bool(cleaning.get(_CHARACTER_MAP))
        and all(cleaning.get(rule, True) for rule in _SPACE_RULES)
        and all(dict(_fields(each)).get(_PIECE_TYPE, 1) in _PLAIN_TYPES for n, each in parts if n == _PIECES)
    )


def _fields(message: bytes) -> list[tuple[int, Any]]:
    found = UnknownFieldSet(Empty.FromString(message))
    return [(found[n].field_number, found[n].data) for n in range(len(found))]
