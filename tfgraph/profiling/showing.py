"""A profile and a comparison as HTML."""

from collections.abc import Mapping, Sequence

from tfgraph import markup
from tfgraph.grids import Grid, counted
from tfgraph.markup import Html, tag
from tfgraph.profiling import changes, tables
from tfgraph.profiling.advice import Advice
from tfgraph.profiling.changes import Change
from tfgraph.profiling.tables import Features

_BINS = 24
# The advice for this many features is unfolded.
_OPEN_ADVICE = 3


def _feature_tables(features: Features, records: int) -> list[Html]:
    return [
        tag("h4", "Lengths"),
        markup.table(tables.lengths(features, records, _BINS)),
        tag("h4", "Values"),
        markup.table(tables.values(features, _BINS)),
    ]


def _advice_table(choices: Sequence[Advice]) -> Html:
    rows = [
        (each.goal, f"{each.whole:.1%}", f"{each.padding:.1%}", tag("code", f"{each.steps},"))
        for each in choices
    ]
    return markup.table(Grid(["Goal", ">Records whole", ">Padding", "Steps"], rows))


def profile_html(
    records: int, shown: Features, rest: Features, advice: Mapping[str, Sequence[Advice]]
) -> str:
    parts = [markup.note(f"These are the worst {len(shown)} features.")] if rest else []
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
    title = f"Profile of {counted(records, 'record')} and {counted(len(shown) + len(rest), 'feature')}"
    return markup.fragment(title, *parts)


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
