import datetime
import zoneinfo

import numpy as np
import pytest

import tfgraph as tg
from tests.steps.numeric.routes import everywhere
from tests.support import compiled, plain, refusal
from tfgraph.steps.numeric import _zones

PARTS = ["year", "month", "day", "weekday", "day_of_year", "hour", "minute"]
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
TEXT = tg.Feature("string")


def parts_of(second, zone):
    at = (EPOCH + datetime.timedelta(seconds=second)).astimezone(zoneinfo.ZoneInfo(zone))
    return [at.year, at.month, at.day, at.weekday(), at.timetuple().tm_yday, at.hour, at.minute]


def table(times, feature, **options):
    found = compiled(tg.Calendar("t", PARTS, **options), t=feature)({"t": times})
    return np.stack([found[f"t_{part}"] for part in PARTS], -1).tolist()


def test_known_dates(tmp_path):
    given = {"t": ["1969-12-31T23:59:59Z", "2024-02-29", None, "2024-03-10T07:30Z"]}
    steps = (
        tg.Decode("t", "datetime"),
        tg.Calendar("t", ["weekday", "day_of_year"]),
        tg.Calendar("t", "hour", zone="America/New_York"),
    )
    found = everywhere(compiled(*steps, t=tg.Feature("string", optional=True)), given, tmp_path)
    assert (found["t"][0], found["t_weekday"][0], found["t_day_of_year"][1]) == (-(10**6), 2, 60)
    assert found["t_hour"] == [18, 19, 0, 3] and found["t_hour_mask"] == [True, True, False, True]


@pytest.mark.parametrize(
    "zone",
    ["UTC", "America/New_York", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Apia", "Etc/GMT+5"],
)
def test_random_times_are_those_of_zoneinfo(zone):
    rng, changes = np.random.default_rng(0), np.array(_zones.time_zone(zone).changes, np.int64)
    # From the year 2 to 9998, the present, and both sides of each change, also 2,000 years on.
    seconds = [rng.integers(-62 * 10**9, 253 * 10**9, 3000), rng.integers(-(10**9), 4 * 10**9, 3000)]
    seconds += [changes + near + later for near in (-1, 0) for later in (0, 5 * 146_097 * 86_400)]
    seconds = np.concatenate(seconds)
    wanted = [parts_of(each, zone) for each in seconds.tolist()]
    assert table(seconds * 1000 + 999, tg.Feature("int64", unit="ms"), zone=zone) == wanted


def test_every_day_of_four_centuries():
    days = np.arange("1800-01-01", "2201-01-01", dtype="datetime64[D]")
    found = np.array(table(days.astype(np.int32), tg.Feature("int32", unit="D"), zone="America/New_York"))
    years, months = days.astype("datetime64[Y]"), days.astype("datetime64[M]")
    wanted = [years.astype(int) + 1970, months.astype(int) % 12 + 1, (days - months).astype(int) + 1]
    np.testing.assert_array_equal(found[:, [0, 1, 2, 4]].T, [*wanted, (days - years).astype(int) + 1])


@pytest.mark.parametrize(
    ("dtype", "unit", "count"),
    [("int64", "ns", -1), ("int64", "us", -1), ("int8", "s", -1), ("float64", "D", -1e-6)],
)
def test_any_unit_and_any_shape(dtype, unit, count):
    assert table([[count]], tg.Feature(dtype, (1,), unit=unit)) == [[[1969, 12, 31, 2, 365, 23, 59]]]


def test_cycles_close():
    prep = compiled(
        tg.Decode("t", "datetime"), tg.Calendar("t", PARTS[1:], cyclic=True), t=tg.Feature("string", (None,))
    )
    found = plain(prep({"t": [["2024-02-29T18:15", "2023-12-31"], []]}))
    shares = {"month": (1 / 12, 11 / 12), "day": (28 / 29, 30 / 31), "weekday": (3 / 7, 6 / 7)}
    shares |= {"day_of_year": (59 / 366, 364 / 365), "hour": (0.75, 0), "minute": (0.25, 0)}
    for part, own in shares.items():
        angles = 2 * np.pi * np.array(own)
        np.testing.assert_allclose(
            found[f"t_{part}"][0], np.stack([np.sin(angles), np.cos(angles)], 1), atol=1e-7
        )


def test_parts_are_ids_for_one_hot():
    steps = tg.Decode("t", "datetime"), tg.Calendar("t", ["month"]), tg.Vector("x", one_hot="t_month")
    assert plain(compiled(*steps, t=TEXT)({"t": ["2024-12-01"]}))["x"] == [[0] * 12 + [1]]


def test_a_saved_step_needs_no_database_of_zones(tmp_path, monkeypatch):
    step = tg.Calendar("t", ["hour"], zone=zoneinfo.ZoneInfo("Asia/Tokyo"))
    compiled(step, t=tg.Feature("int64", unit="s")).save(tmp_path / "saved")
    _zones.time_zone.cache_clear()
    monkeypatch.delattr(_zones, "_opened")
    prep = tg.load(tmp_path / "saved")
    assert plain(prep({"t": [0]}))["t_hour"] == [9] and "zone='Asia/Tokyo'" in prep.explain()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: tg.Calendar("text", ["hour"]), 'Decode("text", "datetime")'),
        (lambda: tg.Calendar("count", ["hour"]), 'unit="s"'),
        (lambda: tg.Calendar("t", ["week"]), "`weekday`"),
        (lambda: tg.Calendar("t", []), "`weekday`"),
        (lambda: tg.Calendar("t", ["year"], cyclic=True), "no cycle"),
        (lambda: tg.Calendar("t", ["hour"], zone="Europe/Pariss"), "`Europe/Paris`?"),
        (lambda: tg.Calendar("t", ["hour"], zone="America"), "no time zone"),
        (lambda: tg.Calendar("t", ["day"]), "`t_day` already"),
    ],
)
def test_mistakes(make, words):
    count, time = tg.Feature("int64"), tg.Feature("int64", unit="s")
    assert words in refusal(lambda: compiled(make(), text=TEXT, count=count, t=time, t_day=count))


def test_nan_is_no_time():
    assert "Fill" in refusal(lambda: table([float("nan")], tg.Feature("float64", unit="s")))
