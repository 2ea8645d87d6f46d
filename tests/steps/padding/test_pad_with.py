"""A step can say what its lists are padded with."""

from dataclasses import dataclass

import pytest

import tfgraph as tg
from tests.support import INTS, compiled, plain, read_all, refusal
from tfgraph.compiler.step import Step
from tfgraph.steps.selection.copy import CopyOp

ROWS = {"x": [[1, 2, 3], [4]]}


@dataclass(frozen=True, repr=False)
class Labels(Step):
    def plan(self, scope):
        scope["y"] = scope.derive(scope["x"], key="y", stored_key=None, pad_with=-100)
        scope.emit(CopyOp(), [scope["x"]], [scope["y"]])


def padded(*steps):
    return plain(compiled(Labels(), *steps, x=INTS)(ROWS))


@pytest.mark.parametrize(
    ("step", "key", "last"),
    [
        (tg.Truncate("y", 2), "y", [4, -100]),
        (tg.Chunk(["x", "y"], 2), "y", [4, -100]),
        (tg.Slice("y", "0:2", clamp=True), "y", [4, -100]),
        (tg.Shift("y", "z", by=-1), "z", [-100, -100, -100]),
        (tg.Shift("y", "z", fill=7), "z", [7, -100, -100]),
        (tg.Concat("z", ["y", 9]), "z", [4, 9, -100, -100]),
        (tg.Concat("z", ["y"], marks={"m": [1]}), "m", [1, 0, 0]),
        (tg.Cast("y", "int32"), "y", [4, -100, -100]),
        (tg.Rename({"y": "z"}), "z", [4, -100, -100]),
        (tg.Copy({"y": "z"}), "z", [4, -100, -100]),
        (tg.Map(lambda batch: {"y": batch["y"] + 1}), "y", [5, -100, -100]),
        (tg.Map(lambda batch: {"y": batch["y"] > 0}), "y", [True, False, False]),
    ],
    ids=repr,
)
def test_it_survives(step, key, last):
    assert padded(step, tg.Pad())[key][-1] == last


def test_it_ends_with_the_meaning_of_the_numbers():
    assert padded(tg.Hash("y", 10), tg.Pad())["y"][-1][1:] == [0, 0]


def test_a_pad_value_must_mean_the_labels():
    def last(*keys, **options):
        found = padded(tg.Pad(*keys, **options))
        return found["x"][1][-1], found["y"][1][-1]

    assert last(pad_value=2) == last(pad_value={"x": 2}) == (2, -100)
    assert last(pad_value={"y": -1}) == (0, -1)
    assert last("y", pad_value=-1) == (4, -1)


def test_a_type_that_cannot_hold_it_is_refused():
    assert "cannot hold the pad_value -100" in refusal(lambda: padded(tg.Cast("y", "uint8"), tg.Pad()))


@pytest.mark.parametrize(
    ("step", "rows"),
    [
        (tg.Pad(["x", "y"], tg.Buckets([4])), [[1, 2, 3, -100], [4, -100, -100, -100], [-100] * 4]),
        (tg.Pack(["x", "y"], 5), [[1, 2, 3, 4, -100], [-100] * 5, [-100] * 5]),
    ],
    ids=repr,
)
def test_empty_rows_and_the_cache(step, rows):
    assert read_all(tg.read(ROWS), Labels(), step, batch_size=3, remainder="pad", cache=True)["y"] == rows


def test_empty_rows_of_a_fixed_shape():
    source = tg.read({"x": [[1, 2]]}, schema={"x": tg.Feature("int64", (2,))})
    found = read_all(source, Labels(), batch_size=2, remainder="pad")
    assert (found["x"], found["y"]) == ([[1, 2], [0, 0]], [[1, 2], [-100, -100]])
