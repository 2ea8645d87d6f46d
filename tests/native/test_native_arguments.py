"""Any graph may call a native op. Whatever it gives one, the result is a tensor or an error, and never a crash.

The calls run in a child process, which is this module as a program.
"""

import json
import random
import re
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.support import ROOT, example, needs_native, run_python, write
from tfgraph import private_tf
from tfgraph.sources.tfrecord import frames

pytestmark = needs_native

HUGE = 2**63 - 1
RECORD = example(a=[1, 2], b=b"x")
ROW = np.array([2, 0x0201], "<u4").view(np.uint8)


def ints(*values):
    return np.array(values, np.int64)


def good_calls(path):
    """By op: arguments that work. Inputs are arrays, and `path` is a file of RECORD."""
    return {
        "Fetch": {
            "locations": ints([0, 0, len(RECORD), frames.checksum(RECORD)]),
            "paths": [path],
            "most_bytes": 99,
            "advisor": -1,
        },
        "Strings": {"data": ROW, "locations": ints([0, 2, 3, 0])},
        "Parse": {
            "data": np.array([RECORD, b""], object),
            "locations": ints(),
            "keys": ["a", "b", "c"],
            "types": [tf.int64, tf.string, tf.float32],
            "rules": [2, 1, 1],
            "counts": [1, 1, 3],
            "lists": 1,
            "optionals": 2,
            "advisor": -1,
        },
        "Unpack": {
            "data": ROW,
            "locations": ints([0, 0, 6, 0]),
            "types": [tf.int64],
            "stored_widths": [1],
            "stored_signed": [0],
        },
        "Gather": {
            "values": [ints(1, 2, 3)],
            "splits": [ints(0, 1, 3)],
            "starts": ints(0),
            "stops": ints(2),
            "picks": ints(1, 0),
            "item_size": ints(1),
        },
        "Pad": {
            "values": ints(1, 2, 3),
            "splits": ints(0, 1, 3),
            "width": ints(4096),
            "type": [tf.int64],
            "fill": [b"\1" * 8],
            "item_shape": [],
            "limit": 9,
            "left": 0,
        },
        "Narrow": {
            "values": [ints(1, 2, 2**40)],
            "splits": [ints(0, 1, 3)],
            "least_rows": [ints(4)],
            "limits": [9],
            "item_sizes": [1],
            "shares_width": 0,
        },
        "Join": {"strings": np.array([b"abcd", b""], object), "type": [tf.int16], "item_size": 1, "limit": 9},
        "Histogram": {
            "values": ints(1, -2, 3),
            "bounds": ints(0, 1, 3),
            "edges": [np.array([0.0, 2]).tobytes()],
        },
        "Resize": {"image": np.ones((4, 2, 3), np.uint8), "sizes": ints(4, 2, 3, 2, 5), "antialias": 1},
        "Adjust": {
            "pixels": np.arange(36, dtype=np.uint8),
            "sizes": ints(4, 3),
            "kinds": ints(5, 10),
            "amounts": np.ones(2, np.float32),
            "matrices": ints(*[2**16, 0, 0, 0, 2**16, 0] * 2),
            "channels": 3,
            "changes": 2,
        },
        "Scale": {"values": ROW, "origin": np.zeros(2, np.float32), "unit": np.ones(2, np.float32)},
        "Standardize": {"values": ints(1, 2), "present": np.ones(2, bool), "origin_and_unit": np.ones(2)},
        "Fill": {
            "values": np.ones(2, np.float32),
            "present": np.ones(2, bool),
            "value": np.ones(1, np.float32),
        },
        "Take": {"by_entry": ints(5, 6), "indices": np.array([1, 0], np.int32), "present": np.ones(2, bool)},
    }


