"""Objects with `__len__` and `__getitem__`, which is how users add a format."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfgraph as tg
from tests.sources.test_source_contract import Items
from tests.support import INT, column, compiled, example, read_all, refusal, rows


def test_array_record_s_own_data_source(tmp_path):
    writing = pytest.importorskip("array_record.python.array_record_module")
    reading = pytest.importorskip("array_record.python.array_record_data_source")
    paths = [str(tmp_path / f"{n}.array_record") for n in range(2)]
    for n, path in enumerate(paths):
        writer = writing.ArrayRecordWriter(path, "group_size:1")
        for number in range(300 * n, 300 * n + 300):
            writer.write(example(n=number, x=[7] * (number % 3)))
        writer.close()
    source = tg.read(reading.ArrayRecordDataSource(paths))
    assert source.schema == tg.Schema({"n": INT, "x": tg.Feature("int64", (None,))})
    dataset = tg.Pipeline(tg.Pad("x")).compile(source.schema).dataset(source, batch_size=64, shuffle=True)
    found = column(dataset, "n")
    assert len(dataset) == 10 and sorted(found) == list(range(600)) != found
    assert "ArrayRecordDataSource(paths)" in refusal(lambda: tg.read(paths))


def test_the_values_of_a_dict():
    def item(n):
        return {
            "array": np.full((2, 3), n, np.float32),
            "picture": Image.new("RGB", (2, 1), (n, 0, 0)),
            "tensor": tf.constant(n, tf.int32),
            "ids": np.arange(n % 3),
            "list": [n, n],
            "nested": {"word": str(n)},
            "late": None if n < 40 else n / 2,
        }

    source = tg.read(Items(map(item, range(50))))
    assert source.schema == tg.Schema(
        {
            "array": tg.Feature("float32", (2, 3)),
            "picture": tg.Feature("uint8", (1, 2, 3)),
            "tensor": tg.Feature("int32"),
            "ids": tg.Feature("int64", (None,)),
            "list": tg.Feature("int64", (None,)),
            "nested.word": tg.Feature("string"),
            "late": tg.Feature("float64", optional=True),
        }
    )
    assert source.head(50)[41] == {
        "array": [[41] * 3] * 2,
        "picture": [[[41, 0, 0]] * 2],
        "tensor": 41,
        "ids": [0, 1],
        "list": [41, 41],
        "nested.word": "41",
        "late": 20.5,
    }


class Flawed(Items):
    def __getitem__(self, index):
        if index == 70:
            raise KeyError("lost")
        return super().__getitem__(index)

    def __getitems__(self, indexes):
        return [self[each] for each in indexes]


@pytest.mark.parametrize("shuffle", [0, True])
@pytest.mark.parametrize("form", [lambda x: {"x": x}, lambda x: example(x=x)], ids=["dicts", "examples"])
def test_an_item_that_raises_or_does_not_fit_is_a_bad_record(form, shuffle):
    items = [form(n) for n in range(100)]
    message = refusal(lambda: read_all(tg.read(Flawed(items), sample=9), shuffle=shuffle))
    assert "The Flawed, item 70: it raises KeyError" in message
    items[30], items[50] = form(b"text"), (1, 2)
    source = tg.read(Flawed(items), sample=9, on_error="skip")
    assert sorted(read_all(source, shuffle=shuffle)["x"]) == [n for n in range(100) if n not in (30, 50, 70)]
    assert source.skipped == 3


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([(1, 2)], "item 0 gives a tuple or list. Let `__getitem__` give a dict"),
        ([], "has no items"),
        ([7], "gives a int"),
    ],
)
def test_what_is_no_source(items, message):
    assert message in refusal(lambda: tg.read(Items(items)))


def test_no_cache_outlives_a_change_of_the_items(tmp_path):
    items = Items(rows(1, 2))
    source = tg.read(items)
    assert read_all(source, cache=True)["x"] == [1, 2]
    items.items = rows(3, 4)
    with pytest.warns(UserWarning, match="serves this dataset only"):
        assert read_all(source, cache=tmp_path)["x"] == [3, 4]
    items.items = rows(5)
    assert "Call tg.read again" in refusal(lambda: list(compiled(x=INT).dataset(source, batch_size=2)))


def test_an_object_that_uses_one_buffer_for_every_item():
    class Reusing:
        def __init__(self):
            self.item = {"x": np.zeros(2), "y": [0]}

        def __len__(self):
            return 3

        def __getitem__(self, index):
            self.item["x"][:] = self.item["y"][0] = index
            return self.item

    assert tg.read(Reusing()).head() == [{"x": [n, n], "y": [n]} for n in range(3)]
