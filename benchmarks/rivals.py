"""The same work in other libraries, in one process. Only the benchmarks need them."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf


def _grain_examples(path):
    import grain

    return grain.experimental.TFRecordIterDataset(path).map(
        lambda record: tf.train.Example.FromString(record).features.feature
    )


class Endless:
    def __init__(self, make):
        self._make = make

    def __iter__(self):
        while True:
            yield from self._make()


def grain_padded(work, path, batch, width):
    def pad(features):
        padded = {key: np.int64(features[key].int64_list.value[0]) for key in work.scalars}
        for key in work.lists:
            ids = np.asarray(features[key].int64_list.value)[:width]
            padded[key] = np.zeros(width, np.int64)
            padded[key][: len(ids)] = ids
            padded[f"{key}_mask"] = np.arange(width) < len(ids)
        return padded

    return Endless(lambda: _grain_examples(path).map(pad).batch(batch))


def _dali_index(path):
    index, offset = Path(f"{path}.idx"), 0
    with index.open("w") as file:
        for record in tf.data.TFRecordDataset(path).as_numpy_iterator():
            print(offset, len(record) + 16, file=file)
            offset += len(record) + 16
    return index


def dali_padded(work, path, batch, width):
    """Its CPU pipeline, on all cores. It makes no masks."""
    from nvidia import dali
    from nvidia.dali import tfrecord

    index = _dali_index(path)
    features = {key: tfrecord.VarLenFeature(tfrecord.int64, 0) for key in work.lists}
    features |= {key: tfrecord.FixedLenFeature([], tfrecord.int64, 0) for key in work.scalars}

    @dali.pipeline_def(batch_size=batch, num_threads=os.cpu_count(), device_id=None)
    def padded():
        read = dali.fn.readers.tfrecord(path=path, index_path=str(index), features=features)
        cut = {"start": [0], "shape": [width], "axes": [0], "out_of_bounds_policy": "pad"}
        return tuple(dali.fn.slice(read[key], **cut) if key in work.lists else read[key] for key in features)

    def batches():
        pipeline = padded()
        while True:
            yield {key: each.as_array() for key, each in zip(features, pipeline.run(), strict=True)}

    return Endless(batches)


def dali_crops(path, batch, side, mean, stddev, antialias):
    """Its ImageNet pipeline on all cores, which also decodes only the window. Its batches stay its own tensors."""
    from nvidia import dali
    from nvidia.dali import fn, tfrecord

    index = _dali_index(path)
    features = {
        "image": tfrecord.FixedLenFeature([], tfrecord.string, ""),
        "label": tfrecord.FixedLenFeature([], tfrecord.int64, 0),
    }

    @dali.pipeline_def(batch_size=batch, num_threads=os.cpu_count(), device_id=None)
    def crops():
        read = fn.readers.tfrecord(path=path, index_path=str(index), features=features)
        image = fn.decoders.image_random_crop(
            read["image"], random_area=[0.08, 1.0], random_aspect_ratio=[3 / 4, 4 / 3]
        )
        image = fn.resize(image, size=[side, side], antialias=antialias)
        flip = fn.random.coin_flip()
        return fn.crop_mirror_normalize(image, mean=mean, std=stddev, mirror=flip, output_layout="HWC"), read[
            "label"
        ]

    def batches():
        pipeline = crops()
        while True:
            yield dict(zip(features, pipeline.run(), strict=True))

    return Endless(batches)


def grain_packed(path, key, width, batch):
    import grain

    ids = _grain_examples(path).map(
        lambda features: {key: np.asarray(features[key].int64_list.value)[:width]}
    )
    return grain.experimental.FirstFitPackIterDataset(
        ids, length_struct={key: width}, num_packing_bins=128
    ).batch(batch)


def webdataset_batches(paths, batch):
    import webdataset

    return Endless(
        lambda: (
            webdataset.WebDataset(paths, shardshuffle=False).to_tuple("__key__", "jpg", "cls").batched(batch)
        )
    )


def _datasets():
    import datasets

    datasets.config.HF_HUB_OFFLINE = True
    datasets.disable_progress_bars()
    return datasets


def hugging_face_folder(parquet_paths, folder):
    if not folder.exists():
        table = pa.concat_tables(map(pq.read_table, parquet_paths))
        _datasets().Dataset(table).save_to_disk(folder)
    return folder


def hugging_face_padded(work, folder, batch, width, shuffle):
    """From its own mapped Arrow files, with a collator in NumPy."""

    def collate(records):
        padded = {key: np.array([each[key] for each in records]) for key in work.scalars}
        for key in work.lists:
            lists = [each[key][:width] for each in records]
            padded[f"{key}_mask"] = mask = np.arange(width) < np.array(list(map(len, lists)))[:, None]
            padded[key] = np.zeros(mask.shape, np.int64)
            padded[key][mask] = np.concatenate(lists)
        return padded

    dataset = _datasets().load_from_disk(folder).select_columns([*work.lists, *work.scalars])
    return dataset.to_tf_dataset(batch_size=batch, shuffle=shuffle, collate_fn=collate).repeat()


def hugging_face_tokenizer(path):
    import transformers

    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=path)
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)
    return tokenizer


def hugging_face_tokenized(parquet_path, tokenizer, width, cache):
    """A batched `map`, which writes the ids to its cache. The tokeniser uses all cores."""
    options = {
        "add_special_tokens": False,
        "truncation": True,
        "max_length": width,
        "return_token_type_ids": False,
    }
    texts = _datasets().Dataset.from_parquet(str(parquet_path), cache_dir=str(cache))
    return texts.map(lambda batch: tokenizer(batch["text"], **options), batched=True, remove_columns=["text"])


def hugging_face_collated(dataset, tokenizer, batch, width):
    import transformers

    collate = transformers.DataCollatorWithPadding(tokenizer, "max_length", width, return_tensors="np")
    for each in map(collate, dataset.iter(batch)):
        yield {"text": each["input_ids"], "text_mask": each["attention_mask"]}


def compiled_tokenizer(path):
    import tokenizers

    return tokenizers.Tokenizer.from_file(path).compile()


def library_tokenized(parquet_path, library, width, cache):
    """A batched `map` of `tokenizers` 1.0, which `transformers` cannot use."""
    import tokenizers

    def tokenized(batch):
        cut = tokenizers.Truncation(max_length=width)
        found = library.encode_batch(batch["text"], add_special_tokens=False, truncation=cut)
        return {"input_ids": [each.ids for each in found]}

    texts = _datasets().Dataset.from_parquet(str(parquet_path), cache_dir=str(cache))
    return texts.map(tokenized, batched=True, remove_columns=["text"])


def numpy_collated(dataset, batch, width):
    for each in dataset.iter(batch):
        lists = each["input_ids"]
        mask = np.arange(width) < np.array(list(map(len, lists)))[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(lists)
        yield {"text": ids, "text_mask": mask}


def keras_hub_export(tokenizer_json, width, folder):
    from keras_hub.tokenizers import BytePairTokenizer

    model, root = json.loads(Path(tokenizer_json).read_bytes())["model"], tf.Module()
    root.tokenizer = BytePairTokenizer(model["vocab"], model["merges"], sequence_length=width)
    serve = tf.function(lambda text: {"text": root.tokenizer(text)})
    serve(tf.constant(["It makes its tables in the first call."]))
    root.tables = [each for each in vars(root.tokenizer).values() if isinstance(each, tf.Module)]
    tf.saved_model.save(
        root, folder, {"serve_tensors": serve.get_concrete_function(tf.TensorSpec([None], tf.string))}
    )
