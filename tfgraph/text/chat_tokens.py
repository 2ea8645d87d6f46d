"""Tokenises whole chats, and tells which tokens lie in their turns.

`tokenizers` gives no offsets from its version 1 on. So each token has a width, which is its bytes, and a place in a
text is as far in as the tokens of the text before it are wide. That holds however the pieces merge around the place.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from tfgraph.errors import DataError, SchemaError
from tfgraph.text import chat_folder
from tfgraph.text.chat_template import Span
from tfgraph.text.hugging_face import Encoder

_FLAGS = "single_word", "lstrip", "rstrip", "normalized", "special"
_BYTE = re.compile("<0x[0-9A-F]{2}>")


def _parts(part: Mapping[str, Any] | None) -> list[Mapping[str, Any]]:
    """The normalizers or pre-tokenizers in one, which may be a sequence."""
    if part and part["type"] == "Sequence":
        return [
            each for inner in part.get("normalizers", part.get("pretokenizers")) for each in _parts(inner)
        ]
    return [part] if part else []


def _vocabulary(model: Mapping[str, Any]) -> dict[str, int]:
    affixes = [name for name in ("continuing_subword_prefix", "end_of_word_suffix") if model.get(name)]
    kind = model.get("type", "BPE" if "merges" in model else "model of no type")
    if kind not in ("BPE", "Unigram") or affixes:
        raise SchemaError(
            f"Chat cannot place the tokens of a {kind}{f' with a {affixes[0]}' if affixes else ''}. Give a model "
            "whose tokenizer.json has plain BPE or Unigram."
        )
    return model["vocab"] if kind == "BPE" else {each[0]: n for n, each in enumerate(model["vocab"])}


def _added(
    settings: Mapping[str, Any], config: Mapping[str, Any], vocabulary: Mapping[str, int]
) -> list[Any]:
    """With those that only the config names, which `transformers` adds too."""
    listed = [{**each, "id": int(n)} for n, each in config.get("added_tokens_decoder", {}).items()]
    named: list[Any] = [
        {"id": vocabulary[each], "content": each, "special": True}
        for each in chat_folder.named_tokens(config).values()
        if each in vocabulary
    ]
    by_text: dict[str, Any] = {}
    for each in [*(settings.get("added_tokens") or ()), *listed, *named]:
        by_text.setdefault(each["content"], dict.fromkeys(_FLAGS, False) | each)
    return sorted(by_text.values(), key=lambda each: each["id"])


class ChatTokens:
    def __init__(self, settings: Mapping[str, Any], config: Mapping[str, Any], digest: str) -> None:
        vocabulary = _vocabulary(settings["model"])
        added = _added(settings, config, vocabulary)
        self._encoder, self.digest = Encoder({**settings, "added_tokens": added}), digest
        # The library numbers added tokens by its own rules, whatever the file says.
        ids, lengths = self._encoder([each["content"] for each in added])
        added_ids = ids[lengths.cumsum() - 1]
        self.num_ids = max(self._encoder.num_ids, int(added_ids.max(initial=0)) + 1)
        longest_first = sorted((each["content"] for each in added), key=len, reverse=True)
        self.added = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self.special = {each["content"] for each in added if each["special"]}
        # The text from such a token on has the same tokens, whatever comes before it.
        self._anchors = {
            each["content"]
            for each in added
            if not (each["lstrip"] or each["single_word"] or each["normalized"])
        }

        cleaning, splitting = _parts(settings.get("normalizer")), _parts(settings.get("pre_tokenizer"))
        # A file from version 1 of the library has the flag `byte_level`, and a `piece_normalizer`.
        kinds = [each["type"] for each in cleaning + splitting]
        is_byte_level = "ByteLevel" in kinds or bool(settings["model"].get("byte_level"))
        self._composes = [each["type"] for each in cleaning] == ["NFC"]
        self._adds_no_bytes = (
            is_byte_level
            and (self._composes or not cleaning)
            and not ("Metaspace" in kinds or settings.get("piece_normalizer"))
            and not any(each.get("add_prefix_space") for each in splitting)
        )
        self._widths = np.zeros(self.num_ids, np.int64)
        self._widths[list(vocabulary.values())] = [
            len(each) if is_byte_level else 1 if _BYTE.fullmatch(each) else len(each.encode())
            for each in vocabulary
        ]
        self._widths[added_ids] = [len(each["content"].encode()) for each in added]

    def special_in(self, text: str, start: int = 0) -> Iterator[re.Match[str]]:
        return (each for each in self.added.finditer(text, start) if each[0] in self.special)

    def _measured(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ids of all the texts, their row splits, and how far in each id starts and the last one ends."""
        ids, lengths = self._encoder(texts)
        return ids, np.append(0, lengths.cumsum()), np.append(0, self._widths[ids].cumsum())

    def _in_bytes(self, text: str, places: list[int], width: int) -> list[int] | None:
        """The quick way, where the tokens hold just the text's bytes. A vocabulary may lack some, and drop those."""
        if not self._adds_no_bytes:
            return None
        if text.isascii():
            return places if width == len(text) else None
        if width != len(text.encode()) or (self._composes and not unicodedata.is_normalized("NFC", text)):
            return None
        return list(accumulate(len(text[a:b].encode()) for a, b in pairwise([0, *places])))

    def _by_encoding(self, text: str, places: list[int]) -> list[int]:
        anchors = [(0, 0), *(each.span() for each in self.added.finditer(text) if each[0] in self._anchors)]
        starts = [anchors[n - 1][0] for n in np.searchsorted([end for _, end in anchors], places, "right")]
        pieces = chain(pairwise([0, *starts]), zip(starts, places, strict=True))
        _, splits, edges = self._measured([text[a:b] for a, b in pieces])
        before, own = np.diff(edges[splits]).reshape(2, -1)
        return list(before.cumsum() + own)

    def __call__(self, texts: list[str], spans: Sequence[Sequence[Span]]) -> tuple[np.ndarray, ...]:
        """The ids of all the texts, whether each overlaps one of its text's spans, and how many each text has."""
        ids, splits, edges = self._measured(texts)
        bounds = []
        for text, own, (start, stop) in zip(texts, spans, pairwise(edges[splits].tolist()), strict=True):
            if places := [place for span in own if span[0] < span[1] for place in span]:
                found = self._in_bytes(text, places, stop - start) or self._by_encoding(text, places)
                bounds += [min(start + each, stop) for each in found]
        changes = np.zeros(len(ids) + 1, np.int32)
        np.add.at(changes, np.searchsorted(edges[1:], bounds[::2], "right"), 1)
        np.add.at(changes, np.searchsorted(edges[:-1], bounds[1::2], "left"), -1)
        return ids, changes[:-1].cumsum() > 0, np.diff(splits)


def opened(files: chat_folder.Files) -> ChatTokens:
    return _opened(files[chat_folder.TOKENIZER], json.dumps(chat_folder.config_of(files)))


@lru_cache(maxsize=4)
def _opened(data: bytes, config: str) -> ChatTokens:
    """Opening takes about a second, and a pipeline is planned several times."""
    settings = chat_folder.parsed(chat_folder.TOKENIZER, data)
    try:
        return ChatTokens(settings, json.loads(config), hashlib.sha256(data + config.encode()).hexdigest())
    except SchemaError:
        raise
    # Before its version 1, `tokenizers` raises plain Exceptions.
    except Exception as error:
        raise DataError(
            f"The model's {chat_folder.TOKENIZER} is no whole tokeniser: {error!r:.200}. Download or save it again."
        ) from None
