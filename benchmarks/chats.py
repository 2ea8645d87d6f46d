"""From a file of chats to packed rows of ids and labels."""

import json
import random
import sys
import tempfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import tfgraph as tg
from benchmarks.rivals import _datasets
from benchmarks.tokens import _downloaded, _texts, newest_tokenizers

CHATS, BATCH, WIDTH = 10_000, 16, 2048
MODEL, KEYS = "HuggingFaceTB/SmolLM2-135M-Instruct", ["input_ids", "labels"]


def _chats(folder):
    """One to four questions with their answers, which are twice as long."""
    path = Path(folder, "chats.jsonl")
    if not path.exists():
        rng = random.Random(0)
        texts = [each["text"] for each in tg.read(_texts(folder)[0]).head(10_000)]
        with path.open("w") as file:
            for _ in range(CHATS):
                messages = []
                for _ in range(rng.randint(1, 4)):
                    question, answer = rng.sample(texts, 2)
                    messages.append({"role": "user", "content": question[: len(question) // 2]})
                    messages.append({"role": "assistant", "content": answer})
                print(json.dumps({"messages": messages}), file=file)
    return path


def _packed(source, *steps):
    """Goes through an epoch, and gives a checksum of its rows."""
    steps = *steps, tg.Truncate(KEYS, WIDTH), tg.Pack(KEYS, WIDTH, ids="seq", pad_value={"labels": -100})
    checksum = 0
    for batch in tg.Pipeline(*steps).compile(source.schema).dataset(source, batch_size=BATCH):
        for key in KEYS:
            checksum = zlib.crc32(batch[key].numpy().astype("int64"), checksum)
    return checksum


def _mapped(path, tokenizer, folder):
    """A batched map. Its template has marks, so that one rendering gives the labels too."""
    said = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    marked = (
        "{% if message.role == 'assistant' %}{{ '<|im_start|>assistant\n' }}{% generation %}"
        "{{ message.content + '<|im_end|>' }}{% endgeneration %}{{ '\n' }}{% else %}" + said + "{% endif %}"
    )
    options = {
        "chat_template": tokenizer.chat_template.replace(said, marked),
        "return_assistant_tokens_mask": True,
    }

    def encoded(batch):
        made = tokenizer.apply_chat_template(batch["messages"], return_dict=True, **options)
        labels = [
            [each if is_chosen else -100 for each, is_chosen in zip(ids, mask, strict=True)]
            for ids, mask in zip(made["input_ids"], made["assistant_masks"], strict=True)
        ]
        return {"input_ids": made["input_ids"], "labels": labels}

    table = _datasets().Dataset.from_json(str(path), cache_dir=folder)
    return table.map(encoded, batched=True, remove_columns=["messages"])


def _folder():
    folder, _ = (
        Path(_downloaded(MODEL, name)).parent for name in ("tokenizer.json", "tokenizer_config.json")
    )
    return folder


@cache
def _step():
    return tg.Chat("messages", _folder())


def _ours(path):
    return _packed(tg.read(path), _step())


def _look_first_in(folder):
    sys.path.insert(0, str(folder))


def chats(bench):
    """First epochs, with their start-up. Both have loaded their tokeniser before, and tfgraph packs for both.

    tfgraph gets `tokenizers` 1.0 in a process of its own.
    """
    import transformers

    path, library = _chats(bench.folder), newest_tokenizers(bench)
    tokenizer, checksums = transformers.PreTrainedTokenizerFast.from_pretrained(_folder()), set()

    def theirs():
        with tempfile.TemporaryDirectory() as folder:
            checksums.add(_packed(tg.read(_mapped(path, tokenizer, folder))))

    with ProcessPoolExecutor(1, get_context("spawn"), _look_first_in, [library]) as pool:
        jobs = {
            "tfgraph": lambda: checksums.add(pool.submit(_ours, path).result()),
            "tfgraph on tokenizers 0.x": lambda: checksums.add(_ours(path)),
            "datasets": theirs,
        }
        bench.times(
            "chats", jobs, [("tfgraph", "datasets", 2), ("tfgraph on tokenizers 0.x", "datasets", None)]
        )
    assert len(checksums) == 1, "The ids or the labels differ."
