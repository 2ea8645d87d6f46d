"""Steps that release 0.2 saved give what they gave, although today's rules would refuse or change them."""

import base64
import json

import numpy as np
import pytest

import tfgraph as tg
from tests.support import ROOT, needs_text, plain

FIXTURES = ROOT / "saved_models" / "revision-1"
NAMES = [
    pytest.param(path.stem, marks=needs_text if path.stem.startswith("tokens-") else ())
    for path in sorted(FIXTURES.glob("*.tfgraph"))
]

pytestmark = pytest.mark.filterwarnings("ignore:.*as it did when it was saved")


def recorded(name):
    def unpacked(value):
        return base64.b64decode(value["base64"]) if value.keys() == {"base64"} else value

    return json.loads((FIXTURES / f"{name}.json").read_text(), object_hook=unpacked)


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = [found[key] for key in expected], list(expected.values())
    if isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, float):
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    else:
        assert found == expected


@pytest.mark.parametrize("name", NAMES)
def test_it_gives_what_it_gave_and_still_does_when_saved_again(name, tmp_path):
    call, prep = recorded(name), tg.load(FIXTURES / f"{name}.tfgraph")
    prep.save(tmp_path / "again")
    for each in prep, tg.load(tmp_path / "again"):
        assert_same(plain(each.for_evaluation()(call["batch"])), call["outputs"])
