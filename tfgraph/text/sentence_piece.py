"""A SentencePiece model, run by tensorflow-text."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from google.protobuf import descriptor_pb2, message_factory, text_format

from tfgraph.columns.column import Column
from tfgraph.text.base import Tokenizer, from_extra

# The part of a model's file that says which kind it is.
_LAYOUT = """
name: "tfgraph_sentence_piece.proto"
message_type {
  name: "Piece"
  field { name: "text" number: 1 type: TYPE_BYTES }
  field { name: "type" number: 3 type: TYPE_INT32 default_value: "1" }
}
message_type {
  name: "Training"
  field { name: "model_type" number: 3 type: TYPE_INT32 default_value: "1" }
  field { name: "space_as_suffix" number: 24 type: TYPE_BOOL }
}
message_type {
  name: "Cleaning"
  field { name: "rules" number: 1 type: TYPE_BYTES }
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
_NORMAL, _UNKNOWN, _CONTROL = 1, 2, 3

# The fast op takes tabs and line breaks for spaces, and keeps the sign for a space at the end of a text. Only the
# `nmt` rules do the same. So under plain NFKC, a control character stands in for the first, and the last is cut.
_NFKC = (
    (r"[\t\n\r]", "\x01"),
    (r"[\x{2581} \x{A0}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}]+$", ""),
)
# By the name of a model's rules: the replacements after which the fast op follows them. It follows no others.
_REPLACEMENTS = {b"nmt_nfkc": (), b"nmt_nfkc_cf": (), b"nfkc": _NFKC, b"nfkc_cf": _NFKC}
# They show a model whose rules are not what their name says, or which has a piece for one of those characters.
_PROBES = ("a\tb", "a\nb", "a\rb", "a\u2581", "a\u2581\u3000", "\U0010fffd")


class SentencePiece(Tokenizer):
    def __init__(self, data: bytes, revision: int) -> None:
        self._data, self._library = data, from_extra("tensorflow_text")
        self._fast: Any = None
        self._replacements: Sequence[tuple[str, str]] = ()
        with tf.init_scope(), tf.device("CPU:0"):
            self._general = self._library.SentencepieceTokenizer(data)
            self.num_ids = int(self._general.vocab_size())
            # Between equally likely splits, the fast op agrees more often with `sentencepiece` from 0.2.2 on.
            if _is_plain_unigram(model := _parsed(data)):
                self._fast = self._library.FastSentencepieceTokenizer(data)
                if revision > 1:
                    self._replacements = _REPLACEMENTS.get(model.cleaning.rules, ())
                    self._fast = self._fast if self._fast_is_right(model) else None
        self.summary = f"SentencePiece, {self.num_ids} ids"

    def __call__(self, texts: tf.Tensor, key: str) -> Column:
        if self._fast is not None:
            ids = self._fast_ids(texts)
        elif tf.executing_eagerly():
            ids = self._general.tokenize(texts)
        else:
            # Made inside a graph, the model is one of its ops. A graph function could not hold a captured resource.
            ids = self._library.SentencepieceTokenizer(self._data).tokenize(texts)
        return Column.of(tf.cast(ids, tf.int64))

    def _fast_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        for pattern, replacement in self._replacements:
            texts = tf.strings.regex_replace(texts, pattern, replacement)
        return self._fast.tokenize(texts)

    def _fast_is_right(self, model: Any) -> bool:
        pieces = {each.text.decode(errors="replace") for each in model.pieces if each.type == _NORMAL}
        probes = tf.constant(_PROBES)
        return (
            model.cleaning.rules in _REPLACEMENTS
            # It scores an unknown character once for each byte, which shows if a longer piece holds that character.
            and set("".join(pieces)) <= pieces
            and self._fast_ids(probes).to_list() == self._general.tokenize(probes).to_list()
        )


def _parsed(data: bytes) -> Any:
    layout = text_format.Parse(_LAYOUT, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([layout])["Model"].FromString(data)


def _is_plain_unigram(model: Any) -> bool:
    """The fast op knows no other kind of model, and would give wrong ids without a word."""
    cleaning = model.cleaning
    return (
        model.training.model_type == _UNIGRAM
        and not model.training.space_as_suffix
        and all(
            [cleaning.character_map, cleaning.adds_space, cleaning.merges_spaces, cleaning.escapes_spaces]
        )
        and all(each.type in (_NORMAL, _UNKNOWN, _CONTROL) for each in model.pieces)
    )
