"""A profile and a comparison as HTML."""

from collections.abc import Mapping, Sequence

from tfgraph import markup
from tfgraph.grids import Grid, counted
from tfgraph.markup import Html, tag
from tfgraph.profiling import changes, overview, tables
from tfgraph.profiling.advice import Advice
from tfgraph.profiling.changes import Change
from tfgraph.profiling.overview import Row
from tfgraph.profiling.tables import Features

_BINS = 24
# The advice for this many features is unfolded.
_OPEN_ADVICE = 3
# The style sheet may cut a value that is longer.
_SHORT_VALUE = 12


def _value(text: str) -> Html:
    """One that is cut shows more of itself under the pointer."""
    return tag("span", text, style="datum", **({"title": text} if len(text) > _SHORT_VALUE else {}))


def _commonest(row: Row) -> Html:
    items: list[tuple[object, ...]] = [
        (_value(value), " ", tag("span", share, style="dim")) for value, share in row.commonest
    ]
    items += [(tag("span", row.remark + ", e.g." * bool(row.example), style="dim"),)] if row.remark else []
    items += [(_value(row.example),)] if row.example else []
    return tag("div", *(tag("span", *each) for each in items), style="items")


def _cells(row: Row) -> tuple[object, ...]:
    # A range breaks only between its ends.
    low, to, high = row.range.partition(" to ")
    ends = [tag("span", each) for each in (low + to, high) if each]
    faults = [tag("span", row.non_finite, style="alarm")] if row.non_finite else []
    return (
        tag("div", row.key, style="key"),
        tag("span", row.type, style="dim"),
        row.present,
        tag("div", *ends, *faults, style="range"),
        markup.joined([row.median, tag("small", f"mean {row.mean}", style="dim") if row.mean else ""]),
        row.histogram,
        row.distinct,
        _commonest(row),
    )


def _feature_tables(features: Features, records: int) -> list[Html]:
    titles = [
        "Feature",
        "Type",
        ">Present",
        "Range",
        ">Median",
        "Histogram",
        ">Distinct",
        "Commonest",
    ]
    rows = [_cells(overview.row(*each, records, _BINS)) for each in features.items()]
    parts = [markup.table(Grid(titles, rows))]
    if legend := overview.legend(features):
        parts.append(markup.note(" ".join(legend)))
    if (lengths := tables.lengths(features, _BINS)).rows:
        parts += [tag("h4", "Lengths"), markup.table(lengths)]
    return parts


def _advice_table(choices: Sequence[Advice]) -> Html:
    rows = [
        (each.goal, f"{each.whole:.1%}", f"{each.padding:.1%}", tag("code", f"{each.steps},"))
        for each in choices
    ]
    return markup.table(Grid(["Goal", ">Records whole", ">Padding", "Steps"], rows))


def profile_html(
    records: int, shown: Features, rest: Features, advice: Mapping[str, Sequence[Advice]]
) -> str:
    parts = [markup.note(tables.choice_note(len(shown)))] if rest else []
    parts += _feature_tables(shown, records)
    parts += [tag("h4", "Advice")] if advice else []
    parts += [
        markup.folded(key, _advice_table(choices), is_open=number < _OPEN_ADVICE)
        for number, (key, choices) in enumerate(advice.items())
    ]
    if rest:
        parts += [
            tag("h4", "The rest"),
            markup.folded(f"More features ({len(rest):,})", *_feature_tables(rest, records)),
        ]
    return markup.fragment(tables.title(records, len(shown) + len(rest)), *parts)


def comparison_html(
    found: Sequence[Change], verdict: str, sides: Sequence[tuple[int, Features]], unfolded: bool
) -> str:
    """`sides` has the count of records and the features of both profiles, or nothing."""
    (*columns, detail), plain_rows = changes.table(found)
    rows = []
    for change, (alarm, *cells, words) in zip(found, plain_rows, strict=True):
        pair = [features[change.key] for _, features in sides if change.key in features]
        drawn = changes.both_sides(change.kind, pair[0], pair[1], _BINS) if len(pair) == 2 else ""
        rows.append((alarm and tag("span", alarm, style="alarm"), *cells, drawn, words))
    legend = [
        markup.joined(
            [markup.swatch(number), f"{'AB'[number]}: {counted(records, 'record')}", Html(" &emsp;")]
        )
        for number, (records, _) in enumerate(sides)
    ]
    grid, shown = Grid([*columns, "A and B", detail], rows), len(rows) if unfolded else changes.MOST_CHANGES
    return markup.fragment(
        verdict, tag("p", *legend), markup.folded_table(grid, shown, "changes") if rows else ""
    )
