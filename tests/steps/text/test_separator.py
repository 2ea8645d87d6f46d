import pytest

import tfgraph as tg
from tests.support import compiled, plain, refusal


def pieces(cells, **options):
    return plain(compiled(tg.Tokenize("x", **options), x=tg.Feature("string", optional=True))({"x": cells}))[
        "x"
    ]


@pytest.mark.parametrize("separator", ["|", ", ", "::", ".", "、"])
def test_cells_are_split_and_stripped(separator):
    cells = [each.replace("|", separator) for each in ("Film Noir| Sci-Fi |", "", "| |", "a||A")]
    assert pieces([*cells, None], separator=separator) == [
        [b"Film Noir", b"Sci-Fi"],
        [],
        [],
        [b"a", b"A"],
        [],
    ]


def test_the_case_goes_only_on_request():
    assert pieces(["ÉXB"], separator="X", lowercase=True) == [["é".encode(), b"b"]]


def test_mistakes(tmp_path):
    assert "some text" in refusal(lambda: tg.Tokenize("x", separator=""))
    assert "not both" in refusal(lambda: tg.Tokenize("x", tmp_path / "vocab.txt", separator="|"))
