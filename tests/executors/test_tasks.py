"""What the client asks of an executor, and what it makes of its failures."""

import multiprocessing
import os
import sys
import threading
import types
from concurrent.futures import Executor, Future, ProcessPoolExecutor

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.executors.alike import converts_alike
from tests.support import refusal, rows, write
from tfgraph.executors import tasks, worker


class AtOnce(Executor):
    """It runs each task as it comes, through `run`."""

    def __init__(self, run):
        self._run = run

    def submit(self, *call):
        (future := Future()).set_result(self._run(*call))
        return future


@pytest.fixture
def source(tmp_path, threads):
    return tg.read(write(tmp_path / "data", rows(*range(100))))


def test_a_task_that_runs_twice_counts_once(source, tmp_path):
    path = write(tmp_path / "bad", [*rows(*range(50)), b"\xff", *rows(*range(50))])
    twice = AtOnce(lambda run, *arguments: [run(*arguments), run(*arguments)][1])
    found, faults = converts_alike(tg.read(path, on_error="skip"), twice, num_shards=3)
    assert (found[2], len(faults)) == (100, 1)


def test_a_large_job_goes_only_to_a_worker_that_lacks_it_and_is_opened_once_there(source, monkeypatch):
    monkeypatch.setattr(tasks, "_SMALL_JOB_BYTES", 0)
    opened, sent, real = [], [], worker._opened
    monkeypatch.setattr(worker, "_opened", lambda job: opened.append(job) or real(job))

    def run(function, key, client, job, task):
        if len(sent) == 14:
            # A new worker takes over.
            worker.forget(key)
        sent.append(job is not None)
        return function(key, client, job, task)

    assert converts_alike(source, AtOnce(run))[0][2] == 100
    # For the files, for the work, and for the new worker.
    assert len(sent) > 17 and sum(sent) == len(opened) == 3 and not worker._jobs


@pytest.mark.parametrize(("setting", "value", "most"), [("_MOST_TASKS", 3, 3), ("_BYTES_IN_FLIGHT", 0, 2)])
def test_few_tasks_are_in_flight_and_their_results_keep_their_order(
    source, monkeypatch, setting, value, most
):
    monkeypatch.setattr(tasks, setting, value)
    waiting, counts = [], []

    class LastFirst(Executor):
        def submit(self, *call):
            waiting.append((future := Future(), call))
            return future

    def wait(*_, **__):
        counts.append(len(waiting))
        future, (function, *arguments) = waiting.pop()
        future.set_result(function(*arguments))

    monkeypatch.setattr(tasks, "wait", wait)
    assert converts_alike(source, LastFirst())[0][2] == 100 and max(counts) == most


def test_a_worker_s_failures_come_as_short_errors_and_leave_nothing(source, threads, tmp_path, monkeypatch):
    def converted(executor=threads, **options):
        return refusal(lambda: tg.convert(source, tmp_path / "out", executor=executor, **options))

    lock, module = threading.Lock(), types.ModuleType("only_here")
    assert "cannot be sent to a worker (TypeError" in converted(
        select=tg.ByExampleF(lambda _: ["x"] * lock.locked())
    )
    other = AtOnce(lambda run, key, _, *rest: run(key, "tfgraph 9", *rest))
    assert "but the client has tfgraph 9" in converted(other)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    lacking = AtOnce(lambda run, *rest: (sys.modules.pop("only_here", None), run(*rest))[1])
    assert "No module named 'only_here'" in converted(
        lacking, select=tg.ByExampleF(lambda _: [module.__name__])
    )
    monkeypatch.setattr("tfgraph.writing.convert.open_record", lambda _: 1 / 0)
    assert converted().startswith("A worker failed (ZeroDivisionError: division by zero).")
    threads.shutdown()
    assert "could not run a task (RuntimeError" in converted()
    assert os.listdir(tmp_path) == ["data"]


def test_mistakes(source, threads):
    fit = tg.Pipeline(tg.Standardize("x")).fit
    assert "takes a concurrent.futures.Executor, not 4" in refusal(lambda: fit(source, executor=4))
    assert "Give only one" in refusal(lambda: fit(source, executor=threads, service="grpc://localhost:1"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_processes_are_refused(source):
    class Wrapped(Executor):
        def submit(self, *call):
            return pool.submit(*call)

    tf.add(1, 1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert 'get_context("spawn")' in refusal(lambda: tg.profile(source, executor=pool))
        assert not pool._processes
        assert 'get_context("spawn")' in refusal(lambda: tg.profile(source, executor=Wrapped()))
