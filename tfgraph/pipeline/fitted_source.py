"""Tells the source that the steps were fitted on from others, for a step that treats its records differently."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from tfgraph.accumulators.base import Arrays
from tfgraph.compiler.step import Step
from tfgraph.errors import Error, SchemaError
from tfgraph.limits import Limits
from tfgraph.pipeline.fitting import Reading, learnt
from tfgraph.sources.source import Source

# No key starts like this name, under which such a step keeps what it knows of its source.
_SOURCE = "\0source"


def _fingerprint(source: Source) -> np.ndarray:
    """Empty if it has none."""
    text = source.fingerprint()
    return np.frombuffer(
        hashlib.sha256(text.encode(errors="surrogatepass")).digest() if text else b"", np.uint8
    )


def check_records_apart(steps: Sequence[Step], source: Source) -> None:
    """Folds keep a record's label out of its own value only if no other record holds that label too."""
    for name in (type(steps[number]).__name__ for number in needing_it(steps)):
        if source.has_futures:
            raise SchemaError(
                f"{name}: these windows have a horizon, so the labels of a window's neighbours are its own future, "
                "which would enter its value. Give the key a Vocabulary, or scale the series with Standardize(by=)."
            )
        if source.has_copies():
            raise SchemaError(
                f"{name}: this source holds the same records more than once, so a record's label would enter its "
                "own value through its copies. To repeat records, give each source once, with mix(weights=)."
            )


def marked(steps: Sequence[Step], reading: Reading) -> tuple[Step, ...]:
    """The same steps, of which those that need it know their source."""
    if not (own := needing_it(steps)):
        return tuple(steps)
    known = {"fingerprint": _fingerprint(reading.source), "records": np.array(reading.records or 0)}
    return tuple(
        each.with_state({**each.state, _SOURCE: known}) if n in own else each for n, each in enumerate(steps)
    )


def needing_it(steps: Sequence[Step]) -> list[int]:
    return [number for number, each in enumerate(steps) if each.on_fitted_source() is not each]


def _are_alike(first: Mapping[str, Arrays], second: Mapping[str, Arrays]) -> bool:
    pairs = ((each, second[key][name]) for key, own in first.items() for name, each in own.items())
    return all(
        a.shape == b.shape
        and (
            np.allclose(a, b, 1e-9, 1e-9 * np.abs(b).max(initial=0))
            if a.dtype.kind == "f"
            else (a == b).all()
        )
        for a, b in pairs
    )


def is_fitted_source(steps: Sequence[Step], limits: Limits, source: Source) -> bool:
    """A copy of the files has another fingerprint. It is known by the step learning the same from it again."""
    step = steps[position := needing_it(steps)[0]]
    if (known := step.state.get(_SOURCE)) is None:
        return False
    if known["fingerprint"].size and np.array_equal(known["fingerprint"], _fingerprint(source)):
        return True
    again = [each.with_state({}) if number == position else each for number, each in enumerate(steps)]
    reading = Reading(source.with_own_faults(), int(known["records"]) or None)
    try:
        return _are_alike(learnt(again, limits, reading)[position].state, step.state)
    except Error as error:
        # Data without the label is another source. A store that fails says nothing.
        if isinstance(error, ValueError):
            return False
        raise
