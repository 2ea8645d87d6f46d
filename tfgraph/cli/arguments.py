"""The command line. Nothing here imports TensorFlow, so that --help answers at once."""

import argparse
import dataclasses
import os

from tfgraph import __version__
from tfgraph.limits import Limits

_LIMITS = [field.name for field in dataclasses.fields(Limits)]
_FILES = "records, tables or text: paths, folders, globs, name@N or {000..009}"
_PIPELINE = "a Python file that defines `pipeline`, a tg.Pipeline, and perhaps `schema`"
_SAVED = "or a saved preprocessor"


def _path(text: str) -> str:
    """A shell leaves `~` alone in `--out=~/x` and within quotes."""
    return os.path.expanduser(text)


def _count(text: str) -> int:
    if not text.replace("_", "").isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def _positive(text: str) -> int:
    if not _count(text):
        raise argparse.ArgumentTypeError("expected 1 or more")
    return _count(text)


def _sample(text: str) -> int | str | None:
    return None if text == "all" else text if text == "auto" else _positive(text)


def _shuffle(text: str) -> int | bool:
    return True if text.lower() in ("all", "true") else _count(text)


def _delimiter(text: str) -> str:
    return "\t" if text.lower() in ("tab", "\\t") else text


def _threshold(text: str) -> tuple[str | None, float]:
    key, sign, number = text.rpartition("=")
    try:
        return key if sign else None, float(number)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, or KEY=NUMBER, not {text!r}") from None


