"""A SentencePiece model, run by tensorflow-text."""

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.text.base import Tokenizer, from_extra


class SentencePiece(Tokenizer):
    def __init__(self, data: bytes) -> None:
        self._data, self._kind = data, from_extra("tensorflow_text").SentencepieceTokenizer
        with tf.init_scope(), tf.device("CPU:0"):
            self._eager = self._kind(data)
            self.num_ids = int(self._eager.vocab_size())
        self.summary = f"SentencePiece, {self.num_ids} ids"

    def __call__(self, texts: tf.Tensor) -> Column:
        # Made inside a graph, the model is one of its ops. A graph function could not hold a captured resource.
        model = self._eager if tf.executing_eagerly() else self._kind(self._data)
        return Column.of(tf.cast(model.tokenize(texts), tf.int64))
