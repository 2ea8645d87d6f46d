"""Every kind of source gives the same with an executor, and one large file is shared out."""

import json
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.executors.alike import converts_alike, fits_alike, profiles_alike, writes_alike
from tests.sources.test_source_contract import COUNT, KEYS, KINDS, WHERE, WITH_FILES
from tests.stores.vault import Vault
from tests.support import INT, example, records_of, refusal, rows, stock_ops, write
from tfgraph.executors.cutting import cutting
from tfgraph.sources.tables.rows import TableBlock


@pytest.mark.parametrize("kind", WITH_FILES)
def test_each_kind_of_source(kind, tmp_path, threads):
    values = [b"oops" if n == 9 else b"%d" % n for n in range(COUNT)]
    source = KINDS[kind](tmp_path, values, "raise")[0]
    assert converts_alike(source, threads, num_shards=2)[0][2] == COUNT
    key = KEYS[kind]
    prep = tg.Pipeline(tg.Select(key), tg.Decode(key, "number")).compile(source.schema)
    assert f"{WHERE[kind]}: `{key}` holds" in refusal(
        lambda: prep.write(source, tmp_path / "out", executor=threads)
    )


TEXTS = ["plain", 'a "quote"', "two\nlines", "", "1,2\n3,4,\n", "é" * 40, '"\n"']
ROWS = [{"n": n, "text": TEXTS[n * n % 11 % 7] + "."} for n in range(200)]


def as_csv(row):
    return '{},"{}"'.format(row["n"], row["text"].replace('"', '""'))


def text_file(path, lines, end="\n", start=""):
    path.write_bytes((start + end.join(lines)).encode())
    return path


def parquet(path, group):
    pq.write_table(pa.Table.from_pylist(ROWS), path, row_group_size=group)
    return path


def arrow(path):
    table = pa.Table.from_pylist(ROWS)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, 70)
    return path


def nested_records(path):
    """Their bytes hold whole frames, so a guess may start within one."""
    frames = write(path, rows(1, 2, 3)) and path.read_bytes()
    return write(path, [example(n=each["n"], text=frames * (each["n"] % 3)) for each in ROWS])


LARGE = {
    "a.csv": lambda path: tg.read(text_file(path, ["n,text", *map(as_csv, ROWS)]), quoted=True),
    "marked.csv": lambda path: tg.read(
        text_file(path, ["title", "n,text", *map(as_csv, ROWS), ""], "\r\n\r\n", "\ufeff"),
        skip_rows=1,
        quoted=True,
    ),
    "a.jsonl": lambda path: tg.read(text_file(path, map(json.dumps, ROWS), "\n \n")),
    "lines.json": lambda path: tg.read(text_file(path, map(json.dumps, ROWS))),
    "groups.parquet": lambda path: tg.read(parquet(path, 7)),
    "group.parquet": lambda path: tg.read(parquet(path, 1000)),
    "a.arrow": lambda path: tg.read(arrow(path)),
    "a.tfrecord": lambda path: tg.read(nested_records(path)),
    "a.txt": lambda path: tg.read(text_file(path, map(repr, ROWS), start="\ufeff")),
}


@pytest.mark.parametrize("name", LARGE)
def test_one_file_is_cut_into_ranges_that_keep_the_ids(name, tmp_path, threads):
    source = LARGE[name](tmp_path / name)
    with cutting(threads, source) as cut:
        stream = source.stream(request := source.request({}))
        parts = list(cut.parts(stream, request.size))
    assert len(parts) > 1 and all(each.spans[0].within.stop for each in parts)
    assert [n for each in parts for block in stream.within(*each.spans[0]) for n in block.ids] == list(
        range(200)
    )
    side = source.split([0.5, 0.5])[0]
    assert 60 < converts_alike(side, threads, num_shards=3)[0][2] < 140


