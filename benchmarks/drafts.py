"""A folder of photos of 12 megapixels to 224, with and without a draft."""

from pathlib import Path

import numpy as np

import tfgraph as tg
from benchmarks.images import QUALITY, SIDE, photo

BATCH, PHOTOS = 4, 48


def large_photos(parent, quality):
    if not (root := Path(parent, f"large-{quality}")).exists():
        root.mkdir()
        data = photo(np.random.default_rng(0), 3000, 4000, quality)
        for number in range(PHOTOS):
            (root / f"{number:03}.jpg").write_bytes(data)
    return root


def resized(source, draft):
    steps = tg.Decode("image", "image", draft=draft), tg.Resize("image", (SIDE, SIDE))
    return tg.Pipeline(*steps).compile(source.schema).dataset(source, batch_size=BATCH)


def drafts(bench):
    """An epoch is timed whole, since a steady window would hold only a few batches."""
    for quality in QUALITY, 90:
        work, source = f"large photos of quality {quality}", tg.read(large_photos(bench.folder, quality))
        racing = {"draft": resized(source, True), "whole": resized(source, False)}
        jobs = {name: lambda each=each: list(each) for name, each in racing.items()}
        draft, whole = (next(iter(each))["image"].numpy().astype(int) for each in racing.values())
        bench.times(work, jobs, [("draft", "whole", 3)])
        bench.report(work, "mean difference, in levels", np.abs(draft - whole).mean())
