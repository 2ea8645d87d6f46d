"""Rows of one size lie end to end in a cache. Nothing that a user sees may show that."""

from functools import partial

import numpy as np
import pytest

import tfgraph as tg
from tests.support import column, exact, refusal
from tfgraph.dataset.cache import file_format, fixed_rows
from tfgraph.sources import blocks

ROWS = 700


@pytest.fixture
def dataset(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 64)
    monkeypatch.setattr(fixed_rows, "_PIECE_BYTES", 2**10)
    # Its integers need a wider type several times over.
    numbers = np.arange(ROWS)
    columns = {
        "n": numbers,
        "growing": numbers**6 * (-1) ** (numbers // 300),
        "maybe": [None if each % 3 else each / 7 for each in range(ROWS)],
        "grid": np.arange(ROWS * 6, dtype=np.float32).reshape(ROWS, 2, 3),
    }
    source = tg.read(columns)
    return partial(tg.Pipeline().compile(source.schema).dataset, source, batch_size=50, seed=3)


def rows_in(folder):
    (path,) = folder.iterdir()
    return file_format.read(str(path))[1]


def test_the_values_come_back(dataset, tmp_path):
    assert list(map(exact, dataset(cache=tmp_path))) == list(map(exact, dataset()))
    assert isinstance(rows_in(tmp_path), fixed_rows.FixedRows)


@pytest.mark.parametrize("gap", [0, 2**14])
@pytest.mark.parametrize("shuffle", [True, 100])
def test_the_order_is_that_of_framed_rows_and_resumes(dataset, tmp_path, monkeypatch, shuffle, gap):
    monkeypatch.setattr(fixed_rows, "_GAP_BYTES", gap)
    shuffled = partial(dataset, shuffle=shuffle, epochs=2, repeatable=True)
    fixed = list(map(exact, shuffled(cache=tmp_path / "fixed")))
    assert list(map(exact, shuffled(cache=tmp_path / "fixed", start_batch=17))) == fixed[17:]
    monkeypatch.setattr(file_format, "LARGEST_ROW_BYTES", 0)
    assert list(map(exact, shuffled(cache=tmp_path / "framed"))) == fixed
    assert not isinstance(rows_in(tmp_path / "framed"), fixed_rows.FixedRows)


@pytest.mark.parametrize("damage", [lambda data: data[:999], lambda data: data[:99] + b"\xa5" + data[100:]])
def test_damage_is_an_error_while_reading_and_mended_afterwards(dataset, tmp_path, damage):
    batches = dataset(cache=tmp_path, shuffle=True)
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert path.name in refusal(lambda: list(batches))
    assert column(dataset(cache=tmp_path), "n") == list(range(ROWS))
