"""The fixture that pins the draws of ColorJitter, RandAugment and MixUp."""

import json

import numpy as np

import tfgraph as tg


def source():
    """No random numbers go into it, so it stays as it is."""
    rows, columns, channels = np.indices((9, 12, 3))
    images = np.uint8([(rows * 23 + columns**2 * (1 + channels) + 31 * n) % 200 + 20 for n in range(24)])
    names = "jittered", "augmented", "mixed"
    return tg.read({**dict.fromkeys(names, images), "label": np.arange(24) % 4})


def draws(prep):
    """Two epochs. For each image, a sum that changes with any pixel and its place; and the labels' shares."""
    batches = list(prep.dataset(source(), batch_size=4, seed=7, epochs=2).as_numpy_iterator())
    joined = {key: np.concatenate([each[key] for each in batches]) for key in batches[0]}
    labels = joined.pop("label")
    sums = {key: (each.reshape(48, -1) @ np.arange(1, 325)).tolist() for key, each in joined.items()}
    return sums | {"label": labels.max(1).astype(float).round(5).tolist()}


def add(folder):
    if not (path := folder / "augmenting-v1.tfgraph").exists():
        prep = tg.Pipeline(
            tg.ColorJitter("jittered", 0.4, (0.5, 1), 0.4, 0.1),
            tg.RandAugment("augmented", 3, 12),
            tg.MixUp("mixed", "label", alpha=0.8, cutmix_alpha=1, num_ids=4),
        ).compile(source().schema)
        prep.save(path)
        path.with_suffix(".json").write_text(json.dumps(draws(prep)) + "\n")
