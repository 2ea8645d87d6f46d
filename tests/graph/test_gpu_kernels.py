"""The table that stands in for the kernel registry where TensorFlow was built without GPU kernels."""

import pytest
import tensorflow as tf

from tfgraph import releases
from tfgraph.graph import gpu_kernels


@pytest.mark.skipif(
    not tf.test.is_built_with_cuda() or releases.release_of(tf.__version__) != releases.NEWEST,
    reason="the table is that of the newest release's CUDA build",
)
def test_the_table_is_the_registry():
    """If this fails, run `make kernel-table`."""
    assert gpu_kernels.TABLE.read_text().splitlines() == gpu_kernels.registry_as_table().splitlines()


def test_the_table_answers_where_the_registry_cannot(monkeypatch):
    monkeypatch.setattr(gpu_kernels, "registry_has_them", lambda: False)
    monkeypatch.setattr(gpu_kernels.private_tf, "kernel_defs", lambda op: [])
    look_up = gpu_kernels.gpu_kernels.__wrapped__
    on_host = {dtype: kernel.on_host for kernel in look_up("AddV2") for dtype in kernel.types["T"]}
    assert on_host["int32"] == ["x", "y", "z"] and on_host["int64"] == [] and "string" not in on_host
    assert look_up("AsString") == []
    with pytest.raises(RuntimeError, match="no GPU kernels"):
        gpu_kernels.registry_as_table()
