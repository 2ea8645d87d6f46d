import pytest

import tfgraph as tg


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tg.read(tmp_path / name, **options)

    return read
