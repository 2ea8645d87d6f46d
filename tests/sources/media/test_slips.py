"""Annotations and metadata as people save them, and folders that are read in the wrong way."""

import json
import os
from unicodedata import normalize

import pytest
from PIL import Image

import tfgraph as tg
from tests.folders import put
from tests.pictures import encoded, noise
from tests.support import column

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
BOX = {"image_id": 0, "bbox": [1, 2, 3, 4], "category_id": 1}


def photo(kind="JPEG", orientation=None, **options):
    """It is stored 12 wide and 8 high."""
    if orientation:
        options["exif"] = exif = Image.Exif()
        exif[0x0112] = orientation
    return encoded(noise(8, 12, 3), kind, **options)


def coco(*images, **options):
    whole = {"images": [{"id": n, "file_name": "a.jpg"} | each for n, each in enumerate(images)]}
    put("instances.json", json.dumps(whole | {"annotations": [BOX]}))
    return tg.read("root/instances.json", format="coco", **options)


def paths(source):
    prep = tg.Pipeline(tg.Decode("image", "image", orient=True)).compile(source.schema)
    return column(prep.dataset(source, batch_size=2), "path")


@pytest.mark.parametrize(
    "data",
    [photo(), photo("PNG"), photo(progressive=True), photo(comment=encoded(noise(16, 24, 3), "JPEG"))],
    ids=["JPEG", "PNG", "progressive", "thumbnail"],
)
def test_a_photo_of_another_size_than_is_stated_is_a_bad_record(data):
    put("a.jpg b.jpg", data)
    images = {"width": 12, "height": 8}, {"file_name": "b.jpg", "width": "24", "height": 16.0}
    with pytest.raises(tg.DataError, match="`root/b.jpg` is 12 wide and 8 high, .* 24 and 16.*labelled"):
        coco(*images).head()
    assert [each["path"] for each in coco(*images, on_error="skip").head()] == ["a.jpg"]
    assert coco(*images).count() == 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_only_an_orientation_may_swap_the_stated_sides(kind):
    for orientation in 1, 3, 6:
        put(f"{orientation}.jpg", photo(kind, orientation))
    swapped = [{"file_name": f"{each}.jpg", "width": 8, "height": 12} for each in (1, 3, 6)]
    source = coco(*swapped, {"file_name": "6.jpg", "width": 12, "height": 8}, on_error="skip")
    assert (paths(source), source.skipped) == ([b"6.jpg"] * 2, 2)


def test_a_size_that_is_unknown_is_not_compared():
    put("a.jpg", photo())
    assert len(coco({}, *({"width": each, "height": each} for each in (0, -1, None, ""))).head()) == 5


@pytest.mark.parametrize(("stored", "named"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_an_accent_may_be_composed_in_either_way(stored, named):
    put(normalize(named, "été/") + normalize(stored, "café.jpg"), "found")
    name = normalize(named, "été/café.jpg")
    assert coco({"file_name": name}).head()[0]["image"] == "found"
    prep = tg.Pipeline(tg.Open("x", root="root")).compile({"x": tg.Feature("string")})
    found = prep({"x": [name, normalize(stored, name), os.path.abspath(f"root/{name}")]})["x"]
    assert found.numpy().tolist() == [b"found"] * 3


def test_coco_without_its_format_leads_to_it():
    put("images/a.jpg images/b.jpg images/c.jpg images/d.jpg images/e.jpg")
    put("notes.json", '{"images": 3}')
    with pytest.warns(UserWarning, match="`root/notes.json`: not photos"):
        assert tg.read("root").count() == 5
    coco({})
    with pytest.warns(UserWarning, match='`root/instances.json`.*format="coco".*root='):
        tg.read("root")
    assert tg.read("root", format="image").count() == 5
    for limits in None, tg.Limits(line_bytes=50):
        with pytest.raises(tg.Error, match='instances.json` looks like COCO.*format="coco"'):
            tg.read("root/instances.json", limits=limits)
    put("lines.json", '{"images": [{"file_name": "a.jpg"}]}\n' * 3)
    assert tg.read("root/lines.json", limits=tg.Limits(line_bytes=50)).count() == 3


def test_broken_json_is_to_be_mended_at_its_place():
    put("a.json", '{"images": [\n{"id": 1,}]}')
    with pytest.raises(tg.DataError, match=r"a.json` is broken at line 2, column \d+: .*Mend the JSON there"):
        tg.read("root/a.json", format="coco")


@pytest.mark.parametrize("name", ["Label", "LABEL"])
def test_the_column_of_labels_may_have_any_letter_case(name):
    put("x/a.jpg y/b.jpg y/c.jpg")
    put("metadata.csv", f"file_name,{name}\nx/a.jpg,1\ny/b.jpg,2\ny/c.jpg,3\n")
    source = tg.read("root")
    assert list(source.schema) == ["image", "path", "label"]
    assert [each["label"] for each in source.head()] == [1, 2, 3]
    assert tg.read("root", schema={"label": tg.Feature("string")}).head(1) == [{"label": "1"}]


def test_two_columns_that_may_be_the_label():
    put("a.jpg b.jpg c.jpg")
    put("metadata.csv", "file_name,Label,label\na.jpg,1,2\n")
    assert tg.read("root").head(1)[0]["label"] == 2
    put("metadata.csv", "file_name,Label,LABEL\na.jpg,1,2\n")
    with pytest.raises(tg.DataError, match="`Label`, `LABEL` may be the label"):
        tg.read("root")


def test_metadata_without_rows_is_an_error():
    put("x/a.jpg y/b.jpg")
    put("y/metadata.csv", "file_name,label\n")
    for _ in range(2):
        with pytest.raises(tg.DataError, match="`root/y/metadata.csv` has no rows"):
            tg.read("root")
        put("x/metadata.csv", "file_name,label\na.jpg,cat\n")


def test_a_table_beside_photos_is_told_how_to_describe_them():
    put("a.jpg b.jpg", photo())
    put("labels.csv", "file_name,label\na.jpg,cat\nb.jpg,dog\n")
    with pytest.warns(UserWarning, match="metadata.csv.*Open"):
        tg.read("root")


@pytest.mark.parametrize(("kind", "kept"), [("JPEG", 30), ("JPEG", -40), ("PNG", 30), ("PNG", -40)])
def test_a_photo_that_is_cut_short(kind, kept, caplog):
    put("a.jpg", photo(kind))
    put("b.jpg", photo(kind)[:kept])
    with pytest.raises(Exception, match=f"b.jpg`: .*The {kind} is cut short or damaged. Replace.*on_error"):
        paths(tg.read("root"))
    assert paths(tg.read("root", on_error="skip")) == [b"a.jpg"]
    assert "cut short" in caplog.text and "pass on_error" not in caplog.text
