"""Draws the speed-ups of a saved run: python -m benchmarks.chart RESULTS.json docs/performance.svg"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

LABELS = {
    ("text, batch 256", "tfgraph / expert"): "Text, batch 256, against the expert",
    ("text, batch 32", "tfgraph / expert"): "Text, batch 32, against the expert",
    ("wide, batch 256", "tfgraph / expert"): "Wide, against the expert",
    ("frames, batch 64", "tfgraph / expert"): "Frames, against the expert",
    ("text, shuffled", "tfgraph, permuted / expert"): "Shuffled text, against the expert",
    ("text, shuffled", "tfgraph, cached buffer / expert"): "Cached, shuffled text, against the expert",
    ("text from tables", "Parquet / expert"): "Text from Parquet, against the expert on TFRecords",
    ("taxi, Parquet", "time, Polars at 256 / batches of 256"): "Parquet, batch 256, against Polars",
    ("taxi, Parquet", "time, Polars at 4096 / batches of 4096"): "Parquet, batch 4,096, against Polars",
    ("taxi, CSV", "time, Polars at 4096 / batches of 4096"): "CSV, batch 4,096, against Polars",
    ("flights", "time, scikit-learn / fit and an epoch"): "A table's fit and epoch, against scikit-learn",
    ("WordPiece", "tfgraph / Hugging Face"): "Raw text to BERT's ids, against Hugging Face",
    ("chats", "time, datasets / tfgraph"): "Chats to packed rows, against Hugging Face",
    ("images", "tfgraph / tf.data"): "JPEGs to crops, against the expert",
    ("audio", "tfgraph / by hand"): "WAV to spectrograms, against the expert",
    ("tar", "tfgraph / webdataset"): "Tar shards, against webdataset",
}

results = {(each["work"], each["what"]): each["value"] for each in json.loads(Path(sys.argv[1]).read_text())}
shown = {label: results[key] for key, label in LABELS.items()}
pyplot.rcParams["svg.fonttype"] = "none"
figure, axes = pyplot.subplots(figsize=(8, 5.8), layout="constrained")
axes.bar_label(axes.barh(list(shown), list(shown.values()), color="#3b6ea8"), fmt="%.2fx", padding=3)
axes.axvline(1, color="#444", linewidth=0.8)
axes.set_xlabel("Records a second on the CPU, as a multiple of the baseline")
axes.spines[["top", "right"]].set_visible(False)
axes.margins(x=0.1)
axes.invert_yaxis()
figure.savefig(sys.argv[2], metadata={"Date": None})
