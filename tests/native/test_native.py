"""The native ops change nothing: random schemas, records and steps give the same bits with stock ops."""

import logging.handlers
import math
import struct
from functools import cache

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import (
    INT,
    INTS,
    column,
    compiled,
    exact,
    example,
    native_ops_in,
    needs_native,
    on_both_routes,
    outcome,
    rows,
    stock_ops,
    write,
)
from tests.wire import ODD, entry, field, listed, message
from tfgraph.dataset import service
from tfgraph.native import library
from tfgraph.sources import blocks

pytestmark = needs_native

KEYS = ["", "k" * 300, "ключ", "日本語", "a/b c", "same start 1", "same start 2"]
LAYOUTS = [
    ((), False),
    ((), True),
    ((3,), False),
    ((2, 2), True),
    ((None,), False),
    ((None, 2), False),
    ((2, None), False),
]
# Each side of every length of varint, and of every narrow type.
EDGES = [
    *(
        sign * 2**bits + step
        for bits in (0, 7, 8, 14, 16, 21, 28, 31, 32, 35, 42, 49, 56, 62)
        for sign in (1, -1)
        for step in (-1, 0)
    ),
    2**63 - 1,
    -(2**63),
]
# As bits: zeros, subnormals, infinities, and quiet and signalling NaNs.
FLOAT_EDGES = [0, 2**31, 1, 2**31 + 2**23 - 1, 0x7F800000, 0xFF800000, 0x7FC00000, 0xFFC00123, 0x7F800001]


def values(rng, dtype, count):
    """Floats come as their bits, which Python's own would not keep."""
    if dtype == "string":
        return [rng.bytes(rng.choice([0, 1, 5, 23, 200])) for _ in range(count)]
    edges, ordinary = (EDGES, 2 ** rng.choice([7, 14, 21])) if dtype == "int64" else (FLOAT_EDGES, 2**32)
    share = rng.choice([0, 0.1, 1])
    return [
        edges[rng.integers(len(edges))] if rng.random() < share else int(rng.integers(ordinary))
        for _ in range(count)
    ]


def random_schema(rng):
    features = [
        tg.Feature(dtype, shape, optional=optional)
        for dtype in ("int64", "float32", "string")
        for shape, optional in LAYOUTS
    ]
    keys = rng.permutation([*KEYS, *(f"f{n}" for n in range(len(features) - len(KEYS)))]).tolist()
    return tg.Schema(dict(zip(keys, features, strict=True)))


def random_lists(rng, schema):
    """A record's keys, types and values, in a random order and with one key that nobody asks for."""
    lists = [("unwanted", "int64", [1, 2])]
    for key, each in schema.items():
        items = rng.choice([0, 1, 2, 9, 40]) if None in each.shape else not each.optional or rng.integers(2)
        count = items * math.prod(size or 1 for size in each.shape)
        if count or rng.integers(2):
            lists.append((key, each.dtype.name, values(rng, each.dtype.name, count)))
    return [lists[n] for n in rng.permutation(len(lists))]


def batches(paths, schema, *steps, **options):
    dataset = tg.Pipeline(*steps).compile(schema).dataset(tg.read(paths, schema=schema), **options)
    assert ("Parse" in native_ops_in(dataset)) == tg.has_native_ops()
    return list(map(exact, dataset))


@pytest.mark.parametrize(("seed", "compression"), [(0, ""), (1, "GZIP")])
def test_every_layout_in_ordinary_and_odd_encodings(tmp_path, seed, compression):
    rng = np.random.default_rng(seed)
    schema = random_schema(rng)
    # Two odd ones among the first, then a few far apart, and then nothing else.
    odd = list(ODD.values())
    encoders = [*odd[:2], *[message] * 60, *(each for one in odd for each in (one, *[message] * 6)), *odd * 2]
    path = write(tmp_path / "a", [encode(random_lists(rng, schema)) for encode in encoders], compression)
    found = on_both_routes(lambda: batches(path, schema, batch_size=31))
    assert len(found) == math.ceil(len(encoders) / 31)


SMALL = tg.Schema(
    {"n": INT, "x": INTS, "f": tg.Feature("float32", (None,)), "s": tg.Feature("string", optional=True)}
)
GOOD = [
    ("n", "int64", [-5]),
    ("x", "int64", [1, 300]),
    ("f", "float32", [1, 0x3F800000]),
    ("s", "string", []),
]


def test_files_in_an_odd_encoding_go_to_tensorflow_s_parser(tmp_path):
    path = write(tmp_path / "a", [ODD["unpacked"]([("x", "int64", [n, 1, 2, 3])]) for n in range(20)])
    dataset = compiled().dataset(tg.read(path), batch_size=8)
    assert "Parse" not in native_ops_in(dataset)
    assert column(dataset, "x") == [[n, 1, 2, 3] for n in range(20)]


