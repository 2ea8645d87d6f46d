"""`prep.save` and `tg.load`. test_random_pipelines.py takes every step through them."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, INTS, compiled, example, plain, refusal, rows, write
from tfgraph.cli.main import main
from tfgraph.pipeline import archive


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(prep):
        prep.save(tmp_path / "saved")
        return tg.load(tmp_path / "saved")

    return through_a_file


def test_tables_and_variables_outlast_their_files_and_two_saves(tmp_path, reloaded):
    (tmp_path / "words").write_text("a\nb\n")
    lookup, scale = (
        keras.layers.StringLookup(vocabulary=str(tmp_path / "words")),
        tf.Variable(10, dtype=tf.int64),
    )
    step = tg.Map(lambda batch: {"x": lookup(batch["x"]) * scale}, track=[lookup, scale])
    prep = reloaded(compiled(step, x=tg.Feature("string")))
    (tmp_path / "words").unlink()
    reloaded(prep).export(tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served").signatures["serve_tensors"]
    assert plain(served(x=["b", "z"])) == plain(prep({"x": ["b", "z"]})) == {"x": [20, 0]}


def test_a_loaded_map_reads_only_what_each_result_needs(tmp_path, reloaded):
    step = tg.Map(lambda batch: {"x": batch["x"] * 2, "label": tf.strings.to_number(batch["label"])})
    prep = reloaded(compiled(step, tg.Pad("x"), x=INTS, label=tg.Feature("string")))
    prep.export(tmp_path / "served", inputs=["x"])
    served = tf.saved_model.load(tmp_path / "served").signatures["serving_default"]
    assert plain(served(examples=[example(x=[1, 2])])) == {"x": [[2, 4]]}


def test_training_and_evaluation_keep_their_own_graphs_and_seeds(tmp_path, reloaded):
    def noise(batch, seed):
        return {"x": tf.cast(batch["x"], tf.float32) + tf.random.stateless_uniform([], seed)}

    steps = tg.Map(noise, training_only=True, seeded=True), tg.Map(lambda batch: {"x": batch["x"] * 2})
    prep, source = compiled(*steps, x=INT), tg.read({"x": [1, 2, 3]})
    for each in prep, prep.for_evaluation():
        for training in True, False:
            first, second = (
                list(map(plain, it.dataset(source, batch_size=2, seed=1, training=training)))
                for it in (each, reloaded(each))
            )
            assert first == second
    assert reloaded(prep).explain() == prep.explain()


class PowersOfTwo(tg.PaddingStrategy):
    def padding_size(self, longest):
        return [4, tf.where(longest[1] > 2, 4, 2)]


def test_a_strategy_of_one_s_own_and_odd_arguments(reloaded):
    steps = (
        tg.Filter(tg.ByKeyValue("name", b"\xff") | ~tg.ByRegex("^.") & "name"),
        tg.Slice("f", (slice(1, None),)),
        tg.Pad(["x", "f"], PowersOfTwo(), pad_value={"x": np.int64(-1), "f": float("-inf")}),
    )
    prep = compiled(*steps, x=INTS, f=tg.Feature("float32", (None,)), name=tg.Feature("string"))
    loaded, records = (
        reloaded(reloaded(prep)),
        [example(x=1, f=[0.5, 1.5], name=each) for each in (b"\xff", b"a")],
    )
    assert loaded.output_spec == prep.output_spec and loaded.output_spec["x"].shape[1] == 4
    assert plain(loaded(records)) == plain(prep(records)) and plain(loaded(records))["f"] == [[1.5, -np.inf]]


def test_the_schema_the_limits_and_what_was_learnt(reloaded):
    source = tg.read({"x": [[1.5, 2.5]], "n": [2**60], "w": [b"\xff"]})
    steps = tg.Standardize("x"), tg.Vocabulary(["n", "w"]), tg.Pad("x")
    prep = reloaded(tg.Pipeline(*steps).fit(source, limits=tg.Limits(batch_elements=3)))
    assert (prep.schema, prep.vocabulary("n"), prep.vocabulary("w")) == (source.schema, [2**60], [b"\xff"])
    assert prep.statistics("x") == {"mean": 2, "stddev": 0.5}
    assert "over the limit of 3" in refusal(lambda: prep({"x": [[1.0] * 4], "n": [1], "w": ["a"]}))


@pytest.mark.parametrize(
    "step",
    [
        tg.Filter(tg.BySampleF(list)),
        tg.Map(lambda batch: {"x": tf.ensure_shape(tf.numpy_function(abs, [batch["x"]], tf.int64), [None])}),
    ],
)
def test_python_is_refused_and_the_earlier_file_stays(tmp_path, reloaded, step):
    reloaded(compiled(x=INT))
    assert "Python" in refusal(lambda: compiled(step, x=INT).save(tmp_path / "saved"))
    assert plain(tg.load(tmp_path / "saved")(rows(1))) == {"x": [1]}


def test_a_cut_changed_or_newer_file_is_a_short_error(tmp_path):
    tg.Pipeline(tg.Rescale("x")).fit(tg.read({"x": [1, 2]})).save(path := tmp_path / "saved")
    whole = path.read_bytes()
    for offset in range(len(whole)):
        for data in whole[:offset], whole[:offset] + bytes([whole[offset] ^ 1]) + whole[offset + 1 :]:
            path.write_bytes(data)
            assert len(refusal(lambda: tg.load(path))) < 300
    path.write_bytes(whole.replace(b" 2\n", b" 3\n", 1))
    assert "version 3, but this release reads up to 2. Upgrade" in refusal(lambda: tg.load(path))


@pytest.mark.parametrize(
    "argument", [{"object": ["system", {}]}, {"pickle": "x"}, {"array": "none"}, {"code": ["f", [[{}, 0]]]}]
)
def test_a_file_names_nothing_but_tfgraph_s_own_classes(tmp_path, argument):
    compiled(tg.Select("x")).save(path := tmp_path / "saved")
    parts = archive.read(path)
    manifest = json.loads(parts["manifest.json"])
    manifest["steps"][0]["arguments"]["keys"] = [argument]
    archive.write(path, parts | {"manifest.json": json.dumps(manifest).encode()})
    assert "is not a whole saved preprocessor" in refusal(lambda: tg.load(path))


def test_the_commands(tmp_path, monkeypatch, capsys):
    def cli(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    write("data", rows(b"b", b"a", b"b"))
    (tmp_path / "p.py").write_text("import tfgraph as tg\npipeline = tg.Pipeline(tg.Vocabulary('x'))\n")
    assert "tfgraph fit" in cli("run p.py data", 2)
    assert "2 values: `b`, `a`" in cli("fit p.py data saved")
    assert "2 values: `b`, `a`" in cli("show saved")
    assert "3 records in 1 batch" in cli("run saved data")
    assert "serve_tensors" in cli("export saved served") and "serve_tensors" in cli(
        "export saved data served"
    )
    assert "fitted already" in cli("fit saved data other", 2)
    assert "needs data files" in cli("export p.py served", 2)


@pytest.mark.parametrize(
    "line", ["fit p.py a.csv b.csv", "profile b.csv --out ./b.csv", "inspect b.csv --out b.csv"]
)
def test_no_command_saves_over_the_data(line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.py").write_text("import tfgraph as tg\npipeline = tg.Pipeline(tg.Rescale('x'))")
    for name in "a.csv", "b.csv":
        (tmp_path / name).write_text("x\n1\n2\n")
    assert main(line.split()) and "Give another name" in capsys.readouterr().err
    assert (tmp_path / "b.csv").read_text() == "x\n1\n2\n"


def test_a_loaded_map_that_cuts_the_padding_keeps_its_new_mask(reloaded):
    cut = tg.Map(lambda batch: {key: batch[key][:, :2] for key in ("x", "x_mask")})
    prep = tg.Pipeline(tg.Pad("x"), cut, tg.Rescale("x")).fit(tg.read({"x": [[1, 3, 9], [2]]}))
    expected = {"x": [[0, 1], [0.5, 0]], "x_mask": [[True, True], [True, False]]}
    for each in prep, reloaded(reloaded(prep)):
        assert plain(each({"x": [[1, 3, 9], [2]]})) == expected


def test_a_predicate_that_is_never_called(tmp_path):
    either = tg.Filter(tg.ByKey("n") | tg.ByPredicate("x", lambda x: x > 0))
    tg.Pipeline(either).compile({"n": tg.Feature("int64"), "x": tg.Feature("int64")}).save(tmp_path / "a")
    assert tg.load(tmp_path / "a")({"n": [1], "x": [0]})["n"].numpy().tolist() == [1]
