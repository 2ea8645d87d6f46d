"""HTML that needs no script and no network. Whatever is not `Html` is shown as text."""

import html
from collections.abc import Iterable
from dataclasses import dataclass

from tfgraph.errors import printable
from tfgraph.grids import Bars, Grid

# Text and lines take the colour of their surroundings, and so suit any theme. The doubled class outranks the
# rules that notebooks have for every table.
_STYLE = """
& {color:inherit; font:13px/1.45 system-ui,sans-serif; text-align:left}
& h3 {font-size:15px; font-weight:600; margin:0 0 4px; color:inherit}
& h4 {font-size:13px; font-weight:600; margin:16px 0 4px; color:inherit}
& p {margin:4px 0; overflow-wrap:anywhere}
& summary {cursor:pointer; display:list-item; margin:8px 0 4px; overflow-wrap:anywhere}
& code {font:12px ui-monospace,monospace; color:inherit; background:none; padding:0; white-space:pre-wrap}
& .tg-scroll {overflow-x:auto}
& table {border-collapse:collapse; border:0; table-layout:auto; width:auto; margin:0; color:inherit; font:inherit}
& table thead {border:0}
& table thead tr, & table tbody tr {background:none}
& table tbody tr:hover {background:#8882}
& th, & td {padding:3px 14px 3px 0; border:0; border-bottom:1px solid #8884; text-align:left;
 vertical-align:middle; background:none; max-width:none}
& th {font-weight:600; white-space:nowrap; border-bottom-color:#888}
& td {white-space:nowrap}
& td code {display:block; min-width:20em; max-width:64em; overflow-wrap:anywhere}
& td.tg-long {white-space:normal; overflow-wrap:anywhere; min-width:10em; max-width:44em}
& .tg-right {text-align:right; font-variant-numeric:tabular-nums}
& .tg-dim {opacity:.7}
& .tg-alarm {background:#c62f2f; color:#fff; border-radius:3px; padding:1px 6px; font-size:11px; font-weight:600}
& svg {display:block; max-width:none; width:120px; height:22px; overflow:visible}
& svg.tg-pair {width:168px; height:34px}
& path {vector-effect:non-scaling-stroke}
& small {display:block; font-size:10px}
& .tg-a {fill:#3d8bd9; fill-opacity:.65; background:#3d8bd9a6}
& .tg-b {fill:#e8790f; fill-opacity:.2; stroke:#e8790f; stroke-width:1.5; background:#e8790f33;
 box-shadow:inset 0 0 0 1.5px #e8790f}
& .tg-swatch {display:inline-block; width:10px; height:10px; margin-right:5px}
& .tg-key {font-weight:600; white-space:normal; overflow-wrap:anywhere; width:max-content; max-width:17em}
& .tg-range {white-space:normal; min-width:8em; max-width:22em}
& .tg-range span {display:inline-block; white-space:pre}
& .tg-range .tg-alarm {display:block; width:max-content; margin:1px 0}
& .tg-items {display:flex; flex-wrap:wrap; gap:2px 10px; min-width:12em}
& .tg-datum {background:#8882; border-radius:3px; padding:0 4px; white-space:pre; unicode-bidi:isolate;
 display:inline-block; vertical-align:bottom; max-width:15em; overflow:hidden; text-overflow:ellipsis}
& .tg-records th {white-space:normal}
& .tg-records td {vertical-align:top; white-space:normal; overflow-wrap:anywhere; width:26em}
& .tg-records td:first-child {width:13em; min-width:9em}
& .tg-value {font:12px/1.5 ui-monospace,monospace; white-space:pre-wrap; min-width:13em}
& .tg-value summary {margin:0}
& .tg-pad {background:repeating-linear-gradient(45deg,#8886 0 2px,#8881 2px 6px)}
& img {display:block; max-width:none; margin:3px 0; outline:1px solid #8886}
""".replace("&", "div.tfgraph.tfgraph")

_PAGE_STYLE = ":root {color-scheme:light dark} body {margin:24px}"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
# Only a cell with more characters than this wraps.
_SHORT = 28
_HEIGHT = 100


