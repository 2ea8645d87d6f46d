"""The streaming pass behind a profile."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import chain
from typing import Any

import tensorflow as tf

from tfgraph.compiler.planner import make_plan
from tfgraph.compiler.step import Step
from tfgraph.errors import SchemaError
from tfgraph.executors.batches import Batching
from tfgraph.executors.cutting import Cut, cutting
from tfgraph.graph.traced import no_autograph
from tfgraph.graph_errors import python_errors
from tfgraph.limits import Limits
from tfgraph.pipeline.pipeline import Pipeline
from tfgraph.pipeline.portable import PortableSteps
from tfgraph.pipeline.preprocessor import Preprocessor
from tfgraph.profiling.counts import Counts, Numbers, Share, as_lists, condensed, of_columns
from tfgraph.profiling.joint import Together
from tfgraph.profiling.stats import Profile
from tfgraph.profiling.unpadded import Unpadded
from tfgraph.schema import Feature, Schema
from tfgraph.sources.files.names import Files
from tfgraph.sources.read import as_source, read
from tfgraph.sources.running import Numbered
from tfgraph.sources.source import Scanner, Source
from tfgraph.tensors import AnyTensor, Nest

# Takes what a worker has condensed of some blocks.
_Sharing = Callable[[Iterable[Nest]], list[Share]]


def profile(
    source: Source | Files | object,
    *,
    pipeline: Pipeline | Preprocessor | None = None,
    together: Together | None = None,
    records: int | None = None,
    executor: Executor | None = None,
    progress: Callable[[int], None] | None = None,
) -> Profile:
    """Reads a source once, in memory that does not grow with the data.

    Args:
        source: A `Source`, or whatever `read` takes.
        pipeline: Profiles the features as its evaluation steps leave them before the first `Pad` or `Pack`,
            without a `Truncate` that comes last. A `Pipeline` is fitted first, in passes of its own.
        together: The keys that share one `Pad` or `Pack`, or several lists of them. They get joint advice.
            By default, those of the pipeline's `Pack` or `Buckets` do.
        records: Stops after about this many.
        executor: A process pool, or Dask's `client.get_executor()`, whose workers then share the work.
        progress: Called with the number of records read since its last call.
    """
    prep, source = (
        (None, as_source(source)) if pipeline is None else _compiled(pipeline, source, records, executor)
    )
    with cutting(executor, source) as cut, python_errors():
        counts, found = (
            _of_pipeline(prep, source, together, records, cut)
            if prep
            else _of_stored(source, together, records, cut)
        )
        for each in found:
            before = counts.records
            if isinstance(each, Share):
                counts.merge(each)
            else:
                counts.add(int(each[0]), each[1])
            if progress:
                progress(counts.records - before)
            if records is not None and counts.records >= records:
                break
    return counts.result()


def _shares(
    features: Mapping[str, Feature], grouped: Sequence[str], records: int | None, blocks: Iterable[Nest]
) -> list[Share]:
    """With `records`, the client may stop after any block."""
    return [Share.of(features, grouped, some) for some in ([blocks] if records is None else zip(blocks))]


class _Stored(Scanner):
    def __init__(
        self, source: Source, features: Mapping[str, Feature], records: int | None, sharing: _Sharing
    ) -> None:
        super().__init__(source, source.request(features, records), of_columns)
        self._sharing = sharing

    def of_part(self, blocks: Numbered) -> list[Share]:
        return self._sharing(self.some(blocks))


def _of_stored(
    source: Source, together: Together | None, records: int | None, cut: Cut | None
) -> tuple[Counts, Iterable[Nest | Share]]:
    counts = Counts(features := as_lists(source), together)
    own = (
        make := partial(
            _Stored, source, features, records, partial(_shares, features, counts.grouped, records)
        )
    )()
    if not cut:
        return counts, own.whole()
    parts = cut.parts(own.stream, own.size) if records is None else cut.sent(own.blocks())
    return counts, chain.from_iterable(cut.map(make, _Stored.of_part, parts))


def _compiled(
    pipeline: object, files: object, records: int | None, executor: Executor | None
) -> tuple[Preprocessor, Source]:
    if isinstance(pipeline, Preprocessor):
        return pipeline, files if isinstance(files, Source) else read(files, schema=pipeline.schema)
    if not isinstance(pipeline, Pipeline):
        raise SchemaError(
            f"pipeline= takes a Pipeline or a Preprocessor, not a {type(pipeline).__name__}. Put steps in "
            "tg.Pipeline(...), and open a saved one with tg.load."
        )
    source = as_source(files)
    return pipeline.fit(source, records=records, executor=executor, limits=source.limits), source


def _of_batch(rows: Unpadded, batch: Mapping[str, AnyTensor]) -> tuple[tf.Tensor, Numbers]:
    columns = rows.as_lists(batch)
    return next(iter(columns.values())).rows, {key: condensed(each) for key, each in columns.items()}


def _batching(rows: Unpadded, source: Source, records: int | None, sharing: _Sharing) -> Batching:
    of_batch = tf.function(partial(_of_batch, rows), autograph=False).get_concrete_function(
        {name: port.spec for name, port in rows.program.outputs.items()}
    )
    size = rows.batch_size(source, records)
    return Batching(
        rows.program, source, size, lambda batches: sharing(map(of_batch, batches)), records is None
    )


def _batching_anew(steps: Sequence[Step], schema: Schema, limits: Limits, *others: Any) -> Batching:
    return _batching(Unpadded(steps, make_plan(steps, schema, limits, training=False)), *others)


def _of_pipeline(
    prep: Preprocessor, source: Source, together: Together | None, records: int | None, cut: Cut | None
) -> tuple[Counts, Iterable[Nest | Share]]:
    rows = Unpadded(prep._steps, plan := prep._plan(training=False))
    rows.warn_of_cuts()
    counts = Counts(rows.features, rows.grouped if together is None and rows.grouped[1:] else together)
    if not cut:
        return counts, rows.batches(source, records).map(
            no_autograph(lambda each: _of_batch(rows, each))
        ).prefetch(1)
    given = source, records, partial(_shares, rows.features, counts.grouped, records)
    steps: Any = PortableSteps(prep._steps, plan)
    make = partial(_batching_anew, steps, plan.schema, plan.limits, *given)
    return counts, chain.from_iterable(
        _batching(rows, *given).over(cut, make, reads_here=records is not None)
    )
