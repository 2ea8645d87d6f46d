"""Runs a call with an executor and without, and checks that both give the same."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import tfgraph as tg
from tests.support import outcome


def stored(written):
    paths = [Path(each) for each in written.files]
    found = [pq.read_table(each) if each.suffix == ".parquet" else each.read_bytes() for each in paths]
    notes = [each.read_bytes() for each in paths[0].parent.glob(".*")]
    return found, notes, written.records, getattr(written, "dropped", 0)


def alike(run, source, executor, near=lambda found: found):
    """`run` takes a source and options. Gives its result or its error's message, and the faults that it skipped."""
    results = []
    for options in {}, {"executor": executor}:
        own, counts = source.with_own_faults(), []
        found = outcome(
            lambda own=own, counts=counts, options=options: run(own, progress=counts.append, **options)
        )
        results.append((found, None if isinstance(found, str) else (own.faults.found, sum(counts))))
    (expected, account), (found, own_account) = results
    assert found == (expected if isinstance(expected, str) else near(expected))
    assert own_account == account
    return found, account and account[0]


def _in_new_folder(write):
    def run(source, **options):
        with tempfile.TemporaryDirectory() as folder:
            return stored(write(source, folder, **options))

    return run


def converts_alike(source, executor, **given):
    return alike(_in_new_folder(lambda *both, **more: tg.convert(*both, **given, **more)), source, executor)


def writes_alike(prep, source, executor, **given):
    return alike(_in_new_folder(lambda *both, **more: prep.write(*both, **given, **more)), source, executor)


def flat(tree, path=()):
    if isinstance(tree, np.ndarray):
        tree = tree.tolist()
    if not isinstance(tree, dict | list | tuple):
        return {path: tree}
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {way: leaf for key, each in items for way, leaf in flat(each, (*path, key)).items()}


def _near(found):
    return {
        key: pytest.approx(each, 1e-9, 1e-9) if type(each) is float else each for key, each in found.items()
    }


def fits_alike(pipeline, source, executor, **given):
    def run(source, **options):
        return flat([each.state for each in pipeline.fit(source, **given, **options)._steps])

    return alike(run, source, executor, _near)


def profiles_alike(source, executor, **given):
    return alike(
        lambda own, **more: flat(tg.profile(own, **given, **more).to_dict()), source, executor, _near
    )
