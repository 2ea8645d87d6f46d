"""In exports and graph functions, a tokenizer.json gives its library's ids or is refused."""

import csv
import json
import random
import string
import unicodedata
from pathlib import Path

import pytest
import tensorflow as tf
import tokenizers

import tfgraph as tg
from tests import tokenizer_files as made
from tests.support import ROOT, SHARED, compiled, example, needs_shared, needs_text, plain, refusal
from tests.tokenizer_files import (
    BYTE_LEVEL,
    LLAMA3,
    QWEN,
    added,
    before_bytes,
    downloaded,
    hugging_face_ids,
    random_texts,
    small_bpe,
    split_by,
    texts_of_every_class,
)
from tfgraph.text.byte_level import LONGEST_WORD
from tfgraph.text.characters import BYTE_LETTERS
from tfgraph.text.nfc import MOST_MARKS

TEXT, NFC = tg.Feature("string"), {"type": "NFC"}
GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
CASES = [
    *(
        "a\n\nb",
        "def f():\n\tif x:\n        return  1 \n",
        "१२३ 4५",
        "a <|endoftext|> <|im_start|>user\n",
        "",
        " ",
    ),
    *(
        "a  <mask> b",
        "a\x04b",
        "a" * 2001,
        " " * 999 + "a",
        "ab" * 500,
        "I'M he's 12345",
        "<|endoftext|>" * 2,
    ),
]


def in_graph(path):
    """A function from texts to their ids."""
    function = compiled(tg.Tokenize("x", path), x=TEXT).graph_function

    def ids(texts):
        records = tf.constant([example(x=each.encode()) for each in texts], tf.string)
        return tf.RaggedTensor.from_row_splits(*function(records)).to_list()

    return ids


def assert_alike(path, texts):
    found = zip(texts, in_graph(path)(texts), hugging_face_ids(path, texts), strict=True)
    assert [ascii(each) for each in found if each[1] != each[2]][:3] == []


def source_code():
    return [each.read_text("utf-8") for each in [*ROOT.glob("tfgraph/text/*.py"), *ROOT.glob("fuzz/*.cc")]]


@pytest.mark.parametrize("model", [GPT2, SMOL, "FacebookAI/roberta-base"])
def test_real_models(model):
    texts = CASES + source_code() + random_texts(2000) + texts_of_every_class(8000)
    assert_alike(downloaded(model, "tokenizer.json"), texts)


@needs_shared
@pytest.mark.parametrize("model", [GPT2, SMOL])
def test_real_queries(model):
    with open(SHARED / "tables/banking77.csv", newline="", encoding="utf-8") as file:
        assert_alike(downloaded(model, "tokenizer.json"), [row["text"] for row in csv.DictReader(file)])


