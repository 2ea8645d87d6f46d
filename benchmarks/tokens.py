"""From raw text to padded ids, and from documents to chunks."""

import csv
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

import tfgraph as tg
from benchmarks import rivals
from benchmarks.measure import Bench, assert_same
from benchmarks.workloads import TEXT

QUERIES = Path(__file__).parents[2] / "shared/tables/banking77.csv"
TEXTS, BATCH, WIDTH, REQUESTS = 100_000, 256, 128, 200
BERT, GPT2 = "google-bert/bert-base-uncased", "openai-community/gpt2"


def _downloaded(model, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, name)


def _texts(folder):
    """Eight queries to a bank in each, or else lines of Python's manual. As Parquet, and as TFRecords."""
    table, records = Path(folder, "texts.parquet"), Path(folder, "texts.tfrecord")
    if not records.exists():
        if QUERIES.exists():
            with QUERIES.open(newline="", encoding="utf-8") as file:
                lines = [row["text"] for row in csv.DictReader(file)]
        else:
            from pydoc_data.topics import topics

            lines = [each for page in topics.values() for each in page.splitlines() if each.strip()]
        rng = random.Random(0)
        texts = [" ".join(rng.choices(lines, k=8)) for _ in range(TEXTS)]
        pq.write_table(pa.table({"text": texts}), table)
        with tf.io.TFRecordWriter(str(records)) as writer:
            for text in texts:
                feature = {"text": tf.train.Feature(bytes_list={"value": [text.encode()]})}
                writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    return table, records


def _ours(path, tokenizer, **options):
    source = tg.read(path)
    steps = tg.Tokenize("text", tokenizer), tg.Truncate("text", WIDTH), tg.Pad("text", tg.FixedLength(WIDTH))
    return tg.Pipeline(*steps).compile(source.schema).dataset(source, batch_size=BATCH, **options)


