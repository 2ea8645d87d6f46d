"""The entry for Chat, on chats that a Map makes of single strings."""

import json
import re

import tensorflow as tf

import tfgraph as tg
from tests.reference.case import Column
from tests.reference.steps import one_of, reference
from tfgraph.steps.text.chat import ModelFolder

LETTERS = {"type": "BPE", "vocab": {chr(each): each for each in range(128)}, "merges": []}
MODEL = ModelFolder("letters", {"tokenizer.json": json.dumps({"version": "1.0", "model": LETTERS}).encode()})
TEMPLATE = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}.{% endfor %}"


@reference("Chat")
def chat(rng, case):
    def is_word(column):
        simple = not (column.numeric or column.encoding or column.shape or column.optional)
        return simple and all(re.fullmatch(rb"[\w, ]*", each) for each in column.items)

    if case.servable or case.padded or not (key := one_of(rng, case.unpadded(is_word))):
        return None
    column, text = case.columns[key], case.new_key()
    start = '[{"role": "user", "content": "?"}, {"role": "assistant", "content": "'
    case.steps.append(tg.Map(lambda batch: {text: tf.strings.join([start, batch[key], '"}]'])}))
    step = tg.Chat(text, MODEL, into=f"{text}ids", labels=f"{text}labels", template=TEMPLATE)
    ids = {n: list(b"u:?.a:%s." % each) for n, each in column.values.items()}
    case.columns[step.into] = Column("int64", (None,), ids, history=column.history).after("Chat plain")
    # The labels have a padding of their own, and must be cut with the ids, which the other entries do not know.
    case.steps.append(step)
    return tg.Select(~tg.ByKey(step.labels))
