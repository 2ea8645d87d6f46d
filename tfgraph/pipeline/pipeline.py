"""Pipeline: steps that are not yet checked against a schema."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, NoReturn

from tfgraph.compiler.step import Step
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.executors.cutting import cutting
from tfgraph.limits import Limits
from tfgraph.pipeline.fitted_source import check_records_apart, marked
from tfgraph.pipeline.fitting import Reading, learnt
from tfgraph.pipeline.preprocessor import Preprocessor
from tfgraph.schema import Feature, as_schema
from tfgraph.sources.source import Source


class Pipeline:
    """Steps, to be applied in the order written.

    Args:
        steps: Such as `Select`, `Truncate` and `Pad`.
    """

    def __init__(self, *steps: Step) -> None:
        for index, step in enumerate(steps, 1):
            if not isinstance(step, Step):
                hint = (
                    "Unpack a list with *steps"
                    if isinstance(step, list | tuple)
                    else "Put a selection in Select, and a function in Map"
                )
                raise SchemaError(f"Argument {index} of Pipeline is {step!r}, which is not a step. {hint}.")
        self.steps = steps

    def compile(self, schema: Mapping[str, Feature], *, limits: Limits | None = None) -> Preprocessor:
        """Checks the steps, and gives the `Preprocessor` that runs them.

        Args:
            schema: What each record holds, such as `source.schema`.
            limits: Bounds on the sizes of images and padded batches.
        """
        return Preprocessor(self.steps, as_schema(schema), limits or Limits())

    def fit(
        self,
        source: Source,
        *,
        records: int | None = None,
        service: str | None = None,
        executor: Executor | None = None,
        progress: Callable[[int], None] | None = None,
        limits: Limits | None = None,
    ) -> Preprocessor:
        """Lets the fitted steps learn from the data, and compiles. The pipeline itself stays as it is.

        Args:
            source: What `read`, `split` or `mix` gave.
            records: Learns from about the first so many only.
            service: The address of a tf.data service, whose workers then read the data and sum it up.
            executor: A process pool, or Dask's `client.get_executor()`, whose workers then share the work.
            progress: Called with the number of records read since its last call.
            limits: As for `compile`, and the bound on a vocabulary's distinct values.
        """
        if not isinstance(source, Source):
            raise SchemaError(f"fit takes a Source, not a {type(source).__name__}. Pass tg.read(files).")
        if records is not None and service is not None:
            raise SchemaError(
                "A service has no first records, so records= does not go with service=. Drop one."
            )
        if executor is not None and service is not None:
            raise SchemaError("executor= and service= each do the reading. Give only one.")
        records, limits = (
            None if records is None else whole_number("fit: records", records, 1),
            limits or Limits(),
        )
        check_records_apart(self.steps, source)
        with cutting(executor, source) as cut:
            reading = Reading(source, records, service, progress, cut)
            steps = learnt([step.with_state({}) for step in self.steps], limits, reading)
        return Preprocessor(marked(steps, reading), source.schema, limits)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            is_misplaced = not name.startswith("_") and hasattr(Preprocessor, name)
            fix = f" Use pipeline.compile(source.schema).{name}, or fit(source) for compile." * is_misplaced
            raise AttributeError(f"A Pipeline has no {quote(name)}.{fix}", name=name, obj=self)

    def __repr__(self) -> str:
        return f"Pipeline({', '.join(map(repr, self.steps))})"
