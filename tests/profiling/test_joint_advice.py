"""Advice for features that are padded together gives what it promises."""

import json
from functools import cache

import numpy as np
import pytest

import tfgraph as tg
from tests.support import ROOT, SHARED, needs_shared
from tfgraph.cli.main import main
from tfgraph.profiling import joint


def pairs(count=1500):
    rng = np.random.default_rng(0)
    long = rng.lognormal(3.5, 0.7, count)
    short = long / 4 * rng.lognormal(0, 0.6, count)
    return {"b": [[1] * int(n) for n in long], "a": [[2] * int(n) for n in short]}


@cache
def pair_source():
    return tg.read(pairs())


def pasted(source, advice, keys):
    """The shares of whole records and of padding that the steps really give."""
    steps = eval(f"[{advice.steps}]")
    prep = tg.Pipeline(tg.Select(*keys), *steps).compile(source.schema)
    masks = [batch[f"{key}_mask"].numpy() for batch in prep.dataset(source, batch_size=512) for key in keys]
    cuts = {each.keys: each.max_length for each in steps[:-1]}
    whole = [all(len(record[key]) <= most for key, most in cuts.items()) for record in records_of(source)]
    return np.mean(whole), 1 - sum(each.sum() for each in masks) / sum(each.size for each in masks)


@cache
def records_of(source):
    return source.head(10**6)


def test_joint_advice_is_true():
    advice = tg.profile(pair_source(), together=["b", "a"]).advice(buckets=3)
    assert list(advice) == ["b,a"]
    assert [each.goal for each in advice["b,a"]] == ["keep 95%", "keep 99%", "keep 100%", "3 buckets", "pack"]
    assert [round(each.whole, 2) for each in advice["b,a"][:4]] == [0.95, 0.99, 1, 1]
    for each in advice["b,a"][1], *advice["b,a"][3:]:
        assert pasted(pair_source(), each, "ba") == pytest.approx((each.whole, each.padding), abs=1e-9)


@needs_shared
def test_wmt_s_joint_advice_is_true_where_one_feature_s_is_not():
    source, keys = tg.read(list((SHARED / "data/wmt").iterdir())), ["inputs", "targets"]
    found = tg.profile(source, together=keys)
    *_, buckets, pack = found.advice()["inputs,targets"]
    for each in buckets, pack:
        assert pasted(source, each, keys) == pytest.approx((each.whole, each.padding), abs=1e-9)
    assert found.advice(together=[])["inputs"][3].padding + 0.02 < buckets.padding < 0.45


def test_counts_stay_bounded_and_the_advice_true(monkeypatch):
    monkeypatch.setattr(joint, "MOST_CELLS", 200)
    monkeypatch.setattr(joint, "SAMPLED", 1024)
    found = tg.profile(pair_source(), together=[("a", "b")])
    assert len(found.joint[0].cells) <= 200 and len(found.joint[0].sample) == 1024
    fixed, *_, pack = found.advice()["a,b"]
    assert pasted(pair_source(), fixed, "ab") == pytest.approx((fixed.whole, fixed.padding), abs=1e-9)
    whole, padding = pasted(pair_source(), pack, "ab")
    assert fixed.whole >= 0.95 and whole == pack.whole and padding == pytest.approx(pack.padding, abs=0.02)


@pytest.mark.parametrize("features", [2, 30])
def test_counts_do_not_depend_on_the_blocks(features, monkeypatch):
    monkeypatch.setattr(joint, "MOST_CELLS", 50)
    monkeypatch.setattr(joint, "SAMPLED", 50)
    lengths, found = np.random.default_rng(0).lognormal(3, 2, (features, 600)).astype(np.int64), []
    for blocks in 1, 7:
        collector = joint.JointCollector(tuple(map(str, range(features))))
        for block in np.array_split(lengths, blocks, axis=1):
            collector.add(list(block))
        found.append(collector.joint.to_dict())
    assert found[0] == found[1] and len(found[0]["cells"]) <= 50 and sum(found[0]["counts"]) == 600


def test_a_saved_profile_keeps_its_groups(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = [json.dumps({"a": [1] * (n % 7), "b": [1] * (n % 5), "c": [1] * (n % 3)}) for n in range(60)]
    (tmp_path / "data.jsonl").write_text("\n".join(lines))

    def run(line, status=0):
        assert main(["profile", *line.split()]) == status
        return "".join(capsys.readouterr())

    fresh = json.loads(run("data.jsonl --together a,b --together b,c --out saved --json"))["advice"]
    assert list(fresh) == ["a,b", "b,c"] and json.loads(run("saved --json"))["advice"] == fresh
    shown = run("saved --together b,a")
    assert "tg.Pad(['b', 'a'], tg.FixedLength([4, 6]))," in shown and "Advice for c" in shown
    assert "Profile the data again" in run("saved --together a,c --out other", 2)
    assert not (tmp_path / "other").exists()
    (tmp_path / "saved").write_text((tmp_path / "saved").read_text().replace('["a", "b"]', '["a", "z"]'))
    assert "not a whole tfgraph profile" in run("saved", 2)


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_profile_says_how_to_get_joint_advice(version):
    found = tg.Profile.load(ROOT / f"saved_models/profile-v{version}.json")
    with pytest.raises(tg.SchemaError, match="again.*--together"):
        found.advice(together=list(found.features)[:2])


@pytest.mark.parametrize(
    ("together", "message"),
    [
        ("a,b", "two or more"),
        (["a"], "two or more"),
        (["a", "a"], "different"),
        (3, "not `3`"),
        (["a", "bb"], "mean `b`"),
    ],
)
def test_bad_groups(together, message):
    with pytest.raises(tg.SchemaError, match=message):
        tg.profile(pair_source(), together=together)


def test_text_that_is_not_split_gets_a_warning():
    with pytest.warns(UserWarning, match="`text` is one string.*--pipeline"):
        tg.profile({"text": ["a b", "c"], "ids": [[], []]}, together=["text", "ids"]).advice()
