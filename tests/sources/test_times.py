"""A time is the same number whichever unit it was stored in, or else an error."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import tfgraph as tg
from tests.support import (
    INT,
    ROOT,
    SHARED,
    column,
    compiled,
    needs_shared,
    on_both_routes,
    plain,
    read_all,
    records_of,
    refusal,
    rows,
    write,
)

DAYS = np.array(["1969-12-30", "1970-01-01", "2024-02-29"], "M8[D]")
MICROS = DAYS.astype("M8[us]").astype(np.int64).tolist()


def time(unit, shape=(), dtype="int64", optional=False):
    return tg.Feature(dtype, shape, optional, unit=unit)


def days_in(unit):
    return {"t": DAYS.astype(f"M8[{unit}]")}


def parquet(path, columns):
    pq.write_table(pa.table(columns), path)
    return path


def arrow(path, columns):
    pyarrow.feather.write_feather(pa.table(columns), path, compression="uncompressed")
    return path


def times_of(source):
    return [each["t"] for each in records_of(source)]


def through(prep, source, **options):
    return column(prep.dataset(source, batch_size=64, **options), "t")


def test_a_schema_has_the_unit_of_each_kind_of_time():
    kinds = {
        "D": pa.date32(),
        "s": pa.time32("s"),
        "ms": pa.date64(),
        "us": pa.duration("us"),
        "ns": pa.timestamp("ns", "Asia/Tokyo"),
    }
    source = tg.read({unit: pa.array([0], kind) for unit, kind in kinds.items()} | {"n": [0]})
    assert source.schema == {unit: time(unit) for unit in kinds} | {"n": INT}
    assert (repr(time("D")), str(time("s", (None,)))) == ("Feature('int64', unit='D')", "int64[?] (s)")


@pytest.mark.parametrize(
    ("dtype", "unit", "message"), [("int64", "h", "one of `D`, `s`"), ("string", "s", "A time is a number")]
)
def test_a_wrong_unit(dtype, unit, message):
    assert message in refusal(lambda: time(unit, dtype=dtype))


def test_other_units_give_what_the_fitted_one_gave(tmp_path):
    tg.Pipeline(tg.Standardize("t")).fit(tg.read(days_in("us"))).save(tmp_path / "saved")
    prep, nanos = tg.load(tmp_path / "saved"), parquet(tmp_path / "a", days_in("ns"))
    expected = pytest.approx((np.array(MICROS) - np.mean(MICROS)) / np.std(MICROS))
    assert through(prep, tg.read(nanos, schema=prep.schema)) == expected
    assert through(prep, tg.read(nanos)) == expected
    assert plain(prep(pd.read_parquet(nanos)))["t"] == expected


@pytest.mark.parametrize("form", [parquet, arrow, lambda _, columns: pa.table(columns).to_pandas()])
@pytest.mark.parametrize(
    ("kind", "stored", "unit", "expected"),
    [
        (pa.timestamp("ns", "America/New_York"), -7000, "us", -7),
        (pa.timestamp("s"), 2 * 86_400, "D", 2),
        (pa.date32(), -3, "ms", -3 * 86_400_000),
        (pa.date64(), 86_400_000, "D", 1),
        (pa.duration("ms"), 5, "ns", 5_000_000),
        (pa.time32("s"), 61, "us", 61_000_000),
        (pa.time64("ns"), 3_000_000, "ms", 3),
    ],
    ids=str,
)
def test_each_kind_is_converted(tmp_path, form, kind, stored, unit, expected):
    values = pa.array([stored, None], kind)
    columns = {"t": values, "l": pa.ListArray.from_arrays([0, 1, 1], values[:1])}
    schema = {"t": time(unit, optional=True), "l": time(unit, (None,))}
    source = tg.read(form(tmp_path / "a", columns), schema=schema)
    assert records_of(source) == [{"t": expected, "l": [expected]}, {"t": None, "l": []}]


@pytest.mark.parametrize(
    ("stored", "own", "feature", "message"),
    [
        (1500, "ns", time("us"), 'row 1: `t` holds 1500 in the unit "ns", which int64 cannot hold exactly'),
        (253402214400, "s", time("ns"), 'holds 253402214400 in the unit "s", which int64 cannot'),
        (-253402214400, "s", time("ns"), 'holds -253402214400 in the unit "s", which int64 cannot'),
        (10**4, "s", time("us", dtype="int32"), "holds 10000000000, which int32 cannot"),
    ],
)
def test_what_cannot_be_exact_is_refused(stored, own, feature, message):
    data = {"t": np.array([0, stored], f"M8[{own}]")}
    assert message in refusal(lambda: read_all(tg.read(data, schema={"t": feature})))
    assert times_of(tg.read(data, schema={"t": time(own)})) == [0, stored]


def test_a_float_may_hold_a_part_of_its_unit():
    assert times_of(tg.read({"t": np.array([1500], "m8[ms]")}, schema={"t": time("s", dtype="float64")})) == [
        1.5
    ]


def test_files_in_several_units_come_in_the_finest(tmp_path):
    paths = [arrow(tmp_path / unit, days_in(unit)) for unit in ("D", "us", "s")]
    source = tg.read(paths)
    assert source.schema == {"t": time("us")} and times_of(source) == MICROS * 3
    assert sorted(read_all(source, shuffle=True)["t"]) == sorted(MICROS * 3)
    assert times_of(tg.read(paths, schema={"t": INT})) == MICROS * 3


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_plain_numbers_beside_times_need_a_declared_unit(tmp_path, on_error):
    paths = [
        parquet(tmp_path / "a", days_in("ns") | {"x": [1] * 3}),
        parquet(tmp_path / "b", {"t": MICROS, "x": [2] * 3}),
    ]
    source = tg.read(paths, on_error=on_error)
    assert "but has no unit in" in refusal(lambda: read_all(source))
    assert read_all(source, tg.Select("x")) == {"x": [1, 1, 1, 2, 2, 2]}
    assert times_of(tg.read(paths, schema={"t": time("us")})) == MICROS * 2


def test_a_schema_without_a_unit_takes_the_stored_one():
    source = tg.read(days_in("us"), schema={"t": INT})
    assert source.schema == {"t": time("us")} and through(compiled(t=INT), source) == MICROS


def test_steps_from_release_0_2_get_the_source_s_numbers():
    prep = tg.load(ROOT / "saved_models/revision-1/times-standardized.tfgraph")
    assert prep.schema == {"t": INT}
    data = {"t": np.array([3_000_000], "M8[ms]")}
    assert through(prep, tg.read(data, schema=prep.schema)) == [2]
    assert through(prep, tg.read({"t": np.array([3], "M8[s]")}, schema={"t": time("us")})) == [2]
    assert "without a unit" in refusal(lambda: prep(data))


def test_a_mixture_has_the_finest_unit(tmp_path):
    seconds = tg.read(write(tmp_path / "a", rows(-1, 5, key="t")), schema={"t": time("s")})
    narrow = tg.read({"t": np.array([1], np.int32)}, schema={"t": time("D", dtype="int32")})
    mixture = tg.mix([tg.read(days_in("D")), tg.read(days_in("us")), seconds, narrow])
    assert mixture.schema == {"t": time("us")}
    assert times_of(mixture) == [*MICROS, *MICROS, -(10**6), 5 * 10**6, 86_400 * 10**6]


def test_records_in_two_units_mix_on_both_routes(tmp_path):
    path = write(tmp_path / "a", rows(1, 2, key="t"))
    mixture = tg.mix([tg.read(path, schema={"t": time(unit)}) for unit in ("s", "ms")])
    assert on_both_routes(lambda: through(compiled(t=INT), mixture)) == [1000, 2000, 1, 2]
    assert "record 0: `t` holds 1 in the unit" in refusal(lambda: through(compiled(t=time("s")), mixture))


def test_a_mixture_of_times_and_plain_numbers_is_refused_where_they_are_used():
    data = {"t": MICROS, "x": [1, 2, 3]}
    mixture = tg.mix([tg.read(days_in("ns")), tg.read(data)])
    assert "`t` is a time in source 0, but has no unit in source 1" in refusal(lambda: read_all(mixture))
    assert read_all(mixture, tg.Select("x"))["x"] == [0, 0, 0, 1, 2, 3]
    assert times_of(tg.mix([tg.read(days_in("s")), tg.read(data, schema={"t": time("us")})])) == MICROS * 2


NOON, NANO = datetime.datetime(1970, 1, 1, 12), pd.Timestamp(1)


@pytest.mark.parametrize(
    ("given", "unit", "expected"),
    [
        ([NANO, pd.NaT, None], "ns", [1, None, None]),
        (pd.Series([pd.Timedelta(1)], dtype=object), "ns", [1]),
        ([[], [NANO]], "ns", [[], [1]]),
        ([datetime.date(1970, 1, 2), NOON], "us", [86_400 * 10**6, 43_200 * 10**6]),
        ([pd.Timestamp("1970-01-01 09:00:01", tz="Asia/Tokyo")], "us", [10**6]),
        (pd.Series([NOON, None], dtype="M8[s]").dt.tz_localize("Etc/GMT-12"), "s", [0, None]),
        (pd.Series([NOON], dtype="M8[ms]").astype("category"), "ms", [43_200_000]),
        ([datetime.time(0, 0, 1)], "us", [10**6]),
        ([np.datetime64(1, "s"), np.datetime64(1, "ms"), None], "ms", [1000, 1, None]),
        (np.array([1], "M8[10s]"), "s", [10]),
        (np.array([1, "NaT"], "M8[h]"), "s", [3600, None]),
        (np.array(["1970-02"], "M8[M]"), "D", [31]),
        (np.array([[1, 2]], "m8[D]"), "s", [[86_400, 172_800]]),
    ],
    ids=range(13),
)
def test_times_in_memory_are_whole(given, unit, expected):
    feature = tg.read({"t": given}).schema["t"]
    found = plain(compiled(t=feature)({"t": given}))
    held = found.get("t_mask", [True] * len(expected))
    assert feature.unit == unit
    assert [each if is_held else None for each, is_held in zip(found["t"], held, strict=True)] == expected


def test_a_call_converts_times_and_takes_numbers_as_they_are():
    prep = compiled(t=time("us", optional=True))
    frame = pd.DataFrame(days_in("ns"))
    for given in days_in("D"), frame, dict(frame), frame.set_index("t"), pa.table(frame), {"t": MICROS}:
        assert plain(prep(given))["t"] == MICROS
    masked = days_in("s") | {"t_mask": [False, True, True]}
    for given in masked, pd.DataFrame(masked):
        assert plain(prep(given)) == {"t": [0, *MICROS[1:]], "t_mask": [False, True, True]}
    assert "Row 0 of the batch: `t` holds 1 in the unit" in refusal(lambda: prep({"t": [NANO]}))


def test_a_call_on_a_dataframe_gives_what_a_dataset_does():
    frame = pd.DataFrame(
        {"f": [0.5, np.nan], "s": ["a", None], "l": [[1], [2, 3]], "o": [{"a": 1}, {"a": 2}]}
    )
    source = tg.read(frame)
    prep = tg.Pipeline(tg.Pad("l")).compile(source.schema)
    assert plain(prep(frame)) == read_all(source, tg.Pad("l"))
    assert plain(prep(frame[:0].assign(**{"o.a": 0})))["f"] == []
    assert "lacks `l`" in refusal(lambda: prep(frame.drop(columns="l")))


def test_a_cache_tells_units_apart(tmp_path):
    path, prep = parquet(tmp_path / "a", days_in("us")), compiled(t=INT)
    for unit, factor in ("us", 1), ("ns", 1000):
        source = tg.read(path, schema={"t": time(unit)})
        assert through(prep, source, cache=tmp_path / "cache") == [each * factor for each in MICROS]


@pytest.mark.parametrize(
    ("step", "unit"),
    [
        (tg.Fill("t", 0), "s"),
        (tg.Pad("t"), "s"),
        (tg.Hash("t", 8), None),
        (tg.Vocabulary("t"), None),
        (tg.Standardize("t"), None),
        (tg.Cast("t", "bool"), None),
    ],
    ids=repr,
)
def test_parquet_is_written_with_the_unit_of_what_is_still_a_time(tmp_path, step, unit):
    source = tg.read({"t": np.array([0, 1], "M8[s]"), "kept": DAYS[:2]})
    tg.Pipeline(tg.Select("t"), step).fit(source).write(source, tmp_path / "a", keep="kept", format="parquet")
    schema = tg.read(tmp_path / "a").schema
    assert (schema["t"].unit, schema["kept"].unit) == (unit, "D")


@pytest.mark.parametrize("how", ["convert", "write"])
def test_records_are_read_back_with_their_unit(tmp_path, how):
    for unit in "s", "ns":
        source = tg.read(days_in(unit))
        store = tg.convert if how == "convert" else tg.Pipeline().compile(source.schema).write
        files = store(source, tmp_path / "a", overwrite=True).files
    assert tg.read(tmp_path / "a").schema == tg.read(files).schema == {"t": time("ns")}
    assert on_both_routes(lambda: through(compiled(t=time("us")), tg.read(tmp_path / "a"))) == MICROS
    tg.convert(tg.read(files, schema={"t": time("D")}), tmp_path / "copy")
    assert times_of(tg.read(tmp_path / "copy", schema={"t": time("us")})) == MICROS


def test_folders_of_records_in_two_units_need_a_mixture(tmp_path):
    folders = [tmp_path / unit for unit in ("s", "us")]
    for folder in folders:
        tg.convert(days_in(folder.name), folder)
    for use in read_all, lambda source: tg.convert(source, tmp_path / "both"):
        assert "join them with tg.mix" in refusal(lambda use=use: use(tg.read(folders)))
    assert times_of(tg.mix(map(tg.read, folders))) == MICROS * 2


def second_side(source, prep=None):
    side = source.split([0.5, 0.5], by="t")[1]
    return column((prep or compiled(x=INT)).dataset(side, batch_size=64), "x")


def seconds_in(unit):
    return {"t": np.arange(-20, 20).astype("M8[s]").astype(f"M8[{unit}]"), "x": range(40)}


def test_a_split_hashes_the_stored_numbers_whatever_unit_the_steps_want():
    side = second_side(tg.read({"t": np.arange(-20, 20) * 1000, "x": range(40)}))
    assert second_side(tg.read(seconds_in("ms"))) == side
    for unit in "s", "ns":
        assert second_side(tg.read(seconds_in("ms")), compiled(t=time(unit), x=INT)) == side


def test_an_instant_has_one_side_in_every_unit_and_keeps_it_as_finer_ones_come(tmp_path):
    paths = [arrow(tmp_path / unit, seconds_in(unit)) for unit in ("ms", "ns", "s")]
    side = second_side(tg.read(paths[0]))
    assert second_side(tg.read(paths)) == second_side(tg.mix(map(tg.read, paths))) == side * 3
    parts = [
        tg.read({"t": np.arange(40).astype("M8[ms]").astype(f"M8[{unit}]"), "x": range(40)})
        for unit in ("ms", "us")
    ]
    found = second_side(tg.mix([tg.read({"t": np.array([0], "M8[s]"), "x": [0]}), *parts]))
    assert 10 < len(set(found)) < 30 and all(found.count(each) == 2 for each in found if each)


def test_profiles_in_two_units_show_no_drift(tmp_path):
    times = np.random.default_rng(0).integers(1.6e9, 1.7e9, 3000).astype("M8[s]")
    tg.profile({"t": times}).save(tmp_path / "saved")
    nanos = tg.profile({"t": times.astype("M8[ns]")})
    assert (
        not tg.compare(tmp_path / "saved", nanos).changes
        and not tg.compare(nanos, tmp_path / "saved").changes
    )
    assert tg.compare(nanos, tg.profile({"t": times + 10**8})).drifted


@needs_shared
def test_real_dates_from_pandas_in_every_unit(tmp_path):
    frame = pd.read_csv(SHARED / "tables/weather.csv", parse_dates=["date"]).rename(columns={"date": "t"})
    prep = tg.Pipeline(tg.Select("t"), tg.Standardize("t")).fit(tg.read(frame))
    expected = through(prep, tg.read(frame))
    for name, times in {
        "ns": frame.t.astype("M8[ns]"),
        "s": frame.t.astype("M8[s]"),
        "D": frame.t.dt.date,
    }.items():
        frame.assign(t=times).to_parquet(tmp_path / name)
        assert through(prep, tg.read(tmp_path / name, schema=prep.schema)) == expected
