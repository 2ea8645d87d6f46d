"""A real process pool, a real Dask cluster, and the commands' flags."""

import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

import tfgraph as tg
from tests.support import ISOLATED, ROOT, records_of, refusal, require_namespace, run_python
from tfgraph.cli import executors
from tfgraph.cli.main import main

CHECKS = ROOT / "tests/executors/process_checks.py"


def test_a_process_pool_gets_a_script_s_functions_and_writes_nothing_if_it_breaks(tmp_path):
    run_python(CHECKS, "pool", tmp_path)


def test_without_dask_the_flag_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    executor = executors.executor_of(Namespace(dask="tcp://127.0.0.1:8786"))
    assert "pip install 'dask[distributed]'" in refusal(executor.__enter__)


def test_a_dask_worker_that_is_killed_costs_no_record(tmp_path):
    pytest.importorskip("distributed")
    require_namespace()
    run_python(CHECKS, "dask", tmp_path, prefix=ISOLATED)


def test_the_commands_take_workers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("x\n1\n3\n")
    # A Map goes by its name, and is the first that the new process hears of any step.
    steps = "tg.Map(lambda batch: {'x': batch['x'] + 5}), tg.Standardize('x')"
    (tmp_path / "p.py").write_text(f"import tfgraph as tg\npipeline = tg.Pipeline({steps})")
    (tmp_path / "q.py").write_text("import tfgraph as tg\npipeline = tg.Pipeline(tg.Standardize('x'))")
    assert main(["fit", "p.py", "a.csv", "saved", "--workers", "1"]) == 0
    assert tg.load("saved").statistics("x")["mean"] == 7
    # Threads spare the other commands a process's start.
    pools = [ThreadPoolExecutor(2) for _ in range(2)]
    monkeypatch.setattr(executors, "ProcessPoolExecutor", Mock(side_effect=pools))
    for command in ["convert", "a.csv", "out"], ["profile", "q.py", "a.csv"]:
        assert main([*command, "--workers", "2"]) == 0
    assert records_of(tg.read("out")) == [{"x": 1}, {"x": 3}] and all(each._threads for each in pools)
    assert "2 records" in capsys.readouterr().out
