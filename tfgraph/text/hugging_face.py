"""Runs a tokenizer.json in Python, with Hugging Face's `tokenizers` from its 0.20 to its 1.x."""

import json
from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from tfgraph.text.base import from_extra

# Fetching a result from the library takes about as long as encoding 300 bytes. So texts go in together, each ended by
# one more added token.
_END, _JOINED = "\0", 32


class Encoder:
    """It never pads, cuts or drops merges at random, whatever the file asks for."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        model = (
            {**settings["model"], "dropout": None} if "dropout" in settings["model"] else settings["model"]
        )
        self._json = json.dumps({**settings, "model": model, "padding": None, "truncation": None})
        self._library, self._may_join = _compiled(self._json), _may_join(settings)
        self.num_ids = max(self._library.get_vocab().values(), default=0) + 1

    def id_of(self, *spellings: str) -> int:
        """Of the first that is a token. The library numbers added ones by its own rules, whatever the file says."""
        return next(int(each) for each in map(self._library.token_to_id, spellings) if each is not None)

    def __call__(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all the texts, and how many each has."""
        if self._may_join and len(texts) > _JOINED:
            groups = [_END.join([*texts[at : at + _JOINED], ""]) for at in range(0, len(texts), _JOINED)]
            ids = _encoded(self._joining, groups)[0]
            ends = np.flatnonzero(is_end := ids == self._joining.token_to_id(_END))
            # Otherwise a text holds that character itself.
            if len(ends) == len(texts):
                return ids[~is_end], np.diff(ends, prepend=-1) - 1
        return _encoded(self._library, texts)

    @cached_property
    def _joining(self) -> Any:
        return _compiled(self._json, _END)


def _compiled(text: str, *added: str) -> Any:
    found = from_extra("tokenizers").Tokenizer.from_str(text)
    if added:
        found.add_special_tokens(list(added))
    # From its version 1 on, only a compiled one encodes.
    return found.compile() if hasattr(found, "compile") else found


def _may_join(settings: Mapping[str, Any]) -> bool:
    """Whether what follows an added token is encoded as if it began a text. Metaspace tells the two apart."""
    parts = json.dumps([settings.get(each) for each in ("normalizer", "piece_normalizer", "pre_tokenizer")])
    return (
        ('"ByteLevel"' in parts or bool(settings["model"].get("byte_level")))
        and not ('"Metaspace"' in parts or '"Prepend"' in parts)
        and not any(_END in each["content"] for each in settings.get("added_tokens") or ())
    )


def _encoded(library: Any, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    found = getattr(library, "encode_batch_fast", library.encode_batch)(texts, add_special_tokens=False)
    lengths = np.fromiter(map(len, found), np.int64)
    if found and hasattr(type(found[0]), "ids_dlpack"):
        return np.concatenate([np.from_dlpack(each.ids_dlpack) for each in found]), lengths
    return np.fromiter(chain.from_iterable(each.ids for each in found), np.int64), lengths
