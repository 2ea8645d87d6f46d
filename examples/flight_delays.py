"""A regression on a messy table: python examples/flight_delays.py FLIGHTS AIRPORTS OUT"""

import sys

import keras
import numpy as np

import tfgraph as tg

flights, airports, out = sys.argv[1:]
train, valid = tg.read(flights).split([0.8, 0.2], order="date")
numbers = ["distance", "latitude", "origin", "destination"]
prep = tg.Pipeline(
    tg.Filter(tg.ByPredicate("delay", lambda minutes: minutes < 180), training_only=True),
    tg.Decode("date", "datetime", format="%Y/%m/%d %H:%M"),
    tg.Calendar("date", ["weekday", "hour"], cyclic=True),
    tg.Lookup("origin", airports, on="iata", columns=["latitude", "state"]),
    tg.TargetEncode(["origin", "destination"], "delay"),
    tg.Fill(["distance", "latitude"], using="median"),
    tg.Log("distance"),
    tg.Standardize([*numbers, "delay"]),
    tg.Vocabulary("state", top_k=10),
    tg.Vector("x", [*numbers, "date_weekday", "date_hour"], one_hot=["state"]),
).fit(train)

keras.utils.set_random_seed(0)
model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
model.compile(keras.optimizers.Adam(0.005), "mae")
options = {"batch_size": 128, "inputs": "x", "label": "delay"}
batches = prep.dataset(train, shuffle=True, seed=0, cache=True, **options)
model.fit(batches, epochs=6, shuffle=False, verbose=0)

scaled = model.predict(prep.dataset(valid, training=False, **options), verbose=0)
predicted, usual = prep.invert("delay", scaled[:, 0]), tg.profile(train).features["delay"].percentile(50)
true = np.array([each["delay"] for each in valid.head(valid.count())])
errors = np.abs(true - predicted).mean(), np.abs(true - usual).mean()
print("Off by {:.2f} minutes, against {:.2f} for the median".format(*errors))
prep.export(out, model=model, inputs="x", invert={"output": "delay"})
