"""The page's steps for pretrained models, against those models' own processors."""

import io

import numpy as np
import pytest
from PIL import Image

import tfgraph as tg
from benchmarks.images import photo
from tests.docs.test_docs import own_programs, ran
from tests.pictures import BYTES
from tests.references import by_transformers
from tests.tokenizer_files import downloaded

PROCESS = """
import numpy as np
from PIL import Image
processor = getattr(transformers, given["kind"]).from_json_file(given["config"])
np.save(given["out"], processor([Image.open(each) for each in given["files"]])["pixel_values"])
found = processor.image_std
"""


@pytest.mark.parametrize(
    ("name", "model", "kind"),
    [
        ("vit", "google/vit-base-patch16-224", "ViTImageProcessorPil"),
        ("resnet", "microsoft/resnet-50", "ConvNextImageProcessorPil"),
    ],
)
def test_the_steps_give_what_the_model_s_processor_gives(name, model, kind, tmp_path):
    rng, files = np.random.default_rng(0), []
    for suffix in "png", "jpg":
        for height, width in (375, 500), (641, 427), (100, 133):
            files.append(tmp_path / f"{height}.{suffix}")
            Image.open(io.BytesIO(photo(rng, height, width))).save(files[-1])
    config, out = downloaded(model, "preprocessor_config.json"), tmp_path / "values.npy"
    given = {"kind": kind, "config": config, "files": list(map(str, files)), "out": str(out)}
    stddev = np.array(by_transformers(PROCESS, given))[:, None, None]

    page = ran(own_programs("docs/photos.md"), tmp_path / "page.py")
    prep = tg.Pipeline(*page[name].steps, page["channels_first"]).compile({"image": BYTES}).for_evaluation()
    found = prep({"image": [each.read_bytes() for each in files]})["pixel_values"].numpy()
    levels = np.abs(found - np.load(out)) * stddev * 255
    assert levels[:3].max() < 2.01 and levels[3:].mean() < 1.5
