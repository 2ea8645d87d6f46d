"""Adds the folder of each record's file, at which `Open` starts a relative path."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.opening import FOLDER
from tfgraph.order.ids import ID_BITS
from tfgraph.schema import Feature
from tfgraph.sources.blocks import Block
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import BadRecord


@dataclass(frozen=True, eq=False)
class FolderDecoder(Decoder):
    """`folders` has one for each file."""

    inner: Decoder
    folders: Sequence[str]

    @property
    def features(self) -> Mapping[str, Feature]:  # type: ignore[override]
        return {**self.inner.features, FOLDER.key: FOLDER.feature}

    @property
    def specs(self) -> Sequence[tf.TensorSpec]:
        return [tf.TensorSpec([None], tf.string), *self.inner.specs]

    @property
    def no_records(self) -> Block:
        return self.inner.no_records

    def arrays(self, block: Block) -> Sequence[np.ndarray | bytes]:
        folders = (os.fsencode(self.folders[file]) for file in (block.ids >> ID_BITS).tolist())
        return [np.fromiter(folders, object, len(block)), *self.inner.arrays(block)]

    def columns(self, *tensors: tf.Tensor) -> dict[str, Column]:
        return {**self.inner.columns(*tensors[1:]), FOLDER.key: Column(tensors[0], (), tensors[0] != "")}

    def only(self, keys: Iterable[str]) -> Decoder:
        inner = self.inner.only(key for key in keys if key != FOLDER.key)
        return replace(self, inner=inner) if FOLDER.key in keys else inner

    def examine(self, block: Block) -> tuple[Block, dict[int, BadRecord]]:
        return self.inner.examine(block)