@pytest.mark.parametrize("name", ODD)
def test_inferred_schemas_of_odd_encodings(tmp_path, name):
    path = write(tmp_path / "a", [message(GOOD), ODD[name](GOOD), message(GOOD[:2])])
    assert on_both_routes(lambda: tg.read(path).schema)["n"] == INT


def test_inferred_schemas_and_their_errors(tmp_path):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        schema = random_schema(rng)
        records = [message(random_lists(rng, schema)) for _ in range(rng.integers(1, 12))]
        path = write(tmp_path / "a", records)
        assert set(on_both_routes(lambda path=path: tg.read(path).schema)) <= {*schema, "unwanted"}
    for bad in [
        *BAD.values(),
        b"",
        field(1, b""),
        message([("n", "float32", [])]),
        example(lists={"l": [[1]]}),
    ]:
        path = write(tmp_path / "a", [message(GOOD), bad, message(GOOD)])
        on_both_routes(lambda path=path: outcome(lambda: tg.read(path).schema))


def with_feature(key, feature):
    return message([each for each in GOOD if each[0] != key], more=entry(key, feature))


BAD = {
    "missing": message(GOOD[1:]),
    "too many": with_feature("n", listed("int64", [1, 2])),
    "too many optional": with_feature("s", listed("string", [b"", b""])),
    "another type": with_feature("x", listed("float32", [1])),
    "an unended varint": with_feature("x", field(3, field(1, b"\x01\x80"))),
    "an endless varint": with_feature("x", field(3, field(1, b"\x80" * 10 + b"\x01"))),
    "a part of a float": with_feature("f", field(2, field(1, b"12345"))),
    "a string past its list": with_feature("s", field(1, b"\x0a\x05ab")),
    "a key that is no text": message(GOOD, more=field(1, field(1, b"\xff") + field(2, listed("int64", [1])))),
    "an unknown field among the keys": message(GOOD, more=b"\x48\x01"),
    "cut": message(GOOD)[:-1],
    "no message": b"\xff\xff",
    "empty": b"",
}


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_the_causes_of_errors(tmp_path, compression):
    good = [message(GOOD)] * 40
    path = write(tmp_path / "a", good, compression)

    def causes():
        write(path, good, compression)
        dataset = tg.Pipeline().compile(SMALL).dataset(tg.read(path, schema=SMALL), batch_size=64)
        found = {}
        for name, record in BAD.items():
            write(path, [*good, record, *good], compression)
            found[name] = outcome(lambda: list(map(exact, dataset)))
        return found

    found = on_both_routes(causes)
    for name in ("missing", "too many", "another type", "an unended varint", "cut", "no message", "empty"):
        assert "a`, record 40: " in found[name]
    assert "record 40: TensorFlow's parser refuses its encoding" in found["an unknown field among the keys"]


def test_records_with_random_changes_are_read_or_skipped_alike(tmp_path):
    rng, good = np.random.default_rng(0), message([*GOOD[:3], ("s", "string", [b"ab"]), ("u", "int64", [7])])
    changed = [
        good[:at] + bytes([rng.choice([0, good[at] ^ 1 << rng.integers(8)])]) + good[at + 1 :]
        for at in range(len(good))
        for _ in range(2)
    ]
    path = write(tmp_path / "a", [good] * 40 + changed)

    def run():
        source = tg.read(path, schema=SMALL, on_error="skip")
        found = list(map(exact, tg.Pipeline().compile(SMALL).dataset(source, batch_size=1)))
        return source.faults.found, found

    faults, found = on_both_routes(run)
    assert faults and len(found) == 40 + len(changed) - len(faults) > 40


STRATEGIES = [tg.DefaultPadding(), tg.PaddingLongest(2), tg.FixedLength(41), tg.MultipleOf(8)]


