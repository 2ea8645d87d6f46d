"""From a table with missing values to a server that takes raw ones: python examples/fit_table.py [FOLDER]"""

import sys
import tempfile

import keras
import numpy as np

import tfgraph as tg

folder, rng = sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(), np.random.default_rng(0)
# Made-up people, some of whom gave no age or no job.
ages, jobs = rng.integers(18, 80, 4000).tolist(), rng.choice(["clerk", "cook", "pilot"], 4000).tolist()
rich = [int(age + 30 * (job == "pilot") > 60) for age, job in zip(ages, jobs, strict=True)]
ages[::9], jobs[::7] = [None] * len(ages[::9]), [None] * len(jobs[::7])
train, valid = tg.read({"age": ages, "job": jobs, "rich": rich}).split([0.8, 0.2])

prep = tg.Pipeline(tg.Standardize("age"), tg.Fill("age", 0), tg.Fill("job", "?"), tg.Vocabulary("job")).fit(
    train
)

inputs = {"age": keras.Input((), name="age"), "job": keras.Input((), dtype="int64", name="job")}
by_job = keras.layers.Embedding(prep.num_ids("job"), 4)(inputs["job"])
joined = keras.layers.Concatenate()([by_job, keras.layers.Reshape((1,))(inputs["age"])])
model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(joined))
model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
model.fit(prep.dataset(train, batch_size=64, shuffle=True, label="rich"), epochs=4, shuffle=False, verbose=0)
accuracy = model.evaluate(prep.dataset(valid, batch_size=256, cache=True, label="rich"), verbose=0)[1]
print(f"Accuracy {accuracy:.3f}, against {max(np.mean(rich), 1 - np.mean(rich)):.3f} for the majority class")

prep.save(f"{folder}/people.tfgraph")
model.save(f"{folder}/people.keras")
prep.export(f"{folder}/served", model=model)
