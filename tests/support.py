"""Makes records and files, and reads results as plain lists."""

import io
import json
import os
import re
import runpy
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tfgraph import private_tf
from tfgraph.dataset import device
from tfgraph.graph_errors import python_errors
from tfgraph.native.library import why_not_native

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared folder is not beside this checkout")
needs_native = pytest.mark.skipif(not tg.has_native_ops(), reason=f"no native ops: {why_not_native()}")
HAS_WEBP = hasattr(tf.raw_ops, "DecodeWebP")
needs_webp = pytest.mark.skipif(not HAS_WEBP, reason="this TensorFlow decodes no WebP")
# Beside `tensorflow` it comes with the extra, so its absence there is a failure.
needs_text = pytest.mark.skipif(
    not tf.test.is_built_with_cuda() and not find_spec("tensorflow_text"),
    reason="tensorflow-text is not installed beside this tensorflow-cpu",
)

INTS = tg.Feature("int64", (None,))
INT = tg.Feature("int64")
GraphError = tf.errors.InvalidArgumentError

# Put before a command, it leaves that no network but loopback.
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

# Put first in a script, it makes `import tfgraph` fail.
WITHOUT_TFGRAPH = "import sys; sys.modules['tfgraph'] = None\n"


def require_namespace():
    try:
        subprocess.run([*ISOLATED, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("no loopback-only network namespace: it needs `unshare -rn` and `ip`")


def descendants(cls):
    return {each for child in cls.__subclasses__() for each in (child, *descendants(child))}


def shared_json(name):
    return json.loads((SHARED / name).read_text()) if SHARED.is_dir() else {}


def feature(values):
    if isinstance(values, tf.train.Feature):
        return values
    values = list(values) if isinstance(values, list | tuple) else [values]
    if not values:
        return tf.train.Feature()
    if isinstance(values[0], bytes):
        return tf.train.Feature(bytes_list={"value": values})
    return tf.train.Feature(
        **{"float_list" if isinstance(values[0], float) else "int64_list": {"value": values}}
    )


def example(features=None, lists=None, **more):
    context = {key: feature(values) for key, values in {**(features or {}), **more}.items()}
    if lists is None:
        return tf.train.Example(features={"feature": context}).SerializeToString()
    steps = {key: tf.train.FeatureList(feature=list(map(feature, each))) for key, each in lists.items()}
    return tf.train.SequenceExample(
        context={"feature": context}, feature_lists={"feature_list": steps}
    ).SerializeToString()


def rows(*values, key="x"):
    return [example({key: each}) for each in values]


def write(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return str(path)


def write_tar(path, members, mode="w"):
    with tarfile.open(path, mode, format=tarfile.GNU_FORMAT) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return str(path)


def compiled(*steps, **features):
    return tg.Pipeline(*steps).compile(tg.Schema(features or {"x": INTS}))


def plain(outputs):
    if isinstance(outputs, dict):
        return {key: plain(each) for key, each in outputs.items()}
    return outputs.to_list() if isinstance(outputs, tf.RaggedTensor) else np.asarray(outputs.numpy()).tolist()


def both_forms(prep, x):
    """The result, after checking that the CPU and device forms agree."""
    result = plain(prep(x))
    assert plain(prep.device(prep.host(x))) == result
    return result


def column(dataset, key):
    return [row for batch in dataset for row in plain(batch[key])]


def read_all(source, *steps, **options):
    """Every record, as one list for each output."""
    prep = tg.Pipeline(*steps).compile(source.schema)
    batches = [plain(batch) for batch in prep.dataset(source, **{"batch_size": 64} | options)]
    return {key: [row for batch in batches for row in batch[key]] for key in prep.output_spec}


def records_of(source):
    return source.head(10**9)


def refusal(run):
    """The message of the error that `run` raises, whether from Python or from a graph."""
    with pytest.raises(tg.Error) as caught, python_errors():
        run()
    return str(caught.value)


@contextmanager
def stock_ops():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFGRAPH_NATIVE", "0")
        yield


def on_both_routes(run):
    """What `run` gives, after checking that it gives the same with stock ops alone."""
    found = run()
    if tg.has_native_ops():
        with stock_ops():
            stock = run()
        assert found == stock, f"native: {found!r:.2000}\nstock: {stock!r:.2000}"
    return found


def exact(outputs):
    """Tensors in a form that is equal only for equal types, shapes and bits."""

    def bits(tensor):
        array = np.asarray(tensor)
        return (
            tensor.dtype.name,
            array.shape,
            array.tolist() if tensor.dtype == tf.string else array.tobytes(),
        )

    if isinstance(outputs, dict):
        return {key: exact(each) for key, each in outputs.items()}
    return list(map(bits, tf.nest.flatten(outputs, expand_composites=True)))


def outcome(run):
    """What `run` gives, or the message of its error."""
    try:
        with python_errors():
            return run()
    except tg.DataError as error:
        return str(error)


def graphs_of(dataset):
    """What tf.data runs, and what Python runs on whole blocks."""
    feed = getattr(getattr(dataset, "driver", None), "_feed", None)
    staged = [feed._runner.function.traced.graph.as_graph_def()] if feed and not feed.is_lazy else []
    return [private_tf.dataset_graph(dataset), *staged]


def native_ops_in(graph):
    """The names of tfgraph's ops in a dataset, or in any serialized graph, without their prefix."""
    if isinstance(graph, tf.data.Dataset):
        graph = b"".join(each.SerializeToString() for each in graphs_of(graph))
    names = b"Fetch|Gather|Parse|Pad|Narrow|Join|Histogram|Strings|Unpack|Resize|Scale|Standardize|Take|Fill"
    return set(map(bytes.decode, re.findall(b"Tfgraph(%s)" % names, graph)))


def pretend_gpu(monkeypatch, runs):
    """Sends datasets down the GPU's path, on the CPU. Gives the list of the maps that are made there.

    The op that keeps a map on the GPU has no CPU kernel. So it fails unless `runs`, which swaps in the stock map.
    """
    maps = []
    monkeypatch.setattr(device, "placement", lambda name, _: device.Placement(name and "CPU:0"))
    if runs:
        # Unlike on a GPU, tf.data would add a prefetch to the end.
        options = tf.data.Options()
        options.experimental_optimization.inject_prefetch = False

        def stock_map(**given):
            maps.append(given)
            spec = tuple(map(tf.TensorSpec, given["output_shapes"], given["output_types"]))
            return private_tf.with_options(tf.raw_ops.MapDataset(**given), spec, options)

        monkeypatch.setattr(tf.raw_ops, "ExperimentalMapDataset", stock_map)
    return maps


def run_example(name, *arguments, as_main=True):
    """In this process, which has imported TensorFlow already. Gives the script's names."""
    script = str(ROOT / f"examples/{name}.py")
    with mock.patch.multiple(
        sys, argv=[script, *map(str, arguments)], path=[str(ROOT / "examples"), *sys.path]
    ):
        return runpy.run_path(script, run_name="__main__" if as_main else None)


def run_python(*arguments, prefix=(), timeout=300, check=True, **options):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "PYTHONPATH": path}
    command = [*prefix, sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, env=environment, **options
    )
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done
