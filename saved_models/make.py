"""Makes a fixture that is not here yet, and records a request and its answers. It never replaces one.

python -m saved_models.make
"""

import base64
import json
import shutil
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfgraph as tg
from saved_models import augmenting, boxes, streams
from saved_models.clips import add_clips
from tests.chat_models import chat, small_model, template
from tests.tokenizer_files import small_sentencepiece, small_wordpiece
from tfgraph.dataset.cache.file_format import FORMAT_VERSION
from tfgraph.profiling.stats import VERSION as PROFILE_VERSION

HERE = Path(__file__).parent
IDS = tg.Feature("int64", (None,))


def record(lists=None, **features):
    def feature(values):
        kind = "bytes_list" if isinstance(values[0], bytes) else "int64_list"
        return tf.train.Feature(**{kind: {"value": values}})

    steps = {
        key: tf.train.FeatureList(feature=list(map(feature, each))) for key, each in (lists or {}).items()
    }
    context = {key: feature(values) for key, values in features.items()}
    return tf.train.SequenceExample(
        context={"feature": context}, feature_lists={"feature_list": steps}
    ).SerializeToString()


def tokens(path):
    steps = (
        tg.Filter(tg.ByKeyValue("split", "test"), invert=True),
        tg.Select("ids"),
        tg.Truncate("ids", 3),
        tg.Pad("ids", tg.FixedLength(3)),
    )
    tg.Pipeline(*steps).compile({"ids": IDS, "split": tg.Feature("string")}).export(path)
    return {
        "serving_default": {
            "examples": [
                record(ids=[1], split=[b"train"]),
                record(ids=[2, 3, 4, 5], split=[b"train"]),
                record(ids=[6], split=[b"test"]),
            ]
        },
        "serve_tensors": {
            "ids": [[2, 3, 4, 5], [1, 9, 9, 9]],
            "ids_length": [4, 1],
            "split": [b"train", b"train"],
        },
    }


def frames(path):
    steps = (
        tg.Decode("frames", "raw", dtype="uint8", shape=(2,)),
        tg.Pad("frames", padding_side="left", lengths=True),
    )
    tg.Pipeline(*steps).compile(tg.Schema({"frames": tg.Feature("string", (None,))}, ["frames"])).export(path)
    return {
        "serving_default": {
            "examples": [record({"frames": [[b"\1\2"], [b"\3\4"]]}), record({"frames": [[b"\5\6"]]})]
        },
        "serve_tensors": {"frames": [[b"\1\2", b""]], "frames_length": [1]},
    }


def classifier(path):
    lookup = keras.layers.StringLookup(vocabulary=["bad", "good"], mask_token="")
    ids = keras.Input((4,), dtype="int64", name="words")
    embedding = keras.layers.Embedding(4, 1, weights=[np.array([[0.0], [0.0], [-1.0], [1.0]])])
    model = keras.Model(ids, keras.ops.sum(embedding(ids), axis=(1, 2)))
    to_ids = tg.Map(
        lambda batch: {"words": tf.ragged.map_flat_values(lookup, batch["words"])}, track=[lookup]
    )
    schema = {"words": tg.Feature("string", (None,)), "label": tg.Feature("int64")}
    tg.Pipeline(to_ids, tg.Pad("words", tg.FixedLength(4))).compile(schema).export(path, model=model)
    return {
        "serving_default": {"examples": [record(words=[b"good", b"very", b"good"]), record(words=[b"bad"])]},
        "serve_tensors": {"words": [[b"good", b"bad", b"bad"]], "words_length": [3]},
    }


def nested(path):
    features = {
        "words": tg.Feature("int64", (None, None)),
        "age": tg.Feature("int64", optional=True),
        "size": tg.Feature("int64", (2,), optional=True),
    }
    tg.Pipeline(tg.Pad("words", lengths=True)).compile(tg.Schema(features, ["words"])).export(path)
    values = {"words": [[[1, 2], [3, 9]], [[4, 9], [9, 9]]], "age": [30, 9], "size": [[9, 9], [5, 6]]}
    masks = {
        "words_mask": [[[True, True], [True, False]], [[True, False], [False, False]]],
        "age_mask": [True, False],
        "size_mask": [False, True],
    }
    lengths = {
        "words_length": [2, 1],
        "words_length_1": [[2, 1], [1, 9]],
        "age_length": [1, 0],
        "size_length": [0, 2],
    }
    records = [record({"words": [[1, 2], [3]]}, age=[30]), record({"words": [[4]]}, size=[5, 6])]
    return {
        "serving_default": {"examples": records},
        "serve_tensors": values | masks,
        "serve_lengths": values | lengths,
    }


