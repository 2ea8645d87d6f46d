"""Pipeline: steps that are not yet checked against a schema."""

from collections.abc import Mapping

from tfgraph.compiler.step import Step
from tfgraph.errors import SchemaError
from tfgraph.limits import Limits
from tfgraph.pipeline.preprocessor import Preprocessor
from tfgraph.schema import Feature, as_schema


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

    def __repr__(self) -> str:
        return f"Pipeline({', '.join(map(repr, self.steps))})"
