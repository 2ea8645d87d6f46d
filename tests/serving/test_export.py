import json
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import (
    INT,
    INTS,
    WITHOUT_TFGRAPH,
    GraphError,
    compiled,
    example,
    plain,
    rows,
    run_python,
    write,
)
from tfgraph.cli.main import main

CUT_AND_PAD = tg.Truncate("x", 3), tg.Pad("x", tg.FixedLength(3))


@pytest.fixture
def export(tmp_path):
    def load(prep, **options):
        prep.export(tmp_path / "model", **options)
        model = tf.saved_model.load(tmp_path / "model")

        def call(records=None, **tensors):
            request = {key: tf.constant(each) for key, each in (tensors or {"examples": records}).items()}
            return plain(model.signatures["serve_tensors" if tensors else "serving_default"](**request))

        call.inputs = sorted(model.signatures["serve_tensors"].structured_input_signature[1])
        return call

    return load


LOADERS = """
import json, sys
import tensorflow as tf
path, records = sys.argv[1], [bytes.fromhex(each) for each in sys.argv[2:]]
model = tf.saved_model.load(path)
serve = model.signatures["serving_default"]
found = [serve(tf.constant(batch))["x"].numpy().tolist() for batch in (records, records[:1], records[1:])]
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    signature = tf.compat.v1.saved_model.load(session, ["serve"], path).signature_def["serving_default"]
    found.append(session.run(signature.outputs["x"].name, {signature.inputs["examples"].name: records}).tolist())
print(json.dumps(found))
"""


def test_three_loaders_without_tfgraph(tmp_path):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.arange(6), np.arange(6)), -1)
    lookup = tg.Map(lambda batch: {"x": table.lookup(batch["x"])}, track=[table])
    compiled(tg.Histogram("x"), lookup, *CUT_AND_PAD).export(tmp_path)
    done = run_python(
        "-c", WITHOUT_TFGRAPH + LOADERS, tmp_path, *(each.hex() for each in rows([1], [2, 3, 4, 5]))
    )
    both = [[1, 0, 0], [2, 3, 4]]
    assert json.loads(done.stdout) == [both, both[:1], both[1:], both]
    command = [
        shutil.which("saved_model_cli", path=Path(sys.executable).parent),
        "run",
        "--dir",
        tmp_path,
        "--tag_set",
        "serve",
    ]
    command += ["--signature_def", "serving_default", "--input_examples", "examples=[{'x': [2, 3, 4, 5]}]"]
    assert "[[2 3 4]]" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert b"PyFunc" not in (tmp_path / "saved_model.pb").read_bytes()


def test_odd_keys(export):
    keys = ["a/b", "a-b", "A_b", "__key__", "a b", "é", "class", "self", "c/d", "Up", "1st"]
    served = export(compiled_with(dict.fromkeys(keys, INT)))
    values = {key: [number] for number, key in enumerate(keys)}
    assert served([example(values)]) == values
    assert {"c_d", "Up", "a_b_c14cddc0"} <= set(served.inputs)
    answer = served(**{name: np.array([number]) for number, name in enumerate(served.inputs)})
    assert sorted(answer) == sorted(keys) and sorted(answer.values()) == sorted(values.values())
    for name, key in {"c_d": "c/d", "Up": "Up", "a_b_c14cddc0": "a/b"}.items():
        assert answer[key] == [served.inputs.index(name)]


def compiled_with(schema):
    return tg.Pipeline(tg.Pad()).compile(schema)


def test_a_stored_length_beside_its_list(export):
    served = export(compiled_with({"x": INTS, "x_length": INT}))
    (generated,) = set(served.inputs) - {"x", "x_length"}
    assert served(x=np.array([[1, 2]]), x_length=np.array([9]), **{generated: [1]})["x"] == [[1]]


def test_serve_tensors(export):
    served = export(compiled_with({"x": INTS, "maybe": tg.Feature("float32", optional=True)}))
    request = {
        "x": np.array([[1, 2, 9], [3, 9, 9]]),
        "x_length": [2, 1],
        "maybe": [0.5, 9.0],
        "maybe_mask": [True, False],
    }
    assert served(**request) == served([example(x=[1, 2], maybe=0.5), example(x=3)])
    with pytest.raises(GraphError, match="`x_length`.* 4"):
        served(**request | {"x_length": [4, 1]})


def test_a_rejected_record_keeps_its_row(export):
    prep = compiled(
        tg.Filter(tg.ByKeyValue("n", 1)),
        tg.Cast("x", "uint8"),
        tg.Pad("x", tg.FixedLength(2), pad_value=9),
        x=INTS,
        n=INT,
    )
    answer = export(prep)([example(n=2, x=[300] * 5), example(n=1, x=[4])])
    assert answer == {"keep": [False, True], "n": [0, 1], "x": [[9, 9], [4, 9]], "x_mask": [[0, 0], [1, 0]]}


def test_packed_records_keep_their_rows(export):
    answer = export(compiled(tg.Pack("x", 3)))(rows([1], [2, 3]))
    assert (answer["x"], answer["x_segment_ids"]) == ([[1, 0, 0], [2, 3, 0]], [[1, 0, 0], [1, 1, 0]])


class Module(tf.Module):
    def __init__(self):
        self.scale = tf.Variable(2.0)

    def __call__(self, batch):
        return self.scale * tf.cast(tf.reduce_sum(batch["x"], 1), tf.float32)


class Subclassed(keras.Model):
    def call(self, batch):
        return 2 * keras.ops.cast(keras.ops.sum(batch["x"], 1), "float32")


def functional(wrap):
    x = keras.Input((3,), name="x")
    model = keras.Model(
        wrap(x),
        keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(2))(
            keras.layers.Dropout(0.5)(x)
        )[:, 0],
    )
    model.compile("adam", "mse")
    return model