def photo_steps():
    return tg.Pipeline(
        tg.Decode("image", "image"),
        tg.Resize("image", 12, method="nearest"),
        tg.RandomCrop("image", (10, 10)),
        tg.RandomResizedCrop("image", (2, 3), area=(0.2, 0.9), method={"image": "nearest"}),
        tg.RandomFlip("image"),
        tg.Standardize("image", mean=[0, 1, 2], stddev=2),
    ).compile({"image": tg.Feature("string")})


def grid(height, width):
    """Each pixel holds its row, its column and their sum."""
    rows, columns = np.indices((height, width), np.uint8)
    return tf.io.encode_png(np.stack([rows, columns, rows + columns], -1)).numpy()


def photo_draws(prep):
    """Two epochs of a mixture in which one image repeats. Each row is the first channels of two corners."""
    source = tg.mix(
        [tg.read({"image": [grid(24, 36)]}), tg.read({"image": [grid(12, 12), grid(48, 24)] * 2})], [1, 1]
    )
    images = np.concatenate([each["image"] for each in prep.dataset(source, batch_size=3, seed=7, epochs=2)])
    return images[:, [0, -1], [0, -1], :2].reshape(-1, 4).tolist()


def photos(path):
    photo_steps().export(path)
    # A flat JPEG decodes alike with every build of libjpeg.
    files = [grid(24, 36), tf.io.encode_jpeg(np.full((20, 16, 3), 128, np.uint8)).numpy()]
    return {
        "serving_default": {"examples": [record(image=[each]) for each in files]},
        "serve_tensors": {"image": files},
        "serve_lengths": {"image": files},
    }


EXPORTS = tokens, frames, classifier, nested, photos


def pad_function():
    steps = tg.Truncate("ids", 2), tg.Pad("ids", tg.FixedLength(2))
    return tg.Pipeline(*steps).compile({"ids": IDS}).graph_function


def stored(tensor):
    array = np.asarray(tensor.numpy())
    values = (
        [base64.b64encode(each).decode() for each in array.flat]
        if tensor.dtype == tf.string
        else array.ravel().tolist()
    )
    return {"dtype": tensor.dtype.name, "shape": list(array.shape), "values": values}


def write_calls(path, calls):
    recorded = {
        name: [{key: stored(each) for key, each in side.items()} for side in sides]
        for name, sides in calls.items()
    }
    path.with_suffix(".json").write_text(json.dumps(recorded, sort_keys=True) + "\n")


def add_export(make):
    if not (path := HERE / make.__name__).exists():
        calls, requests = {}, make(path)
        model = tf.saved_model.load(path)
        for name, request in requests.items():
            specs = model.signatures[name].structured_input_signature[1]
            request = {key: tf.constant(values, specs[key].dtype) for key, values in request.items()}
            calls[name] = request, model.signatures[name](**request)
        write_calls(path, calls)


def add_function():
    if not (path := HERE / "pad.pbtxt").exists():
        function = pad_function()
        function.save(path)
        function.save(path.with_suffix(".pb"))
        examples = tf.constant([record(ids=[1, 2, 3]), record(ids=[4])])
        answer = dict(zip(["ids", "ids_mask"], function(examples), strict=True))
        write_calls(path, {"call": ({"examples": examples}, answer)})


def add_preprocessor():
    if not (path := HERE / "preprocessor-v1.tfgraph").exists():
        lookup = keras.layers.StringLookup(vocabulary=["a", "b"])
        steps = (
            tg.Filter(tg.ByPredicate("n", lambda n: n >= 0)),
            tg.Map(lambda batch: {"looked_up": lookup(batch["word"])}, track=[lookup]),
            *(tg.Copy({"n": name}) for name in ("unit", "bucket")),
            tg.Hash(["word", "n"], 1000, into="cross"),
            *(tg.Vocabulary("word"), tg.Standardize("n"), tg.Rescale("unit"), tg.Bucketize("bucket", 2)),
            *(tg.Truncate(tg.ByPrefix("id"), 2), tg.Pad("ids", tg.FixedLength(2), pad_value=-1)),
        )
        tg.Pipeline(*steps).fit(
            tg.read({"n": [-5, 0, 4], "word": ["c", "b", "b"], "ids": [[1], [], [2, 3, 4]]})
        ).save(path)


