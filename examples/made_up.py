"""Writes made-up data: python examples/made_up.py FOLDER

The tables are for flight_delays.py, forecast.py and recommend.py, and the photos for classify_images.py.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
folder.mkdir(parents=True, exist_ok=True)


def write(name, header, rows, title=""):
    with open(folder / name, "w", newline="") as file:
        file.write(title)
        csv.writer(file).writerows([header, *rows])


# Flights are later in the evening and in the north. The file has a title, gaps, and an airport that the other lacks.
latitudes = rng.uniform(25, 48, 30).round(4)
airports = [(f"A{n:02}", each if n % 9 else "", f"S{n % 6}") for n, each in enumerate(latitudes)]
write("airports.csv", ["iata", "latitude", "state"], airports[:-1])
flights = []
for minutes in np.sort(rng.integers(90 * 24 * 60, size=4000)).tolist():
    when, (origin, destination) = (
        (np.datetime64("2001-01-01T00:00") + minutes).item(),
        rng.integers(30, size=2),
    )
    delay = round(1.5 * when.hour + latitudes[origin] + 20 * (destination < 3) - 45 + rng.normal(0, 8))
    distance = f"{rng.integers(100, 2500):,}" if rng.random() > 0.03 else "?"
    flights.append((f"{when:%Y/%m/%d %H:%M}", delay, distance, f"A{origin:02}", f"A{destination:02}"))
write("flights.csv", ["date", "delay", "distance", "origin", "destination"], flights, "Flights in 2001\n\n")

days = np.arange("2012-01-01", "2016-01-01", dtype="M8[D]")
seasons = -np.cos(2 * np.pi * np.arange(len(days)) / 365.25)
climates = {"Coast": (16, 6, 2), "Plain": (12, 16, 5), "Desert": (31, 9, 3)}
weather = [
    (place, day, round(mean + swing * season + rng.normal(0, noise), 1))
    for day, season in zip(days, seasons, strict=True)
    for place, (mean, swing, noise) in climates.items()
]
write("weather.csv", ["location", "date", "temp_max"], weather)

# A listener mostly goes on with the album's next song, and otherwise stays in the genre. The catalogue lacks some.
write("songs.csv", ["song", "genre"], [(f"song {n}", f"genre {n // 10}") for n in range(57)])
plays = []
for user, song in enumerate(rng.integers(60, size=400).tolist()):
    for hour in np.sort(rng.choice(1000, 12, replace=False)):
        song = song // 10 * 10 + ((song + 1) % 10 if rng.random() < 0.7 else rng.integers(10))
        plays.append((user, np.datetime64("2024-01-01T00:00") + 60 * hour, f"song {song}"))
write("plays.csv", ["user", "time", "song"], sorted(plays, key=lambda each: each[1]))

# Noise of any size that is mostly one colour, in a folder for each, with the strays that such folders collect.
for channel, colour in enumerate(["red", "green", "blue"]):
    (own := folder / "photos" / colour).mkdir(parents=True, exist_ok=True)
    (own / "Thumbs.db").write_bytes(bytes(16))
    for n in range(80):
        pixels = rng.integers(0, 128, (*rng.integers(40, 120, 2), 3)) + 100 * np.eye(3)[channel]
        encode, suffix = (tf.io.encode_jpeg, "JPG") if n % 8 else (tf.io.encode_png, "png")
        (own / f"{n:02}.{suffix}").write_bytes(encode(pixels.astype(np.uint8)).numpy())