# The op, what differs from its good call, and what the error says.
WRONG = [
    ("Pad", {"type": [tf.int64, tf.int64]}, "type must have one entry"),
    ("Pad", {"type": [tf.int64, tf.string]}, "type must have one entry"),
    ("Pad", {"type": [tf.string], "fill": [b""]}, "must be one item"),
    ("Pad", {"type": [tf.float64]}, "must have the output's type"),
    ("Pad", {"fill": []}, "fill must have one entry"),
    ("Pad", {"item_shape": [1] * 253}, "too many axes"),
    ("Pad", {"item_shape": [2**32, 2**32]}, "out of range"),
    ("Pad", {"limit": -1}, "limit must not be negative"),
    ("Pad", {"width": ints(-1)}, "not negative"),
    ("Pad", {"width": ints()}, "one number"),
    ("Pad", {"width": ints(2**40)}, "out of range"),
    ("Pad", {"splits": ints(0, 4)}, "outside its values"),
    ("Join", {"type": [tf.int16, tf.int16]}, "type must have one entry"),
    ("Join", {"type": [tf.variant]}, "out of range"),
    ("Join", {"limit": -1}, "limit must not be negative"),
    ("Fetch", {"locations": ints(0, 0, 0)}, "four numbers"),
    ("Fetch", {"paths": []}, "assertion failed"),
    ("Fetch", {"most_bytes": -1}, "most_bytes must not be negative"),
    ("Strings", {"locations": ints(0, 0, 1, 0, 0)}, "four numbers"),
    ("Strings", {"locations": ints(0, 1, -1, 0)}, "outside its data"),
    ("Parse", {"keys": ["a", "b", "a"]}, "A key is repeated"),
    ("Parse", {"lists": 2}, "do not match the rules"),
    ("Parse", {"counts": [1, 1]}, "Each key needs"),
    ("Parse", {"data": np.array([b"\xff"], object)}, "assertion failed"),
    ("Unpack", {"types": [tf.string], "stored_widths": [0]}, "Only integers"),
    ("Unpack", {"locations": ints(0, 0, 3, 0)}, "does not fit its header"),
    ("Gather", {"values": [ROW], "item_size": ints(-1)}, "not negative"),
    ("Gather", {"values": [np.array([b"a"] * 3, object)]}, "must be numbers"),
    ("Gather", {"picks": ints(-1)}, "outside the ranges"),
    ("Narrow", {"limits": [-1]}, "must not be negative"),
    ("Narrow", {"least_rows": [ints(2**61 + 1)]}, "no memory"),
    ("Histogram", {"edges": []}, "edges must have one entry"),
    ("Histogram", {"edges": [b"abc"]}, "must be doubles"),
    ("Histogram", {"edges": [np.array([2.0, 0]).tobytes()]}, "in order"),
    ("Resize", {"sizes": ints(4, 2, 3, 2**31 - 1, 2**31 - 1)}, "too large"),
    ("Resize", {"sizes": ints(4, 2, 3, 1, 2**27 + 1)}, "too large"),
    ("Resize", {"sizes": ints(4, 3, 3, 2, 5)}, "do not fit"),
    ("Resize", {"sizes": ints(2, 2, 6, 2, 5)}, "do not fit"),
    ("Adjust", {"channels": 2}, "one or three channels"),
    ("Adjust", {"changes": 1}, "two sizes"),
    ("Adjust", {"kinds": ints(5, 11)}, "no such change"),
    ("Adjust", {"amounts": np.array([np.nan, 1], np.float32)}, "no such change"),
    ("Adjust", {"sizes": ints(2**32, 2**32)}, "outside its pixels"),
    ("Adjust", {"sizes": ints(3, 3)}, "belong to no image"),
    ("Scale", {"origin": np.zeros(0, np.float32)}, "no whole lines"),
    ("Standardize", {"present": np.ones(3, bool)}, "one flag"),
    ("Standardize", {"origin_and_unit": np.ones(1)}, "an origin and a unit"),
    ("Fill", {"value": np.ones(0, np.float32)}, "one value"),
    ("Take", {"indices": np.array([1, -1], np.int32)}, "outside its dictionary"),
]

