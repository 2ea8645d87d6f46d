"""Works out a schema from a sample of the records."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import cast

import numpy as np
import tensorflow as tf

from tfgraph.errors import DataError, SchemaError, quote, quote_all
from tfgraph.limits import Limits
from tfgraph.native import library
from tfgraph.order.ids import ID_BITS, file_and_index, file_id, first_id
from tfgraph.schema import STEPS_SUFFIX, STORED_DTYPES, Feature, InferredSchema, Schema, stored_list_names
from tfgraph.sources.blocks import Block, ObjectBlock
from tfgraph.sources.faults import BadRecord, Faults, without_skip_advice
from tfgraph.sources.files.round_trips import READS, at_once
from tfgraph.sources.reader import Reader, Wanted
from tfgraph.sources.tar import index as tar
from tfgraph.sources.tar.reader import TarReader
from tfgraph.sources.tfrecord.examples import OtherProtoError, open_record, values_of
from tfgraph.threads import parallel_map

# With a declared schema, this many records show that they are Examples.
_GLANCE = 32
_SURVEYED_AT_ONCE = 4096


@dataclass
class _Seen:
    """How often a key had each kind and count of values, and a record of each kind."""

    counts: Counter[tuple[str | None, int]] = field(default_factory=Counter)
    record_ids: dict[str, int] = field(default_factory=dict)

    def add(self, kind: str | None, count: int, record_id: int, times: int = 1) -> None:
        if count and kind is not None and kind not in self.record_ids:
            self.record_ids[kind] = record_id
        self.counts[kind, count] += times


class _Survey:
    def __init__(self, readers: Sequence[Reader], faults: Faults, limits: Limits, tolerant: bool) -> None:
        self.readers, self.faults, self.limits, self.tolerant = readers, faults, limits, tolerant
        self.records = 0
        self.context: dict[str, _Seen] = defaultdict(_Seen)
        self.lists: dict[str, _Seen] = defaultdict(_Seen)
        self.most_steps: Counter[str] = Counter()
        self.first_fault = self.first_stranger = ""

    def _describe(self, record_id: int) -> str:
        file, index = file_and_index(record_id)
        return self.readers[file].where(index)

    def run(self, sample: float) -> None:
        tars = {file: each for file, each in enumerate(self.readers) if isinstance(each, TarReader)}
        sizes = [each.data_file.size if each.data_file else 0 for each in self.readers]
        # Small files first, so that the share which they leave goes to the larger ones.
        files = sorted(set(range(len(sizes))) - tars.keys(), key=lambda file: (sizes[file], file))
        width = at_once((each.data_file.path for each in self.readers if each.data_file), READS)
        for done, found in enumerate(parallel_map(self._open, files, width)):
            self._read(found, max(np.ceil((sample - self.records) / (len(files) - done)), 1))
        self._index_some(tars, sample, width)
        if not self.records and self.first_stranger:
            # Skipping would leave no record.
            raise DataError(without_skip_advice(self.first_stranger))

    def _open(self, file: int) -> Iterator[Block | BadRecord]:
        """The wait for a remote file is the wait for its first block, which every share holds."""

        def whole() -> Iterator[Block | BadRecord]:
            self.readers[file].version()
            try:
                yield from self.readers[file].blocks(first_id(file), Wanted({}, _SURVEYED_AT_ONCE))
            except DataError as error:
                yield BadRecord(file_id(file), str(error))

        found = whole()
        return chain(list(islice(found, 1)), found)

    def _index_some(self, tars: Mapping[int, TarReader], sample: float, width: int) -> None:
        """An index costs a pass over its tar, so a round holds no more than seem to be needed."""
        waiting, before, done = _spread(list(tars)), self.records, 0
        while done < len(tars) and (seen := self.records - before) < sample:
            needed = (sample - seen) * done / max(seen, 1) if done else 1
            files = list(islice(waiting, math.ceil(min(needed, width))))
            for file, index in zip(
                files, parallel_map(TarReader.headers, map(tars.__getitem__, files), width), strict=True
            ):
                if self.records - before < sample:
                    self._index(file, index)
            done += len(files)

    def _fault(self, message: str) -> None:
        """When skipping, a fault is counted by the pass that meets it, and not here."""
        self.first_fault = self.first_fault or self.faults.worded(message)
        if not self.faults.skipping and not self.tolerant:
            raise DataError(message)

    def _read(self, found: Iterator[Block | BadRecord], share: float) -> None:
        while share > 0 and (each := next(found, None)) is not None:
            if isinstance(each, BadRecord):
                self._fault(each.message)
                share -= 1
                continue
            block = cast(ObjectBlock, each).take(slice(0, int(min(share, len(each)))))
            ids, records, share = block.ids.tolist(), block.items.tolist(), share - len(block)
            if library.has_native_ops() and records and (findings := library.survey(records)):
                for key, kind, count, times, row in findings:
                    self.context[key].add(kind, count, ids[row], times)
                self.records += len(records)
                self._check_count(ids[0] >> ID_BITS)
            else:
                for record_id, record in zip(ids, records, strict=True):
                    self._read_one(record_id, record)

    def _read_one(self, record_id: int, record: bytes) -> None:
        try:
            example = open_record(record)
        except DataError as error:
            message = f"{self._describe(record_id)}: {error}"
            if isinstance(error, OtherProtoError):
                self.first_stranger = self.first_stranger or message
            self._fault(message)
            return
        self._add(example, record_id)
        self.records += 1
        self._check_count(record_id >> ID_BITS)

    def _add(self, example: tf.train.SequenceExample, record_id: int) -> None:
        for key, feature in example.context.feature.items():
            kind, values = values_of(feature)
            self.context[key].add(kind, len(values), record_id)
        for key, steps in example.feature_lists.feature_list.items():
            seen = self.lists[key]
            self.most_steps[key] = max(self.most_steps[key], len(steps.feature))
            for step in steps.feature:
                kind, values = values_of(step)
                seen.add(kind, len(values), record_id)

    def _index(self, file: int, index: tar.TarIndex) -> None:
        for fault in filter(None, [*index.bad_samples.values(), index.damage]):
            self._fault(fault)
        members = index.members[~np.isin(index.members[:, 0], list(index.bad_samples))]
        samples = len(np.unique(members[:, 0]))
        found = zip(
            index.features, np.bincount(members[:, 1], minlength=len(index.features)).tolist(), strict=True
        )
        for key, count in (*found, (tar.KEY, samples)):
            if count:
                self.context[key].add("bytes_list", 1, first_id(file), count)
        self.records += samples
        self._check_count(file)

    def _check_count(self, file: int) -> None:
        limits = self.limits
        if len(self.context) + len(self.lists) > limits.features and not self.tolerant:
            raise DataError(
                f"{self.readers[file].name} brings the number of keys {limits.exceeded('features')} "
                "Or declare the features that you need, with schema=."
            )

    def dtype(self, key: str, seen: _Seen) -> tuple[tf.DType, dict[int, int]]:
        """A key's type, and how often it had each count of values."""
        if len(seen.record_ids) > 1 and not self.faults.skipping:
            found = " and ".join(
                f"{STORED_DTYPES[kind].name} in {self._describe(record_id)}"
                for kind, record_id in seen.record_ids.items()
            )
            raise DataError(
                f"{quote(key)} is {found}. A key needs one type: write the files again, or pass "
                'on_error="skip" (--skip-errors) to keep the records with the commoner one.'
            )
        votes: Counter[str] = Counter()
        for (kind, count), times in seen.counts.items():
            if kind and (count or not seen.record_ids):
                votes[kind] += times
        winner = max(sorted(votes), key=votes.__getitem__, default="bytes_list")
        counts: Counter[int] = Counter()
        for (_, count), times in seen.counts.items():
            counts[count] += times
        return STORED_DTYPES[winner], counts