@pytest.mark.parametrize(
    "make",
    [
        Module,
        Subclassed,
        lambda: tf.function(Module()),
        lambda: functional(lambda x: x),
        lambda: functional(lambda x: {"x": x}),
    ],
    ids=["module", "subclassed", "function", "named input", "dict input"],
)
def test_models_need_no_label(export, make):
    served = export(compiled(*CUT_AND_PAD, x=INTS, label=INT), model=make())
    # With its dropout on, the Keras model could give only a multiple of 4.
    assert served(rows([1, 2, 4, 8])) == {"output": [14.0]}
    assert served.inputs == ["x", "x_length"]


def test_inputs_names_a_sequential_model_s_key(export):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, kernel_initializer="ones")])
    prep = compiled(*CUT_AND_PAD)
    with pytest.raises(tg.SchemaError, match="inputs="):
        export(prep, model=model)
    assert export(prep, model=model, inputs=["x"])(rows([1, 2])) == {"output": [[3.0]]}


def test_adapted_layers_travel_and_training_maps_do_not(export):
    scale, words = keras.layers.Normalization(axis=None), keras.layers.StringLookup()
    scale.adapt(np.array([1.0, 3.0]))
    words.adapt(["b", "a", "b"])
    steps = [
        tg.Map(lambda batch: {"f": batch["f"] + 100}, training_only=True),
        tg.Map(lambda batch: {"f": scale(batch["f"]), "s": words(batch["s"])}, track=[scale, words]),
    ]
    features = {"f": tg.Feature("float32"), "s": tg.Feature("string")}
    assert export(compiled(*steps, **features))([example(f=4.0, s=b"a")]) == {"f": [2.0], "s": [2]}
    untracked = compiled(tg.Map(lambda batch: {"s": words(batch["s"])}), **features)
    with pytest.raises(tg.SchemaError, match="track="):
        export(untracked)
    with pytest.raises(tg.SchemaError, match="tables or variables"):
        untracked.graph_function  # noqa: B018


def test_a_failed_export_leaves_the_earlier_one(tmp_path, monkeypatch):
    def fail(_, folder, *__):
        Path(folder, "saved_model.pb").write_text("half")
        raise OSError("No space left on device")

    compiled(*CUT_AND_PAD).export(tmp_path / "model")
    before = (tmp_path / "model/saved_model.pb").read_bytes()
    with pytest.raises(tg.SchemaError, match="`x` is ragged.*Pad"):
        compiled().export(tmp_path / "model")
    with pytest.raises(tg.DataError, match="no SavedModel"):
        compiled(tg.Pad()).export(tmp_path)
    monkeypatch.setattr(tf.saved_model, "save", fail)
    with pytest.raises(tg.DataError, match="No space"):
        compiled(tg.Pad()).export(tmp_path / "model")
    assert (tmp_path / "model/saved_model.pb").read_bytes() == before
    assert [each.name for each in tmp_path.iterdir()] == ["model"]


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    features = {
        "label": INT,
        "box": tg.Feature("float32", (2,), optional=True),
        "points": tg.Feature("int64", (None, 2)),
        "frames": tg.Feature("int64", (2, 3)),
    }
    prep = tg.Pipeline(tg.Pad("points")).compile(tg.Schema(features, ["frames"]))
    prep.export(folder := tmp_path_factory.mktemp("strict"))
    return prep, tf.saved_model.load(folder)


@pytest.mark.parametrize(
    ("change", "for_caller", "for_author"),
    [
        (
            {"label": None},
            "`label` is required: send it in every record, with 1 int64 value\\.",
            "sample=None",
        ),
        ({"label": [1, 2]}, "`label` has 2 values.* with 1 int64 value\\.", "sample=None"),
        ({"box": [1.0]}, "Send `box` with 2 float32 values, or leave it out", "sample=None"),
        ({"points": [1, 2, 3]}, "Send `points` with a multiple of 2 int64 values", "sample=None"),
        ({"frames": [[1, 2, 3], [4]]}, "`frames` has 1 .* Send 3 int64 values in each", "sample=None"),
        ({"frames": None}, "`frames` has 0 steps.* is required.* with 2 steps", "Declare that axis"),
    ],
)
def test_a_wrong_request_is_told_what_to_send(strict, change, for_caller, for_author):
    prep, model = strict
    given = {key: each for key, each in ({"label": 1, "frames": [[1, 2, 3]] * 2} | change).items() if each}
    lists = {"frames": given.pop("frames")} if "frames" in given else {}
    records = tf.constant([example(given, lists)])
    with pytest.raises(GraphError, match=for_caller) as raised:
        model.signatures["serving_default"](examples=records)
    assert "Declare" not in raised.value.message
    for call in (prep, prep.graph_function):
        with pytest.raises(GraphError, match=for_author):
            call(records)


def test_a_mask_with_other_rows_than_its_feature(export):
    served = export(compiled(x=tg.Feature("float32", optional=True)))
    with pytest.raises(GraphError, match="`x_mask` has 2 rows, but `x` has 1"):
        served(x=[0.5], x_mask=[True, True])
    with pytest.raises(GraphError, match="`x_mask` has 1 rows, but `x` has 2"):
        served(x=[0.5, 1.5], x_mask=[True])


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    compiled(n=INT).export("~/m/")
    assert (tmp_path / "home/m/saved_model.pb").is_file() and not (tmp_path / "~").exists()


def test_the_command_escapes_the_path_that_it_prints(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("pipeline.py").write_text("import tfgraph as tg\npipeline = tg.Pipeline()")
    assert main(["export", "pipeline.py", write("data", rows(1)), "two\nlines"]) == 0
    assert "Exported to two\\nlines\n" in capsys.readouterr().out
