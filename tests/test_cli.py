import json
import os

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import ROOT, example, rows, run_python, write, write_tar
from tests.test_damage import forge
from tfgraph.cli.main import main

PIPELINE = "import tfgraph as tg\npipeline = tg.Pipeline(tg.Histogram('x'), tg.Pad('x', tg.FixedLength(4)))\n"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write("data", rows([1, 2, 3], [4], [5, 6], [7, 8]))
    (tmp_path / "pipeline.py").write_text(PIPELINE)

    def run(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    return run


def test_help_does_not_import_tensorflow():
    done = run_python(
        "-c",
        "import sys; sys.modules['tensorflow'] = None; from tfgraph.cli.main import main; main(['run', '--help'])",
    )
    assert "--tokens-per-batch" in done.stdout


def test_a_mistake_is_one_line_and_tensorflow_is_quiet():
    done = run_python("-m", "tfgraph", "inspect", "/no/such/file", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (
        2,
        "",
        "Error: No file matches `/no/such/file`. Check the path.\n",
    )


def test_inspect_shows_keys_as_text(cli):
    write("odd", [example({"[red]a[/red] :smile:": b"7", "\x1b[2Jb": [1, 2]})])
    shown = cli("inspect odd")
    assert "[red]a[/red] :smile:" in shown and "\\x1b[2Jb" in shown and "\x1b" not in shown
    assert "'number')" in shown


def test_verify_walks_past_the_sample(cli):
    assert "no damage" in cli("inspect data --verify")
    forge("forged")
    assert "`forged`, record 2, claims" in cli("inspect forged --sample 1 --verify", 1)


def test_run(cli):
    shown = cli("run pipeline.py data --batch-size 2 --logdir logs --cache cache")
    assert all(
        part in shown
        for part in ("Parsed:", "1 2 3 0", "4 records in 2 batches", "50.0% real tokens", "--logdir logs")
    )
    assert EventAccumulator("logs").Reload().Histograms("x/values")[0].histogram_value.sum == 36
    assert "2 records in 1 batch " in cli(
        "run pipeline.py data --tokens-per-batch 8 --shuffle 4 --seed 1 --start-batch 1"
    )


def test_errors_in_a_run(cli, tmp_path):
    write("long", rows([1] * 5))
    assert (
        cli("run pipeline.py long", 2)
        .splitlines()[-1]
        .startswith("Error: `x` has a record of length 5, longer than")
    )
    os.truncate("data", os.path.getsize("data") - 1)
    assert "\nError: `data` is unreadable from record 3" in cli("run pipeline.py data --sample 1", 2)
    assert "Skipped 1 fault." in cli("run pipeline.py data --skip-errors")
    for text, message in (
        ("x = (", "line 1, is not valid Python"),
        ("\n1 / 0", "line 2: ZeroDivisionError"),
        ("", "pipeline = tg.Pipeline"),
    ):
        (tmp_path / "pipeline.py").write_text(text)
        assert message in cli("run pipeline.py long", 2)


def test_profile_and_compare(cli):
    assert "tg.Pad('x', tg.Buckets([2, 3]))" in cli("profile data --buckets 2 --out saved.json --logdir logs")
    assert EventAccumulator("logs").Reload().Histograms("x/lengths")[0].histogram_value.sum == 8
    assert json.loads(cli("profile data --json"))["features"]["x"]["lengths"] == [[1, 1], [2, 2], [3, 1]]
    assert "No drift" in cli("compare saved.json data")
    write("other", rows(0.5))
    assert json.loads(cli("compare saved.json other --json", 1))["changes"][0]["kind"] == "type"


def test_export_and_show(cli):
    assert "serve_tensors" in cli("export pipeline.py data model")
    for number, path in enumerate(["model", ROOT / "saved_models/pad.pbtxt"]):
        assert "ParseExampleV2" in cli(f"show {path} --logdir graph{number}")
        assert "ParseExampleV2" in {
            node.op for node in EventAccumulator(f"graph{number}").Reload().Graph().node
        }
    assert "not a function file" in cli("show data", 2)


def test_convert(cli):
    write_tar(
        "shard", [(f"{n}.{suffix}", b"1") for n in range(3) for suffix in ("cls", "left.png", "right.png")]
    )
    assert "3 records to 2 shards" in cli("convert shard out --num-shards 2 --select *.png")
    assert "cls" not in cli("inspect out")
    assert "--overwrite" in cli("convert shard out", 2)
    assert "Did you mean `cls`" in cli("convert shard out --overwrite --select clss", 2)
