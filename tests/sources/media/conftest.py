import pytest

from tfgraph.sources.files import whole_files


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def opened_files(monkeypatch):
    """The paths whose bytes have been asked for."""
    paths, contents = [], whole_files._contents
    monkeypatch.setattr(
        whole_files, "_contents", lambda path, limits: paths.append(path) or contents(path, limits)
    )
    return paths
