"""A SentencePiece model, run by tensorflow-text."""

from typing import Any

import tensorflow as tf
from google.protobuf import descriptor_pb2, message_factory, text_format

from tfgraph.columns.column import Column
from tfgraph.text.base import Tokenizer, from_extra

# The part of a model's file that says which kind it is.
_LAYOUT = """
name: "tfgraph_sentence_piece.proto"
message_type { name: "Piece" field { name: "type" number: 3 type: TYPE_INT32 default_value: "1" } }
message_type {
  name: "Training"
  field { name: "model_type" number: 3 type: TYPE_INT32 default_value: "1" }
  field { name: "space_as_suffix" number: 24 type: TYPE_BOOL }
}
message_type {
  name: "Cleaning"
  field { name: "character_map" number: 2 type: TYPE_BYTES }
  field { name: "adds_space" number: 3 type: TYPE_BOOL default_value: "true" }
  field { name: "merges_spaces" number: 4 type: TYPE_BOOL default_value: "true" }
  field { name: "escapes_spaces" number: 5 type: TYPE_BOOL default_value: "true" }
}
message_type {
  name: "Model"
  field { name: "pieces" number: 1 type: TYPE_MESSAGE type_name: ".Piece" label: LABEL_REPEATED }
  field { name: "training" number: 2 type: TYPE_MESSAGE type_name: ".Training" }
  field { name: "cleaning" number: 3 type: TYPE_MESSAGE type_name: ".Cleaning" }
}
"""
_UNIGRAM = 1
_PLAIN_PIECES = {1, 2, 3}  # Normal, unknown and control.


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
    layout = text_format.Parse(_LAYOUT, descriptor_pb2.FileDescriptorProto())
    model: Any = message_factory.GetMessages([layout])["Model"].FromString(data)
    cleaning = model.cleaning
    return (
        model.training.model_type == _UNIGRAM
        and not model.training.space_as_suffix
        and all(
            [cleaning.character_map, cleaning.adds_space, cleaning.merges_spaces, cleaning.escapes_spaces]
        )
        and all(each.type in _PLAIN_PIECES for each in model.pieces)
    )