def _fast_bert(records, vocabulary):
    import tensorflow_text

    tokens = Path(vocabulary).read_text("utf-8").rstrip("\n").split("\n")
    tokenizer = tensorflow_text.FastBertTokenizer(tokens, lower_case_nfd_strip_accents=True)

    def padded(serialized):
        texts = tf.io.parse_example(serialized, {"text": tf.io.FixedLenFeature([], tf.string)})["text"]
        ids = tokenizer.tokenize(texts)
        return {
            "text": ids.to_tensor(shape=[None, WIDTH]),
            "text_mask": tf.sequence_mask(ids.row_lengths(), WIDTH),
        }

    batches = tf.data.TFRecordDataset(str(records)).repeat().batch(BATCH)
    return batches.map(padded, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def _go_through(batches):
    assert sum(len(batch["text"]) for batch in batches) == TEXTS


def _first_epochs(bench, work, table, tokenizer, tokenized, collated):
    """Whole epochs from the file, with their start-up. Both have loaded their tokeniser before.

    The rival is `tokenized`, which maps the file into a cache folder, and `collated`, which batches that.
    """
    ratios, rates = [], []

    def seconds(make):
        start = time.perf_counter()
        _go_through(make())
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        mapped = tokenized(Path(folder, "kept"))
        assert_same(_ours(table, tokenizer), collated(mapped), None)
        for turn in range(bench.rounds):

            def first(cache=Path(folder, str(turn))):
                return collated(tokenized(cache))

            rates.append(TEXTS / seconds(lambda: _ours(table, tokenizer)))
            ratios.append(rates[-1] * seconds(first) / TEXTS)
        print(f"\n{work}: tfgraph {statistics.median(rates):,.0f}/s")
        spread = min(ratios), max(ratios)
        bench.report(work, "tfgraph / Hugging Face", statistics.median(ratios), 4, spread=spread)

        later = {
            "tfgraph": (_ours(table, tokenizer, cache=True, epochs=None), BATCH),
            "Hugging Face": (rivals.Endless(lambda: collated(mapped)), BATCH),
        }
        bench.race(f"{work}, later epochs", later, [("tfgraph", "Hugging Face", 10)])


def wordpiece(bench):
    (table, records), vocabulary = _texts(bench.folder), _downloaded(BERT, "vocab.txt")
    theirs = rivals.hugging_face_tokenizer(_downloaded(BERT, "tokenizer.json"))
    _first_epochs(
        bench,
        "WordPiece",
        table,
        vocabulary,
        lambda cache: rivals.hugging_face_tokenized(table, theirs, WIDTH, cache),
        lambda mapped: rivals.hugging_face_collated(mapped, theirs, BATCH, WIDTH),
    )
    ours, by_hand = _ours(records, vocabulary, epochs=None), _fast_bert(records, vocabulary)
    assert_same(ours, by_hand)
    contestants = {"tfgraph": (ours, BATCH), "FastBertTokenizer": (by_hand, BATCH)}
    bench.race("WordPiece, steady", contestants, [("tfgraph", "FastBertTokenizer", 0.9)])


def _installed(bench, name, *packages):
    """A folder with these packages and none of their requirements, or None if pip cannot get them."""
    folder = Path(bench.folder, name)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    return folder if folder.exists() or not subprocess.call([*pip, "--target", folder, *packages]) else None


def _in_a_child(bench, function, packages):
    """Runs it in a process that finds the folder `packages` first."""
    path = os.pathsep.join(map(str, filter(None, [packages, os.environ.get("PYTHONPATH")])))
    results = Path(bench.folder, "child.json")
    arguments = function.__name__, results, bench.folder, bench.rounds, bench.seconds
    sys.stdout.flush()
    subprocess.run(
        [sys.executable, "-m", __name__, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path},
        check=True,
    )
    bench.results += json.loads(results.read_text())


def _library_route(bench):
    table, path = _texts(bench.folder)[0], _downloaded(GPT2, "tokenizer.json")
    library, texts = rivals.compiled_tokenizer(path), pq.read_table(table)["text"].to_pylist()
    _first_epochs(
        bench,
        "tokenizer.json",
        table,
        path,
        lambda cache: rivals.library_tokenized(table, library, WIDTH, cache),
        lambda mapped: rivals.numpy_collated(mapped, BATCH, WIDTH),
    )
    # As many at a time as `datasets` gives it. The library is no faster on more.
    parts = [texts[at : at + 1000] for at in range(0, TEXTS, 1000)]
    alone = rivals.Endless(lambda: (library.encode_batch(each, add_special_tokens=False) for each in parts))
    contestants = {"tfgraph": (_ours(table, path, epochs=None), BATCH), "encode_batch alone": (alone, len)}
    bench.race("tokenizer.json, steady", contestants, [("tfgraph", "encode_batch alone", 0.4)])


def _requests(bench):
    """Both are loaded from a SavedModel. KerasHub remembers each word's tokens, so it matters what it has seen."""
    path, texts = _downloaded(GPT2, "tokenizer.json"), pq.read_table(_texts(bench.folder)[0])["text"]
    words, count = " ".join(texts[:10_000].to_pylist()).split(), REQUESTS * (bench.rounds + 1)
    requests = [tf.constant([" ".join(words[at : at + 50])]) for at in range(0, 50 * count, 50)]
    steps = (
        tg.Tokenize("text", path),
        tg.Truncate("text", WIDTH),
        tg.Pad("text", tg.FixedLength(WIDTH), mask=False),
    )
    with tempfile.TemporaryDirectory() as folder:
        tg.Pipeline(*steps).compile({"text": tg.Feature("string")}).export(f"{folder}/tfgraph")
        names = ["tfgraph"]
        try:
            rivals.keras_hub_export(path, WIDTH, f"{folder}/KerasHub")
            names.append("KerasHub")
        except ImportError as error:
            print(f"\nKerasHub is left out: {error}")
        models = {name: tf.saved_model.load(f"{folder}/{name}") for name in names}

    def answers(model, requests):
        serve = model.signatures["serve_tensors"]
        return (serve(text=each)["text"] for each in requests)

    work, ratios = "BPE requests of 50 words", [("tfgraph", each, 1) for each in names[1:]]
    streams = {name: answers(each, requests) for name, each in models.items()}
    jobs = {name: lambda each=each: list(islice(each, REQUESTS)) for name, each in streams.items()}
    bench.times(f"{work}, {REQUESTS} new ones", jobs, ratios)
    wanted, *others = (np.stack(list(answers(each, requests))) for each in models.values())
    assert all(np.array_equal(wanted, each) for each in others)
    contestants = {name: (answers(each, cycle(requests)), 1) for name, each in models.items()}
    bench.race(f"{work}, the same again", contestants, ratios)
    bench.report(work, "milliseconds each", 1000 / bench.rate(*contestants["tfgraph"]))


def newest_tokenizers(bench):
    """`transformers` holds this environment to `tokenizers` 0.x, so 1.0 gets a folder of its own."""
    if not (library := _installed(bench, "tokenizers-1", "tokenizers>=1,<2")):
        raise SystemExit("pip could not install tokenizers 1.0.")
    return library


def tokenizer_json(bench):
    _in_a_child(bench, _library_route, newest_tokenizers(bench))
    # KerasHub imports private names of Keras, so it gets the release that it was made for.
    keras_hub = "keras-hub==0.32.*", "keras==3.15.*", "regex", "kagglehub", "kagglesdk"
    _in_a_child(bench, _requests, _installed(bench, "keras-hub", *keras_hub))


def chunks(bench):
    files, key, width, rows = TEXT.files(bench.folder), TEXT.lists[0], 512, 64
    source = tg.read(files)
    steps = (
        tg.Select(key),
        tg.Chunk(key, width, across_records=True),
        tg.Pad(key, tg.FixedLength(width), mask=False),
    )
    ours = tg.Pipeline(*steps).compile(source.schema).dataset(source, batch_size=rows, epochs=None)

    def items(serialized):
        return tf.io.parse_example(serialized, {key: tf.io.RaggedFeature(tf.int64)})[key].flat_values

    joined = tf.data.TFRecordDataset(files).repeat().batch(256).map(items, tf.data.AUTOTUNE).unbatch()
    by_hand = joined.batch(width).batch(rows).map(lambda ids: {key: ids}).prefetch(tf.data.AUTOTUNE)
    assert_same(ours, by_hand)
    contestants = {"tfgraph": (ours, rows), "unbatch and batch": (by_hand, rows)}
    bench.race("chunks of 512", contestants, [("tfgraph", "unbatch and batch", 10)])


if __name__ == "__main__":
    name, results, folder, rounds, seconds = sys.argv[1:]
    globals()[name](bench := Bench(folder, int(rounds), float(seconds)))
    Path(results).write_text(json.dumps(bench.results))
