import gc
import os
import random
import zlib
from collections import defaultdict

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Otherwise the first of the tests' processes would take all of a GPU's memory.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import pytest
import tensorflow as tf
from hypothesis import HealthCheck, Phase, settings

from tfgraph.releases import NEWEST, release_of

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--every-case", action="store_true", help="run the slow tests, and all cases of the costly ones"
    )


def pytest_collection_modifyitems(config, items):
    """Leaves out the slow tests, and keeps a fifth of each costly one's cases. An older TensorFlow keeps another."""
    cases = defaultdict(list)
    for item in items:
        if item.get_closest_marker("costly"):
            cases[item.nodeid.partition("[")[0]].append(item)
    left_out = {item for item in items if item.get_closest_marker("slow")}
    for name, own in cases.items():
        turn = zlib.crc32(name.encode()) + (release_of(tf.__version__) == NEWEST)
        shuffled = random.Random(name).sample(own, len(own))
        left_out |= set(own) - set(shuffled[turn % min(len(own), 5) :: 5])
    if not config.getoption("--every-case"):
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not tf.config.list_physical_devices("GPU"):
        pytest.skip("this machine has no GPU")


def pytest_collection_finish():
    # Tracing makes many short-lived objects, and each full collection would walk all of TensorFlow's modules.
    gc.freeze()
    gc.set_threshold(20_000)
