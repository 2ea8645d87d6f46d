"""A week's forecast for each of several series: python examples/forecast.py WEATHER OUT"""

import sys

import keras
import numpy as np

import tfgraph as tg

weather, out = sys.argv[1:]
windows = tg.read(weather).windows("temp_max", 28, order="date", by="location", horizon=7)
train, valid = windows.split([0.75, 0.25], order="date")
prep = tg.Pipeline(
    tg.Standardize("temp_max", by="location"),
    tg.Standardize(["temp_max_history", "temp_max_future"], like="temp_max"),
    tg.Decode("date", "datetime"),
    tg.Calendar("date", ["day_of_year"], cyclic=True),
    tg.Vector("x", ["temp_max_history", "date_day_of_year"]),
).fit(train)

keras.utils.set_random_seed(0)
model = keras.Sequential([keras.layers.Dense(7)])
model.compile(keras.optimizers.Adam(0.01), "mae")
options = {"batch_size": 64, "inputs": "x", "label": "temp_max_future"}
model.fit(prep.dataset(train, shuffle=True, seed=0, **options), epochs=8, shuffle=False, verbose=0)

rows = valid.head(valid.count())
scaled = model.predict(prep.dataset(valid, training=False, **options), verbose=0)
predicted = prep.invert("temp_max_future", scaled, by=[each["location"] for each in rows])
true, past = (np.array([each[key] for each in rows]) for key in ("temp_max_future", "temp_max_history"))
errors = np.abs(true - predicted).mean(), np.abs(true - past[:, -1:]).mean()
print("Off by {:.2f} degrees, against {:.2f} for the last day's".format(*errors))
prep.export(out, model=model, inputs="x", invert={"output": "temp_max_future"})
