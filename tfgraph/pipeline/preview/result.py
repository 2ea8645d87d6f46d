"""A preview as text and as HTML."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfgraph import markup
from tfgraph.errors import printable, quote_all
from tfgraph.grids import Grid, shortened
from tfgraph.markup import Html, tag
from tfgraph.pipeline.preview.cells import Cell
from tfgraph.pipeline.preview.pictures import picture
from tfgraph.pipeline.preview.sections import Section

_MOST_FEATURES, _TITLE_WIDTH, _NAME_WIDTH, _LABEL_WIDTH = 20, 200, 80, 32
_UNCHANGED = "unchanged"


@dataclass(frozen=True, repr=False)
class Preview:
    """A few records after each step. It prints as text, and a notebook shows it as HTML.

    Args:
        sections: The records as they were read, and then each step.
    """

    sections: Sequence[Section]

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(map(printable, _lines(each))) for each in self.sections)

    def _repr_html_(self) -> str:
        return markup.fragment("Preview", *(part for each in self.sections for part in _html(each)))


def _lines(section: Section) -> Iterator[str]:
    yield shortened(section.title, _TITLE_WIDTH)
    yield from (f"  {note}" for note in section.notes)
    yield from (f"  Fails on {label}: {message}" for label, message in section.failures.items())
    width = min(max(map(len, section.rows), default=0), _LABEL_WIDTH)
    for entry in section.entries[:_MOST_FEATURES]:
        yield f"  {shortened(entry.name, _NAME_WIDTH)}: {entry.type}{entry.effect and f'  ({entry.effect})'}"
        for label, cell in zip(section.rows, entry.cells, strict=True):
            yield f"    {label:{width}}  {''.join(each.text for each in cell.pieces()) if cell else _UNCHANGED}"
    if rest := section.entries[_MOST_FEATURES:]:
        yield f"  Not shown: {quote_all(entry.name for entry in rest)}."


def _cell(cell: Cell | None) -> Html:
    if cell is None:
        return tag("div", _UNCHANGED, style="value dim")
    pieces = [tag("span", text, style="pad") if is_padding else text for text, is_padding in cell.pieces()]
    if shown := picture(cell):
        return tag("div", shown, markup.folded(cell.summary, *pieces), style="value")
    return tag("div", *pieces, style="value")


def _html(section: Section) -> Iterator[Html]:
    yield tag("h4", shortened(section.title, _TITLE_WIDTH))
    yield from map(markup.note, section.notes)
    for label, message in section.failures.items():
        yield tag("p", tag("span", "Fails", style="alarm"), f" on {label}: {message}")
    rows = [
        (
            tag(
                "div",
                shortened(name, _NAME_WIDTH),
                tag("small", kind, style="dim"),
                tag("small", effect, style="dim"),
            ),
            *map(_cell, cells),
        )
        for name, kind, effect, cells in section.entries
    ]
    if rows:
        grid = Grid(["Feature", *(label.capitalize() for label in section.rows)], rows)
        yield tag("div", markup.folded_table(grid, _MOST_FEATURES, "features"), style="records")
