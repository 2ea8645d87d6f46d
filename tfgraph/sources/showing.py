"""A source as HTML: its schema and first rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

from tfgraph import markup
from tfgraph.errors import Error
from tfgraph.grids import Grid, brief_value, counted
from tfgraph.schema import Feature, Schema
from tfgraph.sources.values import with_text

# Each feature that is read takes time to trace, so only those above the fold are.
_MOST_FEATURES, _ROWS = 40, 3
_CELL_WIDTH = 80


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        return f"<{counted(len(value), 'byte')}>"
    text = brief_value(value, _CELL_WIDTH)
    return f"{text} ({counted(len(value), 'item')})" if isinstance(value, list) and text[-1] != "]" else text


def source_html(
    files: Sequence[str],
    schema: Schema,
    unreadable: Mapping[str, str],
    as_dicts: Callable[[Mapping[str, Feature], int], Iterator[dict[str, object]]],
) -> str:
    """A fault is shown and not raised, since a notebook shows a source without being asked to read it."""
    keys = [key for key in schema if key not in unreadable]
    shown, rest = keys[:_MOST_FEATURES], keys[_MOST_FEATURES:]
    first, problems = [], list(unreadable.values())
    try:
        for record in islice(as_dicts({key: schema[key] for key in shown}, _ROWS), _ROWS):
            first.append(record)
    except (Error, OSError) as error:
        problems.insert(0, str(error))
    first = with_text(first)
    columns = ["Feature", "Type", *(f"Record {number}" for number in range(len(first)))]
    parts = [
        markup.table(
            Grid(columns, [(key, schema[key], *(_cell(each[key]) for each in first)) for key in shown])
        )
    ]
    if problems:
        parts.append(
            markup.folded_table(Grid(["Cannot be read"], [[each] for each in problems]), _ROWS, "faults")
        )
    if rest:
        types = markup.table(Grid(columns[:2], [(key, schema[key]) for key in rest]))
        parts.append(markup.folded(f"More features ({len(rest):,})", types))
    title = f"Source of {counted(len(schema), 'feature')}" + (
        f" in {counted(len(files), 'file')}" if files else ""
    )
    more = f" and {len(files) - 1:,} more" if files[1:] else ""
    return markup.fragment(title, markup.note(files[0], more) if files else "", *parts)
