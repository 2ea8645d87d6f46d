"""Batches for PyTorch, and for one of several processes."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import tfgraph as tg
from benchmarks.measure import assert_same, rows_of
from benchmarks.padding import ours
from benchmarks.rivals import Endless
from benchmarks.workloads import TEXT

BATCH, WIDTH = TEXT.cpu
SHARDS = 8


def text_as_arrow(folder):
    path = Path(folder, f"text-{TEXT.records}.arrow")
    if not path.exists():
        table = pa.Table.from_pylist(tg.read(TEXT.files(folder)).head(TEXT.records))
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=1000)
    return str(path)


class ArrowRecords:
    """A map-style dataset. It fetches and pads a whole batch at once, with no loop over the records."""

    def __init__(self, path):
        table = pa.ipc.open_file(pa.memory_map(path)).read_all()
        self._table = table.select([*TEXT.lists, *TEXT.scalars]).combine_chunks()

    def __len__(self):
        return len(self._table)

    def __getitems__(self, indices):
        rows = self._table.take(indices)
        padded = {key: rows[key].to_numpy().copy() for key in TEXT.scalars}
        for key in TEXT.lists:
            lists = pc.list_slice(rows[key].combine_chunks(), 0, WIDTH)
            padded[f"{key}_mask"] = mask = np.arange(WIDTH) < lists.value_lengths().to_numpy()[:, None]
            padded[key] = np.zeros(mask.shape, np.int64)
            padded[key][mask] = lists.flatten().to_numpy()
        return padded


def data_loader(path):
    from torch.utils.data import DataLoader, default_convert

    loader = DataLoader(ArrowRecords(path), BATCH, num_workers=2, collate_fn=default_convert, drop_last=True)
    return Endless(lambda: loader)


def _race(bench, work, contestants, ratios):
    bench.race(work, {name: (each, BATCH) for name, each in contestants.items()}, ratios)


def torch_iterator(bench):
    files, arrow = TEXT.files(bench.folder), text_as_arrow(bench.folder)
    racing = {
        "dataset": ours(TEXT, files, BATCH, WIDTH),
        "as_torch_iterator": ours(TEXT, files, BATCH, WIDTH).as_torch_iterator(),
        "as_torch_iterator, Arrow": ours(TEXT, arrow, BATCH, WIDTH).as_torch_iterator(),
        "DataLoader": data_loader(arrow),
    }
    expected, *others = racing.values()
    for each in others:
        assert_same(expected, each)
    ratios = [("as_torch_iterator", "dataset", 0.7), ("as_torch_iterator, Arrow", "DataLoader", 10)]
    _race(bench, "text, for PyTorch", racing, ratios)


def shards(bench):
    def permuted(rows=BATCH, **options):
        return ours(TEXT, TEXT.files(bench.folder), rows, WIDTH, shuffle=True, seed=1, **options)

    index = 3
    shard = permuted(num_shards=SHARDS, shard_index=index, shard_by="batch")
    own = slice(index * BATCH, (index + 1) * BATCH)
    assert_same(
        ({key: each[own] for key, each in batch.items()} for batch in permuted(BATCH * SHARDS)), shard
    )
    name = f"one of {SHARDS} shards"
    # A shard has fewer rows of an epoch's last batch, or none.
    racing = {"unsharded": (permuted(), rows_of), name: (shard, rows_of)}
    bench.race("text, permuted", racing, [(name, "unsharded", 0.7)])
