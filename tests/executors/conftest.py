from concurrent.futures import ThreadPoolExecutor

import pytest

from tfgraph.executors import cutting


class Threads(ThreadPoolExecutor):
    """It counts its tasks."""

    tasks = 0

    def submit(self, *arguments):
        self.tasks += 1
        return super().submit(*arguments)


@pytest.fixture
def threads(monkeypatch):
    """Even the smallest source makes several parts."""
    monkeypatch.setattr(cutting, "_LEAST_BYTES", 8)
    monkeypatch.setattr(cutting, "_PARTS", 9)
    with Threads(2) as pool:
        yield pool
