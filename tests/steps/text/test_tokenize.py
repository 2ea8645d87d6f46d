"""The ids are those of the model's own library, in every way of running the step."""

import csv
import json
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import tfgraph as tg
from tests import tokenizer_files as made
from tests.support import (
    SHARED,
    WITHOUT_TFGRAPH,
    column,
    compiled,
    example,
    needs_shared,
    needs_text,
    plain,
    refusal,
    run_python,
    write,
)
from tests.tokenizer_files import downloaded, hugging_face_ids, random_texts, sentencepiece_ids
from tfgraph.steps.text import tokenize
from tfgraph.text import files

pytestmark = needs_text

TEXT = tg.Feature("string")
CASES = ["a [MASK] b", "ÉTÉ", "山川a", "a\u2013b", "a\u0097b", "", " "]


def tokens(texts, *arguments, **options):
    return plain(compiled(tg.Tokenize("x", *arguments, **options), x=TEXT)({"x": texts})["x"])


def differences(texts, found, wanted):
    return [each for each in zip(texts, found, wanted, strict=True) if each[1] != each[2]][:3]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """By kind: the file, and the function that gives the right ids."""
    folder = tmp_path_factory.mktemp("tokenizers")
    (vocab, whole), model = made.small_wordpiece(folder), made.small_sentencepiece(folder)
    return {
        "vocab": (vocab, lambda texts: hugging_face_ids(whole, texts)),
        "json": (whole, lambda texts: hugging_face_ids(whole, texts)),
        "model": (model, lambda texts: sentencepiece_ids(model, texts)),
    }


MULTILINGUAL = "google-bert/bert-base-multilingual-{}"
REAL = [
    ("google-bert/bert-base-uncased", "vocab.txt"),
    ("google-bert/bert-base-cased", "vocab.txt"),
    (MULTILINGUAL.format("uncased"), "vocab.txt"),
    ("google-t5/t5-small", "spiece.model"),
    ("google-t5/t5-small", "tokenizer.json"),
    ("openai-community/gpt2", "tokenizer.json"),
]


def banking():
    with open(SHARED / "tables/banking77.csv", newline="", encoding="utf-8") as file:
        return [row["text"] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    "texts",
    [lambda: CASES + random_texts(5000), pytest.param(banking, marks=needs_shared)],
    ids=["random", "banking"],
)
@pytest.mark.parametrize(("model", "name"), REAL)
def test_the_ids_of_real_models(model, name, texts):
    path, texts = downloaded(model, name), texts()
    if name == "spiece.model":
        wanted = sentencepiece_ids(path, texts)
    else:
        wanted = hugging_face_ids(downloaded(model, "tokenizer.json"), texts)
    assert differences(texts, tokens(texts, path), wanted) == []


@pytest.mark.parametrize("kind", ["vocab", "json", "model"])
def test_the_ids_of_small_models(kind, small):
    (path, ids_of), texts = small[kind], CASES + random_texts(3000)
    assert differences(texts, tokens(texts, path), ids_of(texts)) == []


def test_a_cased_vocabulary(tmp_path):
    (vocab, whole), texts = made.small_wordpiece(tmp_path, lowercase=False), CASES + random_texts(3000)
    assert differences(texts, tokens(texts, vocab), hugging_face_ids(whole, texts)) == []
    assert tokens(["ÉTÉ"], vocab, lowercase=True) == tokens(["ete"], vocab) != tokens(["ÉTÉ"], vocab)


def vocabulary(folder, *words):
    (folder / "vocab.txt").write_text("\n".join(["[UNK]", *words]), "utf-8")
    return folder / "vocab.txt"


def test_an_uncased_vocabulary_keeps_the_accents_that_its_words_have(tmp_path):
    vocab = vocabulary(tmp_path, "año", "für", "ano")
    assert tokens(["Año FÜR ano"], vocab) == [[1, 2, 3]]
    assert tokens(["Año FÜR ano"], vocab, strip_accents=True) == [[3, 0, 3]]
    prep = compiled(tg.Tokenize("x", vocab), x=TEXT)
    assert "uncased, accents kept" in prep.explain()
    prep.save(tmp_path / "saved")
    assert plain(tg.load(tmp_path / "saved")({"x": ["Año"]})) == {"x": [[1]]}