# None asks for memory that a machine might try to give.
NUMBERS = [-HUGE - 1, -1, 0, 1, 2, 3, 4, 8, 16, 255, 2**50, 2**61, 2**62, HUGE]
TYPES = [tf.int8, tf.uint8, tf.int16, tf.int64, tf.float32, tf.float64, tf.complex128, tf.bool, tf.qint32]
TYPES += [tf.string, tf.variant, tf.resource]


def changed(value, rng):
    if isinstance(value, list):
        entries = [changed(each, rng) if rng.random() < 0.5 else each for each in value]
        return rng.choice([entries, entries, entries[1:], entries + (value or [rng.choice(NUMBERS)])])
    if isinstance(value, tf.DType):
        return rng.choice(TYPES)
    if isinstance(value, int):
        return rng.choice(NUMBERS)
    if not isinstance(value, np.ndarray):
        return rng.choice([value[:0], value[1:], value * 2])
    if value.dtype == np.int64 and value.size and rng.random() < 0.6:
        value = value.copy()
        value.flat[rng.randrange(value.size)] = rng.choice(NUMBERS)
        return value
    if rng.random() < 0.3:
        return rng.choice(TYPES)
    return np.resize(value, rng.choice([(), (0,), (1,), (3, 0), (2, 2), (9,)])) if value.size else ints(0)


def tensor_of(dtype):
    if dtype == tf.variant:
        return tf.raw_ops.OptionalNone()
    if dtype == tf.resource:
        return tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[])
    return tf.zeros([3], dtype)


def attempt(op, arguments):
    """The message of the error, or None. An input that is given as a type becomes some tensor of that type."""

    def as_input(value):
        return tensor_of(value) if isinstance(value, tf.DType) else tf.constant(value)

    with tf.Graph().as_default():
        try:
            given = {
                name: value
                if name in ("type", "types") or not is_input(value)
                else tf.nest.map_structure(as_input, value)
                for name, value in arguments.items()
            }
            outputs = private_tf.add_op(f"Tfgraph{op}", **given)
        except (TypeError, ValueError, AssertionError) as error:
            return f"Not built: {error}"
        try:
            with tf.compat.v1.Session(config=PLAIN) as session:
                session.run(outputs)
        except tf.errors.OpError as error:
            return error.message
    return None


def is_input(value):
    return any(isinstance(each, np.ndarray | tf.DType) for each in tf.nest.flatten(value))


PLAIN = tf.compat.v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})


def main(folder, job, count=0):
    good = good_calls(write(Path(folder, "data"), [RECORD]))
    if job == "wrong":
        found = [attempt(op, good[op] | changes) for op, changes, _ in WRONG]
        return {"good": {op: attempt(op, each) for op, each in good.items()}, "wrong": found}
    rng, refused = random.Random(0), {op: [] for op in good}
    for op in [*good] * int(count):
        changes = {name: changed(good[op][name], rng) for name in rng.sample([*good[op]], rng.randint(1, 2))}
        # After a crash, the last of these lines shows the call.
        print(op, changes, file=sys.stderr, flush=True)
        message = attempt(op, good[op] | changes)
        refused[op].append(message and not message.startswith("Not built"))
    return refused


def in_a_child(*arguments):
    return json.loads(run_python("-m", __name__, *arguments).stdout)


def test_wrong_arguments_are_errors_that_say_why(tmp_path):
    found = in_a_child(tmp_path, "wrong")
    sources = "".join(each.read_text() for each in ROOT.glob("tfgraph/native/src/*_op.cc"))
    assert set(re.findall(r'"Tfgraph(\w+)"', sources)) <= found["good"].keys()
    assert {op: message for op, message in found["good"].items() if message} == {}
    for (op, changes, says), message in zip(WRONG, found["wrong"], strict=True):
        assert says in str(message), (op, changes)


def test_random_arguments_never_crash(tmp_path):
    for op, refused in in_a_child(tmp_path, "random", 150).items():
        # Some reach the kernel and are refused, and some run.
        assert True in refused and None in refused, op


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
