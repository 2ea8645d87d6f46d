"""A tokenizer.json, run in Python by Hugging Face's `tokenizers`."""

import hashlib
import json
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column, splits_of
from tfgraph.graph.traced import VOUCHED
from tfgraph.text.base import Tokenizer, from_extra


class Encoder:
    """It never pads, cuts or drops merges at random, whatever the file asks for."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        model = (
            {**settings["model"], "dropout": None} if "dropout" in settings["model"] else settings["model"]
        )
        text = json.dumps({**settings, "model": model, "padding": None, "truncation": None})
        found = from_extra("tokenizers").Tokenizer.from_str(text)
        # From its version 1 on, only a compiled one encodes.
        found = found.compile() if hasattr(found, "compile") else found
        self._encode = getattr(found, "encode_batch_fast", found.encode_batch)
        self.num_ids = max(found.get_vocab().values(), default=0) + 1

    def __call__(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all the texts, and how many each has."""
        lists = [each.ids for each in self._encode(texts, add_special_tokens=False)]
        return np.fromiter(chain.from_iterable(lists), np.int64), np.fromiter(map(len, lists), np.int64)


class HuggingFace(Tokenizer):
    python_fix = (
        "Give it the model's vocab.txt or SentencePiece model if it has one, which run in the graph but know no "
        "added tokens. Otherwise leave the step out and send ids, or store them first with prep.write."
    )

    def __init__(self, data: bytes) -> None:
        self._encoder, self._digest = Encoder(json.loads(data)), hashlib.sha256(data).hexdigest()
        self.num_ids = self._encoder.num_ids
        self.summary = f"tokenizer.json, {self.num_ids} ids"

    def __call__(self, texts: tf.Tensor) -> Column:
        def encode(given: np.ndarray, _: bytes) -> tuple[np.ndarray, np.ndarray]:
            return self._encoder([each.decode() for each in given.tolist()])

        # The digest stands in the graph for the file, which a cache's key must cover.
        made = tf.numpy_function(encode, [texts, self._digest], [tf.int64] * 2, stateful=False, name=VOUCHED)
        ids, lengths = (tf.ensure_shape(each, [None]) for each in made)
        return Column(ids, (splits_of(lengths),))