def times():
    return tg.read({"t": np.array([0, 4_000_000], "M8[us]"), "day": np.array([1, 2], "M8[D]")})


def add_preprocessor_with_times():
    if not (path := HERE / "preprocessor-v2.tfgraph").exists():
        tg.Pipeline(tg.Copy({"t": "scaled"}), tg.Rescale("scaled")).fit(times()).save(path)


def sales():
    rows = range(12)
    return tg.read(
        {
            "shop": [f"s{n % 3}" for n in rows],
            "when": [f"2024-03-{8 + n // 3:02}T07:30Z" for n in rows],
            "tags": [["a|b", "b", None][n % 3] for n in rows],
            "price": [None if n == 4 else n**2 for n in rows],
            "sold": [n * 7 % 5 + 0.5 for n in rows],
            "past": [[n, 1] for n in rows],
        }
    )


def table_batches(prep):
    """In training, and in evaluation."""
    batches = (next(iter(prep.dataset(sales(), batch_size=12, training=each))) for each in (True, False))
    return [{key: each[key].numpy().tolist() for key in ("x", "past", "sold")} for each in batches]


def add_table_steps():
    if not (path := HERE / "tables-v1.tfgraph").exists():
        shops = {"shop": ["s0", "s1"], "size": [10.5, None], "town": ["é", "b"]}
        steps = (
            tg.Filter(tg.ByKeyValue("sold", 4.5), invert=True, training_only=True),
            *(tg.Decode("when", "datetime"), tg.Calendar("when", ["hour"], zone="America/New_York")),
            *(tg.Lookup("shop", shops), tg.Tokenize("tags", separator="|"), tg.Fill("town", using="mode")),
            *(tg.Fill("size", using="mean"), tg.Fill("price", using="median")),
            *(tg.Clip("price", quantiles=(0.1, 0.9)), tg.Log("price"), tg.Vocabulary(["tags", "town"])),
            *(tg.Standardize("sold", by="shop"), tg.Standardize("past", like="sold")),
            *(tg.TargetEncode("shop", "price", smoothing=1, folds=3), tg.Pad("past")),
            tg.Vector("x", ["shop", "size", "price", "when_hour"], one_hot=["tags", "town"]),
        )
        (prep := tg.Pipeline(*steps).fit(sales())).save(path)
        path.with_suffix(".json").write_text(json.dumps(table_batches(prep)) + "\n")


def add_written_times():
    for format in "tfrecord", "parquet":
        if not (path := HERE / "times-v1" / format).exists():
            tg.Pipeline().compile(times().schema).write(times(), path, format=format)


def add_tokenizers():
    if not (path := HERE / "tokenizers-v1.tfgraph").exists():
        with tempfile.TemporaryDirectory() as folder:
            files = [None, *small_wordpiece(Path(folder)), small_sentencepiece(Path(folder))]
            keys = ["words", "vocab", "json", "model"]
            steps = (
                tg.Filter(tg.ByLength("extra", max=1)),
                *(tg.Copy({"text": key}) for key in keys),
                *(tg.Tokenize(key, file) for key, file in zip(keys, files, strict=True)),
                tg.Concat("ids", [2, "vocab", "extra"], max_length=5, marks={"part": [0, 0, 1]}),
                tg.Shift("ids", "next", by=-1, fill=-100),
                *(tg.Cache(), tg.Chunk(["ids", "next", "part"], 3, overlap=1)),
            )
        tg.Pipeline(*steps).compile({"text": tg.Feature("string"), "extra": IDS}).save(path)


def add_photo_preprocessor():
    if not (path := HERE / "photos-v1.tfgraph").exists():
        photo_steps().save(path)
        (HERE / "draws-v1.json").write_text(json.dumps(photo_draws(photo_steps())) + "\n")