@pytest.mark.parametrize("word", ["한국", "한", "です", "नमस्ते", "мой", "cafe\u0301"], ids=ascii)
def test_words_of_any_script_that_stripping_would_change(word, tmp_path):
    assert tokens([word], vocabulary(tmp_path, word)) == [[1]]


def test_lone_letters_and_signs_are_no_accented_words(tmp_path):
    vocab = vocabulary(tmp_path, "e", "é", "##é", "≠", "❤\ufe0f", "[été]")
    assert tokens(["É"], vocab) == [[1]]
    assert tokens(["É"], vocab, strip_accents=False) == [[2]]


@pytest.mark.parametrize(("lowercase", "strip_accents"), [(True, False), (False, True)])
def test_case_and_accents_apart(lowercase, strip_accents, tmp_path):
    words, texts = ["été", "##é", "##\u0301", "i\u0307"], CASES + random_texts(3000)
    vocab, whole = made.small_wordpiece(tmp_path, lowercase, strip_accents, words)
    found = tokens(texts, vocab, strip_accents=strip_accents or None)
    assert differences(texts, found, hugging_face_ids(whole, texts)) == []


def test_a_real_multilingual_vocabulary_that_is_uncased_and_has_accents(tmp_path):
    """BERT's cased one, without the tokens that hold capitals."""
    settings = json.loads(Path(downloaded(MULTILINGUAL.format("cased"), "tokenizer.json")).read_bytes())
    words = [each for each in settings["model"]["vocab"] if each == each.lower() or each in made.SPECIALS]
    settings["model"]["vocab"] = {each: n for n, each in enumerate(words)}
    settings["normalizer"] |= {"lowercase": True, "strip_accents": False}
    (tmp_path / "whole").write_text(json.dumps(settings))
    (tmp_path / "vocab").write_text("\n".join(words), "utf-8")
    texts = ["Año FÜR", *random_texts(3000)]
    found = tokens(texts, tmp_path / "vocab")
    assert found[0] == [words.index("año"), words.index("für")]
    assert differences(texts, found, hugging_face_ids(tmp_path / "whole", texts)) == []


def test_capitals_of_any_script_make_a_vocabulary_cased(tmp_path):
    assert tokens(["Дом дом"], vocabulary(tmp_path, "дом", "Дом")) == [[2, 1]]


def test_a_stray_capital_does_not_decide_the_case(tmp_path):
    vocab = vocabulary(tmp_path, "hello", "URL", *map(str, range(2000)))
    assert "only 1 of its 2,003 tokens, such as `URL`" in refusal(lambda: tg.Tokenize("x", vocab))
    assert tokens(["Hello"], vocab, lowercase=True) == [[1]]


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "bpe"},
        {"model_type": "bpe", "vocab_size": 300, "byte_fallback": True},
        {"user_defined_symbols": ["[MASK]", "ﬁne"]},
        {"normalization_rule_name": "identity"},
        {"normalization_rule_name": "nfkc"},
        {"treat_whitespace_as_suffix": True},
        {"remove_extra_whitespaces": False},
    ],
    ids=str,
)
def test_other_kinds_of_sentencepiece_model(options, tmp_path):
    model, texts = made.small_sentencepiece(tmp_path, **options), CASES + random_texts(1000)
    prep = compiled(tg.Tokenize("x", model), tg.Pad("x", pad_value=-1, mask=False), x=TEXT)
    padded = plain(prep.graph_function(tf.constant([example(x=each.encode()) for each in texts])))
    found = [[each for each in row if each >= 0] for row in padded]
    assert differences(texts, found, sentencepiece_ids(model, texts)) == []


def spaced_texts():
    rng = random.Random(0)
    parts = ["the", "cat", " ", "\t", "\n", "\r", "\u2581", "\u3000", "\u00a0", "\u1680", "\x01", "\u00a8"]
    return ["my\tcard", *("".join(rng.choices(parts, k=rng.randint(0, 6))) for _ in range(2000))]


@pytest.mark.parametrize("rules", ["nfkc", "nfkc_cf", "nmt_nfkc", "nmt_nfkc_cf"])
def test_white_space_follows_a_sentencepiece_model_s_own_rules(rules, tmp_path):
    model, texts = made.small_sentencepiece(tmp_path, normalization_rule_name=rules), spaced_texts()
    assert differences(texts, tokens(texts, model), sentencepiece_ids(model, texts)) == []
    with pytest.warns(UserWarning, match="FastSentencepieceTokenize"):
        compiled(tg.Tokenize("x", model), tg.Pad("x"), x=TEXT).export(tmp_path / "served")


