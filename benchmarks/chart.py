"""Draws the speed-ups of a saved run: python -m benchmarks.chart RESULTS.json docs/performance.svg"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

LABELS = {
    ("text, batch 256", "tfgraph / best by hand"): "Padded ids, against the best hand-written tf.data",
    ("taxi, Parquet", "time, Polars at 256 / batches of 256"): "Parquet, batch 256, against Polars",
    ("taxi, Parquet", "time, Polars at 4096 / batches of 4096"): "Parquet, batch 4,096, against Polars",
    ("taxi, CSV", "time, Polars at 4096 / batches of 4096"): "CSV, batch 4,096, against Polars",
    ("taxi, Parquet", "time, Polars' fit / fit"): "Fitting on Parquet, against Polars",
    ("taxi, CSV", "time, Polars' fit / fit"): "Fitting on CSV, against Polars",
    ("WordPiece, steady", "tfgraph / FastBertTokenizer"): "BERT's ids, against FastBertTokenizer",
    ("tokenizer.json, steady", "tfgraph / encode_batch alone"): "GPT-2's ids, against tokenizers alone",
    ("chats", "time, datasets / tfgraph"): "Chats to packed rows, against Hugging Face",
    ("images", "tfgraph / DALI"): "JPEGs to crops, against DALI",
    ("RandAugment", "tfgraph / Pillow"): "Crops with RandAugment, against Pillow",
    ("whisper", "tfgraph / two processes"): "FLAC to Whisper's features, against its extractor",
}

results = {(each["work"], each["what"]): each["value"] for each in json.loads(Path(sys.argv[1]).read_text())}
shown = {label: results[key] for key, label in LABELS.items()}
pyplot.rcParams["svg.fonttype"] = "none"
figure, axes = pyplot.subplots(figsize=(8, 4.6), layout="constrained")
axes.bar_label(axes.barh(list(shown), list(shown.values()), color="#3b6ea8"), fmt="%.2fx", padding=3)
axes.axvline(1, color="#444", linewidth=0.8)
axes.set_xlabel("Records a second on the CPU, as a multiple of the peer's")
axes.spines[["top", "right"]].set_visible(False)
axes.margins(x=0.1)
axes.invert_yaxis()
figure.savefig(sys.argv[2], metadata={"Date": None})