def masking_draws(prep):
    """The ids and labels of two epochs, and then of evaluation."""
    source = tg.read({"ids": [list(range(10, 10 + length)) for length in (30, 0, 45, 7)]})
    epochs = (
        prep.dataset(source, batch_size=4, seed=7, epochs=2),
        prep.dataset(source, batch_size=4, training=False),
    )
    return [{key: each.to_list() for key, each in batch.items()} for own in epochs for batch in own]


def add_masking():
    if not (path := HERE / "masking-v1.tfgraph").exists():
        steps = tg.Concat("ids", [2, "ids"]), tg.MaskTokens("ids", mask_id=4, rate=0.5, keep=[12], num_ids=60)
        (prep := tg.Pipeline(*steps).compile({"ids": IDS})).save(path)
        (HERE / "masking-v1.json").write_text(json.dumps(masking_draws(prep)) + "\n")


def add_open():
    if not (path := HERE / "open-v1.tfgraph").exists():
        tg.Pipeline(tg.Open("file", root="root/a")).compile({"file": tg.Feature("string")}).save(path)


def add_profile():
    if not (path := HERE / f"profile-v{PROFILE_VERSION}.json").exists():
        with tf.io.TFRecordWriter("ram://fixture") as writer:
            for length in (1, 2, 2, 7):
                writer.write(
                    record({"steps": [[1, 2], [3]]}, ids=list(range(length)), name=[b"n%d" % length])
                )
        tg.profile("ram://fixture").save(path)


def add_orders(name, names, order):
    if not (path := HERE / name).exists():
        with tempfile.TemporaryDirectory() as folder:
            orders = {each: order(each, folder) for each in names}
        path.write_text(json.dumps(orders, sort_keys=True) + "\n")


def add_chat():
    if not (path := HERE / "chat-v1.tfgraph").exists():
        with tempfile.TemporaryDirectory() as folder:
            step = tg.Chat("messages", small_model(Path(folder, "model"), template("qwen")), flag="loss")
        schema = dict.fromkeys(["messages", "tools"], tg.Feature("string", optional=True))
        (prep := tg.Pipeline(step, tg.Pad()).compile(schema)).save(path)
        batch = {
            "messages": [chat("a", "b", loss=0) + chat("c", " d"), chat("e", "f")],
            "tools": [[{"g": 1}], None],
        }
        answer = {key: each.numpy().tolist() for key, each in prep(batch).items()}
        path.with_suffix(".json").write_text(json.dumps([batch, answer]) + "\n")


def add_schema():
    if not (path := HERE / "schema-v2.json").exists():
        features = {
            "ids": IDS,
            "é": tg.Feature("float64", optional=True),
            "steps": tg.Feature("string", (None, 2)),
            "t": tg.Feature("int64", unit="us"),
        }
        tg.Schema(features, ["steps"]).save(path)


def add_cache():
    if not (path := HERE / f"cache-v{FORMAT_VERSION}.tfgraph-cache").exists():
        with tempfile.TemporaryDirectory() as folder:
            streams.small_table(cache=Path(folder, "cache"))
            shutil.copy(next(Path(folder, "cache").iterdir()), path)


def add_position():
    if not (HERE / "iterator-v1.index").exists():
        with tempfile.TemporaryDirectory() as folder:
            batches = iter(streams.small(folder, epochs=3, shuffle=4, seed=1))
            for _ in range(4):
                next(batches)
            tf.train.Checkpoint(batches=batches).write(HERE / "iterator-v1")


if __name__ == "__main__":
    for make in EXPORTS:
        add_export(make)
    add_function()
    add_preprocessor()
    add_preprocessor_with_times()
    add_table_steps()
    add_written_times()
    add_tokenizers()
    add_chat()
    add_photo_preprocessor()
    add_masking()
    boxes.add(HERE)
    augmenting.add(HERE)
    add_clips()
    add_open()
    add_profile()
    add_orders("order-v1.json", streams.ORDERS, streams.order)
    add_orders("order-chunks-v1.json", streams.CHUNKS, streams.order)
    add_orders("order-sources-v1.json", streams.SOURCES, streams.source_order)
    add_orders("order-series-v1.json", streams.SERIES, streams.source_order)
    add_schema()
    add_cache()
    add_position()
