"""Runs a tokenizer.json in Python, with Hugging Face's `tokenizers` from its 0.20 to its 1.x."""

import json
import re
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from tfgraph.text.base import from_extra

# Fetching a result from the library takes about as long as encoding 400 bytes. So this many texts go in as one.
_JOINED = 32


class Encoder:
    """It never pads, cuts or drops merges at random, whatever the file asks for."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        model = (
            {**settings["model"], "dropout": None} if "dropout" in settings["model"] else settings["model"]
        )
        text = json.dumps({**settings, "model": model, "padding": None, "truncation": None})
        found = from_extra("tokenizers").Tokenizer.from_str(text)
        # From its version 1 on, only a compiled one encodes.
        self._library = found.compile() if hasattr(found, "compile") else found
        self._encode = getattr(self._library, "encode_batch_fast", self._library.encode_batch)
        self._end = _end_of_text(settings)
        self.num_ids = max(self._library.get_vocab().values(), default=0) + 1

    def id_of(self, *spellings: str) -> int:
        """Of the first that is a token. The library numbers added ones by its own rules, whatever the file says."""
        return next(int(each) for each in map(self._library.token_to_id, spellings) if each is not None)

    def __call__(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all the texts, and how many each has."""
        if self._end and len(texts) > _JOINED:
            starts = range(0, len(texts), _JOINED)
            ids = self._each([self._end.join([*texts[at : at + _JOINED], ""]) for at in starts])[0]
            ends = np.flatnonzero(is_end := ids == self.id_of(self._end))
            # Otherwise a text holds that token itself.
            if len(ends) == len(texts):
                return ids[~is_end], np.diff(ends, prepend=-1) - 1
        return self._each(texts)

    def _each(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        found = self._encode(texts, add_special_tokens=False)
        lengths = np.fromiter(map(len, found), np.int64)
        if found and hasattr(type(found[0]), "ids_dlpack"):
            return np.concatenate([np.from_dlpack(each.ids_dlpack) for each in found]), lengths
        return np.fromiter(chain.from_iterable(each.ids for each in found), np.int64), lengths


def _end_of_text(settings: Mapping[str, Any]) -> str | None:
    """An added token that can stand between texts: it is always found, and changes nothing on either side.

    One of our own would do for any file, but it halves the library's speed.
    """
    parts = json.dumps([settings.get(each) for each in ("normalizer", "piece_normalizer", "pre_tokenizer")])
    is_byte_level = '"ByteLevel"' in parts or settings["model"].get("byte_level")
    # These may treat the start of a text in a way of its own.
    if not is_byte_level or '"Metaspace"' in parts or '"Prepend"' in parts:
        return None
    tokens = {each["content"]: each for each in settings.get("added_tokens") or ()}
    # Those that are `normalized` are looked for last, in a text that may have changed.
    early = [text for text, each in tokens.items() if not each.get("normalized")]
    found = early or ([] if settings.get("normalizer") else list(tokens))
    if any("<" in each[1:] for each in found):
        return None
    # The last ones are the least likely to be in a text.
    for text in reversed(found):
        is_plain = not any(map(tokens[text].get, ("lstrip", "rstrip", "single_word", "control")))
        if is_plain and re.fullmatch("<.+>", text) and sum(each.startswith(text) for each in found) == 1:
            return str(text)
    return None
