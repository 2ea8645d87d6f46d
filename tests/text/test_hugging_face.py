"""Texts that go to the library together get the ids that they get alone."""

import json

import numpy as np
import pytest

from tests.tokenizer_files import BYTE_LEVEL, added, hugging_face_ids, small_bpe, texts_of_every_class
from tfgraph.text.hugging_face import Encoder

KINDS = {
    "plain": {},
    "a space in front": {
        "pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True},
        "normalizer": {"type": "NFKC"},
    },
    "tokens that look around": {
        "added_tokens": [added("<s>", lstrip=True, rstrip=True), added("cat", single_word=True)]
    },
    "a token with a zero byte": {"added_tokens": [added("a\0")]},
}


@pytest.mark.parametrize("kind", KINDS)
def test_joined_texts(kind, tmp_path):
    path, with_zeros = small_bpe(tmp_path, **KINDS[kind]), texts_of_every_class(2000)
    encoder = Encoder(json.loads(path.read_text()))
    for texts in with_zeros, [each.replace("\0", "") for each in with_zeros], [""] * 40, ["a", "\0"] * 20, []:
        (ids, lengths), wanted = encoder(texts), hugging_face_ids(path, texts)
        assert ids.dtype == lengths.dtype == np.int64
        assert lengths.tolist() == list(map(len, wanted))
        assert ids.tolist() == [each for row in wanted for each in row]
