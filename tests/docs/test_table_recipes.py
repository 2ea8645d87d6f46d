"""Each recipe beats its baseline, and is served without tfgraph, from raw values to the label's own units."""

import json
import re

import keras
import numpy as np
import pytest

import tfgraph as tg
from tests.c_server import served_by_c
from tests.support import SHARED, WITHOUT_TFGRAPH, needs_shared, run_example, run_python

SERVE = """
import json
import tensorflow as tf
answers = []
for folder, request in json.loads(sys.argv[1]):
    served = tf.saved_model.load(folder).signatures["serve_tensors"]
    specs = served.structured_input_signature[1]
    answer = served(**{key: tf.constant([each], specs[key].dtype) for key, each in request.items()})
    answer = answer["output"].numpy()[0]
    answers.append(answer.decode() if isinstance(answer, bytes) else answer.tolist())
print(json.dumps(answers))
"""


def trained(capsys, name, *paths):
    """The example's names, and its error as a share of the baseline's."""
    names = run_example(name, *paths)
    own, baseline = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out.splitlines()[-1]))
    return names, own / baseline


def test_on_made_up_tables(tmp_path, capsys):
    def at(*names):
        return [tmp_path / each for each in names]

    run_example("made_up", tmp_path)
    delays, share = trained(capsys, "flight_delays", *at("flights.csv", "airports.csv", "delays"))
    assert share < 0.75
    forecast, share = trained(capsys, "forecast", *at("weather.csv", "forecast"))
    assert share < 0.85
    assert trained(capsys, "recommend", *at("plays.csv", "songs.csv", "songs"))[1] < 0.4

    flight, day = delays["valid"].head(1)[0], forecast["rows"][0]
    flight = {key: flight[key] for key in ("date", "distance", "origin", "destination")} | {
        "distance_mask": True
    }
    requests = [
        ("delays", flight),
        ("delays", flight | {"origin": "new", "distance_mask": False}),
        ("forecast", {key: day[key] for key in ("location", "date", "temp_max_history")}),
        ("songs", {"song_history": ["song 58", "song 12", "song 13"], "song_history_length": 3}),
    ]
    requests = json.dumps([(str(tmp_path / name), request) for name, request in requests])
    known, new, week, song = json.loads(run_python("-c", WITHOUT_TFGRAPH + SERVE, requests).stdout)
    assert known == pytest.approx(delays["predicted"][:1], abs=1e-3) and known != new and abs(new[0]) < 60
    np.testing.assert_allclose(week, forecast["predicted"][0], atol=1e-3)
    assert song == "song 14"


@needs_shared
def test_on_real_flights_and_weather(tmp_path, capsys):
    tables = SHARED / "tables"
    flights = tables / "flights-5k.json", tables / "airports.csv"
    assert trained(capsys, "flight_delays", *flights, tmp_path / "a")[1] < 1
    assert trained(capsys, "forecast", tables / "weather.csv", tmp_path / "b")[1] < 0.9


@needs_shared
def test_from_two_raw_tables_to_minutes_in_one_fit(tmp_path):
    tables = SHARED / "tables"
    train, valid = tg.read(tables / "flights-5k.json").split([0.8, 0.2], order="date")
    prep = tg.Pipeline(
        tg.Decode("date", "datetime", format="%Y/%m/%d %H:%M"),
        tg.Calendar("date", ["weekday", "hour"], cyclic=True),
        tg.Lookup("origin", tg.read(tables / "airports.csv"), on="iata", columns=["latitude", "state"]),
        tg.Fill("latitude", using="median"),
        tg.Log("distance"),
        tg.Standardize(["distance", "latitude", "delay"]),
        tg.Vocabulary("state"),
        tg.Vector("x", ["distance", "latitude", "date_weekday", "date_hour"], one_hot=["state"]),
    ).fit(train)
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("adam", "mse")
    options = {"batch_size": 256, "inputs": "x", "label": "delay"}
    model.fit(prep.dataset(train, shuffle=True, cache=True, **options), epochs=5, verbose=0)
    prep.export(tmp_path / "1", model=model, inputs="x", invert={"output": "delay"})

    delays = np.array([each["delay"] for each in train.head(train.count())])
    scaled = model.predict(prep.dataset(valid, training=False, **options), verbose=0)[:3]
    request = {key: [each[key] for each in valid.head(3)] for key in ("date", "distance", "origin")}
    answer = served_by_c(tmp_path / "1", "serve_tensors", request)["output"]
    np.testing.assert_allclose(answer, scaled * delays.std() + delays.mean(), atol=1e-3)
