"""Runs code with `transformers`, which `.ci/references` installs apart, since it needs an older `tokenizers`."""

import json
import os
from pathlib import Path

import pytest

from tests.support import ROOT, run_python

FOLDER = Path(os.environ.get("TFGRAPH_REFERENCES", ROOT / ".venv/references"))

_AROUND = """
import json, sys
sys.path.insert(0, sys.argv[1])
# Importing it would take seconds.
sys.modules["torch"] = None
import transformers
given = json.load(sys.stdin)
{}
print(json.dumps(found))
"""


def by_transformers(script, given):
    """What the script leaves in `found`, in a process of its own."""
    if not FOLDER.is_dir():
        pytest.skip("transformers is not installed in its own folder: run .ci/references")
    done = run_python("-c", _AROUND.format(script), FOLDER, input=json.dumps(given))
    return json.loads(done.stdout.splitlines()[-1])
