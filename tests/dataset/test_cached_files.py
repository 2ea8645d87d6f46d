"""A broken photo or clip that shows only after the cache."""

import pytest

import tfgraph as tg
from tests.pictures import encoded, noise
from tests.support import column, on_both_routes, refusal

DECODE, CROP = tg.Decode("image", "image"), tg.RandomResizedCrop("image", 8)
CASES = {
    "draft": ("", [tg.Decode("image", "image", draft=True), CROP], "3.jpg"),
    "files": ("", [tg.Cache(), DECODE, tg.Resize("image", (8, 8))], "3.jpg"),
    "paths": (
        "list.txt",
        [tg.Rename({"text": "image"}), tg.Copy({"image": "path"}), tg.Open("image"), DECODE, CROP],
        "line 4",
    ),
}


@pytest.mark.parametrize(("name", "steps", "where"), CASES.values(), ids=CASES)
def test_it_is_named_or_skipped(tmp_path, name, steps, where):
    names, data = [f"{n}.jpg" for n in range(7)], encoded(noise(64, 64, 3), "JPEG")
    for each in names:
        (tmp_path / each).write_bytes(data[: len(data) // 2] if each == "3.jpg" else data)
    (tmp_path / "list.txt").write_text("\n".join(names))

    def paths(source, **options):
        # The Filter makes the cache's row numbers differ from the records'.
        rest = tg.Filter(lambda batch: batch["text" if name else "path"] != "0.jpg")
        prep = tg.Pipeline(rest, *steps).compile(source.schema)
        return column(prep.dataset(source, batch_size=2, cache=True, shuffle=True, seed=0, **options), "path")

    def run():
        assert where in refusal(lambda: paths(tg.read(tmp_path / name)))
        whole = paths(source := tg.read(tmp_path / name, on_error="skip"), epochs=2)
        assert paths(source, epochs=2, start_batch=4) == whole[7:]
        return sorted(whole), source.skipped

    assert on_both_routes(run) == (sorted([b"%d.jpg" % n for n in (1, 2, 4, 5, 6)] * 2), 1)
