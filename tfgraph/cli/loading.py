"""The files and the pipeline that a command line names."""

import argparse
import runpy
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from tfgraph import storage
from tfgraph.api import load
from tfgraph.cli import display
from tfgraph.errors import DataError, Error, SchemaError, quote, quote_all
from tfgraph.limits import Limits
from tfgraph.pipeline.archive import MAGIC
from tfgraph.pipeline.pipeline import Pipeline
from tfgraph.pipeline.preprocessor import Preprocessor
from tfgraph.schema import Schema
from tfgraph.sources.files.names import Files
from tfgraph.sources.files.streams import READ_ERRORS, opened
from tfgraph.sources.read import read
from tfgraph.sources.source import Source
from tfgraph.sources.table_options import TableOptions


def limits_of(args: argparse.Namespace) -> Limits:
    return Limits(**dict(args.limit))


def table_options(args: argparse.Namespace) -> TableOptions:
    return TableOptions(**{field.name: getattr(args, field.name) for field in fields(TableOptions)})


def schema_of(args: argparse.Namespace) -> Schema | None:
    return Schema.load(args.schema) if args.schema else None


def open_source(args: argparse.Namespace, files: Files, schema: Any = None) -> Source:
    return read(
        files,
        schema=schema_of(args) if args.schema else schema,
        sample=args.sample,
        on_error="skip" if args.skip_errors else "raise",
        limits=limits_of(args),
        split=args.split,
        root=args.root,
        **asdict(table_options(args)),
    )


def check_out(out: str | None, files: Iterable[str], flag: str = "--out") -> None:
    if out and storage.resolve(out) in map(storage.resolve, files):
        raise DataError(f"{flag} would replace {quote(out)}, which is being read. Give another name.")


def report_skipped(source: Source) -> None:
    if source.skipped:
        print(f"Skipped {display.counted(source.skipped, 'fault')}.", file=sys.stderr)


def run_file(path: str) -> dict[str, Any]:
    """A pipeline file's variables. It may import the modules beside it, as a script may."""
    if not Path(path).is_file():
        raise SchemaError(
            f"There is no pipeline file {quote(path)}. Check the path; it comes before the data files."
        )
    sys.path.insert(0, str(Path(path).resolve().parent))
    try:
        return runpy.run_path(path, run_name="tfgraph_pipeline")
    except SyntaxError as error:
        where = f", line {error.lineno}," if error.lineno else ""
        raise SchemaError(f"{quote(path)}{where} is not valid Python in UTF-8: {error.msg}.") from error
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
        ]
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise SchemaError(f"{quote(path)}{f', line {lines[-1]}' if lines else ''}: {cause}") from error


def is_saved(path: str) -> bool:
    with suppress(*READ_ERRORS), opened(storage.resolve(path)) as file:
        return file.read(len(MAGIC)) == MAGIC or path.endswith(".tfgraph")
    return path.endswith(".tfgraph")


def compile_file(args: argparse.Namespace) -> tuple[Preprocessor, Source, dict[str, Any]]:
    if is_saved(args.pipeline):
        prep = load(args.pipeline)
        return prep, open_source(args, args.files, prep.schema), {}
    pipeline, source, variables = open_pipeline(args)
    return pipeline.compile(source.schema, limits=limits_of(args)), source, variables


def open_pipeline(args: argparse.Namespace) -> tuple[Pipeline, Source, dict[str, Any]]:
    if is_saved(args.pipeline):
        raise SchemaError(f"{quote(args.pipeline)} is fitted already. Give the Python file of its pipeline.")
    variables = run_file(args.pipeline)
    pipelines = {name: value for name, value in variables.items() if isinstance(value, Pipeline)}
    if "pipeline" not in pipelines and len(pipelines) != 1:
        found = f"several pipelines, {quote_all(pipelines)}" if pipelines else "no uncompiled pipeline"
        raise SchemaError(f"{quote(args.pipeline)} defines {found}. Write: pipeline = tg.Pipeline(...)")
    source = open_source(args, args.files, variables.get("schema"))
    return pipelines.get("pipeline") or pipelines.popitem()[1], source, variables