def _spread(files: list[int]) -> Iterator[int]:
    """The first, the last, and then an order in which every prefix is spread over the list."""
    yield from files[:1] + files[1:][-1:]
    inner = range(1, len(files) - 1)
    yield from (files[place] for place in sorted(inner, key=lambda place: f"{place:032b}"[::-1]))


def infer(readers: Sequence[Reader], sample: int | None, faults: Faults, limits: Limits) -> Schema:
    survey = _Survey(readers, faults, limits, tolerant=False)
    survey.run(math.inf if sample is None else sample)
    if not survey.records and survey.first_fault:
        raise DataError(f"No record can be read, so there is no schema to infer. {survey.first_fault}")
    features = {}
    for key, seen in sorted(survey.context.items()):
        dtype, counts = survey.dtype(key, seen)
        sizes = set(counts) | ({0} if sum(counts.values()) < survey.records else set())
        if max(sizes) <= 1:
            features[key] = Feature(dtype, (), optional=0 in sizes)
        else:
            features[key] = Feature(dtype, (sizes.pop() if len(sizes) == 1 else None,))
    names = {key: key + STEPS_SUFFIX if key in survey.context else key for key in sorted(survey.lists)}
    for key, name in names.items():
        if name in features:
            raise DataError(
                f"The feature list {quote(key)} would be named {quote(name)}, which is taken. Pass schema=."
            )
        dtype, counts = survey.dtype(key, survey.lists[key])
        step = () if set(counts) <= {1} else (max(counts) if len(counts) == 1 and max(counts) else None,)
        features[name] = Feature(dtype, (None, *step))
    one_step = [name for key, name in names.items() if survey.most_steps[key] == 1]
    return InferredSchema(dict(sorted(features.items())), names.values(), one_step)


def glance(readers: Sequence[Reader], schema: Schema, faults: Faults, limits: Limits) -> None:
    """Refuses what a declared schema would misread without an error."""
    survey = _Survey(readers, faults, limits, tolerant=True)
    survey.run(_GLANCE)
    declared = {name for key in schema.sequence_keys for name in stored_list_names(key, schema)}
    if lost := sorted(
        key for key in survey.lists if key in schema and key not in declared | survey.context.keys()
    ):
        raise SchemaError(
            f"The records hold {quote_all(lost)} as feature lists, which this schema would read as empty. "
            "Name them in Schema(..., sequence_keys=...)."
        )
    if lost := sorted(
        key for key in schema.sequence_keys if key in survey.context and key not in survey.lists
    ):
        raise SchemaError(
            f"The records hold {quote_all(lost)} as plain features. Take them out of sequence_keys."
        )
