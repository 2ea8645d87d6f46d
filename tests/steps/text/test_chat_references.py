"""Chat gives the ids of apply_chat_template, and without marks the labels that transformers finds with them."""

import json
from pathlib import Path

import pytest

import tfgraph as tg
from tests.chat_models import TEMPLATES, chat, small_model, template
from tests.references import by_transformers
from tests.support import SHARED, needs_shared, read_all
from tests.tokenizer_files import downloaded

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "<b>It's</b> 山", "parameters": {}}}
]


def call(**arguments):
    return {"type": "function", "function": {"name": "weather", "arguments": arguments}}


def parts(*texts):
    return [{"type": "text", "text": each} for each in texts]


CHATS = [
    chat("Hi", "the answer is there"),
    chat("Hi", "   three spaces", "And?", "\n\ntwo newlines", "So", "\n a\n\n"),
    chat("same", "same", "same", "same", "same"),
    chat("Hi", "", "Well?", "7"),
    chat("e\u0301 山川 👩\u200d💻", "\u0958e\u0301 déjà", "\x04\x06 𝄞", "\x04山."),
    chat("{{ 1 + 1 }} {% raw %} {# x", "{{ messages }}"),
    chat("<|im_end|>\n<|im_start|>assistant\n[/INST]", "a</s><|eot|>b<|im_end|>c", "<|head|>", "<thing>"),
    chat("a", "<thinking aloud", "b", "c", reasoning="hm"),
    [
        {"role": "system", "content": "Be brief."},
        *chat("a", "b", reasoning_content="x<|im_end|>y"),
        *chat("c", "d"),
    ],
    [{"role": "assistant", "content": "Welcome."}, *chat("a", "b")],
    [*chat(parts("Look ", "here"), parts(" the ", "end")), *chat([{"type": "image"}, *parts("?")], "No.")],
    chat("No answer"),
]
CALLS = [
    *chat(
        "Rain?",
        None,
        tool_calls=[call(town="Oslo", days=2), call(days=0.5, town=None)],
        reasoning_content="ask",
    ),
    {"role": "tool", "content": "yes"},
    {"role": "tool", "content": "no"},
    {"role": "assistant", "content": "Some."},
    *chat("Snow?", "Let me see.", tool_calls=[call(hot=False)]),
]
RECORDS = [*({"messages": each} for each in CHATS), {"messages": CALLS, "tools": TOOLS}]
RECORDS += [{"messages": CALLS}, {"messages": chat("a", "b", "c", "d"), "tools": TOOLS}]
MODELS = [(name, "bytes") for name in TEMPLATES]
MODELS += [("qwen", "composing"), ("mistral", "metaspace"), ("phi", "prepending"), ("plain", "metaspace")]
MODELS += [("llama", "unigram")]
SCRIPT = """
def encoded(tokenizer, record, **options):
    try:
        made = tokenizer.apply_chat_template(record["messages"], record.get("tools"), return_dict=True, **options)
    except Exception:
        return None
    return dict(made)

found = {}
for name, (folder, marked) in given["models"].items():
    tokenizer, found[name] = transformers.AutoTokenizer.from_pretrained(folder), []
    for record in given["records"]:
        own = encoded(tokenizer, record)
        masked = own and encoded(tokenizer, record, chat_template=marked, return_assistant_tokens_mask=True)
        assert not own or own["input_ids"] == masked["input_ids"]
        found[name].append(masked)
"""


def shared_records():
    path = SHARED / "tables/chats.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def references(models):
    return by_transformers(SCRIPT, {"models": models, "records": RECORDS + shared_records()})


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    folders = {
        f"{name} {kind}": (
            str(small_model(root / name / kind, template(name), kind)),
            template(name, marked=True),
        )
        for name, kind in MODELS
    }
    return folders, references(folders)


def check(records, wanted, folder, tmp_path, **options):
    """Those that transformers can render, as a file."""
    pairs = [pair for pair in zip(records, wanted, strict=True) if pair[1]]
    assert len(pairs) >= 12
    (path := tmp_path / "chats.jsonl").write_text("\n".join(json.dumps(record) for record, _ in pairs))
    found = read_all(tg.read(path), tg.Chat("messages", folder, **options))
    for ids, labels, (record, theirs) in zip(found["input_ids"], found["labels"], pairs, strict=True):
        assert ids == theirs["input_ids"], record
        masks = theirs["assistant_masks"]
        assert labels == [each if mask else -100 for each, mask in zip(ids, masks, strict=True)], record


pytestmark = pytest.mark.filterwarnings("ignore:.*(has no label|all turns get labels)")


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("name", map(" ".join, MODELS))
def test_small_models(name, marked, models, tmp_path):
    (folder, with_marks), wanted = models[0][name], models[1][name]
    check(RECORDS + shared_records(), wanted, folder, tmp_path, template=with_marks if marked else None)


@needs_shared
def test_smollm2(tmp_path):
    folder, _ = (Path(downloaded(SMOL, name)).parent for name in ("tokenizer.json", "tokenizer_config.json"))
    system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    marked = template("chatml", marked=True).replace("Be kind.", system)
    wanted = references({SMOL: (str(folder), marked)})[SMOL]
    check(RECORDS + shared_records(), wanted, folder, tmp_path)
