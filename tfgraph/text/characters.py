"""Asks Hugging Face's library which characters its patterns match, and how it normalises them.

RE2, Python and each release of the library know another version of Unicode.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tfgraph.text.hugging_face import Encoder

_PRINTABLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_OTHERS = sorted(set(range(256)) - _PRINTABLE)
# How a byte-level vocabulary spells each byte.
BYTE_LETTERS = "".join(chr(each if each in _PRINTABLE else 256 + _OTHERS.index(each)) for each in range(256))

# The other planes are unassigned or private.
_ASKED = np.r_[1:0xD800, 0xE000:0x34000, 0xE0000:0xE0200]
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
# It is of no class, and no form changes it or joins it to another.
_INERT = "\x01"
_AT_ONCE = 8192


def asked() -> list[str]:
    return [each for each in map(chr, _ASKED.tolist()) if each != _INERT]


def _answers(probes: Sequence[str], merges: Sequence[str] = (), **parts: Mapping[str, Any]) -> np.ndarray:
    """The ids of the probes, each after an _INERT. A byte's id is its value, and each of `merges` joins an _INERT."""
    inert = BYTE_LETTERS[ord(_INERT)]
    tokens = [*BYTE_LETTERS, *(inert + each for each in merges)]
    model = {
        "vocab": {each: n for n, each in enumerate(tokens)},
        "merges": [f"{inert} {each}" for each in merges],
    }
    encoder = Encoder({"version": "1.0", "added_tokens": [], "model": {"type": "BPE", **model}, **parts})
    starts = range(0, len(probes), _AT_ONCE)
    return encoder([_INERT + _INERT.join(probes[at : at + _AT_ONCE]) for at in starts])[0]


def normalized(form: str, texts: Sequence[str]) -> list[str]:
    """`form` is NFC or NFD."""
    ids = _answers(texts, normalizer={"type": form}, pre_tokenizer=_BYTES)
    return ids.astype(np.uint8).tobytes().decode().split(_INERT)[1:]


@cache
def members(pattern: str | None) -> str:
    """The characters of a class, such as \\p{L}. None asks for those of the pre-tokeniser Digits."""
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    cut = split if pattern else {"type": "Digits", "individual_digits": True}
    characters = asked()
    ids = _answers(
        characters, BYTE_LETTERS, pre_tokenizer={"type": "Sequence", "pretokenizers": [cut, _BYTES]}
    )
    # An _INERT stays alone only where a cut follows it.
    is_cut = ids[(ids == ord(_INERT)) | (ids >= len(BYTE_LETTERS))] == ord(_INERT)
    return "".join(each for each, found in zip(characters, is_cut.tolist(), strict=True) if found)


def as_ranges(characters: Iterable[str]) -> str:
    """The inside of a class of RE2's."""
    codes = np.unique(np.fromiter(map(ord, characters), np.int64))
    runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
    return "".join(rf"\x{{{run[0]:X}}}" + rf"-\x{{{run[-1]:X}}}" * (len(run) > 1) for run in runs)
