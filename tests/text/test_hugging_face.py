"""Texts that go to the library together get the ids that they get alone."""

import json
import re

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
        "added_tokens": [added("<r>"), added("<s>", lstrip=True, rstrip=True), added("cat", single_word=True)]
    },
    "a token that is normalized": {"added_tokens": [added("<r>", normalized=True)]},
    "a token that runs into it": {"added_tokens": [added("a<"), added("<r>")]},
    "a token that goes on from it": {"added_tokens": [added("<r>b"), added("<r>")]},
    "a token that is found before it": {"added_tokens": [added(">b"), added("<r>", normalized=True)]},
    "a normalizer that changes it": {
        "added_tokens": [added("<r>", normalized=True)],
        "normalizer": {"type": "NFC"},
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_joined_texts(kind, tmp_path):
    path, any_texts = small_bpe(tmp_path, **KINDS[kind]), texts_of_every_class(2000)
    encoder, harmless = (
        Encoder(json.loads(path.read_text())),
        [re.sub("<r>|<\\|end", "", each) for each in any_texts],
    )
    # Here an end that is lost and one too many would make up for each other.
    misleading = [["a", start, "!<r>!", *"!" * 40] for start in ("b", "\u0338")]
    for texts in any_texts, harmless, *misleading, [""] * 40, []:
        (ids, lengths), wanted = encoder(texts), hugging_face_ids(path, texts)
        assert ids.dtype == lengths.dtype == np.int64
        assert lengths.tolist() == list(map(len, wanted))
        assert ids.tolist() == [each for row in wanted for each in row]
