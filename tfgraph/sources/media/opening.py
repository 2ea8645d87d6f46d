"""Makes the source of a folder of photos or clips, from the files that were chosen and their metadata."""

from collections.abc import Callable, Sequence

from tfgraph.errors import DataError, quote, quote_all
from tfgraph.schema import Schema
from tfgraph.sources.faults import Faults, report_losses
from tfgraph.sources.media import metadata
from tfgraph.sources.media.folder import LABEL, Chosen
from tfgraph.sources.media.kinds import NOUNS
from tfgraph.sources.media.source import PATH, MediaReader, MediaSource
from tfgraph.sources.source import Source
from tfgraph.sources.table_options import Inference

# A column of the metadata whose name is taken gets this before it.
_PREFIX = "metadata."


def _keys(table: Source, kind: str) -> dict[str, str]:
    """By the name of each column, that of its feature."""
    keys = {key: _PREFIX * (key in (kind, PATH)) + key for key in table.schema}
    labels = [LABEL] if LABEL in keys else [key for key in keys if key.strip().lower() == LABEL]
    if labels[1:]:
        raise DataError(
            f"{quote(table.files[0])}: each of the columns {quote_all(labels)} may be the label. Call it "
            f"{quote(LABEL)} in every metadata file."
        )
    return keys | dict.fromkeys(labels, LABEL)


def folder_source(
    chosen: Chosen, how: Inference, read_tables: Callable[[Sequence[str], Inference], Source]
) -> MediaSource:
    columns = {} if chosen.labels is None else {LABEL: chosen.labels}
    problems, tables, table = {}, list(chosen.metadata), None
    if tables:
        own = how._replace(schema=None, sample=None, faults=Faults(how.faults.skipping, is_quiet=True))
        table = read_tables(tables, own)
        keys = _keys(table, chosen.kind)
        # A declared type decides how a cell of text is read.
        if declared := {
            name: how.schema[key] for name, key in keys.items() if how.schema and key in how.schema
        }:
            table = read_tables(tables, own._replace(schema=Schema({**table.schema, **declared})))
        found = metadata.added(table, list(chosen.metadata.values()), chosen.files)
        report_losses([*own.faults.found.values(), *found.losses], how.faults)
        columns |= {keys[key]: each for key, each in found.columns.items()}
        problems = {keys[key]: each for key, each in found.problems.items()}
    reader = MediaReader(
        NOUNS[chosen.kind], chosen.kind, chosen.files, chosen.sizes, columns, how.limits, tables, problems
    )
    source = MediaSource(reader, how)
    if table and how.schema is None:
        source.inferred_float64 = {keys[key] for key in table.inferred_float64}
    return source
