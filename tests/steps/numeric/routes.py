"""Runs a fitted pipeline on a table in every way."""

import numpy as np
import tensorflow as tf

import tfgraph as tg
from tests.support import column, example, plain


def everywhere(prep, table, folder):
    """The outputs for a dict of columns, after checking that each way of running gives the same."""
    source, found = tg.read(table, schema=prep.schema), plain(prep(table))
    records = [
        example(
            {
                key: cell.encode() if isinstance(cell, str) else cell
                for key, cell in row.items()
                if cell is not None
            }
        )
        for row in (dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True))
    ]
    prep.save(folder / "saved")
    prep.export(folder / "served")
    batches, served = list(prep.dataset(source, batch_size=2)), tf.saved_model.load(folder / "served")
    results = tf.nest.flatten(prep.graph_function(tf.constant(records)))
    for other in (
        plain(tg.load(folder / "saved")(table)),
        {key: column(batches, key) for key in found},
        plain(dict(zip(sorted(found), results, strict=True))),
        plain(served.signatures["serving_default"](examples=tf.constant(records))),
    ):
        np.testing.assert_equal(other, found)
    assert repr(prep._steps[-1])[:12] in str(prep.preview(source))
    return found


def fitted(steps, source, **options):
    """The preprocessor, and the passes that it took."""
    read = []
    prep = tg.Pipeline(*steps).fit(source, progress=read.append, **options)
    return prep, sum(read) / source.count()
