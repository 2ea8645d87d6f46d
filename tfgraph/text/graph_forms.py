"""Reads the parts of a tokenizer.json, and finds the tokeniser that does exactly the same in the graph.

It knows both layouts of the file. In that of `tokenizers` 1.0, the ByteLevel pre-tokeniser has become a PrefixSpace, a
Split and the model's flag `byte_level`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tfgraph.errors import quote
from tfgraph.text import splitting
from tfgraph.text.added_tokens import MOST_BYTES, AddedToken
from tfgraph.text.base import Tokenizer
from tfgraph.text.bert_characters import BERT_MODEL
from tfgraph.text.byte_level import ByteLevel
from tfgraph.text.characters import BYTE_LETTERS, normalized
from tfgraph.text.hugging_face import Encoder
from tfgraph.text.wordpiece import SPECIAL_TOKENS, WordPiece

_Part: TypeAlias = Mapping[str, Any]


class NoGraphForm(Exception):
    """Its text names the part."""


def graph_form(settings: _Part, encoder: Encoder) -> Callable[[], Tokenizer]:
    """The check is quick. Making the tokeniser takes longer, and is left to the result."""
    model = settings["model"]
    # Older files do not name the kind.
    marks = {"merges": "BPE", "max_input_chars_per_word": "WordPiece", "unk_id": "Unigram"}
    kind = model.get("type") or next((marks[each] for each in marks if each in model), "WordLevel")
    if kind == "BPE":
        return _byte_level(settings, encoder)
    if kind == "WordPiece":
        return _wordpiece(settings)
    raise NoGraphForm(f"model {quote(kind)}")


def _parts(settings: _Part, role: str, known: Sequence[str]) -> list[_Part]:
    """With any Sequence spelt out."""
    members = f"{role.replace('_', '')}s"

    def flat(part: _Part | None) -> list[_Part]:
        if part and members in part:
            return [each for own in part[members] for each in flat(own)]
        return [part] if part else []

    found = flat(settings.get(role))
    for kind in (each.get("type") for each in found if each.get("type") not in known):
        raise NoGraphForm(f"{role} {quote(str(kind))}")
    return found


def _require(name: str, part: _Part, **allowed: Sequence[object]) -> None:
    for option, values in allowed.items():
        if part.get(option) not in values:
            raise NoGraphForm(f"{name} with {option}={part.get(option)!r}")


def _added_tokens(settings: _Part) -> dict[str, _Part]:
    found = {each["content"]: each for each in settings.get("added_tokens") or () if each["content"]}
    for text, each in found.items():
        _require(f"added token {quote(text)}", each, single_word=(None, False), control=(None, False))
    return found


def _wordpiece(settings: _Part) -> Callable[[], Tokenizer]:
    model, added = settings["model"], _added_tokens(settings)
    _require("WordPiece model", model, **{option: [value] for option, value in BERT_MODEL.items()})
    _parts(settings, "piece_normalizer", ())
    if not _parts(settings, "pre_tokenizer", ["BertPreTokenizer"]):
        raise NoGraphForm("WordPiece model without a BertPreTokenizer")
    if len(normalizers := _parts(settings, "normalizer", ["BertNormalizer"])) != 1:
        raise NoGraphForm("WordPiece model without one BertNormalizer")
    _require("BertNormalizer", cleaning := normalizers[0], clean_text=[True], handle_chinese_chars=[True])
    vocab = model["vocab"]
    for text, each in added.items():
        if text not in SPECIAL_TOKENS or text not in vocab or each.get("normalized"):
            raise NoGraphForm(f"added token {quote(text)}")
    for text in (each for each in SPECIAL_TOKENS if each in vocab and each not in added):
        raise NoGraphForm(f"token {quote(text)}, which is not among its added_tokens")
    by_id = {n: token for token, n in vocab.items()}
    # A line that a vocab.txt repeats leaves a gap.
    if model["unk_token"] not in vocab or len(by_id) < len(vocab) or max(by_id) >= 2 * len(vocab):
        raise NoGraphForm("vocab, which no vocab.txt could hold")
    lowercase, strip_accents = cleaning.get("lowercase", True), cleaning.get("strip_accents")
    return lambda: WordPiece(
        [by_id.get(n, "") for n in range(max(by_id) + 1)],
        lowercase,
        lowercase if strip_accents is None else strip_accents,
    )


def _byte_level(settings: _Part, encoder: Encoder) -> Callable[[], Tokenizer]:
    model, cuts = settings["model"], _parts(settings, "pre_tokenizer", ["Digits", "Split", "ByteLevel"])
    is_nfc = bool(_parts(settings, "normalizer", ["NFC"]))
    adds_space = bool(_parts(settings, "piece_normalizer", ["PrefixSpace"]))
    if cuts and (last := cuts[-1])["type"] == "ByteLevel":
        cuts.pop()
        if cuts:
            _require("pre_tokenizer `ByteLevel`, after another one,", last, add_prefix_space=[False])
        adds_space |= bool(last.get("add_prefix_space"))
        cuts += [{"type": "Split", "pattern": {"Regex": splitting.GPT2}}] * last.get("use_regex", True)
    elif not model.get("byte_level"):
        raise NoGraphForm("BPE model, which is not byte-level")
    _require("BPE model", model, continuing_subword_prefix=(None, ""), end_of_word_suffix=(None, ""))
    if not set(BYTE_LETTERS) <= model["vocab"].keys():
        name = "BPE model, which lacks some bytes,"
        _require(name, model, byte_fallback=(None, False))
        if model.get("unk_token") is not None:
            _require(name, model, fuse_unk=(None, False))
            if model["unk_token"] not in model["vocab"]:
                raise NoGraphForm(f"{name} with an unk_token that is no token")
    patterns, added = list(map(_pattern, cuts)), _added_tokens(settings)
    _require_findable(added)

    def token(text: str, flags: _Part) -> AddedToken:
        is_late, lstrip, rstrip = (bool(flags.get(each)) for each in ("normalized", "lstrip", "rstrip"))
        sought = normalized("NFC", [text])[0] if is_nfc and is_late and not text.isascii() else text
        return AddedToken(sought, encoder.id_of(text, sought), is_late, lstrip, rstrip)

    return lambda: ByteLevel(
        model, encoder, list(map(token, added, added.values())), is_nfc, adds_space, patterns
    )


def _pattern(cut: _Part) -> str:
    if cut["type"] == "Digits":
        return splitting.DIGIT if cut.get("individual_digits") else splitting.DIGITS
    if cut["type"] == "ByteLevel":
        raise NoGraphForm("pre_tokenizer `ByteLevel`, before another one")
    pattern = cut["pattern"].get("Regex")
    pattern = pattern.get("pattern") if isinstance(pattern, Mapping) else pattern
    if pattern not in splitting.WORD_PATTERNS:
        raise NoGraphForm(f"pre_tokenizer `Split` by {quote(str(pattern or cut['pattern'].get('String')))}")
    # These patterns match all of a text, so nothing lies between the matches.
    kinds = ["Isolated", "Removed"] if cut.get("invert") else [None, "Isolated"]
    _require("pre_tokenizer `Split`", cut, behavior=kinds)
    return str(pattern)


def _require_findable(added: Mapping[str, _Part]) -> None:
    if len("".join(added).encode()) > MOST_BYTES:
        raise NoGraphForm(f"added_tokens, which have over {MOST_BYTES:,} bytes")
    spaced = {each.get("normalized") for text, each in added.items() if text[0].isspace()}
    for text, each in added.items():
        # The library's releases disagree on which of the two gets the space.
        if each.get("rstrip") and each.get("normalized") in spaced:
            raise NoGraphForm(
                f"added token {quote(text)} with rstrip=True, beside one that starts with a space"
            )
