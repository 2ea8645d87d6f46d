import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfgraph as tg
from tests.sources.tfrecord.test_damage import forge
from tests.support import INTS, ROOT, example, read_all, rows, run_python, write, write_tar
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


def test_run_says_which_ops_it_uses_and_where_the_time_goes(cli, monkeypatch):
    if tg.has_native_ops():
        assert "\nNative ops are in use.\n" in cli("run pipeline.py data --batches 1")
    monkeypatch.setenv("TFGRAPH_NATIVE", "0")
    shown = cli("run pipeline.py data")
    assert "\nNative ops are not in use: TFGRAPH_NATIVE is 0.\n" in shown
    stages = re.findall(
        r"^ *(\w[a-z ]+?) +[\d,.]+ +(\d+)%", shown.partition("Where the time goes")[2], re.MULTILINE
    )
    assert [name for name, _ in stages] == ["reading", "parsing", "the steps"]
    assert 98 <= sum(int(share) for _, share in stages) <= 102 and "stay on the host" in shown


def test_run_shuffles_all(cli):
    records = rows(*([n] for n in range(100, 600)))
    source = tg.read(write("many", records), schema={"x": INTS})
    (first,), *_ = read_all(source, shuffle=True, seed=3)["x"]
    Path("one.py").write_text("import tfgraph as tg\npipeline = tg.Pipeline()\n")
    shown = cli("run one.py many --shuffle all --seed 3 --batch-size 64")
    assert first != 100 and re.search(rf"\(64,\) +{first}\b", shown) and "500 records in 8 batches" in shown
    write("packed", records, "GZIP")
    assert "`packed` is compressed" in cli("run one.py packed --shuffle all", 2)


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
    shown = cli("inspect out")
    assert "left.png" in shown and "cls" not in shown
    assert "--overwrite" in cli("convert shard out", 2)
    assert "Did you mean `cls`" in cli("convert shard out --overwrite --select clss", 2)


def test_an_export_shows_its_nodes_on_request(cli):
    cli("export pipeline.py data model")
    short, full = cli("show model"), cli("show model --nodes")
    assert "serving_default" in short and "ParseExampleV2(1)" in short and len(short.splitlines()) < 40
    assert "Nodes of" not in short and "Nodes of" in full
    assert "Nodes of" in cli(f"show {ROOT / 'saved_models/pad.pb'}")


def test_a_tilde_in_any_argument_is_the_home_folder(cli, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir("empty")
    monkeypatch.setenv("HOME", str(tmp_path))
    cli("profile ~/data --out=~/saved --logdir=~/logs")
    cli("compare ~/saved ~/data")
    cli("run ~/pipeline.py ~/data --cache=~/cache --logdir=~/logs")
    cli("export ~/pipeline.py ~/data ~/model")
    cli("show ~/model")
    cli("convert ~/data ~/shards")
    assert "is not empty" in cli("demo --out=~", 2)
    assert not os.listdir()


def test_a_small_change_in_strings_as_json(cli):
    for name, share in (("a", 50), ("b", 51)):
        write(name, rows(*[b"b"] * share, *[b"a"] * (100 - share)))
    result = json.loads(cli("compare a b --json"))
    assert result["drifted"] is False and result["changes"][0]["alarm"] is False


@pytest.mark.parametrize(
    "crash", [KeyError("lost\n" * 1000), MemoryError(), SystemExit(1), SystemExit("why")]
)
def test_a_crash_is_not_a_finding(cli, monkeypatch, crash):
    def fail(*_, **__):
        raise crash

    monkeypatch.setattr("tfgraph.cli.commands.compare.load_or_scan", fail)
    shown = cli("compare data data", 2)
    assert (
        type(crash).__name__ in shown and "--debug" in shown and len(shown) < 500 and shown.count("\n") == 1
    )
    assert "Traceback" in cli("compare data data --debug", 2)


def test_a_mistake_keeps_its_status_under_debug(cli):
    assert "Traceback" in cli("compare data absent --debug", 2)


def test_a_closed_pipe_is_not_a_finding(cli):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "tfgraph", "compare", os.path.abspath("data"), os.path.abspath("data")]
    with open(writing, "wb") as pipe:
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, cwd=ROOT)
    assert (done.returncode, done.stderr) == (2, b"")


def test_a_newline_in_a_name_makes_no_line(cli, capsys):
    key = "x\n  tg.Select('forged'),"
    write("odd", rows([1], [2, 3], key=key))
    assert main(["profile", "odd", "--out", f"{key}.json", "--logdir", key]) == 0
    tg.FunctionBuilder(key).build().save("odd.pb")
    lines = (capsys.readouterr().out + cli("show odd.pb")).splitlines()
    assert not [line for line in lines if line.startswith("  tg.Select")]
    steps = [step for line in lines if line.startswith("  tg.") for step in eval(line)]
    assert steps and all(tg.Pipeline(step).compile({key: INTS}) for step in steps)


def nested_attrs(depth):
    return 'signature { name: "f" } ' + 'attr { key: "a" value { func { ' * depth + "} } } " * depth


def nested_fields(depth):
    """In binary: an attr that holds a function that holds an attr, and so on."""
    heads, size = [], 0
    for tag in b"\x52\x12\x12" * depth + b"\x52\x12\x2a":
        heads.append(bytes([tag, *(size >> shift & 127 | 128 for shift in (0, 7, 14)), size >> 21]))
        size += len(heads[-1])
    return b"".join(reversed(heads))


def nested_calls(depth):
    calls = (
        f'function {{ signature {{ name: "f{n}" }} node_def {{ name: "n" op: "f{n + 1}" }} }}'
        for n in range(depth)
    )
    return "".join(calls) + f'function {{ signature {{ name: "f{depth}" }} }}'


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("deep.pbtxt", lambda: nested_attrs(100_000).encode()),
        ("deeper_than_binary.pbtxt", lambda: nested_attrs(50).encode()),
        ("deep.pb", lambda: nested_fields(100_000)),
        ("calls.pbtxt", lambda: nested_calls(2000).encode()),
    ],
)
def test_a_function_file_nested_too_deeply(cli, tmp_path, name, make):
    (tmp_path / name).write_bytes(make())
    with pytest.raises(tg.DataError, match=name):
        tg.GraphFunction.load(name)
    shown = cli(f"show {name}", 2)
    assert shown.startswith(f"Error: `{name}`") and len(shown) < 500


def test_a_profile_nested_too_deeply(cli, tmp_path):
    (tmp_path / "deep").write_text('{"a":' * 100_000)
    for line in ("profile deep", "compare deep data"):
        assert cli(line, 2).startswith("Error: `deep` is not a whole tfgraph profile")