DIGITS = {"type": "Digits", "individual_digits": False}
KINDS = {
    "Llama 3": {
        "pre_tokenizer": split_by(LLAMA3),
        "model": {"ignore_merges": True},
        "tokens": ["'LL", "...", "Ģ"],
    },
    "Qwen": {"pre_tokenizer": split_by(QWEN), "normalizer": NFC},
    "only the matches": {"pre_tokenizer": split_by(LLAMA3, "Removed", invert=True)},
    "runs of digits": {"pre_tokenizer": before_bytes(DIGITS), "added_tokens": []},
    "a space in front": {"pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True}},
    "added tokens": {
        "normalizer": {"type": "Sequence", "normalizers": [NFC]},
        "added_tokens": [
            *(
                added("<mask>", lstrip=True),
                added("<r>", rstrip=True),
                added("<s>", lstrip=True, rstrip=True),
            ),
            *(added("<|im_"), added("<|im_start|>"), added("<mask>a"), added("...")),
            *(added(each, normalized=True) for each in ("  ", "\n", "e\u0301", "the<s>", "\ufffd")),
        ],
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_small_models(kind, tmp_path):
    path = small_bpe(tmp_path, **KINDS[kind])
    assert_alike(path, CASES + source_code()[:3] + texts_of_every_class(5000))


@pytest.mark.parametrize("kind", ["Llama 3", "a space in front"])
def test_a_file_as_the_library_saves_it(kind, tmp_path):
    tokenizers.Tokenizer.from_file(str(small_bpe(tmp_path, **KINDS[kind]))).save(str(tmp_path / "saved"))
    assert_alike(tmp_path / "saved", CASES + texts_of_every_class(500))


@pytest.mark.parametrize(
    "cuts", [split_by(LLAMA3), BYTE_LEVEL, before_bytes(DIGITS)], ids=["Llama", "GPT", "digits"]
)
def test_the_class_of_every_character(cuts, tmp_path):
    """These merges show whether a character stays with a letter, a digit or a sign before it."""
    merges = [(each, other) for each in "a1!" for other in BYTE_LETTERS if other not in "a1!"]
    codes = [*range(0xD800), *range(0xE000, 0x34000), *range(0x34000, 0x110000, 257)]
    # Python knows the large blocks well enough. In the rest, the versions of Unicode differ.
    alike = {"Lo", "Co"}
    kinds = [unicodedata.category(chr(each)) for each in codes]
    chosen = [
        chr(each) for n, each in enumerate(codes) if n % 64 == 0 or not alike >= {*kinds[n - 1 : n + 2]}
    ]
    texts = ["".join(f"a{c}1{c}!{c}" for c in chosen[at : at + 50]) for at in range(0, len(chosen), 50)]
    assert_alike(small_bpe(tmp_path, merges, pre_tokenizer=cuts), texts)


def test_nfc_of_every_character_and_of_runs_of_marks(tmp_path):
    rng, characters = random.Random(0), [chr(each) for each in (*range(0xD800), *range(0xE000, 0x30000))]
    parted = [
        unicodedata.normalize("NFD", each)
        for each in characters
        if not unicodedata.is_normalized("NFD", each)
    ]
    marks = [each for each in characters if unicodedata.combining(each)]
    # Unicode 16 has vowel signs that compose with themselves.
    newest = (
        "\U0001611e\U0001611f\U00016121\U00016129\U000113c2\U000113c5\U0001138b\U00016d63\U00016d67\U00016d68"
    )
    kinds = [
        parted[:1200],
        marks,
        marks[:60],
        newest,
        newest,
        "aeoé\u1ea1\u212b\u0f73\u1100\u1161\u11a8\uac00",
    ]
    texts = ["".join(rng.choice(rng.choice(kinds)) for _ in range(rng.randint(1, 8))) for _ in range(10_000)]
    texts += ["".join(parted[at : at + 50]) for at in range(0, len(parted), 50)]
    texts += ["\u0301".join(characters[at : at + 50]) for at in range(0, len(characters), 50)]
    path = small_bpe(tmp_path, [], normalizer=NFC)
    assert_alike(path, texts)
    ids = in_graph(path)
    assert ids(["e" + "\u0301" * MOST_MARKS]) == [list(("é" + "\u0301" * (MOST_MARKS - 1)).encode())]
    assert "`x` has a letter with over 1,000" in refusal(lambda: ids(["e" + "\u0301" * (MOST_MARKS + 1)]))


@pytest.mark.parametrize("seed", range(3))
def test_merges_in_any_order_and_repeated(seed, tmp_path):
    rng, tokens, merges = random.Random(seed), ["a", "b"], []
    for _ in range(40):
        merges.append(pair := rng.choices(sorted(tokens, key=len)[:10], k=2))
        tokens += {"".join(pair)} - set(tokens)
    rng.shuffle(merges)
    texts = ["".join(rng.choices("ab", [3, 1], k=rng.randint(1, 90))) for _ in range(1000)]
    assert_alike(small_bpe(tmp_path, merges), texts)


@pytest.mark.parametrize("unknown", [None, "z"])
def test_bytes_without_a_token(unknown, tmp_path):
    path = small_bpe(tmp_path, [("a", "b")], lacks="c", model={"unk_token": unknown})
    assert_alike(path, ["acb", "c", "accb c", "ab"])


def test_a_huge_word_is_past_a_limit_only_in_the_graph():
    path = downloaded(GPT2, "tokenizer.json")
    ids, word = in_graph(path), "".join(random.Random(0).choices(string.ascii_lowercase, k=20_000))
    texts = [word[:LONGEST_WORD], "a few more words", "word " * 20_000]
    assert ids(texts) == hugging_face_ids(path, texts)
    assert "`x` has a word of 20000 bytes, over the limit of 8192" in refusal(lambda: ids([word]))
    assert plain(compiled(tg.Tokenize("x", path), x=TEXT)({"x": [word]})["x"]) == hugging_face_ids(
        path, [word]
    )
    assert ids([]) == [] and ids([""]) == [[]]


def test_an_export_is_small_and_holds_stock_ops(tmp_path, recwarn):
    path = downloaded(GPT2, "tokenizer.json")
    prep = compiled(tg.Tokenize("x", path), tg.Pad("x", pad_value=-1, mask=False), x=TEXT)
    prep.export(tmp_path)
    assert not [each for each in recwarn if "export" in str(each.message)]
    assert sum(each.stat().st_size for each in tmp_path.rglob("*")) < Path(path).stat().st_size * 2
    served, wanted = tf.saved_model.load(tmp_path).signatures, plain(prep({"x": CASES}))
    assert plain(served["serve_tensors"](x=tf.constant(CASES))) == wanted
    assert (
        plain(served["serving_default"](tf.constant([example(x=each.encode()) for each in CASES]))) == wanted
    )
    assert "not UTF-8" in refusal(lambda: served["serve_tensors"](x=tf.constant([b"a\xffb"])))
    assert "in the graph for an export" in prep.explain()


def test_many_added_tokens(tmp_path):
    tokens = [f"<|{each:x}|>" for each in random.Random(0).sample(range(2**28, 2**32), 10_000)]
    path = small_bpe(tmp_path, [], added_tokens=list(map(added, tokens)))
    assert_alike(path, [f"a {each}{each[:-1]}" for each in tokens[::100]])


@needs_text
@pytest.mark.parametrize(("lowercase", "strip_accents"), [(True, None), (False, None), (True, False)])
def test_wordpiece(lowercase, strip_accents, tmp_path):
    assert_alike(made.small_wordpiece(tmp_path, lowercase, strip_accents)[1], random_texts(2000))


@needs_text
def test_a_real_wordpiece_model():
    assert_alike(downloaded("google-bert/bert-base-uncased", "tokenizer.json"), random_texts(2000))


def assert_refused(path, part):
    prep = compiled(tg.Tokenize("x", path), x=TEXT)
    assert plain(prep({"x": CASES})["x"]) == hugging_face_ids(path, CASES)
    assert f"no exact form of its {part}" in refusal(lambda: prep.graph_function)


REFUSED = {
    "normalizer `Lowercase`": {
        "normalizer": {"type": "Sequence", "normalizers": [NFC, {"type": "Lowercase"}]}
    },
    "pre_tokenizer `Whitespace`": {"pre_tokenizer": {"type": "Whitespace"}},
    "pre_tokenizer `Split` by `[a-z]+`": {"pre_tokenizer": split_by("[a-z]+")},
    "pre_tokenizer `Split` with behavior='Contiguous'": {"pre_tokenizer": split_by(QWEN, "Contiguous")},
    "BPE model, which is not byte-level": {"pre_tokenizer": None},
    "BPE model, which lacks some bytes, with fuse_unk=True": {
        "lacks": "c",
        "model": {"unk_token": "z", "fuse_unk": True},
    },
    "added token `cat` with single_word=True": {"added_tokens": [added("cat", single_word=True)]},
    "added token `<r>` with rstrip=True, beside": {"added_tokens": [added("<r>", rstrip=True), added("  ")]},
    "added_tokens, which have over": {"added_tokens": [added(f"<{n:0200}>") for n in range(700)]},
}


@pytest.mark.parametrize("part", REFUSED)
def test_other_bpe_is_refused_by_name(part, tmp_path):
    assert_refused(small_bpe(tmp_path, [], **REFUSED[part]), part)


EDITS = {
    "WordPiece model with max_input_chars_per_word=9": lambda s: s["model"].update(
        max_input_chars_per_word=9
    ),
    "BertNormalizer with handle_chinese_chars=False": lambda s: s["normalizer"].update(
        handle_chinese_chars=False
    ),
    "WordPiece model without one BertNormalizer": lambda s: s.update(normalizer=None),
    "added token `covid`": lambda s: s["added_tokens"].append({"id": 999, **added("covid")}),
    "token `[MASK]`, which is not among": lambda s: s["added_tokens"].pop(),
}


@pytest.mark.parametrize("part", EDITS)
def test_other_wordpiece_is_refused_by_name(part, tmp_path):
    path = made.small_wordpiece(tmp_path)[1]
    EDITS[part](settings := json.loads(path.read_text()))
    path.write_text(json.dumps(settings))
    assert_refused(path, part)


def test_another_model_is_refused_by_name():
    assert_refused(downloaded("google-t5/t5-small", "tokenizer.json"), "model `Unigram`")
