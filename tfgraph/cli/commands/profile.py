import argparse
import json
from concurrent.futures import Executor
from dataclasses import asdict, replace

from tfgraph import storage
from tfgraph.cli import display, loading
from tfgraph.cli.executors import executor_of
from tfgraph.errors import SchemaError, printable, quote
from tfgraph.monitor.events import EventWriter
from tfgraph.notices import warn
from tfgraph.pipeline.preprocessor import Preprocessor
from tfgraph.profiling.drift import is_saved_profile
from tfgraph.profiling.scan import profile
from tfgraph.profiling.stats import Profile
from tfgraph.sources.source import Source


def load_or_scan(args: argparse.Namespace, files: list[str], executor: Executor | None = None) -> Profile:
    if len(files) == 1 and is_saved_profile(files[0], args.format):
        loading.check_out(args.html, files, "--html")
        return Profile.load(files[0])
    return _scan(args, loading.open_source(args, files), executor)


def _scan(
    args: argparse.Namespace, source: Source, executor: Executor | None, prep: Preprocessor | None = None
) -> Profile:
    loading.check_out(getattr(args, "out", None), source.files)
    loading.check_out(args.html, source.files, "--html")
    together = getattr(args, "together", None)
    with display.progress("Profiling") as advance:
        found = profile(
            source,
            pipeline=prep,
            together=together,
            executor=executor,
            progress=advance,
        )
    loading.report_skipped(source)
    return found


def _take_pipeline(args: argparse.Namespace) -> None:
    """Moves a first argument that is a pipeline out of the files."""
    first, *others = args.files
    if args.pipeline or not (first.endswith(".py") or loading.is_saved(first)):
        return
    # Python files may be the text to profile, and those must never be run.
    if args.format == "text" and first.endswith(".py"):
        if not all(each.endswith(".py") for each in others):
            warn(f"With --format text, {quote(first)} is read as data. If it is a pipeline, use --pipeline.")
    elif others:
        args.pipeline, args.files = first, others
    else:
        raise SchemaError(
            f"{quote(first)} looks like a pipeline. Name the data files after it, or to profile its lines, add "
            "--format text."
        )


def _scan_with_pipeline(args: argparse.Namespace, executor: Executor | None) -> Profile:
    if len(args.files) == 1 and is_saved_profile(args.files[0], args.format):
        raise SchemaError(
            f"{quote(args.files[0])} is a saved profile, and a pipeline needs records. Name the data files."
        )
    loading.check_out(args.out, [args.pipeline])
    loading.check_out(args.html, [args.pipeline], "--html")
    if loading.is_saved(args.pipeline):
        prep, source, _ = loading.compile_file(args)
    else:
        pipeline, source, _ = loading.open_pipeline(args)
        with display.progress("Fitting") as advance:
            prep = pipeline.fit(source, executor=executor, progress=advance, limits=loading.limits_of(args))
    return _scan(args, source, executor, prep)


def run(args: argparse.Namespace) -> None:
    if args.logdir:
        EventWriter.check(args.logdir)
    if args.html and args.out and storage.resolve(args.html) == storage.resolve(args.out):
        raise SchemaError(f"--html and --out both name {quote(args.out)}. Give each its own file.")
    _take_pipeline(args)
    with executor_of(args) as executor:
        found = (
            _scan_with_pipeline(args, executor) if args.pipeline else load_or_scan(args, args.files, executor)
        )
    # Before anything is written, since a saved profile may lack the groups.
    advised = replace(found, joint=found._groups(args.together))
    if args.out:
        found.save(args.out)
    if args.logdir:
        found.write_summaries(args.logdir)
    if args.html:
        advised.save_html(args.html, buckets=args.buckets, unfolded=args.all)
    if args.json:
        advice = {key: list(map(asdict, each)) for key, each in advised.advice(args.buckets).items()}
        print(json.dumps(found.to_dict() | {"advice": advice}))
        return
    for line in advised._lines("--all", args.buckets, args.all):
        display.say(*line)
    if args.out:
        display.say(f"\nSaved the profile as {printable(args.out)}")
    if args.html:
        display.say(f"\nWrote the page {printable(args.html)}")
    if args.logdir:
        display.tensorboard_hint(args.logdir)
