"""Tells from its tokens whether a vocab.txt is for lower-cased text, and for text without accents."""

import re
import unicodedata
from collections.abc import Sequence

from tfgraph.errors import SchemaError, quote

# A cased vocabulary has capitals in more of its tokens than this, even one of Chinese characters.
_LEAST_CASED_SHARE = 0.001


def is_uncased(name: str, tokens: Sequence[str], revision: int) -> bool:
    if revision == 1:
        return not any(re.search("[A-Z]", each) for each in _ordinary(tokens))
    cased = [each for each in _ordinary(tokens) if each != each.lower()]
    if 0 < len(cased) < _LEAST_CASED_SHARE * len(tokens):
        raise SchemaError(
            f"{quote(name)} has capitals in only {len(cased)} of its {len(tokens):,} tokens, such as "
            f"{quote(cased[0])}, so it may be cased or uncased. Give lowercase=True or lowercase=False, as "
            "do_lower_case is in the model's tokenizer_config.json."
        )
    return not cased


def has_accented_words(tokens: Sequence[str]) -> bool:
    """Lone letters do not count, since an alphabet may list some that the model never saw."""
    return any(
        (bare := _stripped(each)) != each and sum(map(str.isalpha, bare)) > 1 for each in _ordinary(tokens)
    )


def _ordinary(tokens: Sequence[str]) -> list[str]:
    return [each for each in tokens if not re.fullmatch(r"[\[<].+[\]>]", each)]


def _stripped(token: str) -> str:
    """As BERT does it, which also takes Korean syllables apart, and drops the marks of kana and of Indic scripts."""
    return "".join(each for each in unicodedata.normalize("NFD", token) if unicodedata.category(each) != "Mn")