def damaged_records(path):
    data = bytearray(write(path, rows(*range(200), key="n")) and path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def damaged_parquet(path):
    pq.write_table(pa.table({"n": range(2000)}), path, row_group_size=100, write_page_checksum=True)
    chunk, data = pq.read_metadata(path).row_group(9).column(0), bytearray(path.read_bytes())
    data[chunk.data_page_offset - 5] ^= 1
    path.write_bytes(data)


def with_line(line, form="{}", header=()):
    return lambda path: text_file(
        path, [*header, *(line if n == 150 else form.format(n) for n in range(200))]
    )


DAMAGED = {
    "cell.csv": (with_line("x,a", '{},"a\nb"', ["n,text"]), "line 302"),
    "quote.csv": (with_line('1,"a', "{},a", ["n,text"]), "line 152: a quote"),
    "a.jsonl": (with_line("{", '{{"n": {}}}'), "line 151"),
    "a.tfrecord": (damaged_records, "unreadable from record 10"),
    "a.parquet": (damaged_parquet, "Cannot read"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_named_or_skipped_as_without_an_executor(name, tmp_path, threads):
    make, words = DAMAGED[name]
    make(path := tmp_path / name)
    raising, skipping = (tg.read(path, schema={"n": INT}, sample=1, on_error="skip") for _ in range(2))
    raising.faults.skipping = False
    assert words in fits_alike(tg.Pipeline(tg.Vocabulary("n")), raising, threads)[0]
    found, faults = converts_alike(skipping, threads)
    assert found[2] >= 100 and len(faults) == 1


@pytest.fixture
def sides(tmp_path):
    table = {
        "n": range(300),
        "shop": [f"s{n % 7}" for n in range(300)],
        "sold": [n * n % 13 / 4 for n in range(300)],
    }
    pq.write_table(pa.table(table), tmp_path / "a.parquet", row_group_size=16)
    records = write(tmp_path / "b", [example(n=n, shop=b"t%d" % (n % 5), sold=n / 8) for n in range(90)])
    first, second = tg.read(tmp_path / "a.parquet"), tg.read(records)
    return {
        "by a key": lambda: first.split([0.5, 0.5], by="shop", seed=1)[1],
        "windows": lambda: first.windows("sold", 3, order="n", by="shop").split([0.8, 0.2], order="n")[0],
        "sides mixed": lambda: tg.mix([second, tg.mix(first.split([0.5, 0.5])[::-1])], tag="from"),
        "weighted": lambda: tg.mix([first, second], [1, 1]),
        "files and memory": lambda: tg.mix([tg.read(table), second]),
        "locations": lambda: tg.mix([second, second.split([0.5, 0.5])[0]]),
    }


@pytest.mark.parametrize(
    "kind", ["by a key", "windows", "sides mixed", "weighted", "files and memory", "locations"]
)
def test_sources_of_sources_keep_their_folds_and_batches(kind, sides, threads):
    source = sides[kind]()
    ranks = tg.Map(lambda batch: {"rank": tf.range(tf.size(batch["n"]))})
    pipeline = tg.Pipeline(tg.TargetEncode("shop", "sold"), tg.Standardize("shop"), ranks)
    assert not isinstance(fits_alike(pipeline, source, threads)[0], str)
    assert writes_alike(pipeline.fit(source), source, threads, batch_size=7)[0][2] == source.count()


@pytest.mark.parametrize("name", ["a.csv", "groups.parquet", "a.tfrecord"])
def test_ranges_of_a_file_in_a_store(name, tmp_path, threads):
    vault, local = Vault(), LARGE[name](tmp_path / name)
    path = vault.put(f"vault://in/{name}", (tmp_path / name).read_bytes())
    options = {"quoted": True} if "csv" in name else {}
    source = tg.read(path, storage_options=vault.options, **options)
    tg.convert(source, "vault://out/shards", executor=threads, storage_options=vault.options)
    assert records_of(tg.read("vault://out/shards", storage_options=vault.options)) == records_of(local)
    assert threads.tasks > 5


def test_stock_ops(sides, threads):
    with stock_ops():
        assert profiles_alike(sides["locations"](), threads)[0]["records",] > 90


def test_keys_beyond_the_sample(tmp_path, threads):
    lines = text_file(tmp_path / "a.jsonl", [*['{"x": 1}'] * 300, '{"x": 2, "y": 3}'])
    records = write(tmp_path / "b", [*rows(*range(300)), example(x=2, z=3)])
    memory = [*rows(1, 2), example(x=2, w=3)]
    source = tg.mix([tg.read(each, sample=1) for each in (lines, records, memory)])
    assert "sample missed `w`, `y`, `z`" in converts_alike(source, threads)[0]
    assert (
        "sample missed `w`, `y`, `z`"
        in writes_alike(tg.Pipeline().compile(source.schema), source, threads)[0]
    )


def test_data_in_memory_is_sent_only_in_parts(threads):
    class Locked(list):
        lock = threading.Lock()

    assert converts_alike(tg.read(Locked(rows(*range(50)))), threads)[0][2] == 50
    source = tg.read({"x": [[n] * 50 for n in range(4000)], "s": [f"{n:50}" for n in range(4000)]})
    block = next(source.stream(source.request(source.schema)).blocks(None)).take(slice(5, 7))
    assert isinstance(block, TableBlock) and len(data := pickle.dumps(block)) < 4000
    assert pickle.loads(data).table == block.table


def test_a_file_that_only_the_workers_lack_is_never_skipped(tmp_path):
    paths = [write(tmp_path / name, rows(n)) for n, name in enumerate("ab")]
    source = tg.read(paths, on_error="skip")
    with ThreadPoolExecutor(1, initializer=os.remove, initargs=paths[1:]) as pool:
        assert "A worker does not find" in refusal(lambda: tg.profile(source, executor=pool))
        # Now the client lacks it too.
        found, faults = profiles_alike(source, pool)
    assert found["records",] == len(faults) == 1
