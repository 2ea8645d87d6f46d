"""Run by test_processes.py, as a script: `pool FOLDER` or, in a network namespace, `dask FOLDER`."""

import io
import json
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfgraph as tg
from tests.executors.alike import fits_alike, stored, writes_alike
from tests.support import refusal
from tfgraph.cli import executors
from tfgraph.cli.main import main

COUNT = 12_000


def doubled(n):
    return 2 * n


def in_python(function):
    def step(batch):
        found = tf.numpy_function(
            lambda some: np.array(list(map(function, some)), np.int64), [batch["n"]], tf.int64
        )
        return {"n": tf.ensure_shape(found, [None])}

    return tg.Map(step)


def killing(mark):
    """It kills the first process that meets a record in the middle."""

    def function(n):
        if n == COUNT // 2 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return doubled(n)

    return in_python(function)


def table_in(folder):
    lines = (f'{n},"w{n % 7}\nw{n % 3}"\n' for n in range(COUNT))
    (folder / "a.csv").write_text("n,text\n" + "".join(lines))
    return tg.read(folder / "a.csv")


def on_a_pool(folder):
    source, factor = table_in(folder), 3
    pipeline = tg.Pipeline(
        tg.Filter(tg.ByPredicate("n", lambda n: n % 50 == 0)),
        in_python(lambda n: doubled(n) * factor),
        tg.Tokenize("text"),
        tg.Vocabulary("text"),
        tg.Standardize("n"),
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert isinstance(fits_alike(pipeline, source, pool)[0], dict)
        steps = tg.Map(lambda batch: {"n": batch["n"] * factor}), tg.Select("n")
        tg.Pipeline(*steps).compile(source.schema).save(folder / "saved")
        weight = tf.Variable(5, dtype=tf.int64)
        found = writes_alike(
            tg.load(folder / "saved"), source, pool, model=lambda batch: batch["n"] * weight
        )[0]
        assert found[2] == COUNT
        prep, before = tg.Pipeline(killing(folder / "killed")).compile(source.schema), os.listdir(folder)
        assert "A worker has died" in refusal(lambda: prep.write(source, folder / "out", executor=pool))
        assert set(os.listdir(folder)) == {*before, "killed"}


def on_dask(folder):
    from distributed import Client, LocalCluster

    source, options = table_in(folder), {"host": "127.0.0.1", "dashboard_address": None}
    prep = tg.Pipeline(killing(folder / "killed")).compile(source.schema)
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        first, counts = set(client.run(os.getpid).values()), []
        found = prep.write(source, folder / "out", executor=client.get_executor(), progress=counts.append)
        assert first - set(client.run(os.getpid).values()), "no worker was killed"
        assert stored(found) == stored(prep.write(source, folder / "alone")) and sum(counts) == COUNT
        assert os.listdir(folder / "out") == ["part-00000-of-00001.tfrecord"]
        assert "Pass client.get_executor()" in refusal(lambda: tg.profile(source, executor=client))
        command = ["profile", str(folder / "a.csv"), "--out", str(folder / "profile")]
        assert main([*command, "--dask", cluster.scheduler_address]) == 0
        assert json.loads((folder / "profile").read_text())["records"] == COUNT
        address = cluster.scheduler_address
    executors._PATIENCE_SECONDS = 0.5
    with redirect_stderr(io.StringIO()) as shown:
        assert main([*command, "--dask", address]) == 2
    assert "No Dask scheduler answers" in shown.getvalue(), shown.getvalue()


if __name__ == "__main__":
    {"pool": on_a_pool, "dask": on_dask}[sys.argv[1]](Path(sys.argv[2]))
