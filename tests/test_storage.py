"""Paths, and folders that are replaced whole."""

import ntpath
import os
import re
import shutil
import subprocess
import uuid
from types import SimpleNamespace

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import compiled, rows, run_python, write
from tfgraph import storage
from tfgraph.replacing import replacing

MODEL = ["assets.extra/notes", "fingerprint.pb", "saved_model.pb", "variables/data", "variables/index"]


@pytest.fixture(params=["local", "remote"])
def folder(request, tmp_path, monkeypatch):
    """A folder that does not exist yet. The remote one lies at the root of its file system."""
    monkeypatch.chdir(tmp_path)
    return str(tmp_path / "out") if request.param == "local" else f"ram://{uuid.uuid4().hex}"


def fill(folder, data, names=MODEL):
    with replacing(folder, lambda present: None) as draft:
        for name in names:
            storage.write_bytes(storage.join(draft, name), data)


def held(folder, prefix=""):
    """Every file under the folder, hidden ones too, with its bytes."""
    found = {}
    for name in tf.io.gfile.listdir(folder):
        path = storage.join(folder, name)
        found |= (
            held(path, f"{prefix}{name}/")
            if tf.io.gfile.isdir(path)
            else {prefix + name: storage.read_bytes(path)}
        )
    return found


def test_resolve(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert storage.resolve("~/a/") == str(tmp_path / "home/a")
    assert storage.resolve("./a/~") == str(tmp_path / "a/~")
    assert storage.resolve("ram://~/a//b/") == "ram://~/a//b/"
    (tmp_path / "deep/target").mkdir(parents=True)
    (tmp_path / "link").symlink_to("deep/target")
    assert os.path.samefile(storage.resolve("link/.."), "deep")


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    data, prep = write("data", rows([1], [2, 3])), compiled(tg.Pad("x"))
    found = tg.profile(data)
    found.save("~/profile")
    assert tg.Profile.load("~/profile").records == 2 and not tg.compare("~/profile", found).drifted
    found.write_summaries("~/summaries")
    tg.Monitor("~/logs").close()
    prep.graph_function.save("~/pad.pb")
    tg.GraphFunction.load("~/pad.pb")
    prep.export("~/export")
    tg.convert(data, "~/shards")
    assert sorted(os.listdir("home")) == ["export", "logs", "pad.pb", "profile", "shards", "summaries"]
    assert sorted(os.listdir()) == ["data", "home"]
    with pytest.raises(tg.DataError, match="is no SavedModel"):
        prep.export("~")


@pytest.mark.parametrize(
    ("path", "parent", "sibling"),
    [
        (r"C:\work\out", r"C:\work", r"C:\work\.out"),
        ("C:\\work\\out\\", r"C:\work", r"C:\work\.out"),
        (r"C:\out", "C:\\", r"C:\.out"),
        (r"\\server\share\out", "\\\\server\\share\\", r"\\server\share\.out"),
        ("ram://work/out", "ram://work", "ram://work/.out"),
        ("ram://out/", "ram://", "ram://.out"),
    ],
)
def test_paths_on_windows(monkeypatch, path, parent, sibling):
    monkeypatch.setattr(storage, "os", SimpleNamespace(path=ntpath))
    assert re.fullmatch(re.escape(sibling) + r"\.\w+\.tmp", storage.hidden_sibling(path))
    assert storage.split(path) == (parent, "out")
    assert storage.join(parent, "out") == path.rstrip("/\\")


def test_a_folder_is_replaced_whole(folder):
    fill(folder, b"old")
    fill(folder + "/", b"new", MODEL[1:])
    assert held(folder) == dict.fromkeys(MODEL[1:], b"new")
    assert storage.contents(folder) == ["fingerprint.pb", "saved_model.pb", "variables"]
    assert set(os.listdir()) <= {"out"}


def test_a_model_file_never_shows_without_its_variables(folder, monkeypatch):
    rename, seen = tf.io.gfile.rename, []

    def watched(*args, **options):
        rename(*args, **options)
        if tf.io.gfile.exists(storage.join(folder, "saved_model.pb")):
            seen.append({name: data for name, data in held(folder).items() if name[0] != "."})

    monkeypatch.setattr(tf.io.gfile, "rename", watched)
    fill(folder, b"old")
    fill(folder, b"new")
    assert seen and all(each in (dict.fromkeys(MODEL, b"old"), dict.fromkeys(MODEL, b"new")) for each in seen)


def test_a_remote_export_loads():
    path = f"ram://{uuid.uuid4().hex}"
    for width in (2, 3):
        compiled(tg.Pad("x", tg.FixedLength(width))).export(path)
    serve = tf.saved_model.load(path).signatures["serving_default"]
    assert serve(tf.constant(rows([1])))["x"].numpy().tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("earlier", [False, True])
def test_a_failure_at_any_move_leaves_what_was_there(folder, monkeypatch, earlier):
    if earlier:
        fill(folder, b"old")
    rename, left = tf.io.gfile.rename, 0

    def failing(*args, **options):
        nonlocal left
        left -= 1
        if not left:
            raise tf.errors.UnavailableError(None, None, "no answer")
        rename(*args, **options)

    monkeypatch.setattr(tf.io.gfile, "rename", failing)
    for move in range(1, 30):
        left = move
        try:
            fill(folder, b"new")
            break
        except tg.DataError:
            assert held(folder) == dict.fromkeys(MODEL, b"old") if earlier else not tf.io.gfile.exists(folder)
    assert move > len(MODEL) + 1 and held(folder) == dict.fromkeys(MODEL, b"new")


def test_the_current_folder(tmp_path, monkeypatch):
    data = write(tmp_path / "data", rows(1, 2))
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    for count in (2, 1):
        tg.convert(data, ".", num_shards=count, overwrite=True)
    assert os.listdir() == ["part-00000-of-00001.tfrecord"]


def test_what_a_disk_or_a_killed_run_left_is_no_obstacle(tmp_path):
    data, out = write(tmp_path / "data", rows(1, 2)), tmp_path / "out"
    (out / "lost+found").mkdir(parents=True)
    os.mkdir(storage.hidden_sibling(str(out / "draft")))
    write(out / "lost+found/#12", rows(3))
    tg.convert(data, out)
    assert (out / "lost+found/#12").exists() and tg.profile(out).records == 2


def test_replacing_spares_what_a_link_points_to(tmp_path):
    fill(str(tmp_path / "out"), b"old")
    storage.write_bytes(tmp_path / "words/list", b"kept")
    (tmp_path / "out/assets").symlink_to(tmp_path / "words")
    fill(str(tmp_path / "out"), b"new")
    assert held(str(tmp_path / "words")) == {"list": b"kept"}


def test_mount_points_and_a_parent_that_is_read_only(tmp_path):
    mounts = (
        "mount -t tmpfs none parent && mkdir parent/export parent/shards"
        " && mount -t tmpfs none parent/export && mount --bind bound parent/shards"
        " && mount -o remount,bind,ro parent && mount -t tmpfs none empty"
    )
    for name in ("parent", "bound", "empty"):
        (tmp_path / name).mkdir()
    prefix = ["unshare", "-rm", "sh", "-c", f'{mounts} && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], cwd=tmp_path).returncode:
        pytest.skip("this machine does not let a user mount a file system")
    write(tmp_path / "data", rows([1], [2, 3]))
    script = """
import os, tfgraph as tg
source = tg.read("data")
for count in (2, 1):
    tg.Pipeline(tg.Pad("x")).compile(source.schema).export("parent/export")
    for out in ("parent/shards", "empty"):
        tg.convert(source, out, num_shards=count, overwrite=True)
print(*sorted(os.listdir("parent/export")), *os.listdir("parent/shards"), *os.listdir("empty"))
"""
    assert run_python("-c", script, prefix=prefix, cwd=tmp_path).stdout.split() == [
        *("assets", "fingerprint.pb", "saved_model.pb", "variables"),
        *["part-00000-of-00001.tfrecord"] * 2,
    ]