def _limit(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    if name not in _LIMITS:
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER, where NAME is one of {', '.join(_LIMITS)}")
    return name, _positive(value)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfgraph",
        description="Inspect, profile, preprocess and export records, tables and text.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tfgraph {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, reads: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        sub.add_argument("--debug", action="store_true", help="show TensorFlow's log, and tracebacks")
        if reads:
            group = sub.add_argument_group("reading")
            group.add_argument(
                "--sample",
                type=_sample,
                default="auto",
                metavar="N|all",
                help="records to infer the schema from (default 10000, or 1 GiB of CSV or JSON)",
            )
            group.add_argument(
                "--skip-errors",
                action="store_true",
                help="pass over bad records and damaged files, and count them",
            )
            group.add_argument(
                "--limit",
                type=_limit,
                action="append",
                default=[],
                metavar="NAME=N",
                help=f"change a limit: {', '.join(_LIMITS)}",
            )
            _add_formats(group)
        return sub

    def logdir(sub: argparse.ArgumentParser, what: str) -> None:
        sub.add_argument("--logdir", type=_path, metavar="DIR", help=f"write {what} there, for TensorBoard")

    def html(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--html", type=_path, metavar="FILE", help="also write it as one page, with plots")

    def executors(sub: argparse.ArgumentParser) -> None:
        either = sub.add_mutually_exclusive_group()
        either.add_argument("--workers", type=_positive, metavar="N", help="share the work among N processes")
        either.add_argument(
            "--dask", metavar="ADDRESS", help="share it among the workers of this Dask scheduler"
        )

    sub = command("demo", "do the whole job on the standard library's docstrings", reads=False)
    logdir(sub, "histograms")
    sub.add_argument(
        "--out",
        type=_path,
        metavar="DIR",
        help="keep the data, the program and the export in this new folder",
    )

    sub = command("inspect", "show the schema, counts and lengths of files")
    sub.add_argument("files", nargs="+", type=_path, metavar="FILES", help=_FILES)
    sub.add_argument(
        "--verify",
        action="store_true",
        help="first walk every file, and check each length and checksum; with --schema, each record too",
    )
    sub.add_argument("--out", type=_path, metavar="FILE", help="save the schema, for --schema")

    sub = command("profile", "show each feature's distribution, and advise on lengths")
    sub.add_argument(
        "files",
        nargs="+",
        type=_path,
        metavar="FILES",
        help=f"{_FILES}, perhaps after a pipeline; or a saved profile",
    )
    sub.add_argument(
        "--pipeline",
        type=_path,
        metavar="PIPELINE.py",
        help=f"profile the features as they reach its first Pad or Pack: {_PIPELINE}; {_SAVED}",
    )
    sub.add_argument(
        "--together",
        type=lambda text: text.split(","),
        action="append",
        metavar="A,B",
        help="advise on these features as one Pad or Pack takes them; repeatable",
    )
    sub.add_argument(
        "--buckets", type=_positive, default=4, metavar="N", help="how many buckets to advise (default 4)"
    )
    sub.add_argument("--out", type=_path, metavar="FILE", help="save the profile, for `compare`")
    sub.add_argument("--all", action="store_true", help="show every feature, and not only the worst")
    sub.add_argument("--json", action="store_true", help="print JSON instead of tables")
    html(sub)
    logdir(sub, "the histograms")
    executors(sub)

    sub = command("compare", "show how two data sets differ; exit with 1 if they have drifted")
    sub.add_argument("a", type=_path, metavar="A", help="a saved profile, or files (quote a glob)")
    sub.add_argument("b", type=_path, metavar="B", help="the same, for the other side")
    sub.add_argument(
        "--threshold",
        type=_threshold,
        action="append",
        default=[],
        metavar="[KEY=]D",
        help="the distance, from 0 to 1, that counts as drift (default 0.1); repeatable",
    )
    sub.add_argument(
        "--ignore", action="append", default=[], metavar="KEY", help="leave this key out; repeatable"
    )
    sub.add_argument("--all", action="store_true", help="show every change, and not only the worst")
    sub.add_argument("--json", action="store_true", help="print JSON instead of a table")
    html(sub)

    sub = command("fit", "let a pipeline learn from the data, and save it")
    sub.add_argument("pipeline", type=_path, metavar="PIPELINE.py", help=_PIPELINE)
    sub.add_argument("files", nargs="+", type=_path, metavar="FILES", help=_FILES)
    sub.add_argument(
        "out", type=_path, metavar="OUT", help="the file to write, for `run`, `export` and tg.load"
    )
    sub.add_argument("--records", type=_positive, metavar="N", help="learn from about the first N only")
    sub.add_argument("--service", metavar="grpc://HOST:PORT", help="read and sum up on a tf.data service")
    executors(sub)

    sub = command("run", "run a pipeline, and show its plan, first batch and rate")
    sub.add_argument("pipeline", type=_path, metavar="PIPELINE.py", help=f"{_PIPELINE}; {_SAVED}")
    sub.add_argument("files", nargs="+", type=_path, metavar="FILES", help=_FILES)
    sub.add_argument("--preview", action="store_true", help="instead, show three records after each step")
    _add_batching(sub)
    logdir(sub, "histograms")

    sub = command("export", "write a pipeline as a SavedModel")
    sub.add_argument("pipeline", type=_path, metavar="PIPELINE.py", help=f"{_PIPELINE} and `model`; {_SAVED}")
    sub.add_argument(
        "files", nargs="*", type=_path, metavar="FILES", help=f"{_FILES}, for a pipeline's schema"
    )
    sub.add_argument(
        "out", type=_path, metavar="OUT", help="the folder to write; an earlier export there is replaced"
    )

    sub = command(
        "show", "show the signatures and ops of a function file or an export, or saved steps", reads=False
    )
    sub.add_argument(
        "path",
        type=_path,
        metavar="PATH",
        help="a .pb or .pbtxt function file, a saved preprocessor, or a SavedModel's folder",
    )
    sub.add_argument(
        "--nodes", action="store_true", help="list an export's nodes too, as for a function file"
    )
    logdir(sub, "the graph")

    sub = command("convert", "write any files as even TFRecord shards")
    sub.add_argument("files", nargs="+", type=_path, metavar="FILES", help=_FILES)
    sub.add_argument("out", type=_path, metavar="OUT", help="the folder to write")
    sub.add_argument(
        "--select",
        action="append",
        metavar="KEY",
        help="keep only this key, or those matching a pattern such as 'image/*'; repeatable",
    )
    sub.add_argument(
        "--num-shards", "--shards", type=_positive, metavar="N", help="default: one for each 256 MiB of input"
    )
    sub.add_argument("--compression", choices=["none", "gzip", "zlib"], default="none", help="default: none")
    sub.add_argument("--overwrite", action="store_true", help="replace the shards of an earlier run")
    sub.add_argument(
        "--round-floats", action="store_true", help="store float64 as float32 even where that changes it"
    )
    executors(sub)
    return parser


def _add_formats(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--schema", type=_path, metavar="FILE", help="a saved schema, to use instead of inferring one")
    add("--split", metavar="NAME", help="which to read of a folder that holds several, or `all`")
    add(
        "--format",
        metavar="NAME",
        help="csv, tsv, json, jsonl, xlsx or text, where the suffix does not say it; or image, audio or coco",
    )
    add("--root", type=_path, metavar="DIR", help="the folder of the images of a COCO file")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="what separates cells; `tab` for a tab")
    add("--decimal", metavar="CHAR", help="the decimal mark in CSV: . or ,")
    add("--thousands", metavar="CHAR", help="what separates the thousands in CSV")
    add("--escape", metavar="CHAR", help="what makes a quote in CSV text, such as a backslash")
    add("--sheet", metavar="NAME", help="which to read of an Excel file")
    add("--skip-rows", type=_count, default=0, metavar="N", help="lines to pass over, such as a title")
    add("--missing", action="append", metavar="WORD", help="a word that means no value in CSV; repeatable")
    add("--encoding", default="utf-8", metavar="NAME", help="that of text files (default utf-8)")
    add(
        "--names",
        type=lambda text: text.split(","),
        metavar="A,B",
        help="the columns of CSV without a header",
    )
    add("--header", action=argparse.BooleanOptionalAction, help="whether CSV's first row names the columns")
    add(
        "--unquoted",
        dest="quoted",
        action="store_false",
        default=None,
        help="take a quote in CSV for an ordinary character",
    )
    add(
        "--quoted",
        action="store_true",
        default=None,
        help="trust a cell in quotes that looks like several rows",
    )


def _add_batching(sub: argparse.ArgumentParser) -> None:
    group = sub.add_argument_group("batching")
    size = group.add_mutually_exclusive_group()
    size.add_argument("--batch-size", type=_positive, metavar="N", help="rows in a batch (default 256)")
    size.add_argument("--tokens-per-batch", type=_positive, metavar="N", help="rows times width in a batch")
    for flag, kind, default, text in (
        ("--shuffle", _shuffle, 0, "records in the shuffle buffer, or `all` for a permutation"),
        ("--seed", int, None, "makes the order repeat"),
        ("--epochs", _positive, 1, "passes over the data (default 1)"),
        ("--batches", _positive, None, "stop after this many batches"),
        ("--rows-multiple-of", _positive, 1, "round down the rows that --tokens-per-batch gives"),
        ("--start-batch", _count, 0, "resume at this batch"),
        ("--num-shards", _positive, 1, "how many shards the data is cut into"),
        ("--shard-index", _count, None, "the shard to read, from 0"),
    ):
        group.add_argument(flag, type=kind, default=default, metavar="N", help=text)
    group.add_argument(
        "--shard-by", choices=("record", "batch"), default="record", help="what the shards divide"
    )
    group.add_argument(
        "--remainder", choices=("drop", "carry", "pad"), help="what to do with a batch that is not full"
    )
    group.add_argument("--drop-remainder", action="store_true", help="the same as --remainder drop")
    group.add_argument("--device", default="auto", help="where to pad: auto (the default), CPU, GPU:0, ...")
    group.add_argument(
        "--cache", type=_path, metavar="DIR", help="fill and use a cache of parsed records there"
    )
    group.add_argument("--service", metavar="grpc://HOST:PORT", help="read and parse on a tf.data service")
