"""`Schema.save` and `Schema.load`."""

import pytest

import tfgraph as tg

SCHEMA = tg.Schema(
    {'a"\n': tg.Feature("bool", (2, None), True), "steps": tg.Feature("uint8", (None,), unit="D")}, ["steps"]
)


@pytest.mark.parametrize("schema", [SCHEMA, tg.Schema({})])
def test_it_comes_back_the_same(tmp_path, schema):
    schema.save(tmp_path / "a")
    loaded = tg.Schema.load(tmp_path / "a")
    assert loaded == schema and list(loaded) == list(schema)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("}}\n", "", "is not a whole tfgraph schema"),
        (
            '"version": 2',
            '"version": 3',
            "version `3`, but this release reads tfgraph-schema up to version 2. Upgrade",
        ),
        ("tfgraph-schema", "tfgraph-profile", "Give a file from Schema.save"),
        ("uint8", "byte8", "in `steps`, 'byte8' is not a dtype"),
        ('"D"', '"days"', "in `steps`, Feature: unit must be one of"),
        ("[null]", "[-1]", "in `steps`, A size in a shape"),
        ("true", '"no"', "true or false"),
        ('"optional": false', '"optinal": true', "a feature has no `optinal`"),
        ('"features"', '"feature"', "it lacks 'features'"),
        ("[null]", "[" * 10**5, "is not a whole tfgraph schema"),
    ],
    ids=range(10),
)
def test_a_cut_changed_or_newer_file_is_a_short_error(tmp_path, old, new, message):
    SCHEMA.save(path := tmp_path / "a")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(tg.DataError, match=message) as caught:
        tg.Schema.load(path)
    assert len(str(caught.value)) < 500
