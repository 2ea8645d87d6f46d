"""What every kind of source promises. A new kind adds one entry to KINDS."""

import gzip
import json
import pickle
from functools import partial

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.folders import put
from tests.support import (
    INT,
    GraphError,
    column,
    compiled,
    descendants,
    example,
    plain,
    rows,
    write,
    write_tar,
)
from tfgraph.sources import blocks
from tfgraph.sources.source import Source

COUNT = 11
# Three files of unequal size, of which one is empty.
PARTS = (slice(0, 8), slice(8, 8), slice(8, None))
# The key that lines of text have, and so all the kinds here.
SCHEMA = {"text": tg.Feature("string")}


def tfrecord(path, values, compression=""):
    return write(path, rows(*values, key="text"), compression)


def tar(path, values, mode="w"):
    return write_tar(path, [(f"{n}.text", value) for n, value in enumerate(values)], mode)


def table_of(values):
    return pa.table({"text": pa.array(values, pa.binary())})


def parquet(path, values):
    pq.write_table(table_of(values), path, row_group_size=3)
    return path


def arrow(path, values, new=pa.ipc.new_file):
    with new(str(path), table_of(values).schema) as writer:
        writer.write_table(table_of(values), 3)
    return path


def lines(path, values, line=bytes, header=b"", encode=bytes):
    path.write_bytes(encode(header + b"".join(line(each) + b"\n" for each in values)))
    return path


def json_array(path, values):
    items = (json.dumps({"text": each.decode()}) for each in values)
    return lines(path, [b"[", ",\n".join(items).encode(), b"]"])


def excel(path, values):
    book = openpyxl.Workbook()
    for each in [b"text", *values]:
        book.active.append([each.decode()])
    book.save(path)
    return path


def hive(folder, values, on_error):
    for n, part in enumerate(PARTS):
        (folder / f"table/day={n}").mkdir(parents=True)
        parquet(folder / f"table/day={n}/part{n}", values[part])
    return tg.read(folder / "table", on_error=on_error), {}


def photos(folder, values, on_error):
    """Two classes, whose metadata has the text."""
    names = [f"{'cat' if n < 8 else 'dog'}/{n:02}.jpg" for n in range(COUNT)]
    put(" ".join(names), root=folder / "photos")
    table = [b"%s,%s" % (name.encode(), value) for name, value in zip(names, values, strict=True)]
    lines(folder / "photos/metadata.csv", table[::-1], header=b"file_name,text\n")
    return tg.read(folder / "photos", schema=SCHEMA, on_error=on_error), {}


