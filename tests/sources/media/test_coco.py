import json
import os

import pytest

import tfgraph as tg
from tests.folders import put
from tfgraph.cli.main import main

IMAGES = [
    {"id": 9, "file_name": "a.jpg"},
    {"id": 2, "file_name": "empty.jpg"},
    {"id": 5, "file_name": "more/b.jpg"},
]
BOXES = [
    {"image_id": 5, "bbox": [1, 2, 3, 4], "category_id": 90, "iscrowd": 1, "segmentation": {"counts": "x"}},
    {"image_id": 9, "bbox": [-1.5, 0, 0, 1e4], "category_id": 0, "iscrowd": 0, "segmentation": [[1, 2, 3]]},
    {"image_id": 5, "bbox": [1, 2, 3, 4], "category_id": 7},
]
RECORDS = [
    {"image": "a.jpg", "path": "a.jpg", "boxes": [[-1.5, 0, 0, 1e4]], "labels": [0], "crowd": [False]},
    {"image": "empty.jpg", "path": "empty.jpg", "boxes": [], "labels": [], "crowd": []},
    {
        "image": "more/b.jpg",
        "path": "more/b.jpg",
        "boxes": [[1, 2, 3, 4]] * 2,
        "labels": [90, 7],
        "crowd": [True, False],
    },
]


def coco(images=IMAGES, annotations=BOXES, encoding="utf-8", **options):
    put("a.jpg empty.jpg more/b.jpg")
    whole = {"images": images} | ({} if annotations is None else {"annotations": annotations})
    put("instances.json", json.dumps(whole).encode(encoding), root="notes")
    return tg.read("notes/instances.json", format="coco", **{"root": "root"} | options)


def test_every_image_and_every_box_is_kept(opened_files):
    source = coco()
    assert source.count() == 3 and not opened_files
    assert source.head() == RECORDS
    assert source.schema == {
        **dict.fromkeys(["image", "path"], tg.Feature("string")),
        "boxes": tg.Feature("float32", (None, 4)),
        "labels": tg.Feature("int64", (None,)),
        "crowd": tg.Feature("bool", (None,)),
    }


def test_a_file_without_annotations_has_the_same_schema():
    source = coco(annotations=None)
    assert source.schema == coco().schema == coco([], []).schema
    assert [each["boxes"] for each in source.head()] == [[]] * 3


def test_a_file_as_other_tools_write_it():
    images = [
        {"id": "9", "file_name": os.path.abspath("root/a.jpg")},
        IMAGES[1],
        {"id": 5.0, "file_name": ".\\more\\b.jpg"},
    ]
    boxes = [
        each | {"bbox": list(map(str, each["bbox"])), "category_id": float(each["category_id"])}
        for each in BOXES
    ]
    assert coco(images, boxes, "utf-8-sig").head() == RECORDS


def test_the_images_lie_beside_the_file_by_default():
    source = coco(root=None)
    assert tg.Pipeline(tg.Vocabulary("labels")).fit(source).vocabulary("labels") == [0, 7, 90]
    with pytest.raises(tg.DataError, match="None of the images .* such as `notes/a.jpg`.*root="):
        tg.Pipeline().compile(source.schema).dataset(source, batch_size=1)
    os.rename("notes/instances.json", "root/instances.json")
    assert tg.read("root/instances.json", format="coco").head() == RECORDS


def test_a_missing_image_is_a_bad_record():
    source = coco([*IMAGES, {"id": 1, "file_name": "gone.jpg"}])
    with pytest.raises(tg.DataError, match="`root/gone.jpg` does not exist"):
        source.head()


@pytest.mark.parametrize(
    ("image", "box", "cause", "kept"),
    [
        (None, {"image_id": 4}, "annotation 3: no image has the id `4`", 3),
        (None, {"bbox": []}, r"annotation 3: its `bbox` is `\[\]`", 2),
        (None, {"bbox": [0, 0, 1, float("nan")]}, "annotation 3: its `bbox`", 2),
        (None, {"category_id": "cat"}, "annotation 3: its `category_id` is `'cat'`", 2),
        ({"id": 9}, None, "image 3: an earlier one has the id `9`", 2),
        ({"file_name": "../notes/instances.json"}, None, "image 3: .*no path within root=", 3),
        ({"file_name": os.path.abspath(__file__)}, None, "image 3: .*no path within root=", 3),
    ],
)
def test_faults(image, box, cause, kept):
    given = (
        IMAGES + ([{"id": 1, "file_name": "a.jpg"} | image] if image else []),
        BOXES + ([BOXES[0] | box] if box else []),
    )
    with pytest.raises(tg.DataError, match=f"`notes/instances.json`, {cause}"):
        coco(*given)
    source = coco(*given, on_error="skip")
    assert (source.count(), source.skipped) == (kept, 1)


def test_what_is_no_annotation_file():
    with pytest.raises(tg.DataError, match="over the limit of 100.*held_bytes"):
        coco(limits=tg.Limits(held_bytes=100))
    with pytest.raises(tg.DataError, match="a.jpg` is no JSON"):
        tg.read("root/a.jpg", format="coco")
    with pytest.raises(tg.DataError, match="is no COCO file"):
        coco(images={})
    with pytest.raises(tg.SchemaError, match="takes one annotation file"):
        tg.read("root", format="coco")


def test_the_commands(capsys):
    coco()
    options = ["notes/instances.json", "--format", "coco", "--root", "root"]
    assert main(["inspect", "--verify", *options]) == main(["convert", *options, "out"]) == 0
    assert "(COCO)" in capsys.readouterr().out
    assert [each["labels"] or [] for each in tg.read("out").head()] == [[0], [], [90, 7]]
