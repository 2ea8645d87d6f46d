"""The detection recipe learns from moved boxes, and its export finds a box from a file's bytes."""

import re

from tests.support import run_example


def test_a_box_is_found_in_a_served_photo(tmp_path, capsys):
    run_example("detect_objects", tmp_path)
    shown = capsys.readouterr().out
    assert float(re.search(r"Cell accuracy (\S+)", shown)[1]) > 0.98
    assert "Served category 18 at [48, 32, 96, 64]" in shown
