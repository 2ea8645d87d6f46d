"""A record holds a time as a bare number. So `convert` and `write` note the units in a file beside their shards."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.schema import Feature, InferredSchema, Schema
from tfgraph.sources.files.data_file import DataFile
from tfgraph.stores.connection import DeniedError
from tfgraph.times import units_of, with_units

# It is a saved schema of the times alone.
UNITS_FILE = ".tfgraph-units.json"


def note_units(folder: str, units: Mapping[str, str]) -> None:
    if units:
        times = {key: Feature(tf.int64, unit=unit) for key, unit in units.items()}
        Schema(times).save(storage.join(folder, UNITS_FILE))


class RecordUnits(NamedTuple):
    # The given one, with the noted units where it names none.
    schema: Schema
    # By key: what the stored numbers count, or why that is not known.
    stored: dict[str, str]
    problems: dict[str, str]

    @classmethod
    def of(cls, data_files: Sequence[DataFile], schema: Schema) -> "RecordUnits":
        """Where a folder has no note, its numbers count what `schema` says."""
        places = [storage.split(each.path) for each in data_files]
        by_folder = {folder: units_of(schema) for folder, _ in places}
        for folder in {folder for folder, name in places if name.startswith("part-")}:
            path, is_noted = storage.join(folder, UNITS_FILE), False
            # To someone who may only fetch files, a store refuses a name that does not exist.
            with suppress(DeniedError):
                is_noted = storage.exists(path)
            if is_noted:
                by_folder[folder] |= units_of(Schema.load(path))
        stored = {key: unit for units in by_folder.values() for key, unit in units.items()}
        problems = {
            key: f"{quote(key)} counts {quote(unit)} in some folders, but not in {quote(folder)}. Read each folder as "
            "a source of its own, and join them with tg.mix."
            for key, unit in stored.items()
            for folder, units in by_folder.items()
            if units.get(key) != unit
        }
        features = with_units(schema, stored)
        if isinstance(schema, InferredSchema):
            return cls(InferredSchema(features, schema.sequence_keys, schema.one_step_keys), stored, problems)
        return cls(Schema(features, schema.sequence_keys), stored, problems)

    def check(self, keys: Iterable[str]) -> None:
        if key := next((each for each in keys if each in self.problems), None):
            raise DataError(self.problems[key])
