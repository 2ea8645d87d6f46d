import argparse

from tfgraph.cli import display, loading
from tfgraph.cli.executors import executor_of
from tfgraph.errors import printable
from tfgraph.pipeline import archive


def run(args: argparse.Namespace) -> None:
    archive.check_target(args.out)
    pipeline, source, _ = loading.open_pipeline(args)
    with executor_of(args) as executor, display.progress("Fitting") as advance:
        prep = pipeline.fit(
            source,
            records=args.records,
            service=args.service,
            executor=executor,
            progress=advance,
            limits=loading.limits_of(args),
        )
    prep.save(args.out)
    display.say(prep.explain())
    display.say(f"\nSaved the preprocessor as {printable(args.out)}")
    loading.report_skipped(source)