def test_a_sentencepiece_model_with_rules_of_its_maker(tmp_path):
    (tmp_path / "rules").write_text("9\t20\nA\t20\nD\t20\n2581\t20\n3000\t20\n20 74\t63\n")
    model, texts = (
        made.small_sentencepiece(tmp_path, normalization_rule_tsv=tmp_path / "rules"),
        spaced_texts(),
    )
    assert differences(texts, tokens(texts, model), sentencepiece_ids(model, texts)) == []


EDITS = {
    "a piece for a line break": lambda model: model.pieces.add(piece="\n", score=-3),
    "a piece for the stand-in": lambda model: model.pieces.add(piece="\x01", score=-3),
    "a character only within a piece": lambda model: model.pieces.add(piece="e\n", score=-3),
    "a wrong name for its rules": lambda model: setattr(model.normalizer_spec, "name", "nmt_nfkc"),
    "a wrong id for the unknown": lambda model: setattr(model.trainer_spec, "unk_id", 1),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_sentencepiece_model_that_was_edited(edit, tmp_path):
    path, texts = made.small_sentencepiece(tmp_path, normalization_rule_name="nfkc"), spaced_texts()
    EDITS[edit](model := ModelProto.FromString(path.read_bytes()))
    path.write_bytes(model.SerializeToString())
    assert differences(texts, tokens(texts, path), sentencepiece_ids(path, texts)) == []


def test_a_real_model_under_plain_nfkc(tmp_path):
    path = made.small_sentencepiece(tmp_path, normalization_rule_name="nfkc")
    model = ModelProto.FromString(Path(downloaded("google-t5/t5-small", "spiece.model")).read_bytes())
    model.normalizer_spec.CopyFrom(ModelProto.FromString(path.read_bytes()).normalizer_spec)
    path.write_bytes(model.SerializeToString())
    texts = spaced_texts() + random_texts(5000)
    assert differences(texts, tokens(texts, path), sentencepiece_ids(path, texts)) == []


SERVE_IN_A_LOCALE = """
import json, tensorflow as tf, tensorflow_text
texts = tf.constant(json.load(sys.stdin))
served = tf.saved_model.load(sys.argv[1]).signatures["serve_tensors"](words=texts, vocab=texts, model=texts)
print(json.dumps({
    "by the locale": [each.decode() for each in tf.strings.lower(texts, "utf-8").numpy()],
    "words": [b" ".join(each).decode().strip() for each in served["words"].numpy()],
    **{key: served[key].numpy().tolist() for key in ("vocab", "model")},
}))
"""


@pytest.mark.filterwarnings("ignore:.*import tensorflow_text")
@pytest.mark.parametrize("locale", ["tr_TR", "lt_LT", "az_AZ"])
def test_an_export_lowers_the_case_alike_in_every_locale(locale, small, tmp_path, monkeypatch):
    capitals = [each for each in map(chr, range(0x2000)) if each.isupper()]
    texts = ["I LIKE It", "ΟΔΟΣ İΣ", *(f"{each} {each}\u0301 {each}\u0307" for each in capitals)]
    model = made.small_sentencepiece(tmp_path, normalization_rule_name="nmt_nfkc_cf")
    steps = tg.Tokenize("words"), tg.Tokenize("vocab", small["vocab"][0]), tg.Tokenize("model", model)
    prep = compiled(*steps, tg.Pad(), words=TEXT, vocab=TEXT, model=TEXT)
    prep.export(tmp_path / "served")
    here = plain(prep(dict.fromkeys(["words", "vocab", "model"], texts)))
    # Where the system cannot make the locale, TensorFlow still goes by its name.
    if shutil.which("localedef"):
        subprocess.run(["localedef", "-i", locale, "-f", "UTF-8", tmp_path / f"{locale}.UTF-8"], check=False)
    for name, value in {
        "LOCPATH": str(tmp_path),
        "LANG": f"{locale}.UTF-8",
        "LC_ALL": f"{locale}.UTF-8",
    }.items():
        monkeypatch.setenv(name, value)
    done = run_python("-c", WITHOUT_TFGRAPH + SERVE_IN_A_LOCALE, tmp_path / "served", input=json.dumps(texts))
    there = json.loads(done.stdout)
    assert there.pop("by the locale") != there["words"]
    assert there == {"words": list(map(str.lower, texts)), "vocab": here["vocab"], "model": here["model"]}


def test_words():
    texts = ["Don't STOP\u00a0me\tnow...", "ÉTÉ\0e\u0301 snake_case 3.5€", "\ufeff山川。", " "]
    assert [[each.decode() for each in row] for row in tokens(texts)] == [
        ["don", "'", "t", "stop", "me", "now", ".", ".", "."],
        ["été", "e\u0301", "snake_case", "3", ".", "5", "€"],
        ["山川", "。"],
        [],
    ]
    assert tokens(["A b!"], lowercase=False) == [[b"A", b"b", b"!"]]


def test_lists_of_strings_and_absent_ones():
    prep = compiled(
        tg.Tokenize(["a", "b"]), a=tg.Feature("string", (None,)), b=tg.Feature("string", optional=True)
    )
    assert plain(prep({"a": [["x y", ""], []], "b": [None, "z"]})) == {
        "a": [[[b"x", b"y"], []], []],
        "b": [[], [b"z"]],
    }


def test_the_amount_at_once_does_not_show(small, monkeypatch):
    (path, ids_of), texts = small["vocab"], random_texts(40)
    monkeypatch.setattr(tokenize, "_BYTES_AT_ONCE", 100)
    assert tokens(texts, path) == ids_of(texts)
    assert plain(compiled(tg.Tokenize("x", path), x=TEXT)({"x": tf.zeros([0], tf.string)})["x"]) == []


@pytest.mark.parametrize(
    "bad", [b"caf\xe9", b"\xc0\x80", b"\xe0\x80\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82"]
)
def test_what_is_not_utf8(bad):
    assert "`x` holds bytes that are not UTF-8" in refusal(lambda: tokens([b"fine", bad]))


@pytest.mark.parametrize("kind", ["vocab", "json", "model"])
def test_datasets_caches_and_saved_files(kind, small, tmp_path):
    (path, ids_of), texts = small[kind], ["the cat", "Playing, déjà", "山"]
    records = [example(x=each) for each in (b"\xff", *map(str.encode, texts))]
    data, copy = write(tmp_path / "data", records), shutil.copy(path, tmp_path / "any name")
    prep = compiled(tg.Tokenize("x", copy), x=TEXT)
    copy.unlink()
    message = refusal(lambda: list(prep.dataset(tg.read(data), batch_size=2)))
    assert "data`" in message and "record 0" in message and "not UTF-8" in message
    prep.save(tmp_path / "saved")
    files.opened.cache_clear()
    for each in prep, tg.load(tmp_path / "saved"), pickle.loads(pickle.dumps(prep)):
        dataset = each.dataset(tg.read(data, on_error="skip"), batch_size=2, cache=tmp_path / "cache")
        assert column(dataset, "x") == ids_of(texts)
        assert each.num_ids("x") > max(map(max, ids_of(texts)))
    assert len(list((tmp_path / "cache").iterdir())) == 1


@pytest.mark.parametrize("name", ["vocab.txt", "tokenizer.json"])
def test_a_cache_follows_the_file(name, tmp_path):
    source, found = tg.read({"x": ["Cat"]}), []
    for lowercase in True, False:
        whole = made.small_wordpiece(tmp_path, lowercase)[1]
        prep = compiled(tg.Tokenize("x", tmp_path / name), x=TEXT)
        found.append(column(prep.dataset(source, batch_size=1, cache=tmp_path / "cache"), "x"))
        assert found[-1] == hugging_face_ids(whole, ["Cat"])
    assert found[0] != found[1]


def test_exports_and_graph_functions(small, tmp_path):
    texts, wanted = ["the cat [MASK]", "déjà vu"], []
    for kind, op in ("vocab", "FastWordpieceTokenize"), ("model", "FastSentencepieceTokenize"):
        path, ids_of = small[kind]
        prep = compiled(tg.Tokenize("x", path), tg.Pad("x", pad_value=-1, mask=False), x=TEXT)
        wanted.append(tf.ragged.constant(ids_of(texts)).to_tensor(-1).numpy().tolist())
        assert (
            plain(prep.graph_function(tf.constant([example(x=each.encode()) for each in texts])))
            == wanted[-1]
        )
        with pytest.warns(UserWarning, match=f"{op}.*must run `import tensorflow_text` first"):
            prep.export(tmp_path / kind)
    script = f"""
import tensorflow as tf, tensorflow_text
models = [tf.saved_model.load(each) for each in sys.argv[1:]]
print([each.signatures["serve_tensors"](x=tf.constant({texts}))["x"].numpy().tolist() for each in models])
"""
    shown = run_python("-c", WITHOUT_TFGRAPH + script, tmp_path / "vocab", tmp_path / "model").stdout
    assert json.loads(shown) == wanted


def test_where_python_cannot_go(tmp_path):
    step = tg.Tokenize("x", made.small_bpe(tmp_path, normalizer={"type": "NFKC"}))
    prep = compiled(step, tg.Pad(), x=TEXT)
    source = tg.read(write(tmp_path / "data", [example(x=b"a")]))
    for run in (
        lambda: prep.export(tmp_path / "model"),
        lambda: prep.graph_function,
        lambda: prep.dataset(source, batch_size=1, service="grpc://localhost:1"),
        lambda: tg.Pipeline(step, tg.Vocabulary("x")).fit(source, service="grpc://localhost:1"),
    ):
        with pytest.raises(
            tg.SchemaError,
            match=r"Python, which step 1, Tokenize.*`NFKC`. Give it the model's vocab.txt",
        ):
            run()
    assert "in Python: cannot be exported" in prep.explain()


def test_a_tokenizer_json_never_cuts_or_pads(small, tmp_path):
    path, ids_of = small["json"]
    cut = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    pad = {
        "strategy": {"Fixed": 9},
        "direction": "Right",
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "[PAD]",
    }
    (tmp_path / "t.json").write_text(
        json.dumps(json.loads(path.read_text()) | {"truncation": cut, "padding": pad})
    )
    assert tokens(["a b c d"], tmp_path / "t.json") == ids_of(["a b c d"])


def test_a_vocabulary_as_people_save_it(small, tmp_path):
    path, ids_of = small["vocab"]
    (tmp_path / "v").write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    assert tokens(CASES, tmp_path / "v") == ids_of(CASES)
    (tmp_path / "v").write_text("[UNK]\na\n\na\nb\n")
    with pytest.warns(UserWarning, match="line 3: it is blank"):
        assert tokens(["a b c"], tmp_path / "v") == [[3, 4, 0]]


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (b"", r"no line \[UNK\]"),
        (b"the\ncat\n", "Vocabulary"),
        ("[UNK]\n".encode("utf-16"), "not UTF-8"),
        (b'{"!": 0, "model": 7}', "holds no model"),
        (b'{"model": {"type": "Odd"}}', "no whole tokenizer.json"),
        (b'{"model": ', "no whole tokenizer.json"),
        (b"\n\x0e\n\x05<unk>\0", "no whole SentencePiece model"),
    ],
)
def test_files_that_are_no_tokenizer(data, says, tmp_path):
    (tmp_path / "odd").write_bytes(data)
    with pytest.raises(tg.DataError, match=f"`odd`.*{says}") as caught:
        tg.Tokenize("x", tmp_path / "odd")
    assert len(str(caught.value)) < 400


def test_wrong_arguments(small, tmp_path, monkeypatch):
    for path in tmp_path, "bert-base-uncased":
        assert "no tokenizer file" in refusal(lambda path=path: tg.Tokenize("x", path))
    assert "save_pretrained" in refusal(lambda: tg.Tokenize("x", object()))
    assert "Leave lowercase= out" in refusal(lambda: tg.Tokenize("x", small["model"][0], lowercase=True))
    for path in None, small["model"][0], small["json"][0]:
        assert "strip_accents= out" in refusal(lambda path=path: tg.Tokenize("x", path, strip_accents=True))
    assert "strip_accents takes True" in refusal(lambda: tg.Tokenize("x", strip_accents="no"))
    assert "reads strings" in refusal(lambda: compiled(tg.Tokenize("x")))
    files.opened.cache_clear()
    for module in "tensorflow_text", "tokenizers":
        monkeypatch.setitem(sys.modules, module, None)
    for path, _ in small.values():
        assert "the extra `text`" in refusal(lambda path=path: tg.Tokenize("x", path))
    assert tokens(["a"]) == [[b"a"]]
