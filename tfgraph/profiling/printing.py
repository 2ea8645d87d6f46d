"""A profile as lines of text that fit a width."""

import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len

from tfgraph.errors import printable
from tfgraph.grids import Bars, Grid, draws_blocks, sparkline
from tfgraph.profiling import overview, tables
from tfgraph.profiling.advice import Advice
from tfgraph.profiling.overview import Row
from tfgraph.profiling.tables import Features

_BINS = 10
_PIPED_WIDTH, _LEAST_WIDTH = 160, 60
_GAP = "  "
_BREAKS = ", ", " to ", " ", "_", "/"
# Keys and ranges wrap at this width, if that makes room. It holds two dates.
_WRAPPED = 24
# With less room for the commonest values, they go on a line of their own. With more, the mean is shown.
_LEAST_COMMONEST, _AMPLE_COMMONEST = 17, 36
# Text is cut to a width between these.
_SHORTEST_VALUE, _LONGEST_VALUE = 10, 40


class Line(NamedTuple):
    text: str
    style: str = ""


def lines(
    records: int, shown: Features, rest: Features, advice: Mapping[str, Sequence[Advice]]
) -> Iterator[Line]:
    """For the width of the terminal, or that in COLUMNS. Only the steps of the advice may be longer."""
    columns = shutil.get_terminal_size((_PIPED_WIDTH, 0)).columns
    width = max(columns, _LEAST_WIDTH)
    yield Line(tables.title(records, len(shown) + len(rest)), "bold")
    yield from map(Line, textwrap.wrap(tables.choice_note(len(shown)) if rest else "", width))
    if shown:
        yield Line("")
        yield from _overview([overview.row(*each, records, _BINS) for each in shown.items()], width)
    if legend := overview.legend(shown):
        yield from (Line(each, "dim") for each in ["", *textwrap.wrap(" ".join(legend), width)])
    if (lengths := tables.lengths(shown, _BINS)).rows:
        yield Line("\nLengths", "bold")
        widths = _widths(lengths)
        widths[0] = min(widths[0], max(width - _total(widths[1:]), len("Feature")))
        yield from _table(lengths, widths)
    for key, choices in advice.items():
        yield Line(f"\nAdvice for {printable(key)}", "bold")
        for each in choices:
            yield Line(
                f"  # {each.goal}: {each.whole:.1%} of records whole, {each.padding:.1%} padding", "dim"
            )
            yield Line(f"  {printable(each.steps)},")


def _overview(rows: Sequence[Row], width: int) -> Iterator[Line]:
    """One line for each feature, or where that cannot fit, two."""
    for has_mean, most, least in (
        (True, 2 * _WRAPPED, _AMPLE_COMMONEST),
        (True, _WRAPPED, _AMPLE_COMMONEST),
        (False, _WRAPPED, _LEAST_COMMONEST),
    ):
        titles = [
            "Feature",
            "Type",
            ">Present",
            "Range",
            ">Median",
            *[">Mean"] * has_mean,
            "Histogram",
            ">Distinct",
        ]
        cells = [
            (
                row.key,
                row.type,
                row.present,
                _range(row),
                row.median,
                *[row.mean] * has_mean,
                row.histogram,
                row.distinct,
            )
            for row in rows
        ]
        widths = _widths(Grid(titles, cells))
        widths[0], widths[3] = min(widths[0], most + 2), min(widths[3], most)
        if (room := width - _total(widths)) >= least:
            whole = [(*each, _commonest(row, room)) for each, row in zip(cells, rows, strict=True)]
            grid = Grid([*titles, "Commonest"], whole)
            return _table(grid, [*widths, min(_widths(grid)[-1], room)])
    return _in_two_lines(rows, width)


