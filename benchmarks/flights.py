"""From a table of flights and one of airports to a model's input: against scikit-learn, and a hand-written export."""

import json
from collections import deque
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import tfgraph as tg
from benchmarks.serving import compare_latency
from benchmarks.taxi import ROW_GROUP, written

TABLES = Path(__file__).parents[2] / "shared/tables"
ROWS, BATCH, FORMAT = 2_000_000, 256, "%Y/%m/%d %H:%M"


def _files(folder):
    """Made-up rows of the same kinds stand in where the real ones are not beside the checkout."""
    if TABLES.exists():
        some, airports = (
            pd.DataFrame(json.loads((TABLES / "flights-5k.json").read_text())),
            TABLES / "airports.csv",
        )
    else:
        rng, airports = np.random.default_rng(0), Path(folder, "airports.csv")
        codes = [f"A{n}" for n in range(3000)]
        states = [f"S{n % 50}" for n in range(3000)]
        pd.DataFrame({"iata": codes, "latitude": rng.uniform(20, 60, 3000), "state": states}).to_csv(airports)
        dates = pd.date_range("2001-01-01", periods=5000, freq="25min").strftime(FORMAT)
        numbers = {"delay": rng.integers(-20, 90, 5000), "distance": rng.integers(50, 3000, 5000)}
        some = pd.DataFrame({"date": dates, **numbers, "origin": rng.choice(codes[:180], 5000)})
    table = pa.concat_tables([pa.Table.from_pandas(some)] * (ROWS // len(some)))
    parts = [table[start : start + ROW_GROUP] for start in range(0, ROWS, ROW_GROUP)]
    return written(Path(folder, "flights.parquet"), lambda: iter(parts)), airports


def _ours(path, airports):
    train, _ = tg.read(path).split([0.8, 0.2], order="date")
    prep = tg.Pipeline(
        tg.Decode("date", "datetime", format=FORMAT),
        tg.Calendar("date", ["weekday", "hour"], cyclic=True),
        tg.Lookup("origin", tg.read(airports), on="iata", columns=["latitude", "state"]),
        tg.Fill("latitude", using="median"),
        tg.Log("distance"),
        tg.Standardize(["distance", "latitude", "delay"]),
        tg.Vocabulary("state"),
        tg.Vector("x", ["distance", "latitude", "date_weekday", "date_hour"], one_hot=["state"]),
    ).fit(train)
    return prep, prep.dataset(train, batch_size=BATCH, inputs="x", label="delay")


def _cyclic(dates):
    turns = dates.dt.weekday.to_numpy() / 7, dates.dt.hour.to_numpy() / 24
    return np.column_stack([wave(2 * np.pi * each) for each in turns for wave in (np.sin, np.cos)])


def _theirs(path, airports):
    """Its vector has the same numbers, with the states in another order and no place for an unknown one."""
    frame = pd.read_parquet(path, columns=["date", "delay", "distance", "origin"])
    frame["date"] = pd.to_datetime(frame["date"], format=FORMAT)
    frame = frame[frame["date"] < frame["date"].quantile(0.8, "higher")]
    side = pd.read_csv(airports, usecols=["iata", "latitude", "state"])
    frame = frame.merge(side, "left", left_on="origin", right_on="iata")
    columns = ColumnTransformer(
        [
            ("distance", make_pipeline(FunctionTransformer(np.log1p), StandardScaler()), ["distance"]),
            ("latitude", make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), ["latitude"]),
            ("date", FunctionTransformer(_cyclic), "date"),
            (
                "state",
                OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32),
                ["state"],
            ),
        ]
    )
    x = columns.fit_transform(frame).astype(np.float32)
    y = StandardScaler().fit_transform(frame[["delay"]])[:, 0].astype(np.float32)
    return columns, tf.data.Dataset.from_tensor_slices((x, y)).batch(BATCH).prefetch(tf.data.AUTOTUNE)


def _by_hand(prep, airports, model):
    """With hash tables, and no check of the date."""
    side, states = pd.read_csv(airports, keep_default_na=False), prep.vocabulary("state")
    distance, latitude, delay = map(prep.statistics, ["distance", "latitude", "delay"])
    ids = [states.index(each) + 1 if each in states else len(states) + 1 for each in side["state"]]
    root = tf.Module()
    root.model = model
    root.latitudes, root.states = (
        tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(side["iata"].tolist(), values), default)
        for values, default in ((side["latitude"].tolist(), latitude["mean"]), (ids, 0))
    )

    @tf.function(input_signature=[tf.TensorSpec([None], each) for each in (tf.string, tf.int64, tf.string)])
    def serve(date, miles, origin):
        year, month, day, hour = (
            tf.strings.to_number(tf.strings.substr(date, *place), tf.int32)
            for place in ((0, 4), (5, 2), (8, 2), (11, 2))
        )
        year -= tf.cast(month < 3, tf.int32)
        shift = tf.gather([0, 0, 3, 2, 5, 0, 3, 5, 1, 4, 6, 2, 4], month)
        weekday = (year + year // 4 - year // 100 + year // 400 + shift + day + 6) % 7
        turns = tf.cast(weekday, tf.float32) / 7, tf.cast(hour, tf.float32) / 24
        numbers = [
            (tf.math.log1p(tf.cast(miles, tf.float32)) - distance["mean"]) / distance["stddev"],
            (root.latitudes.lookup(origin) - latitude["mean"]) / latitude["stddev"],
            *(wave(2 * np.pi * each) for each in turns for wave in (tf.sin, tf.cos)),
        ]
        x = tf.concat(
            [tf.stack(numbers, 1), tf.one_hot(root.states.lookup(origin), prep.num_ids("state"))], 1
        )
        return {"output": model(x) * delay["stddev"] + delay["mean"]}

    return root, serve


def flights(bench):
    files = _files(bench.folder)
    (prep, ours), (columns, theirs) = _ours(*files), _theirs(*files)
    states = columns.named_transformers_["state"].categories_[0].tolist()
    places = [*range(6), *(7 + prep.vocabulary("state").index(each) for each in states)]
    for number, ((x, y), other) in enumerate(zip(ours, theirs, strict=True)):
        if not number % 500:
            np.testing.assert_allclose(
                np.column_stack([x.numpy()[:, places], y]), np.column_stack(other), atol=1e-4
            )
    jobs = {
        "fit and an epoch": lambda: deque(_ours(*files)[1], 0),
        "scikit-learn": lambda: deque(_theirs(*files)[1], 0),
    }
    bench.times("flights", jobs, [("fit and an epoch", "scikit-learn", 2)])

    model = keras.Sequential(
        [keras.Input([len(prep.columns("x"))]), keras.layers.Dense(32, "relu"), keras.layers.Dense(1)]
    )
    paths = [str(Path(bench.folder, name)) for name in ("flights", "flights_by_hand")]
    prep.export(paths[0], model=model, inputs="x", invert={"output": "delay"})
    root, serve = _by_hand(prep, files[1], model)
    tf.saved_model.save(root, paths[1], {"serve_tensors": serve})
    first = tg.read(files[0]).head(1)[0]
    date, miles, origin = (tf.constant(np.array([first[key]])) for key in ("date", "distance", "origin"))
    requests = (
        {"date": date, "distance": miles, "origin": origin},
        {"date": date, "miles": miles, "origin": origin},
    )
    compare_latency(bench, "flights", paths, "serve_tensors", requests)
