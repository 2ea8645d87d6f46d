"""From raw text to padded ids, and from documents to chunks."""

import csv
import random
import statistics
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

import tfgraph as tg
from benchmarks import rivals
from benchmarks.measure import assert_same
from benchmarks.workloads import TEXT

QUERIES = Path(__file__).parents[2] / "shared/tables/banking77.csv"
TEXTS, BATCH, WIDTH = 100_000, 256, 128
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


def _first_epochs(bench, work, table, model, file, target):
    """Whole epochs from the file, with their start-up. Both have loaded their tokeniser before."""
    tokenizer, theirs = (
        _downloaded(model, file),
        rivals.hugging_face_tokenizer(_downloaded(model, "tokenizer.json")),
    )
    ratios, rates = [], []

    def seconds(make):
        start = time.perf_counter()
        assert sum(len(batch["text"]) for batch in make()) == TEXTS
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        mapped = rivals.hugging_face_tokenized(table, theirs, WIDTH, Path(folder, "kept"))
        assert_same(_ours(table, tokenizer), rivals.hugging_face_collated(mapped, theirs, BATCH, WIDTH), None)
        for turn in range(bench.rounds):

            def first(cache=Path(folder, str(turn))):
                fresh = rivals.hugging_face_tokenized(table, theirs, WIDTH, cache)
                return rivals.hugging_face_collated(fresh, theirs, BATCH, WIDTH)

            rates.append(TEXTS / seconds(lambda: _ours(table, tokenizer)))
            ratios.append(rates[-1] * seconds(first) / TEXTS)
        print(f"\n{work}: tfgraph {statistics.median(rates):,.0f}/s")
        spread = min(ratios), max(ratios)
        bench.report(work, "tfgraph / Hugging Face", statistics.median(ratios), target, spread=spread)

        later = {
            "tfgraph": (_ours(table, tokenizer, cache=True, epochs=None), BATCH),
            "Hugging Face": (
                rivals.Endless(lambda: rivals.hugging_face_collated(mapped, theirs, BATCH, WIDTH)),
                BATCH,
            ),
        }
        bench.race(f"{work}, later epochs", later, [("tfgraph", "Hugging Face", 10)])


def wordpiece(bench):
    (table, records), vocabulary = _texts(bench.folder), _downloaded(BERT, "vocab.txt")
    _first_epochs(bench, "WordPiece", table, BERT, "vocab.txt", 4)
    ours, by_hand = _ours(records, vocabulary, epochs=None), _fast_bert(records, vocabulary)
    assert_same(ours, by_hand)
    contestants = {"tfgraph": (ours, BATCH), "FastBertTokenizer": (by_hand, BATCH)}
    bench.race("WordPiece, steady", contestants, [("tfgraph", "FastBertTokenizer", 0.9)])


def tokenizer_json(bench):
    _first_epochs(bench, "tokenizer.json", _texts(bench.folder)[0], GPT2, "tokenizer.json", 1)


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
