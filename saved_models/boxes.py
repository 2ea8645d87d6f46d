"""The fixture of Boxes."""

import json

import numpy as np

import tfgraph as tg

SCHEMA = {
    "image": tg.Feature("uint8", (30, 60, 3)),
    "boxes": tg.Feature("float32", (None, 4)),
    "labels": tg.Feature("int64", (None,)),
}


def drawn(prep):
    records = {
        "image": np.zeros((6, 30, 60, 3), np.uint8),
        "boxes": [[[2, 3, 20, 25], [25, 10, 40, 20], [45, 0, 60, 30]]] * 6,
        "labels": [[1, 2, 3]] * 6,
    }
    (batch,) = prep.dataset(tg.read(records, schema=SCHEMA), batch_size=6, seed=1)
    return {key: batch[key].numpy().tolist() for key in ("boxes", "labels")}


def add(folder):
    if not (path := folder / "boxes-v1.tfgraph").exists():
        prep = tg.Pipeline(
            tg.Boxes("boxes", image="image", format="xyxy", follow="labels", min_visible=0.3),
            tg.Resize("image", 24, max_size=40),
            tg.RandomResizedCrop("image", 16),
            tg.RandomFlip("image"),
            tg.Pad(),
        ).compile(SCHEMA)
        prep.save(path)
        path.with_suffix(".json").write_text(json.dumps(drawn(prep)) + "\n")
