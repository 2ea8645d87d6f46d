"""A forked child that exits runs the exit handlers and finalizers of its parent."""

from tests.support import run_python

SCRIPT = """
import os, pathlib, signal, sys, tempfile
import tensorflow as tf
import tfgraph as tg
from tests.support import column

root = pathlib.Path(sys.argv[1])
(root / "temp").mkdir()
tempfile.tempdir = str(root / "temp")
source = tg.read({"x": range(5000)})

(root / "words").write_text("a\\nb\\n")
table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(str(root / "words"), tf.int64, -1, tf.string, -2), "")
lookup = tg.Map(lambda batch: {"x": table.lookup(batch["x"])}, track=[table])
tg.Pipeline(lookup).compile(source.schema).save(root / "saved")
loaded = tg.load(root / "saved")

in_python = tg.Map(lambda batch: {"x": tf.ensure_shape(tf.numpy_function(abs, [batch["x"]], tf.int64), [None])})
marked = tg.Pipeline(in_python, tg.Cache()).compile(source.schema)
in_folder = marked.dataset(source, batch_size=10, cache=root / "cache")
monitor = tg.Monitor(root / "logs", every=10**6)
prep = tg.Pipeline(tg.Histogram("x")).compile(source.schema)
temporary = prep.dataset(source, batch_size=10, cache=True, monitor=monitor)
iterator = iter(temporary)
first = column([next(iterator)], "x")


def files():
    return {each: each.stat().st_size for each in root.rglob("*") if each.is_file()}


before = files()
if not (child := os.fork()):
    signal.alarm(20)
    sys.exit()
assert os.waitpid(child, 0)[1] == 0
assert files() == before, files().items() ^ before.items()
assert first + column(iterator, "x") == column(temporary, "x") == column(in_folder, "x") == list(range(5000))
loaded.export(root / "model")
print(*sorted(each.name[:12] for each in (root / "temp").glob("tfgraph*")), len(os.listdir(root / "cache")))
"""


def test_a_child_ends_and_leaves_all_that_its_parent_uses(tmp_path):
    assert run_python("-c", SCRIPT, tmp_path).stdout == "tfgraph-cach tfgraph-code 1\n"
    assert not [*tmp_path.glob("temp/tfgraph*"), *tmp_path.glob("cache/*")]
    (events,) = tmp_path.glob("logs/*")
    assert events.read_bytes().count(b"x/values") == 1


AFTER_CONVERT = """
import os, signal, sys
import tfgraph as tg

tg.convert({"x": [1, 2, 3], "s": ["a"] * 3}, sys.argv[1])
if not (child := os.fork()):
    signal.alarm(20)
    sys.exit()
print(os.waitpid(child, 0)[1])
"""


def test_a_child_ends_where_no_iterator_keeps_tensorflow_s_context(tmp_path):
    assert run_python("-c", AFTER_CONVERT, tmp_path).stdout == "0\n"
