"""Seeded random pipelines, each with the answer that plain Python and NumPy give.

A new step needs one entry in `REFERENCES`, in steps.py.
"""

import pytest

pytest.register_assert_rewrite("tests.reference.answers")
