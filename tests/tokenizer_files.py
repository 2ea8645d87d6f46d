"""Small tokenisers made on the spot, real ones from the Hugging Face Hub, and text that tries them."""

import io
import json
import random
import string
import unicodedata
from collections import Counter
from functools import cache
from itertools import pairwise

import pytest
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download

from tfgraph.text.characters import BYTE_LETTERS

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
CORPUS = [f"the {a} cat sat on {n} mats, déjà vu 山川" for n in range(30) for a in ("big", "Small", "old")]

_RANGES = [
    *[(0x20, 0x7F)] * 4,
    (0, 0x20),
    (0x7F, 0x250),
    (0x300, 0x530),
    (0x600, 0xE80),
    (0x1E00, 0x2800),
    (0x2E00, 0x3400),
    (0x4E00, 0x4F00),
    (0xAC00, 0xAD00),
    (0xE000, 0xE010),
    (0xF900, 0x10000),
    (0x1F300, 0x1FA00),
    (0x2B810, 0x2B930),
    (0x10000, 0x110000),
]
_WORDS = [
    *SPECIALS,
    *("[mask]", "[MA\x01SK]", "[unused1]", "</s>", "<|endoftext|>", "<extra_id_0>", "##", "##ing", "\ufeff"),
    *("the", "cat", "Playing", "ÉTÉ", "ΟΔΟΣ", "İstanbul", "ﬁne", "straße", "don't", "e\u0301", "👩\u200d💻"),
    *("a" * 99, "a" * 100, "a" * 101, "é" * 100, "é" * 101, "ж" * 100, " ", "  ", "\n", "\r\n"),
]


def random_texts(count, seed=0):
    rng = random.Random(seed)

    def piece(ranges):
        if rng.random() < 0.3:
            return rng.choice(_WORDS) + rng.choice(["", " "])
        span = rng.choice(ranges)
        return "".join(chr(rng.randrange(*span)) for _ in range(rng.randint(1, 4)))

    # Plain ASCII takes a way of its own.
    kinds = rng.choices([_RANGES, _RANGES[:1]], [3, 1], k=count)
    return ["".join(piece(ranges) for _ in range(rng.randint(0, 8))) for ranges in kinds]


@cache
def _by_class():
    """By category, combining class and whether they decompose. What Python lacks, the library may know."""
    found = {}
    for each in map(chr, [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200), 0x10FFFF]):
        kind = unicodedata.category(each), unicodedata.combining(each), unicodedata.is_normalized("NFD", each)
        found.setdefault((*kind, ord(each) >> 12 if kind[0] == "Cn" else 0), []).append(each)
    return list(found.values())


_SNIPPETS = [
    *(" ", " ", "  ", "\n", "\r\n", "\t", "\x0b", "\x1c", "\x85", "\xa0", "\u2028", "\u3000", "\u180e", "\0"),
    *(
        "'s",
        "'S",
        "'\u017f",
        "'LL",
        "'re",
        "'",
        "1",
        "2024",
        "\u0967\u0968",
        "\xbd",
        "!",
        "...",
        "\ufffe",
        "\ufffd",
    ),
    *(
        "a",
        "e",
        "aaa",
        "the",
        "cat",
        "abab",
        "\u0301",
        "\u0323",
        "\u0338",
        "\u1100",
        "\u1161",
        "\u11a8",
        "\uac00",
    ),
    *("<|endoftext|>", "<|im_start|>", "<|im_", "<mask>", "<s>", "<r>"),
]


def texts_of_every_class(count, seed=0):
    rng, classes = random.Random(seed), _by_class()

    def piece():
        return rng.choice(_SNIPPETS if rng.random() < 0.6 else rng.choice(classes))

    return ["".join(piece() for _ in range(rng.randint(0, 12))) for _ in range(count)]


def downloaded(model, name):
    try:
        return hf_hub_download(model, name)
    except Exception as error:
        pytest.skip(f"{name} of {model} cannot be downloaded: {type(error).__name__}")


def hugging_face_ids(path, texts):
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return [each.ids for each in tokenizer.encode_batch(texts, add_special_tokens=False)]


def sentencepiece_ids(path, texts):
    return sentencepiece.SentencePieceProcessor(model_file=str(path)).encode(texts)


def small_wordpiece(folder, lowercase=True, strip_accents=None, words=()):
    """A vocab.txt, and the tokenizer.json that means the same."""
    letters = string.ascii_lowercase + string.digits + "ßσςжﬁ" + ("" if lowercase else "ABCEPTÉé")
    tokens = [*SPECIALS, "[unused1]", *letters, *(f"##{each}" for each in letters), *"[],.'#=山\u2013\u2e43"]
    tokens += ["the", "cat", "play", "##ing", "ete", "aa", "##aa", *words]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    cleaning = {
        "clean_text": True,
        "handle_chinese_chars": True,
        "strip_accents": strip_accents,
        "lowercase": lowercase,
    }
    model = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    settings = {
        "version": "1.0",
        "added_tokens": [{"id": n, "content": each, **flags} for n, each in enumerate(SPECIALS)],
        "normalizer": {"type": "BertNormalizer", **cleaning},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {"type": "WordPiece", **model, "vocab": {each: n for n, each in enumerate(tokens)}},
    }
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", "utf-8")
    (folder / "tokenizer.json").write_text(json.dumps(settings))
    return folder / "vocab.txt", folder / "tokenizer.json"


BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
# As in the files of Llama 3 and of Qwen 2 and 3.
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
QWEN = LLAMA3.replace(r"\p{N}{1,3}", r"\p{N}")


def before_bytes(*cuts):
    return {"type": "Sequence", "pretokenizers": [*cuts, BYTE_LEVEL | {"use_regex": False}]}


def split_by(pattern, behavior="Isolated", invert=False):
    return before_bytes(
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}
    )


def added(content, **flags):
    off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"content": content, **off, **flags}


@cache
def trained_merges():
    """`tokenizers` 1.0 has no trainer. These are learnt from whole texts, so that a wrong cut changes the ids."""
    texts = CORPUS[::9] + texts_of_every_class(200, seed=1)
    rows, merges = [" ".join(BYTE_LETTERS[each] for each in text.encode()) for text in texts], []
    for _ in range(300):
        a, b = Counter(pair for row in rows for pair in pairwise(row.split())).most_common(1)[0][0]
        rows = [f" {row} ".replace(f" {a} {b} ", f" {a}{b} ").strip() for row in rows]
        merges += [(a, b)] * ((a, b) not in merges)
    return merges


def small_bpe(folder, merges=None, tokens=(), lacks="", model=None, added_tokens=None, **parts):
    """A byte-level tokenizer.json. `tokens` are those that no merge makes."""
    merges = trained_merges() if merges is None else merges
    tokens = [
        each
        for each in dict.fromkeys([*BYTE_LETTERS, *map("".join, merges), *tokens])
        if each not in [*lacks]
    ]
    own = [added("<|endoftext|>", special=True)] if added_tokens is None else added_tokens
    vocab = {each: n for n, each in enumerate(tokens)}
    settings = {
        "version": "1.0",
        "added_tokens": [{"id": n, **each} for n, each in enumerate(own, len(vocab))],
        "pre_tokenizer": BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, **(model or {})},
    }
    (folder / "bpe.json").write_text(json.dumps(settings | parts))
    return folder / "bpe.json"


def small_sentencepiece(folder, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=model, minloglevel=2, **{"vocab_size": 40} | options
    )
    (folder / "spiece.model").write_bytes(model.getvalue())
    return folder / "spiece.model"
