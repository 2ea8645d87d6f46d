"""The commands in docs/commands.md print what the page shows, and docs/installing.md lists every extra."""

import re

from tests.docs.test_docs import own_programs
from tests.support import ROOT
from tfgraph.cli.main import main


def test_the_commands_print_what_is_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    page = (ROOT / "docs/commands.md").read_text()
    (tmp_path / "people.csv").write_text(re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "pipeline.py").write_text(own_programs("docs/commands.md")[0])
    calls = re.findall(r"^\$ tfgraph (.*?)\n(.*?)(?=^\$|^```)", page, re.DOTALL | re.MULTILINE)
    assert len(calls) == 3
    for command, shown in calls:
        assert main(command.split()) == 0
        parts = (re.escape(" ".join(each.split())) for each in shown.split("..."))
        assert re.fullmatch(".*".join(parts), " ".join(capsys.readouterr().out.split())), command


def test_every_extra_is_listed():
    extras = re.findall(r'^    "(\w+)": ', (ROOT / "setup.py").read_text(), re.MULTILINE)
    rows = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/installing.md").read_text(), re.MULTILINE)
    assert "docs" in extras and sorted(rows) == sorted(extras)
