"""The executor that `--workers` or `--dask` asks for."""

import argparse
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from tfgraph.errors import Error, SchemaError, printable, quote

_PATIENCE_SECONDS = 10


def _without_gpus() -> None:
    """The commands need none, and each process would take a GPU's memory."""
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


@contextmanager
def _of_dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise Error("--dask needs Dask. Install it with: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SchemaError(
            f"No Dask scheduler answers at {quote(address)}: {printable(str(error))}. Start it, or correct the "
            "address, as in tcp://HOST:8786."
        ) from None
    with client:
        yield client.get_executor()


@contextmanager
def executor_of(args: argparse.Namespace) -> Iterator[Executor | None]:
    if args.dask is not None:
        with _of_dask(args.dask) as executor:
            yield executor
    elif args.workers:
        with ProcessPoolExecutor(args.workers, multiprocessing.get_context("spawn"), _without_gpus) as pool:
            yield pool
    else:
        yield None