def _in_two_lines(rows: Sequence[Row], width: int) -> Iterator[Line]:
    titles = ["Feature", "Type", ">Present", "Histogram", "Range"]
    grid = Grid(titles, [(row.key, row.type, row.present, row.histogram, _range(row)) for row in rows])
    widths = _widths(grid)
    room = width - _total(widths[1:-1]) - len(_GAP)
    widths[0] = min(widths[0], max(room - min(widths[-1], _WRAPPED), room // 3, len("Feature")))
    widths[-1] = max(room - widths[0], len("Range"))
    yield from _head(titles, widths)
    # Under the type, if that leaves room for the values.
    indent = widths[0] + len(_GAP) if width - widths[0] >= _LEAST_WIDTH else len(_GAP)
    for row, cells in zip(rows, grid.rows, strict=True):
        yield from map(Line, _row(titles, cells, widths))
        facts = ", ".join(
            filter(None, [row.median and f"median {row.median}", row.distinct and f"{row.distinct} distinct"])
        )
        if facts:
            text = ": ".join(filter(None, [facts, _commonest(row, width - indent - len(facts) - 2)]))
            yield from (Line(" " * indent + each, "dim") for each in _wrapped(text, width - indent))


def _range(row: Row) -> str:
    return ", ".join(filter(None, [row.range, row.non_finite]))


def _commonest(row: Row, room: int) -> str:
    """As many as fit, and the first in any case. Text may be cut, but never a number or a time."""
    if not row.commonest:
        start = f"{row.remark}, e.g. " if row.remark else ""
        text = start + _cut(row.example, room - len(start))
        return text if row.example and cell_len(text) <= room else row.remark
    text = ""
    for value, share in row.commonest:
        start, end = text and f"{text}, ", f" ({share})"
        shown = _cut(value, room - cell_len(start + end)) if row.type.startswith("string") else value
        if text and cell_len(start + shown + end) > room:
            break
        text = start + shown + end
    return text


def _cut(text: str, room: int) -> str:
    width = min(max(room, _SHORTEST_VALUE), _LONGEST_VALUE)
    return text if cell_len(text) <= width else _start(text, width - 3) + "..."


def _start(text: str, width: int) -> str:
    """As much as fits. A character may be two cells wide."""
    start = text[:width]
    while cell_len(start) > width:
        start = start[:-1]
    return start


def _text(cell: object) -> str:
    return sparkline(cell, draws_blocks(sys.stdout)) if isinstance(cell, Bars) else printable(str(cell))


def _widths(grid: Grid) -> list[int]:
    return [
        max([len(title.lstrip(">")), *(cell_len(_text(row[number])) for row in grid.rows)])
        for number, title in enumerate(grid.columns)
    ]


def _total(widths: Sequence[int]) -> int:
    """With a gap after each."""
    return sum(widths) + len(_GAP) * len(widths)


def _wrapped(text: str, width: int) -> Iterator[str]:
    """It breaks at the best of `_BREAKS` that it can."""
    while cell_len(text) > width:
        fits = _start(text, width)
        # A space at the break needs no room.
        start = fits + " " * text.startswith(" ", len(fits))
        end = next((start.rindex(each) + len(each) for each in _BREAKS if each in start[1:]), len(fits))
        yield text[:end].rstrip()
        text = text[end:]
    yield text


def _row(titles: Sequence[str], cells: Sequence[object], widths: Sequence[int]) -> Iterator[str]:
    wrapped = (_wrapped(_text(cell), width) for cell, width in zip(cells, widths, strict=True))
    for parts in zip_longest(*wrapped, fillvalue=""):
        padded = []
        for title, part, width in zip(titles, parts, widths, strict=True):
            space = " " * (width - cell_len(part))
            padded.append(space + part if title[:1] == ">" else part + space)
        yield _GAP.join(padded).rstrip()


def _head(titles: Sequence[str], widths: Sequence[int]) -> Iterator[Line]:
    yield from (Line(each, "bold") for each in _row(titles, [title.lstrip(">") for title in titles], widths))
    yield Line(("─" if draws_blocks(sys.stdout) else "-") * (_total(widths) - len(_GAP)))


def _table(grid: Grid, widths: Sequence[int]) -> Iterator[Line]:
    yield from _head(grid.columns, widths)
    for cells in grid.rows:
        yield from map(Line, _row(grid.columns, cells, widths))
