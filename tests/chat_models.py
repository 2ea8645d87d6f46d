"""Small chat models: tokenisers, and templates in the manner of well-known ones.

In a template, « and » stand around what the assistant says. They become {% generation %} marks, or nothing.
"""

import json
import string

_TEXT = (
    "{% macro text(c) %}{% if c is string %}{{ c }}{% elif c %}{% for part in c %}"
    "{{ part.text if part.type == 'text' else '<' + part.type + '>' }}{% endfor %}{% endif %}{% endmacro %}"
)
_PROMPT = "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
_LAST_QUESTION = (
    "{% set last = namespace(at=0) %}{% for m in messages %}"
    "{% if m.role == 'user' %}{% set last.at = loop.index %}{% endif %}{% endfor %}"
)
_THINKING = (
    _TEXT
    + _LAST_QUESTION
    + "{% if tools %}{{ '<|im_start|>system\nTools:' }}{% for t in tools %}{{ '\n' + t | tojson }}{% endfor %}"
    "{{ '<|im_end|>\n' }}{% endif %}{% for m in messages %}{% if m.role == 'tool' %}"
    "{% if loop.previtem.role != 'tool' %}<|im_start|>user{% endif %}{{ '\n<result>' + m.content + '</result>' }}"
    "{% if loop.last or loop.nextitem.role != 'tool' %}{{ '<|im_end|>\n' }}{% endif %}"
    "{% elif m.role != 'assistant' %}{{ '<|im_start|>' + m.role + '\n' + text(m.content) + '<|im_end|>\n' }}"
    "{% else %}{{ '<|im_start|>assistant\n' }}OPENING«{% if loop.index > last.at %}THOUGHT"
    "{{ (m.reasoning_content or '') | trim + '\n</think>\n\n' + text(m.content).lstrip('\n') }}"
    "{% else %}{{ text(m.content) }}{% endif %}{% for call in m.tool_calls %}"
    "{{ '\n<call>' + call.function | tojson + '</call>' }}{% endfor %}<|im_end|>»{{ '\n' }}{% endif %}{% endfor %}"
)
TEMPLATES = {
    "chatml": "{% if messages[0].role != 'system' %}{{ '<|im_start|>system\nBe kind.<|im_end|>\n' }}{% endif %}"
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}{% if m.role == 'assistant' %}"
    "«{{ m.content + '<|im_end|>' }}»{% else %}{{ m.content + '<|im_end|>' }}{% endif %}{{ '\n' }}{% endfor %}"
    + _PROMPT,
    # It trims, and a call takes the place of the content and has another end token.
    "llama": _TEXT + "{{ bos_token }}{% for m in messages %}{{ '<|head|>' + m.role + '<|/head|>\n\n' }}"
    "{% if m.tool_calls %}«{{ m.tool_calls[0].function | tojson(indent=1) }}<|eom|>»"
    "{% elif m.role == 'assistant' %}«{{ text(m.content) | trim }}<|eot|>»"
    "{% else %}{{ text(m.content) | trim }}<|eot|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|head|>assistant<|/head|>\n\n' }}{% endif %}",
    # Only the turns after the last question keep their thinking. In the second, the prompt opens it.
    "qwen": _THINKING.replace("OPENING", "").replace("THOUGHT", "{{ '<think>\n' }}") + _PROMPT,
    "reasoner": _THINKING.replace("OPENING", "{{ '<think>\n' if loop.index > last.at }}").replace(
        "THOUGHT", ""
    )
    + _PROMPT.replace("\n", "\n<think>\n"),
    # It has no generation prompt, and the system prompt and the tools move to the last question.
    "mistral": _TEXT + _LAST_QUESTION + "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}"
    "{% if tools and loop.index == last.at %}[TOOLS]{{ tools | tojson }}[/TOOLS]{% endif %}[INST] "
    "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content + '\n\n' }}{% endif %}"
    "{{ text(m.content) }}[/INST]{% elif m.role == 'tool' %}[RESULT]{{ m.content }}[/RESULT]"
    "{% elif m.tool_calls %}«[CALLS]{{ m.tool_calls | tojson + eos_token }}»"
    "{% elif m.role == 'assistant' %}«{{ ' ' + text(m.content) | trim + eos_token }}»{% endif %}{% endfor %}",
    # One more token ends the whole chat.
    "phi": _TEXT + "{% for m in messages %}{{ '<|head|>' + m.role + '\n' }}{% if m.role == 'assistant' %}"
    "«{{ text(m.content) }}<|end|>»{% else %}{{ text(m.content) }}<|end|>{% endif %}{{ '\n' }}{% endfor %}"
    "{{ '<|head|>assistant\n' if add_generation_prompt else eos_token }}",
    # The last turn has another end token, and its thinking has a header of its own.
    "channels": _TEXT + "{% for m in messages %}<|head|>{{ m.role }}{% if m.role == 'assistant' %}«"
    "{% if loop.last and m.thinking %}<|/head|>{{ m.thinking }}<|eot|><|head|>assistant{% endif %}"
    "<|eom|>{{ text(m.content) }}{{ eos_token if loop.last and not add_generation_prompt else '<|eot|>' }}»"
    "{% else %}<|eom|>{{ text(m.content) }}<|eot|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|head|>assistant{% endif %}",
    "plain": _TEXT + "{% for m in messages %}{{ m.role | capitalize }}:{% if m.role == 'assistant' %}"
    "«{{ ' ' + text(m.content) + '\n\n' }}»{% else %}{{ ' ' + text(m.content) + '\n\n' }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}",
}
_SPECIAL = (
    "<unk> <s> </s> <|im_start|> <|im_end|> <|head|> <|/head|> <|eot|> <|eom|> <|end|> [INST] [/INST] [CALLS]"
)
_ADDED = "<think> </think> <call> </call>"
_MERGES = ["t h", "th e", "_ the", "_ _", "__ _", "\n \n", "i s", "_ is", "a n", "an t", "_ a", "e r", ". \n"]


