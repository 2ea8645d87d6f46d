"""The pre-tokenisers of byte-level models, as replacements for RE2 that mark where words end."""

import re

from tfgraph.text.characters import as_ranges, members
from tfgraph.text.pieces import CUT

_SPACES = r"|\s+(?!\S)|\s+"
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+" + _SPACES
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    + _SPACES
)
QWEN = LLAMA3.replace("{1,3}", "")
WORD_PATTERNS = (GPT2, LLAMA3, QWEN)
# These stand for the pre-tokeniser Digits, whose class is not that of \p{N}.
DIGIT, DIGITS = "digit", "digits"

_CLASS = r"\\p\{\w+\}|\\s"


def replacements(pattern: str) -> list[tuple[str, bytes]]:
    if pattern in (DIGIT, DIGITS):
        return [(f"[{as_ranges(members(None))}]{'+' * (pattern == DIGITS)}", CUT + rb"\0" + CUT)]
    # RE2 cannot look ahead. All that `(?!\S)` does is to leave the last space of a run to the next word, so a cut
    # there does the same. The patterns that name line breaks have taken those before.
    last = as_ranges(each for each in members(r"\s") if pattern == GPT2 or each not in "\r\n")
    return [
        (_spelt_out(rf"[{last}][^\s]"), CUT + rb"\0"),
        (_spelt_out(pattern.replace(_SPACES, r"|\s+")), rb"\0" + CUT),
    ]


def _spelt_out(pattern: str) -> str:
    """With the library's characters for each class."""

    def spelt(found: re.Match[str]) -> str:
        inside = re.sub(_CLASS, lambda each: as_ranges(members(each[0])), found[0])
        return inside if found[0].startswith("[") else f"[{inside}]"

    return re.sub(rf"\[.*?\]|{_CLASS}", spelt, pattern)
