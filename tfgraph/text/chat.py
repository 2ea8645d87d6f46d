"""From chats as JSON text to ids and labels."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from tfgraph.errors import quote, quote_all
from tfgraph.notices import Once
from tfgraph.text import chat_folder, chat_tokens
from tfgraph.text.base import IGNORED
from tfgraph.text.chat_template import ChatError, Messages, Span, Template, Tools
from tfgraph.text.chat_turns import ASSISTANT, Turns

# A tokeniser takes many times the memory of its text, so it gets about this much at a time.
_CHARACTERS_AT_ONCE = 2**19
_SHARE_GPT = {"human": "user", "gpt": ASSISTANT}
_REASONING = "reasoning_content", "thinking", "reasoning"


def _objects(text: bytes, what: str) -> Any:
    with suppress(ValueError, RecursionError):
        found = json.loads(text or b"null")
        if found is None or (isinstance(found, list) and all(isinstance(each, dict) for each in found)):
            return found
    start = quote(text[:60].decode(errors="replace"))
    raise ChatError(
        f"has {what} that are no list of objects, but {start}. Give each record one list, as in [chat]"
    )


def _message(given: dict[str, Any]) -> dict[str, Any]:
    """As `transformers` hands it to a template: without nulls, and with its thinking under the usual names."""
    if given.get("role") is None and isinstance(speaker := given.get("from"), str):
        given = {**given, "role": _SHARE_GPT.get(speaker, speaker), "content": given.get("value")}
    if not isinstance(given.get("role"), str):
        raise ChatError(
            f'holds a message with no "role", but {quote_all(given)}. Give each a "role" and a "content"'
        )
    if None in given.values():
        given = {key: each for key, each in given.items() if each is not None}
    if given.keys().isdisjoint(_REASONING):
        return given
    thought = next(given[name] for name in _REASONING if name in given)
    return {"thinking": thought, **given, "reasoning_content": thought}


def _with_parts_joined(message: Mapping[str, Any]) -> Mapping[str, Any]:
    parts = message.get("content")
    if isinstance(parts, list) and all(
        isinstance(each, dict) and each.get("type") == "text" and isinstance(each.get("text"), str)
        for each in parts
    ):
        return {**message, "content": "".join(each["text"] for each in parts)}
    return message


class ChatEncoder:
    def __init__(
        self, files: chat_folder.Files, template: str | None, roles: Sequence[str], flag: str | None
    ) -> None:
        sources, now = chat_folder.templates_of(files, template), datetime.now()
        named = chat_folder.named_tokens(chat_folder.config_of(files))
        self._tokens, self._roles, self._flag = chat_tokens.opened(files), roles, flag
        self._without_tools, self._with_tools = (
            Turns(Template(each, named, now), self._tokens, roles) for each in sources
        )
        self._warn = Once()
        self.num_ids = self._tokens.num_ids
        self.reads_tools = "tools" in sources[0] or sources[0] != sources[1]
        day = now.date() if any("strftime_now" in each for each in sources) else None
        # It changes whenever the results may.
        self.digest = hashlib.sha256(
            ascii((self._tokens.digest, sources, roles, flag, day)).encode()
        ).hexdigest()

    def _is_wanted(self, message: Mapping[str, Any]) -> bool:
        value = message.get(self._flag, True) if self._flag else True
        if not isinstance(value, int | float):
            raise ChatError(f"holds {value!r:.40} as {quote(self._flag)}. Make it true, false or a number")
        return bool(value)

    def _rendered(self, messages: Messages, tools: Tools) -> tuple[str, list[Span]]:
        turns = self._without_tools if tools is None else self._with_tools
        wanted = [self._is_wanted(messages[each]) for each in turns.chosen(messages)]
        if turns.template.has_marks and set(self._roles) == {ASSISTANT}:
            text, spans = turns.template.with_marks(messages, tools)
            if spans and all(wanted):
                return text, spans
        else:
            text, spans = turns.template(messages, tools), None
        if not wanted:
            self._warn(
                f"A chat has no label, since none of its roles, {quote_all({each['role']: 0 for each in messages})}, "
                f"is in train_on={tuple(self._roles)}. A Monitor counts such records."
            )
        if not any(wanted):
            return text, []
        if spans is None or len(spans) != len(wanted):
            spans = turns.spans(messages, tools, text)
        return text, [span for span, is_wanted in zip(spans, wanted, strict=True) if is_wanted]

    def _rendered_or_joined(self, messages: Messages, tools: Tools) -> tuple[str, list[Span]]:
        """Many templates take only strings."""
        try:
            return self._rendered(messages, tools)
        except ChatError as error:
            if (joined := list(map(_with_parts_joined, messages))) != messages:
                return self._rendered_or_joined(joined, tools)
            for number, content in enumerate(each.get("content") for each in messages):
                if not isinstance(content, str):
                    found = "no content" if content is None else "content that is not all text"
                    raise ChatError(f"{error}. Its message {number + 1} has {found}") from None
            raise

    def _text(self, chat: bytes, tools_text: bytes) -> tuple[str, list[Span]]:
        messages, tools = list(map(_message, _objects(chat, "messages") or ())), _objects(tools_text, "tools")
        if not messages:
            raise ChatError("has no messages. Give each record a list of them, as objects or as JSON text")
        for role in {each["role"] for each in messages}.difference(self._roles):
            if role.strip().lower() in self._roles:
                raise ChatError(f"holds the role {quote(role)}. Spell it {quote(role.strip().lower())}")
        text, spans = self._rendered_or_joined(messages, tools)
        try:
            text.isascii() or text.encode()
        except UnicodeError:
            raise ChatError("holds half of a surrogate pair, which is no text. Correct the chat") from None
        return text, spans

    def __call__(self, chats: Sequence[bytes], tools: Sequence[bytes]) -> tuple[np.ndarray, ...]:
        """The ids of all the chats, their labels, and how many each chat has. Empty text stands for no tools."""
        parts, texts, spans, size = [], list[str](), list[list[Span]](), 0
        for text, own in map(self._text, chats, tools):
            if size > _CHARACTERS_AT_ONCE:
                parts.append(self._tokens(texts, spans))
                texts, spans, size = [], [], 0
            texts.append(text)
            spans.append(own)
            size += len(text)
        ids, is_chosen, lengths = map(np.concatenate, zip(*parts, self._tokens(texts, spans), strict=True))
        return ids, np.where(is_chosen, ids, IGNORED), lengths
