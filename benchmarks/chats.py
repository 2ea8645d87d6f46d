"""From a file of chats to packed rows of ids and labels."""

import json
import random
import tempfile
from pathlib import Path

import tfgraph as tg
from benchmarks.measure import assert_same
from benchmarks.rivals import _datasets
from benchmarks.tokens import _downloaded, _texts

CHATS, BATCH, WIDTH = 20_000, 16, 2048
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
    steps = *steps, tg.Truncate(KEYS, WIDTH), tg.Pack(KEYS, WIDTH, ids="seq", pad_value={"labels": -100})
    return tg.Pipeline(*steps).compile(source.schema).dataset(source, batch_size=BATCH)


def _mapped(path, tokenizer, cache):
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

    table = _datasets().Dataset.from_json(str(path), cache_dir=cache)
    return table.map(encoded, batched=True, remove_columns=["messages"])


def chats(bench):
    """First epochs, with their start-up. Both have loaded their tokeniser before, and tfgraph packs for both."""
    import transformers

    folder, _ = (
        Path(_downloaded(MODEL, name)).parent for name in ("tokenizer.json", "tokenizer_config.json")
    )
    path, step = _chats(bench.folder), tg.Chat("messages", folder)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)

    def ours():
        return list(_packed(tg.read(path), step))

    def theirs():
        with tempfile.TemporaryDirectory() as cache:
            return list(_packed(tg.read(_mapped(path, tokenizer, cache))))

    rows, wanted = ours(), theirs()
    assert len(rows) == len(wanted)
    assert_same(rows, wanted, None)
    bench.times("chats", {"tfgraph": ours, "datasets": theirs}, [("tfgraph", "datasets", 2)])
