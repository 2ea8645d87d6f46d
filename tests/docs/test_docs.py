"""The manual's code and the examples run as written."""

import ast
import json
import math
import re
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.pictures import encoded, noise
from tests.support import ROOT, WITHOUT_TFGRAPH, column, plain, run_example, run_python
from tfgraph.cli.arguments import make_parser
from tfgraph.cli.main import main


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    assert main(["demo", "--out", str(folder / "demo")]) == 0
    (folder / "photos/cat").mkdir(parents=True)
    (folder / "photos/cat/0.jpg").write_bytes(encoded(noise(9, 9, 3), "JPEG"))
    return folder


def own_programs(page):
    """A page's Python, less what it quotes from the examples, which are run whole."""
    examples = [each.read_text() for each in ROOT.glob("examples/*.py")]
    blocks = re.findall(r"```py(?:thon)?\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [each for each in blocks if not any(each in example for example in examples)]


def assert_outputs(page, printed):
    """A `text` block straight after one of a page's own programs is what that prints. `...` stands for anything."""
    text, rest = (ROOT / page).read_text(), " ".join(printed.split())
    for program in own_programs(page):
        if shown := re.search(re.escape(program) + r"```\s*```text\n(.*?)```", text, re.DOTALL):
            parts = (" ".join(each.split()) for each in shown[1].split("..."))
            found = re.search(".*?".join(map(re.escape, parts)), rest)
            assert found, f"{page} shows\n{shown[1]}\nbut prints\n{printed}"
            rest = rest[found.end() :]


def ran(programs, file):
    # Autograph reads a function's source from its file.
    file.write_text(code := "\n".join(programs))
    exec(compile(code, file, "exec"), names := {"keras": keras, "tf": tf, "tg": tg})
    return names


def test_the_readme_shows_the_demo_s_program(demo_folder):
    program = (demo_folder / "demo/train.py").read_text().replace(f"{demo_folder}/", "").replace("'", '"')
    assert own_programs("README.md") == [program]
    served = tf.saved_model.load(demo_folder / "demo/served").signatures["serve_tensors"]
    answers = served(text=tf.constant(["Return the sum.", "Base class for all errors."]))["output"]
    assert np.argmax(answers, 1).tolist() == [0, 1]


def test_make_demo_goes_from_raw_text_to_a_raw_request(tmp_path, monkeypatch, capsys):
    recipe = re.search(r"^demo:.*\n\t\$\(BIN\)/tfgraph (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[
        1
    ]
    monkeypatch.chdir(tmp_path)
    assert main(re.sub(r"\$\(shell .*?\)", "today", recipe).split()) == 0
    shown = capsys.readouterr().out
    # The program's last line prints the answer to "Base class for all errors."
    answer = ast.literal_eval(re.search(r"^\{.*'class'.*\}$", shown, re.MULTILINE)[0])
    assert answer["class"] > 0.5 > answer["function"]
    assert [each.parent for each in tmp_path.rglob("*.*")] == [tmp_path / "logs/demo-today"]
    assert "--logdir logs/demo-today" in shown


def resumes_in_the_rain(step):
    source = tg.read({"image": [encoded(noise(48, 48, 3))] * 24})
    prep = tg.Pipeline(tg.Decode("image", "image"), step).compile(source.schema)
    whole, rest = (column(prep.dataset(source, batch_size=2, seed=0, start_batch=n), "image") for n in (0, 3))
    return whole[6:] == rest and len(set(map(str, whole))) > 4


def serves_rents_and_finds_drift(found):
    with mock.patch.dict("os.environ", COLUMNS="120"):
        assert f"```text\n{tg.profile(found['source'])}\n```" in (ROOT / "docs/tutorial.md").read_text()
    np.testing.assert_allclose(found["answer"]["output"], [[1300], [600]], atol=80)
    drifted = [tg.compare("train.json", each).drifted for each in ("flats.csv", "next_year.csv")]
    return found["error"] < 64 and drifted == [False, True]


# The others have tests of their own.
PAGES = sorted({each.stem for each in ROOT.glob("docs/*.md")} - {"architecture", "folders", "training"})
RESULTS = {
    "tutorial": serves_rents_and_finds_drift,
    "tables": lambda found: next(iter(found["batches"]))["text"].shape == [32],
    "splits": lambda found: set(next(iter(found["batches"]))["corpus"].numpy()) == {0, 1},
    "fitting": lambda found: plain(found["batch"]) == {"age": [2, 0], "job": [3, 1]},
    "writing": lambda found: tg.read("demo/sizes").count() == tg.read("demo/records").count() > 0,
    "steps": lambda found: resumes_in_the_rain(found["rainy"]),
    "images": lambda found: found["source"].head()[0]["image"] == Path("photos/cat/0.jpg").read_bytes(),
    "scaling": lambda found: next(iter(found["batches"]))["label"].shape == [256],
}


@pytest.mark.parametrize("page", [each for each in PAGES if own_programs(f"docs/{each}.md")])
def test_python_in_the_docs(page, demo_folder, monkeypatch, capsys):
    monkeypatch.chdir(demo_folder)
    found = ran(own_programs(f"docs/{page}.md"), demo_folder / f"{page}_page.py")
    assert_outputs(f"docs/{page}.md", capsys.readouterr().out)
    assert page not in RESULTS or RESULTS[page](found)


def test_the_keras_recipes_and_a_loss_that_is_the_same_at_two_widths(demo_folder, monkeypatch, capsys):
    monkeypatch.chdir(demo_folder)
    page = ran(own_programs("docs/training.md")[:-3], demo_folder / "training_page.py")
    assert_outputs("docs/training.md", capsys.readouterr().out)
    # Ten batches, the rest of their epoch, and one more epoch.
    assert page["model"].optimizer.iterations == 2 * math.ceil(page["source"].count() / 64)
    model = page["token_model"](100)
    narrow, wide = (page["token_batches"](page["source"], width).take(4) for width in (16, 64))
    assert model.evaluate(narrow, verbose=0) == pytest.approx(model.evaluate(wide, verbose=0), rel=1e-5)
    # The weight alone is not enough.
    model.compile(loss=page["keras"].losses.SparseCategoricalCrossentropy(from_logits=True))
    losses = [model.evaluate(each, verbose=0, return_dict=True)["loss"] for each in (narrow, wide)]
    assert losses[0] == pytest.approx(4 * losses[1], rel=1e-5)


def recipe(module, demo_folder, monkeypatch):
    """Runs the last program of the training page that imports this module."""
    pytest.importorskip(module)
    monkeypatch.chdir(demo_folder)
    # Other tests have started TensorFlow's devices already.
    monkeypatch.setattr("tensorflow.config.set_visible_devices", lambda *_: None)
    programs = [each for each in own_programs("docs/training.md") if f"import {module}\n" in each]
    return ran(programs[-1:], demo_folder / f"{module}_recipe.py")


def test_the_pytorch_loop_learns(demo_folder, monkeypatch):
    page = recipe("torch", demo_folder, monkeypatch)
    right = [page["model"](x).argmax(1) == labels for x, labels in page["batches"]]
    assert page["torch"].cat(right).float().mean() > 0.95


def test_the_jax_loop_learns_and_compiles_once(demo_folder, monkeypatch):
    page = recipe("jax", demo_folder, monkeypatch)
    losses = [page["loss"](page["weights"], each) for each in page["batches"].as_numpy_iterator()]
    assert np.mean(losses) < 0.3 and page["step"]._cache_size() == 1


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_transformers_keeps_packed_records_apart(attention, demo_folder, monkeypatch):
    page = recipe("transformers", demo_folder, monkeypatch)
    model, batch, torch = page["model"].eval(), page["batch"], pytest.importorskip("torch")
    model.set_attn_implementation(attention)
    with torch.no_grad():
        packed, total, labels, records = model(**page["packed"](batch)), 0.0, 0, 0
        for ids, segments, logits in zip(
            batch["tokens"], batch["tokens_segment_ids"], packed.logits, strict=True
        ):
            for own in (segments == number + 1 for number in range(segments.max())):
                alone, count = model(ids[own][None], labels=ids[own][None]), int(own.sum()) - 1
                torch.testing.assert_close(logits[own], alone.logits[0], atol=1e-5, rtol=0)
                total, labels, records = total + alone.loss.nan_to_num() * count, labels + count, records + 1
        assert records > len(packed.logits) and torch.isclose(packed.loss, total / labels, rtol=1e-5)
        # The docs warn of this.
        leaky = model(**page["packed"](batch), attention_mask=batch["tokens_mask"])
        assert (leaky.logits - packed.logits)[batch["tokens_mask"]].abs().max() > 1e-3


def test_the_reference_is_complete():
    api, commands = ((ROOT / f"docs/{name}.md").read_text() for name in ("api", "commands"))
    assert [name for name in tg.__all__ if not re.search(rf"`{name}\b", api)] == []
    for name, parser in make_parser()._subparsers._group_actions[0].choices.items():
        assert [
            flag
            for flag in [name, *parser._option_string_actions]
            if not re.search(rf"`(tfgraph )?{flag}[` ]", commands)
        ] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links():
    links = 0
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            assert not anchor or anchor in anchors(target), (page, name, anchor)
            links += 1
    assert links > 20


@pytest.mark.parametrize(
    ("name", "shows"),
    [
        ("image_captions", r"image \(4, 64, 64, 3\)"),
        ("segment_images", r"Pixel accuracy (0\.9[5-9]|1\.0)"),
        ("attention", "packing: .* real tokens a second"),
    ],
)
def test_examples(name, shows, capsys):
    run_example(name)
    assert re.search(shows, capsys.readouterr().out)


def test_a_fitted_table_is_served_as_it_was_trained(tmp_path, capsys):
    run_example("fit_table", tmp_path)
    shown = capsys.readouterr().out
    accuracy, majority = map(float, re.search(r"Accuracy (\S+), against (\S+)", shown).groups())
    assert accuracy > majority + 0.2
    script = """
import tensorflow as tf
served = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
people = [{"age": {"int64_list": {"value": [70]}}}, {"job": {"bytes_list": {"value": [b"pilot"]}}}]
people.append({"age": {"int64_list": {"value": [20]}}, "job": {"bytes_list": {"value": [b"poet"]}}})
people = [{key: tf.train.Feature(**lists) for key, lists in each.items()} for each in people]
examples = [tf.train.Example(features={"feature": each}).SerializeToString() for each in people]
print(served(examples=examples)["output"].numpy().tolist())
"""
    served = json.loads(run_python("-c", WITHOUT_TFGRAPH + script, tmp_path / "served").stdout)
    batch = tg.load(tmp_path / "people.tfgraph")(
        {"age": [70, None, 20], "job": [None, "pilot", "poet"], "rich": [0] * 3}
    )
    model = keras.saving.load_model(tmp_path / "people.keras")
    np.testing.assert_allclose(served, model({key: batch[key] for key in ("age", "job")}), rtol=1e-5)
