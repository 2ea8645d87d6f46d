"""The names of the positions that one feature takes in a vector."""

from collections.abc import Iterator

import numpy as np

from tfgraph.compiler.analyzers import ColumnNames, Facts
from tfgraph.schema import Feature, fixed_elements


def of_numbers(key: str, feature: Feature, facts: Facts | None) -> ColumnNames:
    if facts and facts.columns and feature.shape == (facts.columns.width,):
        return facts.columns

    def listed() -> Iterator[str]:
        return (f"{key}{list(index) if index else ''}" for index in np.ndindex(*feature.shape))  # type: ignore[arg-type]

    return ColumnNames(fixed_elements(feature.shape), listed)


def of_ids(key: str, facts: Facts) -> ColumnNames:
    width = facts.num_ids or 0

    def labels() -> Iterator[object]:
        if facts.vocabulary is None:
            yield from range(width)
            return
        yield from (f"<reserved {each}>" for each in range(facts.reserved))
        for each in facts.vocabulary.tolist():
            yield each.decode(errors="backslashreplace") if isinstance(each, bytes) else each
        yield from (f"<unknown {each}>" for each in range(width - facts.reserved - len(facts.vocabulary)))

    return ColumnNames(width, lambda: (f"{key}={each}" for each in labels()))