@cache
def padded_case():
    """A feature and its steps for each strategy, on each side, in each of a few layouts."""
    rng, features, steps = np.random.default_rng(0), {}, []
    layouts = [
        ("int64", (None,), -(2**63)),
        ("float32", (None, 2), [-0.0, math.nan]),
        ("int64", (None, 2), None),
        ("string", (), 7),
    ]
    for number in range(2 * len(STRATEGIES)):
        strategy, side = STRATEGIES[number // 2], ("left", "right")[number % 2]
        for dtype, shape, fill in (
            layouts[number // 2 % 2 :: 2] if number < 4 else layouts[1 - number // 2 % 2 :: 2]
        ):
            key = f"f{len(features)}"
            features[key] = tg.Feature(dtype, shape)
            if dtype == "string":
                steps.append(tg.Decode(key, "raw", dtype="int16", shape=(None, 2)))
            if rng.integers(2):
                steps.append(tg.Truncate(key, 5, truncation_side=str(rng.choice(["left", "right", "right"]))))
            steps.append(tg.Pad(key, strategy, pad_value=fill, padding_side=side, lengths=number == 0))
    schema = tg.Schema(features)

    def record():
        frames = {key: [rng.bytes(4 * rng.choice([0, 1, 30]))] for key in schema}
        return message(
            [
                (key, kind, frames[key] if kind == "string" else own)
                for key, kind, own in random_lists(rng, schema)
            ]
        )

    empty = message([(key, "string", [b""]) for key in schema if schema[key].dtype == tf.string])
    steps.sort(key=lambda step: isinstance(step, tg.Pad))
    return schema, steps, [record() for _ in range(14)] + [empty] * 8


@pytest.mark.parametrize("options", [{}, {"device": "defer"}, {"cache": True, "remainder": "pad"}], ids=str)
def test_every_strategy_side_and_fill(tmp_path, options):
    schema, steps, records = padded_case()
    source, prep = tg.read(write(tmp_path / "a", records), schema=schema), tg.Pipeline(*steps).compile(schema)

    def run():
        dataset = prep.dataset(source, batch_size=7, **options)
        assert bool(native_ops_in(dataset) & {"Pad", "Narrow"}) == tg.has_native_ops()
        return list(map(exact, dataset))

    assert len(on_both_routes(run)) == 4


@pytest.mark.parametrize("device", [None, "defer"])
@pytest.mark.parametrize(
    "step",
    [tg.Pad(["x", "y"], tg.Buckets([2, 9, 40]), padding_side="left"), tg.Pack(["x", "y"], 50, pad_value=-1)],
    ids=["buckets", "pack"],
)
def test_regrouped_batches(tmp_path, monkeypatch, step, device):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 16)
    rng, schema = np.random.default_rng(0), tg.Schema({"x": INTS, "y": INTS})
    path = write(tmp_path / "a", [message(random_lists(rng, schema)) for _ in range(90)])
    steps = tg.Truncate("y", 3), step
    assert on_both_routes(
        lambda: batches(
            path, schema, *steps, batch_size=4, shuffle=20, seed=1, repeatable=True, device=device
        )
    )


@pytest.mark.parametrize("dtype", ["bool", "uint8", "bfloat16", "float64"])
def test_compact_raw_frames(tmp_path, dtype):
    rng, size = np.random.default_rng(0), 3 * tf.as_dtype(dtype).size
    records = [
        example(x=rng.integers(0, 2, size * frames, np.uint8).tobytes()) for frames in (5, 0, 2, 1, 0, 0)
    ]
    source = tg.read(write(tmp_path / "a", records))
    steps = tg.Decode("x", "raw", dtype=dtype, shape=(None, 3)), tg.Truncate("x", 4), tg.Pad("x")

    def run():
        dataset = tg.Pipeline(*steps).compile(source.schema).dataset(source, batch_size=2, device="defer")
        assert ("Join" in native_ops_in(dataset)) == tg.has_native_ops()
        return list(map(exact, dataset))

    assert len(on_both_routes(run)) == 3


def test_compact_integers_at_the_edge_of_each_width(tmp_path):
    spans = [0, 255, 256, 2**16 - 1, 2**16, 2**32 - 1, 2**32, 2**63 - 1]
    lists = [[least, least + span] for span in spans for least in (0, -(2**63), -7)] + [
        [],
        [-(2**63), 2**63 - 1],
    ]
    source, prep = tg.read(write(tmp_path / "a", rows(*lists))), compiled(tg.Pad("x"))
    on_both_routes(lambda: list(map(exact, prep.dataset(source, batch_size=1, device="defer"))))
    assert column(map(prep.device, prep.dataset(source, batch_size=1, device="defer")), "x") == lists


def test_a_record_too_long_for_its_width_and_a_part_of_a_frame(tmp_path):
    schema = tg.Schema({"x": INTS, "raw": tg.Feature("string")})
    steps = tg.Decode("raw", "raw", dtype="int16", shape=(None, 2)), tg.Pad(None, tg.FixedLength(2))
    path = write(tmp_path / "a", [example(x=[1], raw=b"")])

    def causes():
        dataset, found = (
            tg.Pipeline(*steps).compile(schema).dataset(tg.read(path, schema=schema), batch_size=4),
            [],
        )
        for x, raw in ([1, 2, 3], b""), ([1], b"12345"), ([1], b"1234" * 3):
            write(path, [example(x=[1], raw=b"1234"), example(x=x, raw=raw)])
            found.append(outcome(lambda: list(map(exact, dataset))))
        return found

    too_long, part, too_many = on_both_routes(causes)
    assert "`x` has a record of length 3" in too_long and "record 1: `raw`" in part
    assert "`raw` has a record of length 3" in too_many


def test_histograms(tmp_path):
    rng = np.random.default_rng(0)
    floats = [0, 2**31, 1, *struct.unpack("<4I", struct.pack("<4f", 1e-12, -1.5, 3e38, -3e38))]
    records = [
        message(
            [
                ("x", "int64", values(rng, "int64", n % 9)),
                ("f", "float32", rng.choice(floats, n % 5).tolist()),
            ]
        )
        for n in range(200)
    ]
    source = tg.read(write(tmp_path / "a", records))
    steps = (
        tg.Histogram(["x", "f"]),
        tg.Histogram("x", of="lengths"),
        tg.Histogram(["x", "f"], limits=[-1.5, 0, 128]),
    )
    prep, sums = tg.Pipeline(*steps, tg.Truncate("x", 4), tg.Pad()).compile(source.schema), []

    def run():
        with tg.Monitor(tmp_path / "logs") as monitor:
            dataset = prep.dataset(source, batch_size=16, monitor=monitor)
            assert ("Histogram" in native_ops_in(dataset)) == tg.has_native_ops()
            list(dataset)
        found = monitor.histograms()
        sums.append([each.sum_squares for each in found.values()])
        return {tag: (h.num, h.min, h.max, list(h.bucket_limit), list(h.bucket)) for tag, h in found.items()}

    assert len(on_both_routes(run)) == 5
    assert sums[0] == pytest.approx(sums[1], rel=1e-9)


def test_where_the_native_ops_run(tmp_path):
    prep = compiled(tg.Pad("x"))
    plain, packed = (tg.read(write(tmp_path / f"a{each}", rows([1, 2], [3]), each)) for each in ("", "GZIP"))
    for source, options, expected in (
        (plain, {}, {"Fetch", "Parse", "Pad"}),
        (plain, {"shuffle": True, "repeatable": True, "device": "defer"}, {"Fetch", "Parse", "Narrow"}),
        (packed, {}, {"Parse", "Pad"}),
        (packed, {"cache": True}, {"Fetch", "Unpack", "Pad"}),
    ):
        assert native_ops_in(prep.dataset(source, batch_size=2, **options)) == expected
    with stock_ops():
        assert not tg.has_native_ops() and not native_ops_in(prep.dataset(plain, batch_size=2, cache=True))


def test_where_they_never_run(tmp_path, monkeypatch):
    source, prep = tg.read(write(tmp_path / "a", rows([1, 2], [3]))), compiled(tg.Histogram("x"), tg.Pad("x"))
    # A dataset comes first, so that what it has traced could leak.
    assert native_ops_in(prep.dataset(source, batch_size=2))
    prep.export(tmp_path / "model")
    graphs = [
        (tmp_path / "model/saved_model.pb").read_bytes(),
        prep.graph_function.function_def.SerializeToString(),
    ]
    for call in (prep, lambda x: prep.device(prep.host(x))):
        traced = tf.function(call).get_concrete_function(tf.TensorSpec([None], tf.string))
        graphs.append(traced.graph.as_graph_def().SerializeToString())
    sent = []
    monkeypatch.setattr(service, "distribute", lambda _, blocks: sent.append(blocks) or blocks)
    whole = prep.dataset(source, batch_size=2, service="stand-in")
    assert all(b"ParseExample" in each for each in graphs) and len(sent) == 1
    assert not any(map(native_ops_in, [*graphs, *sent, whole]))


def test_the_notice_of_the_slower_path_comes_once(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "_load", lambda: "they were not built.")
    monkeypatch.setattr(library, "_say_once", cache(library._say_once.__wrapped__))
    log = logging.handlers.BufferingHandler(capacity=100)
    monkeypatch.setattr(logging.getLogger("tfgraph"), "handlers", [log])
    source = tg.read(write(tmp_path / "a", rows([1, 2], [3])))
    with stock_ops():
        compiled().dataset(source, batch_size=2)
    assert not any("slower path" in each.getMessage() for each in log.buffer)
    for _ in range(2):
        assert column(compiled().dataset(source, batch_size=2), "x") == [[1, 2], [3]]
    said = "".join(each.getMessage() for each in log.buffer)
    assert said.count("slower path, without native ops: they were not built") == 1
