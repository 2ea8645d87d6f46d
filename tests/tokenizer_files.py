"""Small tokenisers made on the spot, real ones from the Hugging Face Hub, and text that tries them."""

import io
import json
import random
import string

import pytest
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download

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


def small_sentencepiece(folder, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=model, minloglevel=2, **{"vocab_size": 40} | options
    )
    (folder / "spiece.model").write_bytes(model.getvalue())
    return folder / "spiece.model"
