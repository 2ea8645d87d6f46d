"""Chat: what it reads, which turns get labels, what it refuses, and the steps after it."""

import json
import multiprocessing
import pickle
import random
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

import tfgraph as tg
from tests.chat_models import TEMPLATES, chat, small_model, template
from tests.monitor.test_monitor import scalars
from tests.support import example, plain, read_all, refusal, write
from tests.tokenizer_files import small_wordpiece
from tfgraph.text import chat_template

BOTH = ["input_ids", "labels"]
CALLS = [
    {"function": {"name": "f", "arguments": {"a": 1}}},
    {"function": {"name": "g", "arguments": {"b": "é"}}},
]
ROWS = [
    {"messages": chat("Hi", "Hello")},
    {"messages": [*chat("Go", None, tool_calls=CALLS), *chat("And?", "Done")], "tools": [{"name": "f"}]},
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return small_model(tmp_path_factory.mktemp("model"))


def text_of(model, ids):
    """For ASCII. Each run of -100 becomes a bar."""
    tokens = list(json.loads((model / "tokenizer.json").read_text())["model"]["vocab"])
    shown = [tokens[each] if each >= 0 else "¦" * (n == 0 or ids[n - 1] >= 0) for n, each in enumerate(ids)]
    return "".join(shown).replace("Ġ", " ").replace("Ċ", "\n")


def run(model, messages, key="labels", **options):
    found = read_all(tg.read([{"messages": messages}]), tg.Chat("messages", model, **options))
    return text_of(model, found[key][0])


def jsonl(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_an_answer_that_starts_with_white_space_and_a_default_system_prompt(model):
    messages = chat("a", "  b", "c", "\n\nd")
    assert run(model, messages, "input_ids").startswith(
        "<|im_start|>system\nBe kind.<|im_end|>\n<|im_start|>user"
    )
    # The header's newline is in one token with white space of the answer, or stands alone.
    assert run(model, messages) == "¦  b<|im_end|>¦\n\n\nd<|im_end|>¦"


def test_text_parts_are_joined_for_a_template_that_takes_only_strings(model):
    parts = [{"type": "text", "text": "an "}, {"type": "text", "text": "answer"}]
    assert run(model, chat(parts, parts), "input_ids") == run(
        model, chat("an answer", "an answer"), "input_ids"
    )
    assert "cannot render" in refusal(lambda: run(model, chat([{"type": "image"}, *parts], "a")))


@pytest.mark.parametrize("marked", [False, True])
def test_a_flag_leaves_a_turn_out(marked, model):
    messages = [*chat("q", "a", w=0), *chat("q", "b", w=1), *chat("q", "c", w=False), *chat("q", "d", w=None)]
    assert run(model, messages, flag="w", template=template("chatml", marked)) == "¦b<|im_end|>¦d<|im_end|>¦"
    assert "Make it true, false" in refusal(lambda: run(model, chat("q", "a", w="false"), flag="w"))


def test_a_flag_that_is_forgotten_or_misspelt(model):
    with pytest.warns(UserWarning, match='pass flag="loss"'):
        run(model, chat("q", "a", loss=False))
    with pytest.warns(UserWarning, match="No message has the field `los`"):
        run(model, chat("q", "a", loss=False), flag="los")


def test_other_roles(model):
    assert run(model, chat("q", "a"), train_on=["user", "assistant"]) == "¦q<|im_end|>¦a<|im_end|>¦"
    messages = [*chat("q", "a"), *({"role": "tool", "content": each} for each in "xy")]
    assert (
        run(model, messages, train_on="tool", template=template("qwen"))
        == "¦x</result>¦y</result><|im_end|>¦"
    )
    with pytest.warns(UserWarning, match="none of its roles, `user`, `assistant`, is in train_on"):
        assert run(model, chat("q", "a"), train_on="gpt") == "¦"


def test_a_template_that_always_prompts_or_never(model):
    always = template("llama").replace("if add_generation_prompt", "if true")
    never = template("llama").replace("if add_generation_prompt", "if false")
    for each in always, never:
        assert run(model, chat("q", "a", "r", "b"), template=each) == "¦a<|eot|>¦b<|eot|>" + "¦" * (
            each == always
        )


@pytest.mark.parametrize(
    "text",
    [
        "{% for m in messages | reverse %}{{ m.role }}: {{ m.content }}</s>{% endfor %}",
        "{{ messages[-1].content }}",
        "{{ messages | length }}{% for m in messages %} {{ m.content }}{% endfor %}",
        "{% for m in messages if m.role == 'user' %}{{ m.content }}</s>{% endfor %}",
    ],
)
def test_turns_that_cannot_be_told_apart(text, model):
    message = refusal(lambda: run(model, chat("q", "a", "r", "b"), template=text))
    assert (
        "row 0" in message and "cannot be told from the others" in message and "{% generation %}" in message
    )


def test_marks_tell_them_apart(model):
    text = "{{ messages | length }} {% generation %}{{ messages[-1].content }}{% endgeneration %}."
    assert run(model, chat("q", "7"), template=text) == "¦7¦"


@pytest.mark.parametrize("name", TEMPLATES)
def test_random_chats_get_the_same_labels_without_marks(name, model):
    rng, words = (
        random.Random(name),
        ["a", "the", " ", "\n", "山", "<", "<|im_end|>", "<|eot|>", "</s>", "[/INST]"],
    )

    def text():
        return "".join(rng.choices(words, k=rng.randint(0, 4)))

    def exchange():
        extra = rng.choice([{}, {}, {"reasoning_content": text()}, {"tool_calls": CALLS}])
        results = [{"role": "tool", "content": text()}, {"role": "assistant", "content": text()}]
        return chat(text(), text(), **extra) + results * ("tool_calls" in extra)

    system = [{"role": "system", "content": "Be brief."}]
    chats = [system * (n % 2) + [each for _ in range(n % 3 + 1) for each in exchange()] for n in range(200)]
    source = tg.read({"messages": chats, "tools": [rng.choice([None, [{"name": "f"}]]) for _ in chats]})
    found, wanted = (
        read_all(source, tg.Chat("messages", model, template=template(name, each))) for each in (0, 1)
    )
    for messages, own, marked in zip(chats, found["labels"], wanted["labels"], strict=True):
        assert text_of(model, own) == text_of(model, marked), messages


@pytest.mark.parametrize("kind", ["bytes", "metaspace"])
def test_a_file_as_this_release_of_tokenizers_saves_it(kind, tmp_path):
    source, path = tg.read({"messages": [chat("山 é", " a 山", "b", "c")]}), tmp_path / "tokenizer.json"
    wanted = read_all(source, tg.Chat("messages", small_model(tmp_path, kind=kind)))
    path.write_text(tokenizers.Tokenizer.from_file(str(path)).to_str(), "utf-8")
    assert read_all(source, tg.Chat("messages", tmp_path)) == wanted


def test_a_chat_that_is_too_long_to_search(model):
    assert "2,002 messages" in refusal(lambda: run(model, chat(*"ab" * 1001)))


@pytest.mark.parametrize(
    "text",
    [
        "{{ messages.__class__.__mro__ }}",
        "{{ messages.append(1) }}",
        "{{ dict.update(messages[0], role='x') }}",
        "{{ namespace(_a=1) }}",
        "{% include 'other' %}",
        "{{ raise_exception('No.') }}",
    ],
)
def test_the_sandbox(text, model):
    assert "the template cannot render" in refusal(lambda: run(model, chat("q", "a"), template=text))


@pytest.mark.filterwarnings("ignore:A chat has no label")
def test_the_helpers_and_text_that_stays_text(model):
    text = (
        "{% for m in messages %}{{ m | tojson }}{% break %}{% endfor %}{{ strftime_now('%Y') + eos_token }}"
    )
    wanted = f'{{"role": "user", "content": "<{{{{ 7 * 7 }}}}>"}}{date.today().year}</s>'
    assert run(model, chat("<{{ 7 * 7 }}>"), "input_ids", template=text) == wanted


def test_every_kind_of_source_gives_the_same(model, tmp_path):
    step = tg.Chat("messages", model, template=template("qwen"))
    wanted = read_all(source := tg.read(jsonl(tmp_path / "a.jsonl", ROWS)), step)
    assert sorted(wanted) == BOTH and "messages" not in source.schema
    text = text_of(model, wanted["input_ids"][1])
    assert 'Tools:\n{"name": "f"}' in text and '{"name": "f", "arguments": {"a": 1}}' in text
    columns = {key: [row.get(key) for row in ROWS] for key in ROWS[1]}
    texts = {key: [each and json.dumps(each) for each in own] for key, own in columns.items()}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    pd.DataFrame(texts).to_csv(tmp_path / "a.csv", index=False)
    records = [example({key: json.dumps(each).encode() for key, each in row.items()}) for row in ROWS]
    files = tmp_path / "a.parquet", tmp_path / "a.csv", write(tmp_path / "a.tfrecord", records)
    for data in ROWS, pd.DataFrame(ROWS), pa.table(columns), texts, *files:
        assert read_all(tg.read(data), step) == wanted, data
    prep = tg.Pipeline(step).compile(source.schema)
    for batch in columns, texts, pd.DataFrame(ROWS):
        assert plain(prep(batch)) == wanted
    assert plain(pickle.loads(pickle.dumps(prep))(columns)) == wanted
    assert read_all(tg.read(tmp_path / "a.jsonl", schema=prep.schema), step) == wanted
    mixed = read_all(tg.mix([tg.read(texts), source, tg.read(ROWS[:1])]), step)["labels"]
    assert sorted(mixed) == sorted(wanted["labels"] * 2 + wanted["labels"][:1])
    assert sorted(read_all(tg.read(ROWS), step, shuffle=True)["labels"]) == sorted(wanted["labels"])


def test_after_a_split_a_filter_and_a_copy_and_before_a_fitted_step(model):
    rows = [{"id": n, "messages": chat("q", "a" * n), "keep": n % 2} for n in range(40)]
    side = tg.read(rows).split([0.5, 0.5], by="id")[0]
    prep = tg.Pipeline(
        tg.Filter(tg.ByKeyValue("keep", 1)),
        tg.Copy({"messages": "again"}),
        tg.Chat("again", model, into="same", labels="asked", train_on="user"),
        tg.Chat("messages", model),
        tg.Vocabulary("same"),
    ).fit(side)
    (batch,) = map(plain, prep.dataset(side, batch_size=40))
    assert batch["id"] and [text_of(model, each) for each in batch["labels"]] == [
        f"¦{'a' * n}<|im_end|>¦" for n in batch["id"] if n % 2
    ]
    assert text_of(model, batch["asked"][0]) == "¦q<|im_end|>¦" and 4 in prep.vocabulary("same")


def test_contents_of_several_kinds_in_memory_and_a_column_in_a_struct(model, tmp_path):
    chats = [chat("q", "a"), chat([{"type": "text", "text": "q"}], "a")]
    first, second = read_all(tg.read({"messages": chats}), tg.Chat("messages", model))["input_ids"]
    assert first == second
    rows = [{"data": {"id": 1, "turns": chats[0]}}]
    for data in rows, jsonl(tmp_path / "a.jsonl", rows):
        found = read_all(tg.read(data), tg.Chat("data.turns", model))
        assert found["input_ids"] == [first] and found["data.id"] == [1]


def test_arrow_s_json_type(model):
    contents = pa.array(['"q"', '[{"type": "text", "text": "a"}]'], pa.json_())
    turns = pa.StructArray.from_arrays([pa.array(["user", "assistant"]), contents], ["role", "content"])
    source = tg.read(pa.table({"messages": pa.ListArray.from_arrays([0, 2], turns)}))
    assert text_of(model, read_all(source, tg.Chat("messages", model))["labels"][0]) == "¦a<|im_end|>¦"


@pytest.mark.parametrize(
    ("messages", "says"),
    [
        (None, "has no messages"),
        ([], "has no messages"),
        (["Hi"], "no list of objects"),
        ([{"speaker": "human", "value": "Hi"}], 'no "role", but `speaker`, `value`'),
        (chat("q", None), "cannot render"),
        (chat("q", "\ud800"), "surrogate"),
    ],
)
def test_a_bad_chat_is_named_or_skipped(messages, says, model, tmp_path):
    path = jsonl(tmp_path / "a.jsonl", [ROWS[0], {"messages": messages}, ROWS[0]])
    message = refusal(lambda: read_all(tg.read(path), tg.Chat("messages", model)))
    assert "line 2: `messages`" in message and says in message
    assert len(read_all(tg.read(path, on_error="skip"), tg.Chat("messages", model))["labels"]) == 2


def test_mistakes_in_the_steps(model):
    step = tg.Chat("messages", model, template=template("qwen"))

    def says(*steps):
        return refusal(lambda: tg.Pipeline(*steps).compile(tg.read(ROWS).schema))

    assert "no feature `mesages`" in says(tg.Chat("mesages", model))
    assert "no feature `kit`" in says(tg.Chat("messages", model, tools="kit"))
    assert "has dropped `tools`" in says(tg.Select("messages"), step)
    assert "has changed `messages.role`" in says(tg.Truncate("messages.role", 1), step)
    assert "Name both in one Truncate" in says(step, tg.Truncate("input_ids", 4), tg.Pad())
    assert "its own name" in refusal(lambda: tg.Chat("messages", model, into="labels"))
    assert "takes roles" in refusal(lambda: tg.Chat("messages", model, train_on=[]))


def test_mistakes_in_the_model(model, tmp_path, monkeypatch):
    def says(folder, **options):
        return refusal(lambda: tg.Chat("messages", folder, **options))

    assert "A model's name will not do" in says("some/model")
    assert "no chat template." in says(small_model(tmp_path / "none", ""))
    assert "no chat template `other.jinja`" in says(model, template="other.jinja")
    assert "Line 1 of the chat template" in says(model, template="{% for %}")
    assert "sets split_special_tokens" in says(small_model(tmp_path / "split", split_special_tokens=True))
    small_wordpiece(tmp_path)
    assert "tokens of a WordPiece" in says(tmp_path, template="{{ 1 }}")
    (tmp_path / "tokenizer.json").write_text('{"model": ')
    assert "tokenizer.json is not whole" in says(tmp_path, template="{{ 1 }}")
    chat_template._compiled.cache_clear()
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert "needs jinja2, of the extra `text`" in says(model)


def test_where_a_folder_keeps_its_templates(tmp_path):
    def texts(folder, **options):
        rows = [{"messages": chat("q", "a")}, {"messages": chat("q", "a"), "tools": [{"name": "f"}]}]
        found = read_all(tg.read(rows), tg.Chat("messages", folder, **options))
        return [text_of(folder, each)[:5] for each in found["input_ids"]]

    named = {"default": template("plain"), "tool_use": template("qwen"), "other": template("llama")}
    listed = small_model(
        tmp_path / "listed", [{"name": name, "template": each} for name, each in named.items()]
    )
    assert texts(listed) == ["User:", "<|im_"] and texts(listed, template="other") == ["<s><|"] * 2
    assert texts(listed, tools=None) == ["User:"] * 2
    (files := small_model(tmp_path / "files") / "additional_chat_templates").mkdir()
    (files / "tool_use.jinja").write_text(named["other"])
    (files.parent / "chat_template.jinja").write_text(named["default"])
    assert texts(files.parent) == ["User:", "<s><|"]


def test_truncation_that_leaves_no_label_is_counted_with_one_warning(model, tmp_path):
    source = tg.read([{"messages": chat("q" * size, "a")} for size in (1, 99, 1, 99)] * 50)
    steps = tg.Chat("messages", model), tg.Truncate(BOTH, 60), tg.Pack(BOTH, 128, ids="seq")
    with warnings.catch_warnings(record=True) as caught, tg.Monitor(tmp_path) as monitor:
        warnings.simplefilter("always", UserWarning)
        list(
            tg.Pipeline(*steps)
            .compile(source.schema)
            .dataset(source, batch_size=8, epochs=2, monitor=monitor)
        )
    assert sum("Step 2 has cut every label of `labels`" in str(each.message) for each in caught) == 1
    assert scalars(tmp_path, "labels/unlabelled_fraction") == [0.5]
    with pytest.warns(UserWarning, match="cut every label"):
        read_all(source, *steps)


@pytest.mark.filterwarnings("error::UserWarning")
def test_through_truncate_pack_and_the_cache(model, tmp_path):
    source = tg.read(jsonl(tmp_path / "a.jsonl", [{"messages": chat("q", "a" * n)} for n in range(1, 40, 3)]))
    whole = read_all(source, tg.Chat("messages", model))

    def packed(**options):
        steps = (
            tg.Chat("messages", model, **options),
            tg.Truncate(BOTH, 60),
            tg.Pack(BOTH, 128, ids="s", pad_value=2),
        )
        return read_all(source, *steps, cache=tmp_path / "cache")

    rows, records = packed(), []
    for ids, labels, segments in zip(rows["input_ids"], rows["labels"], rows["s_segment_ids"], strict=True):
        triples = list(zip(ids, labels, segments, strict=True))
        assert {each[:2] for each in triples if not each[2]} <= {(2, -100)}
        records += [[each[:2] for each in triples if each[2] == n + 1] for n in range(max(segments))]
    assert sorted(records) == sorted(
        list(zip(*each, strict=True))[:60] for each in zip(*whole.values(), strict=True)
    )
    assert packed() == rows and len(list((tmp_path / "cache").iterdir())) == 1
    assert packed(train_on="user")["labels"] != rows["labels"]


def test_saving_showing_and_exporting(tmp_path):
    source, folder = tg.read(ROWS[:1]), small_model(tmp_path / "model")
    prep = tg.Pipeline(tg.Chat("messages", folder), tg.Truncate(BOTH, 99), tg.Pad()).compile(source.schema)
    prep.save(tmp_path / "saved")
    (folder / "tokenizer.json").unlink()
    loaded = tg.load(tmp_path / "saved")
    assert plain(next(iter(loaded.dataset(source, batch_size=1)))) == plain(
        prep({"messages": [ROWS[0]["messages"]]})
    )
    assert prep.num_ids("input_ids") == 286
    assert "messages: whole, as JSON text\nSkipped: nothing" in prep.explain()
    assert "cannot be exported" in prep.explain() and "Chat" in prep._repr_html_()
    assert '"role"' in (shown := str(prep.preview(source))) and "-100" in shown
    for export in lambda: prep.export(tmp_path / "served"), lambda: prep.graph_function:
        assert "prep.write" in refusal(export)


def test_writing_on_an_executor(model, tmp_path):
    source = tg.read(jsonl(tmp_path / "a.jsonl", ROWS * 3))
    step = tg.Chat("messages", model, template=template("qwen"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        tg.Pipeline(step).compile(source.schema).write(
            source, tmp_path / "out", format="parquet", executor=pool
        )
    assert read_all(tg.read(tmp_path / "out")) == read_all(source, step)


@pytest.mark.parametrize("cuts", [[], [tg.Truncate(BOTH, 60)]])
def test_a_concat_of_the_ids_alone_is_refused(model, cuts):
    source = tg.read([{"messages": chat("q", "a")}])
    steps = tg.Chat("messages", model), *cuts, tg.Concat("input_ids", [1, "input_ids"])
    assert "no longer line up" in refusal(lambda: read_all(source, *steps))
    found = read_all(source, *steps, tg.Concat("labels", [-100, "labels"]))
    assert len(found["input_ids"][0]) == len(found["labels"][0])


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_profile_has_the_lengths_before_the_cut(model):
    source = tg.read([{"messages": chat("q" * 99, "a")}])
    whole = read_all(source, tg.Chat("messages", model))["labels"][0]
    pipeline = tg.Pipeline(tg.Chat("messages", model), tg.Truncate(BOTH, 60), tg.Pad(BOTH))
    found = tg.profile(source, pipeline=pipeline).features
    assert [found[key].lengths for key in BOTH] == [{len(whole): 1}] * 2


def test_share_gpt_s_fields_and_a_misspelt_role(model):
    other = [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}]
    step = tg.Chat("messages", model)
    found, expected = (read_all(tg.read([{"messages": each}]), step) for each in (other, chat("q", "a")))
    assert found == expected
    odd = tg.read([{"messages": [*chat("q", "a", "r"), {"role": "Assistant", "content": "b"}]}])
    assert "Spell it `assistant`" in refusal(lambda: read_all(odd, step))
