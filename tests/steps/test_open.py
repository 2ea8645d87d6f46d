import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pandas as pd
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.folders import put
from tests.pictures import BYTES, encoded, noise
from tests.support import ROOT, GraphError, column, compiled, example, plain, write

OPEN = tg.Open("file")


@pytest.fixture(autouse=True)
def manifests(tmp_path, monkeypatch):
    """Two tables, which name files of their own by the same paths."""
    monkeypatch.chdir(tmp_path)
    put("a/x/0 a/x/1 b/x/0 b/x/1")
    put("a/list.csv b/list.csv", "file,n\nx/0,0\nx\\1,1\n")


def opened(source, *steps, **options):
    prep = tg.Pipeline(*steps or [OPEN]).compile(source.schema)
    return [each.decode() for each in column(prep.dataset(source, batch_size=3, **options), "file")]


def test_a_path_starts_at_the_folder_of_its_own_table(monkeypatch):
    a, b = tg.read("root/a/list.csv"), tg.read("root/b/list.csv")
    both, records = tg.read("root/*/list.csv"), tg.read(write("root/b/records", [example(file=b"x/1")]))
    monkeypatch.chdir("/")
    everything = ["a/x/0", "a/x/1", "b/x/0", "b/x/1"]
    assert opened(both) == opened(tg.mix([a, b])) == everything
    assert sorted(opened(both, shuffle=True, cache=True)) == everything
    assert (
        sorted(
            opened(both.split([0.5, 0.5], stratify="n")[0]) + opened(both.split([0.5, 0.5], stratify="n")[1])
        )
        == everything
    )
    assert sorted(opened(both.split([1, 0], by="n")[0])) == everything
    assert opened(b.windows("n", 1, order="n")) == opened(records) == ["b/x/1"]
    prep = tg.Pipeline(OPEN).compile(a.schema)
    assert column(prep.dataset(b, batch_size=2), "file") == [b"b/x/0", b"b/x/1"]


def test_root_absolute_paths_and_data_in_memory(monkeypatch):
    step, whole = tg.Open("file", root=Path("root/b")), os.path.abspath("root/a/x/1")
    assert opened(tg.read({"file": ["root/a/x/0", whole]})) == ["a/x/0", "a/x/1"]
    assert plain(compiled(OPEN, file=BYTES)({"file": ["root/a/x/0"]})) == {"file": [b"a/x/0"]}
    assert plain(compiled(step, file=BYTES)(pd.DataFrame({"file": ["x/0"]}))) == {"file": [b"b/x/0"]}
    assert plain(compiled(OPEN, file=BYTES)(pd.DataFrame({"file": [whole]}))) == {"file": [b"a/x/1"]}
    assert plain(compiled(OPEN, file=BYTES)([example(file=whole.encode())])) == {"file": [b"a/x/1"]}
    table = tg.read("root/a/list.csv")
    monkeypatch.chdir("/")
    assert opened(table, pickle.loads(pickle.dumps(step))) == ["b/x/0", "b/x/1"]
    prep = compiled(step, file=BYTES)
    records = tf.constant([example(file=b"x\\0"), example(file=whole.encode())])
    assert tf.nest.flatten(prep.graph_function(records))[0].numpy().tolist() == [b"b/x/0", b"a/x/1"]
    assert plain(prep(records)) == {"file": [b"b/x/0", b"a/x/1"]}


def test_lists_absent_values_and_any_bytes():
    put("a/zeros", b"\xff\0\0")
    put("a/rows.jsonl", '{"file": ["x/0", "zeros"]}\n{"file": [], "other": "x/1"}')
    put("b/rows.jsonl", '{"file": ["x/0"], "other": "x/0"}')
    source = tg.read("root/*/rows.jsonl")
    (batch,) = tg.Pipeline(tg.Open(["file", "other"])).compile(source.schema).dataset(source, batch_size=3)
    assert plain(batch) == {
        "file": [[b"a/x/0", b"\xff\0\0"], [], [b"b/x/0"]],
        "other": [b"", b"a/x/1", b"b/x/0"],
        "other_mask": [False, True, True],
    }


def test_fit_preview_explain_profile_and_write():
    source = tg.read("root/b/list.csv")
    with ThreadPoolExecutor(2) as pool:
        assert tg.Pipeline(OPEN, tg.Vocabulary("file")).fit(source, executor=pool).vocabulary("file") == [
            "b/x/0",
            "b/x/1",
        ]
    prep = tg.Pipeline(OPEN).compile(source.schema)
    assert "b/x/1" in str(prep.preview(source)) and "folder" not in str(prep.preview(source)) + prep.explain()
    assert tg.profile(source, pipeline=prep).records == 2
    assert [each["file"] for each in tg.read(prep.write(source, "out").files).head()] == ["b/x/0", "b/x/1"]


