"""Cuts a source into parts. The cuts follow from the data alone, so no result depends on the number of workers."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

from tfgraph.errors import DataError, SchemaError
from tfgraph.executors.files import Files, Part, Span
from tfgraph.executors.tasks import RESULT_BYTES, Task, Workers, check_executor
from tfgraph.order.order import ONLY_EPOCH
from tfgraph.sources.blocks import Block, BlockSize, recut
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.files.round_trips import READS, at_once
from tfgraph.sources.reader import Range, Reader, Scanned
from tfgraph.sources.source import Source, Stream
from tfgraph.threads import parallel_map

# A source makes about so many parts, unless those would have fewer or more stored bytes than these.
_PARTS, _LEAST_BYTES, _MOST_BYTES = 64, 2**15, 2**28
# A file that cannot be cut goes to a worker if its result has at most so many times the usual size.
_LARGEST_RESULT = 4


class Work(Protocol):
    """What a job makes on a worker. Its methods get the numbered blocks of a part."""

    @property
    def stream(self) -> Stream: ...

    @property
    def size(self) -> BlockSize: ...


def _on_part(files: Files, work: Work, method: Callable[..., Any], part: Part, *arguments: object) -> Any:
    return method(work, enumerate(files.blocks(part, work.stream, work.size), part.number), *arguments)


def task_for(method: Callable[..., Any], part: Part, *arguments: object) -> Task:
    file = part.spans[0].file if part.spans and part.spans[0].within else None
    return Task(_on_part, (method, part, *arguments), file)


def _chained(reader: Reader, rest: Range, stops: Sequence[int], scans: Iterator[Scanned]) -> Iterator[Range]:
    """A scan has guessed right if it starts where the one before has ended. Otherwise the client scans again."""
    is_stuck = False
    for stop, found in zip(stops, scans, strict=False):
        if is_stuck or rest.start >= stop:
            continue
        found = found if found.start == rest.start else reader.scan(rest.start, stop, is_guess=False)
        if found.records:
            yield rest._replace(stop=found.stop, records=found.records)
        is_stuck = found.stop == rest.start
        rest = Range(found.stop, first=rest.first + found.records, line=rest.line + found.lines)
    # Whatever has stopped the scans is raised or skipped when this is read.
    if rest.start < stops[-1]:
        yield rest


class Cut:
    """`growth` is about the bytes of a result for each stored byte, or 0 where results do not grow with the data."""

    def __init__(self, executor: Executor, source: Source, growth: float, stack: ExitStack) -> None:
        self._executor, self._files, self._stack = executor, Files(source), stack
        total = sum(each.size for each in self._files.versions.values())
        self._most_bytes = max(RESULT_BYTES / growth, 1) if growth else math.inf
        self.part_bytes = int(min(max(total // _PARTS, _LEAST_BYTES), _MOST_BYTES, self._most_bytes))
        # With more than half of the data, one worker would keep the others waiting.
        self._largest_file = min(max(total / 2, 2 * self.part_bytes), _LARGEST_RESULT * self._most_bytes)

    def workers(self, make: Callable[[], Work] | None) -> Workers:
        workers = Workers(self._executor, self._files, make)
        self._stack.callback(workers.close)
        return workers

    def map(
        self, make: Callable[[], Work], method: Callable[..., Any], parts: Iterable[Part]
    ) -> Iterator[Any]:
        """What a method of the work gives for each part."""
        return self.workers(make).map(task_for(method, each) for each in parts)

    @cached_property
    def _readers(self) -> Workers:
        """For the tasks that need only the files."""
        return self.workers(None)

    def _stored_bytes(self, span: Span) -> float:
        """Of a whole file, or of all the rest of one."""
        version = self._files.versions.get(span.file)
        return version.size - (span.within.start if span.within else 0) if version else math.inf

    def _ranges_of(self, file: int) -> list[Range]:
        with suppress(DataError, SchemaError):
            if 2 * self.part_bytes < self._stored_bytes(Span(file)) < math.inf:
                return self._files.readers[file].ranges(self.part_bytes)
        return []

    def _spans(self) -> Iterator[Span]:
        files, size = self._files, self.part_bytes
        width = at_once((each.path for each in files.source.data_files), READS)
        ranges = dict(zip(files.readers, parallel_map(self._ranges_of, files.readers, width), strict=True))
        bounds = {
            file: [*range(own[0].start, files.versions[file].size, size), files.versions[file].size]
            for file, own in ranges.items()
            if own and own[0].stop is None and own[0].start < files.versions[file].size
        }
        tasks = [
            Task(Files.scan, (file, start, stop, start > own[0]))
            for file, own in bounds.items()
            for start, stop in pairwise(own)
        ]
        scans = self._readers.map(tasks) if tasks else iter(())
        for file, own in ranges.items():
            found = _chained(files.readers[file], own[0], bounds[file][1:], scans) if file in bounds else own
            yield from (Span(file, each) for each in found) if own else [Span(file)]

    @cached_property
    def _groups(self) -> list[list[Span]]:
        """A range stands alone, and small files come together."""
        groups, room = list[list[Span]](), -1.0
        for span in self._spans():
            size = math.inf if span.within else self._stored_bytes(span)
            if size > room:
                groups.append([])
                room = self.part_bytes
            groups[-1].append(span)
            room -= size
        return groups

    def _is_for_the_client(self, spans: Sequence[Span]) -> bool:
        within = spans[0].within
        return not (within and within.stop) and self._stored_bytes(spans[0]) > self._largest_file

    def _counts(self) -> dict[Span, int | None]:
        """By its first span: the records of each part that a worker reads."""
        groups = [each for each in self._groups if not self._is_for_the_client(each)]
        has_all = isinstance(self._files.source, FileSource)
        counts = {first: first.within.records if first.within and has_all else None for first, *_ in groups}
        if unknown := [each for each in groups if counts[each[0]] is None]:
            found = self._readers.map(Task(Files.count, (each,)) for each in unknown)
            counts.update(zip((each[0] for each in unknown), found, strict=True))
        return counts

    def parts(self, stream: Stream, size: BlockSize, counted: bool = False) -> Iterator[Part]:
        """In the order of the records. The client reads from `stream` what cannot be cut."""
        if self._files.source.repeats:
            yield from self.sent(recut(stream.blocks(ONLY_EPOCH), size))
            return
        counts = self._counts() if counted else {}
        for spans in self._groups:
            if self._is_for_the_client(spans):
                yield from self.sent(recut(stream.within(*spans[0]), size))
            else:
                yield Part(spans, records=counts.get(spans[0]))

    def sent(self, blocks: Iterable[Block]) -> Iterator[Part]:
        """Parts of these very blocks. They grow, since it is not known how many will come."""
        some, first, size, total = list[Block](), 0, 0, 0
        try:
            for block in blocks:
                some.append(block)
                size += int(block.sizes.sum()) + block.ids.nbytes
                if size >= min(max(self.part_bytes, total // _PARTS), self._most_bytes, RESULT_BYTES):
                    yield Part(blocks=some, number=first, records=sum(map(len, some)))
                    some, first, size, total = [], first + len(some), 0, total + size
        except DataError:
            # These may be all that is wanted, or hold an earlier fault.
            yield Part(blocks=some, number=first, records=sum(map(len, some)))
            raise
        if some:
            yield Part(blocks=some, number=first, records=sum(map(len, some)))

    def keys_beyond_sample(self) -> set[str]:
        files = self._files
        if not any(each.may_miss_keys for each in files.owners.values()):
            return set()
        groups = [[each for each in own if files.owners[each.file].may_miss_keys] for own in self._groups]
        here = [own for own in groups if own and own[0].file not in files.versions]
        tasks = (Task(Files.keys_beyond_sample, (own,)) for own in groups if own and own not in here)
        return set[str]().union(
            *self._readers.map(tasks), *(files.keys_beyond_sample(None, own) for own in here)
        )


@contextmanager
def cutting(executor: Executor | None, source: Source, growth: float = 0) -> Iterator[Cut | None]:
    """None without an executor. At the end, the tasks that have not begun are cancelled."""
    if executor is not None:
        check_executor(executor)
    with ExitStack() as stack:
        yield None if executor is None else Cut(executor, source, growth, stack)