def template(name, marked=False):
    marks = ("{% generation %}", "{% endgeneration %}") if marked else ("", "")
    return TEMPLATES[name].replace("«", marks[0]).replace("»", marks[1])


def _model(alphabet, merges, **options):
    merges = [each.split(" ") for each in merges]
    tokens = dict.fromkeys([*_SPECIAL.split(), *_ADDED.split(), *alphabet, *map("".join, merges)])
    return {"type": "BPE", "vocab": {each: n for n, each in enumerate(tokens)}, "merges": merges, **options}


def _tokenizer(kind):
    if kind in ("bytes", "composing"):
        shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
        alphabet = [*map(chr, shown), *map(chr, range(256, 512 - len(shown)))]
        merges = [each.replace("_", "Ġ").replace("\n", "Ċ") for each in _MERGES]
        level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
        normalizer = {"type": "NFC"} if kind == "composing" else None
        return {"normalizer": normalizer, "pre_tokenizer": level, "model": _model(alphabet, merges)}
    alphabet = [*(f"<0x{n:02X}>" for n in range(256)), *string.ascii_letters, *"▁.\n山"]
    model = _model(
        alphabet, [each.replace("_", "▁") for each in _MERGES], unk_token="<unk>", byte_fallback=True
    )
    if kind == "prepending":
        steps = (
            {"type": "Prepend", "prepend": "▁"},
            {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        )
        return {"normalizer": {"type": "Sequence", "normalizers": steps}, "model": model}
    if kind == "unigram":
        scores = [[each, -5.0 - n / 1000] for each, n in model["vocab"].items()]
        model = {"type": "Unigram", "unk_id": 0, "vocab": scores, "byte_fallback": True}
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": kind == "unigram"}
    return {"pre_tokenizer": spaces, "model": model}


def small_model(folder, chat_template=None, kind="bytes", **config):
    """`kind` is bytes, composing, metaspace, prepending or unigram. `<|end|>` swallows the white space after it."""
    added = [
        {"id": n, "content": each, "special": each in _SPECIAL.split(), "rstrip": each == "<|end|>"}
        | dict.fromkeys(["single_word", "lstrip", "normalized"], False)
        for n, each in enumerate(_SPECIAL.split() + _ADDED.split())
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(
        json.dumps({"version": "1.0", "added_tokens": added, **_tokenizer(kind)})
    )
    usual = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    usual["chat_template"] = template("chatml") if chat_template is None else chat_template
    (folder / "tokenizer_config.json").write_text(json.dumps(usual | config))
    return folder


def chat(*contents, **last):
    """The user and the assistant take turns. `last` has more fields for the last message."""
    messages = [{"role": ("user", "assistant")[n % 2], "content": each} for n, each in enumerate(contents)]
    return [*messages[:-1], messages[-1] | last]