def test_a_cache_holds_the_paths_and_so_sees_a_changed_file():
    source = tg.read("root/a/list.csv")
    assert opened(source, cache="cache") == ["a/x/0", "a/x/1"]
    put("a/x/0", "new")
    assert opened(source, cache="cache") == ["new", "a/x/1"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("x/2", "root/a/x/2` does not exist. Correct the path"),
        ("x", "root/a/x` is a folder"),
        ("large", "large` has 1099511627776 bytes, over the limit"),
        ("memory://elsewhere/x", "another store .* `memory://elsewhere` as root="),
    ],
)
def test_a_file_that_cannot_be_read_is_a_bad_record(path, cause):
    put("a/list.csv", f"file,n\nx/0,0\n{path},1\n")
    put("a/large")
    os.truncate("root/a/large", 2**40)
    with pytest.raises(GraphError, match=f"list.csv`, line 3: `file`: .*{cause}"):
        opened(tg.read("root/a/list.csv"))
    source = tg.read("root/a/list.csv", on_error="skip")
    assert (opened(source), source.skipped) == (["a/x/0"], 1)


def test_mistakes():
    with pytest.raises(GraphError, match="Open finds no folder `.*nowhere`"):
        opened(tg.read("root/a/list.csv", on_error="skip"), tg.Open("file", root="nowhere"))
    with pytest.raises(tg.SchemaError, match="`n` is int64, but Open takes paths"):
        opened(tg.read("root/a/list.csv"), tg.Open("n"))
    with pytest.raises(tg.SchemaError, match="Give Open a root="):
        opened(tg.read(write("records", [example(file=b"x")])), service="grpc://127.0.0.1:1")
    with pytest.raises(tg.SchemaError, match="root takes the path of a folder"):
        tg.Open("file", root=3)


def test_a_store():
    fsspec.filesystem("memory").pipe(
        {"/open/list.csv": b"file\nx/0\nmemory://open/y\n", "/open/x/0": b"0", "/open/y": b"y"}
    )
    assert opened(tg.read("memory://open/list.csv")) == ["0", "y"]
    assert opened(tg.read({"file": ["0"]}), tg.Open("file", root="memory://open/x")) == ["0"]


def suffixed(batch):
    return {"image": "x/" + batch["file"] + ".png"}


@pytest.mark.parametrize(
    ("steps", "key", "optional"),
    [
        ([OPEN, tg.Rename({"file": "image"})], "file", False),
        ([tg.Rename({"file": "image"}), tg.Open("image", root="root")], "file", False),
        ([tg.Copy({"file": "image"}), tg.Open("image")], "image", False),
        ([tg.Map(suffixed), tg.Open("image")], "image", False),
        ([OPEN, tg.Rename({"file": "image"})], "file", True),
    ],
)
def test_an_export_takes_the_bytes_and_opens_nothing(steps, key, optional):
    pixels = noise(2, 2, 3)
    prep = compiled(
        *steps, tg.Decode("image", "image", shape=(2, 2, 3)), file=tg.Feature("string", optional=optional)
    )
    prep.export("served", inputs="image")
    signatures = tf.saved_model.load("served").signatures
    given = {key: tf.constant([encoded(pixels)])} | ({f"{key}_mask": tf.constant([True])} if optional else {})
    records = tf.constant([example(**{key: encoded(pixels)})])
    assert (signatures["serve_tensors"](**given)["image"] == pixels).numpy().all()
    assert (signatures["serving_default"](examples=records)["image"] == pixels).numpy().all()
    saved = Path("served/saved_model.pb").read_bytes()
    assert b"ReadFile" not in saved and b"PyFunc" not in saved


def test_an_export_cannot_take_a_path_and_bytes_under_one_name():
    prep = compiled(tg.Copy({"file": "name"}), OPEN, file=BYTES)
    with pytest.raises(tg.SchemaError, match="takes the file's bytes as `file`.*Open a Copy"):
        prep.export("served")
    prep.export("served", inputs="file")


def test_the_saved_fixture():
    assert plain(tg.load(ROOT / "saved_models/open-v1.tfgraph")({"file": ["x/1"]})) == {"file": [b"a/x/1"]}
