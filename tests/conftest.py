import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Otherwise the first of the tests' processes would take all of a GPU's memory.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# Otherwise importing Albumentations would ask the network for its newest release.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")

import pytest
import tensorflow as tf
from hypothesis import HealthCheck, Phase, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not tf.config.list_physical_devices("GPU"):
        pytest.skip("this machine has no GPU")


def pytest_collection_finish():
    # Tracing makes many short-lived objects, and each full collection would walk all of TensorFlow's modules.
    gc.freeze()
    gc.set_threshold(20_000)
