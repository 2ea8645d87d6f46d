"""A tokenizer.json. Its library runs it, except where there is no Python."""

import hashlib
import json
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column, splits_of
from tfgraph.graph.traced import VOUCHED
from tfgraph.text.base import Tokenizer, checked_utf8
from tfgraph.text.graph_forms import NoGraphForm, graph_form
from tfgraph.text.hugging_face import Encoder


class TokenizerJson(Tokenizer):
    checks_utf8 = True

    def __init__(self, data: bytes) -> None:
        settings = json.loads(data)
        self._data, self._encoder, self._digest = data, Encoder(settings), hashlib.sha256(data).hexdigest()
        self.num_ids = self._encoder.num_ids
        self.summary = f"tokenizer.json, {self.num_ids} ids"
        self.remark = "in Python, but in the graph for an export"
        try:
            graph_form(settings, self._encoder)
        except NoGraphForm as part:
            self.remark = "in Python: cannot be exported"
            self.python_fix = (
                f"The graph has no exact form of its {part}. Give it the model's vocab.txt or SentencePiece model if "
                "it has one, which run in the graph but know no added tokens. Otherwise leave the step out and send "
                "ids, or store them first with prep.write."
            )

    @cached_property
    def without_python(self) -> Tokenizer:
        with tf.init_scope(), tf.device("CPU:0"):
            return graph_form(json.loads(self._data), self._encoder)()

    def __call__(self, texts: tf.Tensor, key: str) -> Column:
        def encode(given: np.ndarray, _: bytes) -> tuple[np.ndarray, np.ndarray, bool]:
            try:
                decoded = list(map(bytes.decode, given.tolist()))
            except UnicodeDecodeError:
                return *self._encoder([]), False
            return *self._encoder(decoded), True

        # The digest stands in the graph for the file, which a cache's key must cover.
        *made, ok = tf.numpy_function(
            encode, [texts, self._digest], [tf.int64, tf.int64, tf.bool], stateful=False, name=VOUCHED
        )
        ids, lengths = (tf.ensure_shape(each, [None]) for each in made)
        return Column(ids, (splits_of(checked_utf8(lengths, ok, key)),))
