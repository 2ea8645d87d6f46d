"""Photos of 12 megapixels to 224, with and without a draft."""

import numpy as np

import tfgraph as tg
from benchmarks.images import SIDE, photo

BATCH = 4


def drafts(bench):
    rng = np.random.default_rng(0)
    for name, quality in ("large photos", 75), ("large photos of quality 90", 90):
        source = tg.read({"image": [photo(rng, 3000, 4000, quality) for _ in range(2)] * BATCH})
        racing = {
            name: tg.Pipeline(tg.Decode("image", "image", draft=draft), tg.Resize("image", (SIDE, SIDE)))
            .compile(source.schema)
            .dataset(source, batch_size=BATCH, epochs=None)
            for name, draft in (("draft", True), ("whole", False))
        }
        draft, whole = (next(iter(each))["image"].numpy().astype(int) for each in racing.values())
        bench.report(name, "mean difference, in levels", np.abs(draft - whole).mean())
        bench.race(name, {key: (each, BATCH) for key, each in racing.items()}, [("draft", "whole", 3)])
