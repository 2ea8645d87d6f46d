"""Cloud clients look for a metadata address, so the checks of s3:// run in a loopback-only network namespace."""

import os
import shutil

import pytest

from tests.support import ISOLATED, ROOT, require_namespace, run_python


def test_against_a_real_server(monkeypatch):
    require_namespace()
    if not (
        server := shutil.which("minio", path=f"{ROOT / '.venv/minio/bin'}{os.pathsep}{os.environ['PATH']}")
    ):
        pytest.skip("no S3 server: run `micromamba create -p .venv/minio -c conda-forge minio-server`")
    monkeypatch.setenv("MINIO_PROGRAM", server)
    arguments = "-q", "--tb=short", "-p", "no:cacheprovider", "tests/stores/s3_checks.py"
    summary = run_python("-m", "pytest", *arguments, prefix=ISOLATED, cwd=ROOT).stdout.splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary
