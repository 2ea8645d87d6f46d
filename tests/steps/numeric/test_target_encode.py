import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

import tfgraph as tg
from tests.support import column, plain, records_of, refusal

ROWS = 300
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"n": range(ROWS), "shop": RNG.choice(list("abcdefg"), ROWS), "y": RNG.normal(5, 2, ROWS)}
)


def fitted(frame, *before, after=(), **options):
    source = frame if isinstance(frame, tg.Source) else tg.read(frame)
    return tg.Pipeline(*before, tg.TargetEncode("shop", "y", **options), *after).fit(source), source


def by_record(prep, source, **options):
    batches = prep.dataset(source, batch_size=64, repeatable=True, seed=1, **options)
    return np.array(column(batches, "shop"))[np.argsort(column(batches, "n"))]


def encoded(frame, keys, smoothing=20):
    groups, overall = frame.groupby("shop")["y"], frame["y"].mean()
    return keys.map((groups.sum() + smoothing * overall) / (groups.count() + smoothing)).fillna(overall)


@pytest.mark.parametrize("smoothing", [0, 0.5, 20])
def test_evaluation_uses_all_the_folds_and_needs_no_label(smoothing):
    frame = FRAME.assign(shop=FRAME["shop"].where(FRAME["n"] % 9 > 0), y=FRAME["y"].where(FRAME["n"] % 7 > 0))
    prep, source = fitted(frame, after=[tg.Select("n", "shop")], smoothing=smoothing)
    wanted = encoded(frame, frame["shop"], smoothing).where(frame["shop"].notna(), 0)
    np.testing.assert_allclose(by_record(prep, source, training=False), wanted, rtol=1e-6)
    found = plain(prep({"n": [0, 1], "shop": ["new", None]}))
    assert found["shop"] == pytest.approx([frame["y"].mean(), 0]) and found["shop_mask"] == [True, False]


def test_training_gives_each_record_the_other_folds():
    # With a key for each record, a value is its fold's overall mean, and so tells the fold.
    folds = np.unique(by_record(*fitted(FRAME.assign(shop=FRAME["n"]))), return_inverse=True)[1]
    assert len(np.bincount(folds)) == 5 and np.bincount(folds).min() > 40
    prep, source = fitted(FRAME)
    wanted = pd.concat(
        encoded(FRAME[folds != each], FRAME["shop"][folds == each]) for each in range(5)
    ).sort_index()
    for options in {}, {"shuffle": True}, {"shuffle": 50, "cache": True}:
        np.testing.assert_allclose(by_record(prep, source, **options), wanted, rtol=1e-6)
    deferred = prep.dataset(source, batch_size=64, device="defer").map(prep.device)
    np.testing.assert_allclose(column(deferred, "shop"), wanted, rtol=1e-6)


@pytest.mark.parametrize("shops", [FRAME["shop"], FRAME["n"]])
def test_no_label_enters_its_own_value(shops):
    frame = FRAME.assign(shop=shops)
    before, after = (
        by_record(*fitted(each)) for each in (frame, frame.assign(y=frame["y"].mask(frame["n"] == 7, 1e12)))
    )
    assert before[7] == after[7] and (before != after).any()


def test_later_steps_learn_from_what_training_gets():
    prep, source = fitted(FRAME.assign(shop=FRAME["n"]), after=[tg.Standardize("shop")], smoothing=0)
    found = by_record(prep, source)
    assert (found.mean(), found.std()) == pytest.approx((0, 1), abs=1e-4)


def test_the_fitted_source_is_known_after_saving_and_as_a_copy(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    train, valid = tg.read(tmp_path / "a.csv").split([0.8, 0.2])
    prep, _ = fitted(train, tg.Filter(tg.ByPredicate("y", lambda y: y < 8), training_only=True))
    wanted = by_record(prep, train).tolist()
    prep.save(tmp_path / "saved")
    copy = tg.read(shutil.copy(tmp_path / "a.csv", tmp_path / "b.csv")).split([0.8, 0.2])[0]
    assert by_record(tg.load(tmp_path / "saved"), train).tolist() == by_record(prep, copy).tolist() == wanted
    FRAME.assign(y=FRAME["y"][::-1].to_numpy()).to_csv(tmp_path / "c.csv", index=False)
    for other in valid, tg.read(tmp_path / "a.csv"), tg.read(tmp_path / "c.csv").split([0.8, 0.2])[0]:
        assert "fitted on other records" in refusal(lambda other=other: by_record(prep, other))
    assert (
        len(by_record(prep.for_evaluation(), valid))
        == len(by_record(prep, valid, training=False))
        == valid.count()
    )


def test_writing_and_previewing(tmp_path):
    prep, source = fitted(FRAME, after=[tg.Select("n", "shop")])
    prep = pickle.loads(pickle.dumps(prep))
    prep.write(source, tmp_path / "own")
    prep.write(tg.read(FRAME.drop(columns="y")), tmp_path / "other")
    own, other = (
        [each["shop"] for each in records_of(tg.read(tmp_path / name))] for name in ("own", "other")
    )
    assert (
        own == by_record(prep, source).tolist() != other == by_record(prep, source, training=False).tolist()
    )
    assert f"{own[0]:.3f}"[:4] in str(prep.preview(source, 1))


def test_lists_of_keys():
    source = tg.read({"n": [0, 1, 2], "shop": [["a", "b"], [], ["a"]], "y": [1, 2, 6]})
    prep, _ = fitted(source, smoothing=0, folds=100)
    assert column(prep.dataset(source, batch_size=3, training=False), "shop") == [[3.5, 1], [], [3.5]]
    assert column(prep.dataset(source, batch_size=3), "shop") == [[6, 4], [], [1]]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (lambda: [tg.TargetEncode("n", "shop")], "has no mean"),
        (lambda: [tg.Vocabulary("shop"), tg.TargetEncode("n", "shop")], "ids of several classes"),
        (lambda: [tg.TargetEncode(["shop", "n"], "n")], "is the label"),
        (lambda: [tg.TargetEncode("y", "n")], "strings or integers"),
        (lambda: [tg.TargetEncode("shop", "y", folds=1)], "folds must be"),
        (lambda: [tg.TargetEncode("shop", "y", smoothing=-1)], "0 or more"),
    ],
)
def test_mistakes(steps, words):
    assert words in refusal(lambda: tg.Pipeline(*steps()).fit(tg.read(FRAME)))


def test_too_many_keys():
    pipeline = tg.Pipeline(tg.TargetEncode("n", "y"))
    assert "distinct_values" in refusal(
        lambda: pipeline.fit(tg.read(FRAME), limits=tg.Limits(distinct_values=99))
    )


def test_a_source_in_which_others_hold_a_record_s_label_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "t,k,y\n" + "".join(f"{n},k{n // 5},{n % 7}\n" for n in range(40))
    )
    rows, pipeline = tg.read(path), tg.Pipeline(tg.TargetEncode("k", "y"))
    for copies in tg.mix([rows, rows]), tg.mix([tg.mix([rows]), tg.read(path)]), tg.read([path, path]):
        assert "mix(weights=)" in refusal(lambda: pipeline.fit(copies))  # noqa: B023
    assert "its own future" in refusal(lambda: pipeline.fit(rows.windows("y", 2, order="t", horizon=2)))
    sides = rows.split([0.5, 0.5])
    for apart in tg.mix(sides), tg.mix(sides, [3, 1]), rows.windows("y", 2, order="t", horizon=1):
        assert len(column(pipeline.fit(apart).dataset(apart, batch_size=8), "k")) >= 38
