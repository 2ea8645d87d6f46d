"""The next song, from the last five and a catalogue: python examples/recommend.py PLAYS SONGS OUT"""

import sys

import keras

import tfgraph as tg

plays, songs, out = sys.argv[1:]
windows = tg.read(plays).windows("song", 5, order="time", by="user", min_length=1)
train, valid = windows.split(order="time", last=1, within="user")
prep = tg.Pipeline(
    tg.Lookup("song_history", songs, on="song", columns=["genre"]),
    tg.Fill("genre", "unknown"),
    tg.Vocabulary("genre"),
    tg.Vocabulary(["song", "song_history"], shared=True),
    tg.Pad(["song_history", "genre"], tg.FixedLength(5), padding_side="left"),
).fit(train)

keras.utils.set_random_seed(0)
inputs = {key: keras.Input((5,), dtype="int64", name=key) for key in ("song_history", "genre")}
steps = keras.layers.Add()(
    [keras.layers.Embedding(prep.num_ids(key), 24)(each) for key, each in inputs.items()]
)
model = keras.Model(
    inputs, keras.layers.Dense(prep.num_ids("song"), "softmax")(keras.layers.Flatten()(steps))
)
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
options = {"batch_size": 128, "features": list(inputs), "label": "song"}
model.fit(prep.dataset(train, shuffle=True, seed=0, **options), epochs=3, shuffle=False, verbose=0)

accuracy = model.evaluate(prep.dataset(valid, training=False, **options), verbose=0)[1]
commonest = [each["song"] for each in valid.head(valid.count())].count(
    prep.vocabulary("song")[0]
) / valid.count()
print(f"Wrong for {1 - accuracy:.2f} of the users, against {1 - commonest:.2f} for the commonest song")
prep.export(out, model=model, invert={"output": "song"})
