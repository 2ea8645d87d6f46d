"""Map(python=)."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.pictures import IMAGE, noise
from tests.support import INT, INTS, column, compiled, plain, read_all, refusal

FLOAT = tg.Feature("float64")


def in_python(fn, **options):
    results = {
        name: options.pop(name) for name, each in list(options.items()) if isinstance(each, tg.Feature)
    }
    return tg.Map(fn, per_record=True, python=results, **options)


def test_a_record_comes_as_arrays_and_its_results_take_their_declared_types():
    seen = []

    def fn(record):
        seen.append(record)
        return {**record, "image": record["image"][::-1], "words": record["text"].decode().split(), "n": 2.0}

    images = [noise(2, 3, 3), noise(1, 4, 3)]
    step = in_python(fn, image=IMAGE, words=tg.Feature("string", (None,)), n=tg.Feature("int32"))
    prep = compiled(step, image=IMAGE, text=tg.Feature("string"), pair=tg.Feature("float32", (2,)), id=INT)
    given = {
        "image": [each.tolist() for each in images],
        "text": ["ñ b", ""],
        "pair": [[1, 2]] * 2,
        "id": [4, 5],
    }
    found = prep(given)
    assert plain(found["image"]) == [each[::-1].tolist() for each in images]
    assert plain(found["words"]) == [["ñ".encode(), b"b"], []]
    assert (found["n"].dtype, plain(found["n"]), plain(found["id"])) == (tf.int32, [2, 2], [4, 5])
    kinds = {name: (type(each), np.shape(each)) for name, each in seen[1].items()}
    assert kinds == {
        "image": (np.ndarray, (1, 4, 3)),
        "text": (bytes, ()),
        "pair": (np.ndarray, (2,)),
        "id": (np.int64, ()),
    }


def test_an_absent_value_is_none_both_ways():
    def halved(record):
        return {"half": None if record["age"] is None else record["age"] / 2}

    step = in_python(halved, half=tg.Feature("float32", optional=True))
    found = read_all(tg.read({"age": [20.0, None, 40.0]}), step, tg.Select("half"))
    assert found == {"half": [10, 0, 20], "half_mask": [True, False, True]}


def test_no_boxes_come_and_go_with_their_shape():
    boxes = tg.Feature("float32", (None, 4))
    step = in_python(lambda record: {"b": list(record["b"]), "shape": record["b"].shape}, b=boxes, shape=INTS)
    assert plain(compiled(step, b=boxes)({"b": [[], [[1, 2, 3, 4]]]})) == {
        "b": [[], [[1, 2, 3, 4]]],
        "shape": [[0, 4], [1, 4]],
    }


def test_draws_resume_and_depend_on_no_batch_cache_or_thread():
    shared = {}

    def draw(record, generator):
        shared["generator"] = generator
        time.sleep(1e-5)
        return {"draw": shared["generator"].random()}

    source = tg.read({"x": np.arange(600)})
    prep = tg.Pipeline(in_python(draw, draw=FLOAT, seeded=True)).compile(source.schema)

    def draws(**options):
        return column(prep.dataset(source, **{"batch_size": 10, "epochs": 2, "seed": 1} | options), "draw")

    whole = draws()
    assert len(set(whole)) == 1200
    assert draws(batch_size=7) == draws(cache=True) == whole != draws(seed=2)
    assert draws(start_batch=75) == whole[750:]


def test_changing_an_array_in_place_reaches_no_other_epoch_or_record():
    reused = np.zeros(1, np.int64)

    def fn(record):
        record["x"] += 1
        reused[:] = record["x"][0]
        return {"y": reused}

    source = tg.read({"x": [[1, 2], [3]]})
    found = read_all(source, in_python(fn, y=INTS), epochs=2, cache=True)
    assert found == {"x": [[1, 2], [3]] * 2, "y": [[2], [4]] * 2}


@pytest.mark.parametrize(
    ("returned", "words"),
    [
        ({"y": [1.5]}, "the value 1.5"),
        ({"y": [256]}, "the value 256"),
        ({"y": [np.nan]}, "the value nan"),
        ({"y": [[1]]}, "the shape (1, 1)"),
        ({"y": [[1], []]}, "lists of different lengths"),
        ({"y": ["1"]}, "something other than numbers"),
        ({"y": None}, "optional=True"),
        ({}, "returned no `y`"),
        ({"y": [1], "x": 0}, "returned `x`, which python= does not declare"),
        ([1], "returned a list"),
    ],
)
def test_a_result_that_does_not_fit_is_never_cast_in_silence(returned, words):
    prep = compiled(in_python(lambda _: returned, y=tg.Feature("uint8", (None,))), x=INT)
    assert words in refusal(lambda: prep({"x": [1]}))


def test_a_failure_names_the_record_and_the_line_and_can_be_skipped():
    step, data = in_python(lambda record: {"y": 6 // int(record["x"])}, y=INT), {"x": [1, 0, 3]}
    message = refusal(lambda: read_all(tg.read(data), step))
    assert all(each in message for each in ("1: ", "of test_python_maps.py", "ZeroDivisionError"))
    assert read_all(tg.read(data, on_error="skip"), step)["y"] == [6, 2]


def test_only_one_that_training_alone_needs_can_be_exported_or_saved(tmp_path):
    def prep(training_only):
        return compiled(
            in_python(lambda record: {"x": -record["x"]}, x=INT, training_only=training_only), x=INT
        )

    assert "pass training_only=True" in refusal(lambda: prep(False).export(tmp_path / "refused"))
    assert "save prep.for_evaluation()" in refusal(lambda: prep(True).save(tmp_path / "refused"))
    prep(True).for_evaluation().save(tmp_path / "saved")
    assert plain(tg.load(tmp_path / "saved")({"x": [3]})) == {"x": [3]}
    prep(True).export(tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served")).signatures["serve_tensors"]
    assert plain(served(x=tf.constant([3], tf.int64))) == {"x": [3]}


def test_later_steps_learn_from_its_results_also_on_an_executor(tmp_path):
    (path := tmp_path / "a.csv").write_text("x\n1\n2\n3\n")
    steps = tg.Pipeline(in_python(lambda record: {"y": record["x"] * 10}, y=FLOAT), tg.Standardize("y"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for executor in None, pool:
            assert steps.fit(tg.read(path), executor=executor).statistics("y")["mean"] == 20


def test_it_says_how_to_declare_it():
    assert "per_record=True" in refusal(lambda: tg.Map(dict, python={"y": INT}))
    assert "tg.Feature(" in refusal(lambda: tg.Map(dict, per_record=True, python=True))


def test_a_function_must_take_a_generator_just_if_it_is_seeded():
    assert "pass seeded=True" in refusal(lambda: in_python(lambda record, generator: record, x=INT))
    assert "leave seeded out" in refusal(lambda: in_python(lambda record: record, x=INT, seeded=True))
    for fn in dict, lambda record, scale=2: record, lambda *given: given[0]:
        assert plain(compiled(in_python(fn, x=INT), x=INT)({"x": [3]})) == {"x": [3]}


def test_numpy_code_is_told_to_declare_its_results():
    step = tg.Map(lambda record: {"x": np.sort(record["x"])}, per_record=True)
    assert "declare its results in python=" in refusal(lambda: compiled(step, x=INTS))