def in_files(suffix, annotated=False):
    def make(folder, values, on_error):
        """Each file holds its value."""
        names = [f"{'cat' if n < 8 else 'dog'}/{n:02}.{suffix}" for n in range(COUNT)]
        for name, value in zip(names, values, strict=True):
            put(name, value, root=folder / "media")
        if not annotated:
            return tg.read(folder / "media", on_error=on_error), {}
        images = [{"id": n, "file_name": name} for n, name in enumerate(names)]
        boxes = [{"image_id": n // 3, "bbox": [0, 0, 1, n], "category_id": n} for n in range(COUNT)]
        put("coco.json", json.dumps({"images": images, "annotations": boxes}), root=folder)
        return tg.read(folder / "coco.json", format="coco", root=folder / "media", on_error=on_error), {}

    return make


def in_memory(make):
    return lambda folder, values, on_error: (tg.read(make(values), on_error=on_error), {})


def files(*writers, reading=(), **options):
    """`reading` is for `read`, and `options` are for `dataset`."""

    def make(folder, values, on_error):
        paths = [writers[n % len(writers)](folder / f"part{n}", values[part]) for n, part in enumerate(PARTS)]
        source = tg.read(paths, on_error=on_error, **dict(reading))
        return source, {key: folder / name for key, name in options.items()}

    return make


def text_files(format, **how):
    return files(partial(lines, **how), reading={"format": format, "schema": SCHEMA})


def mixture(*writers):
    def make(folder, values, on_error):
        paths = [writers[n](folder / f"part{n}", values[part]) for n, part in enumerate(PARTS)]
        return tg.mix([tg.read(each, schema=SCHEMA, on_error=on_error) for each in paths]), {}

    return make


class Items:
    def __init__(self, items):
        self.items = list(items)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


def one_side(folder, values, on_error):
    """Each file ends with records of the other side."""
    paths = [
        write(
            folder / f"part{n}",
            [example(text=each, group=0) for each in values[part]] + [example(text=b"99", group=1)] * 3,
        )
        for n, part in enumerate(PARTS)
    ]
    source = tg.read(paths, on_error=on_error)
    sides = (side for seed in range(20) for side in source.split([0.5, 0.5], by="group", seed=seed))
    return next(side for side in sides if side.count() == COUNT), {}


def earlier_side(folder, values, on_error):
    """Each file ends with later records."""
    paths = [
        write(
            folder / f"part{n}",
            [example(text=each, day=b"2001-01-31") for each in values[part]]
            + [example(text=b"99", day=b"2001-02-01")] * 3,
        )
        for n, part in enumerate(PARTS)
    ]
    return tg.read(paths, on_error=on_error).split(order="day", at=["2001-02"])[0], {}


def stratum(folder, values, on_error):
    source = mixture(tar, tfrecord, arrow)(folder, values, on_error)[0]
    return source.split([1, 0], stratify="text")[0], {}


def windows(write_table, **reading):
    def make(folder, values, on_error):
        """Each file ends with the start of a series, which gets no window."""
        paths = [
            write_table(folder / f"part{n}", [*((each, n, 1) for each in values[part]), (b"99", n, 0)])
            for n, part in enumerate(PARTS)
        ]
        source = tg.read(paths, on_error=on_error, **reading)
        return source.windows("step", 1, order="step", by="series"), {}

    return make


def series_as_csv(path, table):
    return lines(path, [b"%s,%d,%d" % each for each in table], header=b"text,series,step\n")


def series_as_records(path, table):
    records = [example(text=text, series=series, step=step) for text, series, step in table]
    return write(path, records, "" if path.name == "part0" else "GZIP")


KINDS = {
    "tfrecord": files(tfrecord),
    "gzip and zlib": files(*(partial(tfrecord, compression=each) for each in ("GZIP", "GZIP", "ZLIB"))),
    "tar": files(tar, *[partial(tar, mode="w:gz")] * 2),
    "plain tar": files(tar),
    "tar and tfrecord": files(tar, tfrecord, tfrecord),
    "cache": files(tfrecord, cache="cache"),
    "parquet": files(parquet),
    "arrow": files(arrow, arrow, partial(arrow, new=pa.ipc.new_stream)),
    "csv": text_files("csv", header=b"text\n"),
    "jsonl": text_files("jsonl", line=lambda each: json.dumps({"text": each.decode()}).encode()),
    "gzipped text": text_files("text", encode=gzip.compress),
    "zstd text": text_files("text", encode=partial(pa.compress, codec="zstd", asbytes=True)),
    "json array": files(json_array, reading={"format": "json", "schema": SCHEMA}),
    "excel": files(excel, reading={"format": "xlsx", "schema": SCHEMA}),
    "hive": hive,
    "clips": in_files("wav"),
    "coco": in_files("jpg", annotated=True),
    "photos with metadata": photos,
    "memory": in_memory(lambda values: {"text": values}),
    "polars": in_memory(lambda values: pl.DataFrame({"text": values})),
    "pyarrow dataset": lambda folder, values, on_error: (
        tg.read(pyarrow.dataset.dataset(parquet(folder / "a", values)), on_error=on_error),
        {},
    ),
    "dicts": in_memory(lambda values: Items({"text": each} for each in values)),
    "examples": in_memory(lambda values: Items(rows(*values, key="text"))),
    "split": one_side,
    "split by order": earlier_side,
    "stratified mixture": stratum,
    "windows of csv": windows(series_as_csv, format="csv", schema=SCHEMA | {"series": INT, "step": INT}),
    "windows of records": windows(series_as_records),
    "mixture": mixture(tar, tfrecord, arrow),
    "dataset": lambda folder, values, on_error: (
        tf.data.Dataset.from_tensor_slices(rows(*values, key="text")),
        {},
    ),
}
# A user's own dataset has no files to name, and no `on_error`.
WITH_FILES = [kind for kind in KINDS if kind != "dataset"]
# These have an index of their own. The other files get one from a cache.
INDEXED = ["tfrecord", "plain tar", "tar and tfrecord", "cache", "arrow", "memory", "split", "mixture"]
INDEXED += ["polars", "dicts", "examples", "split by order", "stratified mixture"]
INDEXED += ["windows of csv", "windows of records"]
INDEXED += ["clips", "coco", "photos with metadata"]
# Where the values are, if not in `text`.
KEYS = dict.fromkeys(KINDS, "text") | {"clips": "audio", "coco": "image"}
# How an error names the record 9.
WHERE = dict.fromkeys(KINDS, "part2`, record 1") | {
    **dict.fromkeys(["parquet", "arrow", "mixture", "stratified mixture", "hive"], "part2`, row 1"),
    **dict.fromkeys(["jsonl", "gzipped text", "zstd text"], "part2`, line 2"),
    **dict.fromkeys(["csv", "windows of csv"], "part2`, line 3"),
    "json array": "part2`, line 3, item 1",
    "excel": "part2`, row 3",
    "clips": "dog/09.wav`",
    **dict.fromkeys(["coco", "photos with metadata"], "dog/09.jpg`"),
    **dict.fromkeys(["memory", "polars", "pyarrow dataset"], "The table, row 9"),
    **dict.fromkeys(["dicts", "examples"], "The Items, item 9"),
}


@pytest.fixture
def opened(request, tmp_path, monkeypatch):
    """Gives the source, and a function for its datasets. `bad` is the number of a record that is no number."""
    # Small blocks, so that these few records cross every kind of boundary.
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 4)

    def open_source(kind, *steps, bad=None, on_error="raise"):
        values = [b"oops" if n == bad else b"%d" % n for n in range(COUNT)]
        source, options = KINDS[kind](tmp_path, values, on_error)
        key = KEYS[kind]
        prep = compiled(tg.Decode(key, "number"), tg.Rename({key: "x"}), *steps, **{key: SCHEMA["text"]})
        return source, partial(prep.dataset, source, **options)

    return open_source


def test_every_class_of_source_is_covered(opened):
    covered = {type(opened(kind)[0]).__name__ for kind in WITH_FILES} | {"DatasetSource"}
    assert covered == {each.__name__ for each in descendants(Source) if not each.__abstractmethods__}


@pytest.mark.parametrize("kind", KINDS)
def test_each_record_comes_once_and_in_order(opened, kind):
    assert column(opened(kind)[1](batch_size=3, epochs=2), "x") == list(range(COUNT)) * 2


@pytest.mark.parametrize("kind", KINDS)
def test_shards_are_disjoint_and_complete_in_each_shuffled_epoch(opened, kind):
    dataset = partial(opened(kind)[1], batch_size=2, shuffle=1024, seed=1, num_shards=2)
    shards = [dataset(shard_index=index) for index in range(2)]
    first, second = ([column(shard, "x") for shard in shards] for _ in range(2))
    assert all(first) and first != second
    assert sorted(first[0] + first[1]) == sorted(second[0] + second[1]) == list(range(COUNT))


@pytest.mark.parametrize("kind", KINDS)
def test_shards_by_batch_cut_up_the_unsharded_batches(opened, kind):
    dataset = partial(
        opened(kind)[1], shuffle=True if kind in INDEXED else 4, seed=1, epochs=2, start_batch=1
    )
    whole = [plain(each["x"]) for each in dataset(batch_size=9)]
    for index in range(3):
        own = dataset(batch_size=3, num_shards=3, shard_index=index, shard_by="batch")
        assert [plain(each["x"]) for each in own] == [each[3 * index :][:3] for each in whole]


@pytest.mark.parametrize("kind", KINDS)
def test_resuming_at_every_batch(opened, kind):
    dataset = partial(opened(kind)[1], batch_size=6, shuffle=4, seed=2, epochs=2, repeatable=True)
    whole = [batch["x"].numpy().tolist() for batch in dataset()]
    assert list(map(len, whole)) == [6, 5, 6, 5]
    for start in range(1, len(whole) + 1):
        assert [batch["x"].numpy().tolist() for batch in dataset(start_batch=start)] == whole[start:]


@pytest.mark.parametrize("kind", KINDS)
def test_an_iterator_s_checkpoint(opened, kind, tmp_path):
    dataset = opened(kind)[1]
    running, restored = (iter(dataset(batch_size=3, shuffle=4, epochs=2)) for _ in range(2))
    for _ in range(5):
        next(running)
    tf.train.Checkpoint(batches=restored).read(tf.train.Checkpoint(batches=running).write(tmp_path / "state"))
    rest = column(running, "x")
    assert len(rest) == 8 and column(restored, "x") == rest


@pytest.mark.parametrize("kind", WITH_FILES)
def test_an_error_names_the_record(opened, kind):
    with pytest.raises((GraphError, tg.DataError), match=f"{WHERE[kind]}: `{KEYS[kind]}` holds .*oops"):
        list(opened(kind, bad=9)[1](batch_size=3, shuffle=4))


@pytest.mark.parametrize("kind", WITH_FILES)
def test_skipping_drops_only_the_bad_record(opened, kind):
    source, dataset = opened(kind, bad=5, on_error="skip")
    assert column(dataset(batch_size=3, epochs=2), "x") == [n for n in range(COUNT) if n != 5] * 2
    assert source.skipped == 1


@pytest.mark.parametrize("kind", WITH_FILES)
def test_permuted_shards_are_complete_have_a_length_and_resume(opened, kind):
    dataset = partial(opened(kind)[1], batch_size=2, shuffle=True, seed=1, epochs=2, repeatable=True)
    if kind not in INDEXED:
        with pytest.raises(tg.SchemaError, match="(is compressed|from start to end). Add cache=True"):
            dataset()
        dataset = partial(dataset, cache=True)
    shards = [dataset(num_shards=2, shard_index=index) for index in range(2)]
    found = [column(shard, "x") for shard in shards]
    first, second = (
        [x for each in found for x in each[n * len(each) // 2 :][: len(each) // 2]] for n in (0, 1)
    )
    assert sorted(first) == sorted(second) == list(range(COUNT)) and first != second
    assert list(map(len, shards)) == [len(list(shard)) for shard in shards]
    assert column(dataset(num_shards=2, shard_index=0, start_batch=1), "x") == found[0][2:]


@pytest.mark.parametrize("kind", INDEXED)
def test_a_bad_record_in_a_permutation_is_named_or_skipped(opened, kind):
    with pytest.raises((GraphError, tg.DataError), match=f"{WHERE[kind]}: `{KEYS[kind]}` holds .*oops"):
        list(opened(kind, bad=9)[1](batch_size=3, shuffle=True))
    source, dataset = opened(kind, bad=5, on_error="skip")
    found = column(dataset(batch_size=3, shuffle=True, epochs=2), "x")
    assert sorted(found[:10]) == sorted(found[10:]) == [n for n in range(COUNT) if n != 5]
    assert source.skipped == 1


@pytest.mark.parametrize("kind", WITH_FILES)
def test_a_filter_a_monitor_and_a_seeded_map(opened, kind, tmp_path):
    def noise(batch, seed):
        return {"noise": tf.random.stateless_uniform(tf.shape(batch["x"]), seed)}

    steps = (
        tg.Histogram("x"),
        tg.Map(noise, seeded=True),
        tg.Filter(tg.ByPredicate("x", lambda x: x % 2 == 0)),
    )
    with tg.Monitor(tmp_path / "logs") as monitor:
        found = list(map(plain, opened(kind, *steps)[1](batch_size=4, seed=1, monitor=monitor)))
    assert [each["x"] for each in found] == [[0, 2, 4, 6], [8, 10]]
    assert len({draw for each in found for draw in each["noise"]}) == 6
    assert monitor.histograms()["x/values"].sum == sum(range(COUNT))


@pytest.mark.parametrize("kind", WITH_FILES)
def test_a_copy_can_be_counted_looked_at_split_and_converted(opened, kind, tmp_path):
    source, texts = pickle.loads(pickle.dumps(opened(kind)[0])), list(map(str, range(COUNT)))
    assert source.count() == tg.profile(source).records == COUNT
    assert [each[KEYS[kind]] for each in source.head(9)] == texts[:9]
    first, second = ([each[KEYS[kind]] for each in side.head(99)] for side in source.split([0.5, 0.5]))
    assert first and second and sorted(first + second, key=int) == texts
    written = tg.convert(source, tmp_path / "out")
    assert [each[KEYS[kind]] for each in tg.read(written.files).head(99)] == texts


def test_an_error_of_a_user_s_dataset_passes_through():
    records = tf.data.Dataset.range(3).map(lambda n: tf.gather(rows([1], [2]), n))
    with pytest.raises(GraphError, match=r"2 is not in \[0, 2\)"):
        list(compiled().dataset(records, batch_size=1))
