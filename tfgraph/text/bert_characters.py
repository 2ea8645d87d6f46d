"""Asks Hugging Face's BERT tokeniser what it makes of each character.

tensorflow-text has other rules and newer Unicode tables, so no fixed list of differences would stay true.
"""

from collections.abc import Sequence

import numpy as np

from tfgraph.text.hugging_face import Encoder

# What stands for any character that the vocabulary lacks. BERT drops private characters from the text.
UNKNOWN = "\ue000"
BERT_MODEL = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}

_CODE_POINTS = 0x110000
_SURROGATES = range(0xD800, 0xE000)
# Past these, each character is like the last one listed before it: unassigned, or private.
_ASKED = (
    range(0xD800),
    range(0xE000, 0x30001),
    range(0xE0000, 0xE0200),
    (0xF0000, 0xFFFFE, 0x100000, 0x10FFFE),
)
_AT_ONCE = 1024


def _encoder(pieces: Sequence[str], lowercase: bool, strip_accents: bool) -> Encoder:
    cleaning = {
        "clean_text": True,
        "handle_chinese_chars": True,
        "strip_accents": strip_accents,
        "lowercase": lowercase,
    }
    return Encoder(
        {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "BertNormalizer", **cleaning},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "model": {"type": "WordPiece", **BERT_MODEL, "vocab": {each: n for n, each in enumerate(pieces)}},
        }
    )


def spellings(alphabet: set[str], lowercase: bool, strip_accents: bool) -> tuple[list[str], np.ndarray]:
    """Strings of `alphabet`, UNKNOWN and the spaces that end words. And for each code point, which one it becomes."""
    letters = sorted(alphabet | {"a"})
    pieces = ["[UNK]", "end", *letters, *(f"##{each}" for each in letters)]
    shown = np.array([f" {UNKNOWN}", "\n", *(f" {each}" for each in letters), *letters], object)
    own = [code + after for code in map(ord, letters) for after in (0, 1) if code + after not in _SURROGATES]
    asked = np.unique(np.concatenate([*map(np.array, _ASKED), own]))

    # Between two letters, a character shows whether it joins them, parts them or vanishes.
    probes = [f"a{each}a end " for each in map(chr, asked[asked < _CODE_POINTS].tolist())]
    texts = ["".join(probes[start : start + _AT_ONCE]) for start in range(0, len(probes), _AT_ONCE)]
    answers = "".join(shown[_encoder(pieces, lowercase, strip_accents)(texts)[0]].tolist()).split("\n")[:-1]
    found: dict[str, int] = {}
    numbers = [found.setdefault(each, len(found)) for each in answers]
    # An unknown letter takes the whole probe with it.
    inner = [UNKNOWN if each == f" {UNKNOWN}" else each[2:-1] for each in found]
    return inner, np.repeat(np.array(numbers, np.int32), np.diff([*asked[: len(probes)], _CODE_POINTS]))