@dataclass(frozen=True)
class Html:
    """Markup that is safe as it is. It is no `str`, so that no operation on text can give one by accident."""

    source: str


def escaped(part: object) -> str:
    return part.source if isinstance(part, Html) else html.escape(printable(str(part)))


def joined(parts: Iterable[object]) -> Html:
    return Html("".join(map(escaped, parts)))


def tag(name: str, *children: object, style: str = "", **attributes: object) -> Html:
    """`style` names classes of the style sheet, without their prefix."""
    if style:
        attributes["class"] = " ".join(f"tg-{each}" for each in style.split())
    written = "".join(f' {key}="{escaped(str(value))}"' for key, value in attributes.items())
    return Html(f"<{name}{written}>{joined(children).source}" + ("" if name == "img" else f"</{name}>"))


def note(*text: object) -> Html:
    return tag("p", *text, style="dim")


def folded(summary: object, *parts: object, is_open: bool = False) -> Html:
    return tag("details", tag("summary", summary), *parts, **({"open": ""} if is_open else {}))


def swatch(series: int) -> Html:
    """The colour of the first or the second of two histograms, for a legend."""
    return tag("span", style=f"swatch {'ab'[series]}")


def histogram(bars: Bars) -> Html:
    """Each series is drawn as shares of its own total, on one scale."""
    shares = [[count / (sum(each) or 1) for count in each] for each in bars.series]
    top = max((share for each in shares for share in each), default=0)
    if not top:
        return Html("")
    paths, is_pair = [], len(shares) > 1
    for each, style in zip(shares, "ab", strict=False):
        # A bin that holds anything stays visible.
        heights = (max(round(_HEIGHT * share / top), 5) if share else 0 for share in each)
        # Alone, the bars stand apart, so that even counts do not merge into one block.
        after = "h1" if is_pair else f"h.85V{_HEIGHT}h.15"
        outline = "".join(f"V{_HEIGHT - height}{after}" for height in heights)
        paths.append(tag("path", d=f"M0 {_HEIGHT}{outline}V{_HEIGHT}", style=style))
    picture = tag(
        "svg",
        tag("title", bars.label),
        *paths,
        viewBox=f"0 0 {len(shares[0])} {_HEIGHT}",
        preserveAspectRatio="none",
        role="img",
        style="pair" if is_pair else "",
    )
    return joined([picture, tag("small", bars.label, style="dim")]) if is_pair else picture


def _cell(cell: object, side: str) -> Html:
    if isinstance(cell, Bars):
        return tag("td", histogram(cell))
    is_long = not isinstance(cell, Html) and len(str(cell)) > _SHORT and not side
    return tag("td", cell, style="long" if is_long else side)


def table(grid: Grid) -> Html:
    sides = ["right" if title[:1] == ">" else "" for title in grid.columns]
    head = (tag("th", title.lstrip(">"), style=side) for title, side in zip(grid.columns, sides, strict=True))
    rows = (tag("tr", *map(_cell, row, sides)) for row in grid.rows)
    return tag("div", tag("table", tag("thead", tag("tr", *head)), tag("tbody", *rows)), style="scroll")


def folded_table(grid: Grid, shown: int, noun: str) -> Html:
    """The rows after the first `shown` are behind a fold, which counts them as more `noun`."""
    first, rest = (table(grid._replace(rows=each)) for each in (grid.rows[:shown], grid.rows[shown:]))
    more = len(grid.rows) - shown
    return joined([first, folded(f"More {noun} ({more:,})", rest)]) if more > 0 else first


def fragment(title: str, *parts: object) -> str:
    """For `_repr_html_`. The other classes keep a notebook from reading $x$ in the data as mathematics."""
    body = joined([tag("h3", title), *parts]).source
    return f'<div class="tfgraph tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>{body}</div>'


def page(title: str, body: str) -> str:
    """A whole file around a `fragment`. It follows the reader's choice of light or dark."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escaped(title)}</title><style>{_PAGE_STYLE}</style></head><body>{body}</body></html>\n"
    )
