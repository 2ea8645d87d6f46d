"""Finds a chat's turns in its text, by rendering the chat up to the start and the end of each.

Such a rendering need not be a prefix of the whole: a template may drop the thinking of earlier turns, or put the
tools before the last question. Special tokens then show the way.
"""

import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

from tfgraph.text.chat_template import ChatError, Messages, Span, Template, Tools
from tfgraph.text.chat_tokens import ChatTokens

ASSISTANT = "assistant"
# The time that it takes grows with their square.
MOST_MESSAGES = 2000

# These characters are for private use, so no template treats them specially.
_MARK, _NUMBERED = "\ue000", re.compile("\ue000([0-9]+)\ue001")
# Two texts that differ within such a unit share none of it.
_UNIT = re.compile(r"<[^<>\s]*>|\[[^\[\]\s]*\]|\w+|.", re.DOTALL)
_MARKS_FIX = (
    "Give a template= with {% generation %} and {% endgeneration %} around what the model is to learn"
)


class _Outline(NamedTuple):
    """What the template makes of any chat with certain roles, if it only copies the contents."""

    between: list[str]
    # The number of the message that follows each of those but the last.
    order: list[int]
    # For each start and each stop: the template's own characters before it, and the contents.
    bounds: list[tuple[int, int]]

    def spans(self, contents: list[str], text: str) -> list[Span] | None:
        placed = [contents[each] for each in self.order]
        if "".join(chain.from_iterable(zip(self.between, [*placed, ""], strict=True))) != text:
            return None
        sizes = [0, *accumulate(map(len, placed))]
        bounds = [own + sizes[count] for own, count in self.bounds]
        return list(zip(bounds[::2], bounds[1::2], strict=True))


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071


def _shared_units(one: str, other: str, start: int = 0) -> int:
    """How much of `one` stands in `other` at `start`, in whole units."""
    differing = (
        each.start() for each in _UNIT.finditer(one) if not other.startswith(each[0], start + each.start())
    )
    return next(differing, len(one))


def _shared_end(one: str, other: str) -> int:
    return _shared_start(one[::-1], other[::-1])


def _is_cut_from(short: str, long: str) -> bool:
    """Whether it is `long` less white space and one stretch before the end."""
    short, long = "".join(short.split()), "".join(long.split())
    end = _shared_end(short, long)
    return end > 0 and len(long) >= len(short) <= _shared_start(short, long) + end


class Turns:
    def __init__(self, template: Template, tokens: ChatTokens, roles: Collection[str]) -> None:
        self.template, self._tokens, self._roles = template, tokens, roles
        self._outline = lru_cache(maxsize=1024)(self._make_outline)
        # What opens the assistant's turn, and what follows the last turn's end token.
        self._prompt = self._trailer = ""
        with suppress(ChatError):
            question = [{"role": "user", "content": "Why?"}]
            asked, prompted = template(question, None), template(question, None, prompts=True)
            self._prompt = prompted[_shared_units(prompted, asked) :]
            answered = template([*question, {"role": ASSISTANT, "content": "So."}], None)
            if end := next(tokens.special_in(asked, len(asked) - _shared_end(asked, answered)), None):
                self._trailer = asked[end.end() :]

    def chosen(self, messages: Messages) -> list[int]:
        return [number for number, each in enumerate(messages) if each["role"] in self._roles]

    def spans(self, messages: Messages, tools: Tools, text: str) -> list[Span]:
        """For each chosen turn, from after its header through its end token. `text` is the whole chat's."""
        if len(messages) > MOST_MESSAGES:
            raise ChatError(
                f"holds {len(messages):,} messages, but turns are found only among {MOST_MESSAGES:,}. {_MARKS_FIX}"
            )
        contents: list[Any] = [None if "tool_calls" in each else each.get("content") for each in messages]
        if all(isinstance(each, str) for each in contents):
            outline = self._outline(
                tuple(each["role"] for each in messages), json.dumps(tools) if tools else ""
            )
            found = outline and (
                outline.spans(contents, text) or outline.spans(list(map(str.strip, contents)), text)
            )
            if found:
                return found
        return self._search(*self._defused(messages, tools, text))

    def _make_outline(self, roles: tuple[str, ...], tools_text: str) -> _Outline | None:
        messages = [{"role": role, "content": f"{_MARK}{n}\ue001"} for n, role in enumerate(roles)]
        tools = json.loads(tools_text) if tools_text else None
        if any(_MARK in each for each in (*roles, json.dumps(tools, ensure_ascii=False))):
            return None
        try:
            text = self.template(messages, tools)
            befores = [
                _NUMBERED.subn("", text[:each]) for each in chain(*self._search(messages, tools, text))
            ]
        except ChatError:
            return None
        parts = _NUMBERED.split(text)
        return _Outline(
            parts[::2], list(map(int, parts[1::2])), [(len(own), count) for own, count in befores]
        )

    def _defused(self, messages: Messages, tools: Tools, text: str) -> tuple[Messages, Tools, str]:
        """A chat whose turns lie in the same places, and in which only the template writes special tokens."""

        def defused(value: Any) -> Any:
            if isinstance(value, str):
                for each in list(self._tokens.special_in(value)):
                    value = value[: each.start()] + _MARK * len(each[0]) + value[each.end() :]
            if isinstance(value, dict):
                return {key: defused(each) for key, each in value.items()}
            return list(map(defused, value)) if isinstance(value, list) else value

        if (other := defused([messages, tools])) != [messages, tools]:
            with suppress(ChatError):
                if len(same := self.template(*other)) == len(text):
                    return other[0], other[1], same
        return messages, tools, text

    def _search(self, messages: Messages, tools: Tools, text: str) -> list[Span]:
        spans: list[Span] = []
        for number in self.chosen(messages):
            try:
                span = self._span(messages[: number + 1], tools, text)
            except ChatError:
                span = None
            if span is None or (spans and span[0] < spans[-1][1]):
                raise ChatError(
                    f"holds a chat in whose text message {number + 1} cannot be told from the others, since the "
                    f"template leaves it out, or writes the chat otherwise when it ends there. {_MARKS_FIX}"
                )
            spans.append(span)
        return spans

    def _span(self, messages: Messages, tools: Tools, text: str) -> Span | None:
        """That of the last of `messages`, with which the chat of `text` begins."""
        if (opening := self._opening(messages, tools)) is None:
            return None
        through = self.template(messages, tools).removesuffix(self._trailer)
        own_start, start = self._after(*opening, through), self._after(*opening, text)
        if own_start is None or start is None:
            return None
        own = through[own_start:]
        if not own.strip() and str(messages[-1].get("content", "")).strip():
            return None
        stop = self._stop(own, text, start)
        return None if stop is None else (start, stop)

    def _opening(self, messages: Messages, tools: Tools) -> tuple[str, str] | None:
        """The text before the last message: what is sure to be there, and a prompt that may be there only in part."""
        *earlier, last = messages
        prompt = self._prompt if last["role"] == ASSISTANT else ""
        if prompt and earlier:
            text = self.template(earlier, tools, prompts=True)
            return (text.removesuffix(prompt), prompt) if text.endswith(prompt) else (text, "")
        mark = f"{_MARK}\ue001"
        content = [{"type": "text", "text": mark}] if isinstance(last.get("content"), list) else mark
        kept = {key: last[key] for key in last.keys() & {"role", "name", "tool_call_id"}}
        text, found, _ = self.template([*earlier, kept | {"content": content}], tools).rpartition(mark)
        if not found:
            return None
        # A space belongs to the word after it.
        return (text.rpartition(prompt)[0], prompt) if prompt and prompt in text else (text.rstrip(" "), "")

    def _after(self, sure: str, prompt: str, text: str) -> int | None:
        """Where an opening ends in `text`."""
        end = len(sure)
        if not text.startswith(sure):
            if not (found := list(self._tokens.special_in(sure))):
                return None
            last = found[-1]
            earlier = sum(each[0] == last[0] for each in found[:-1])
            same = [each.start() for each in self._tokens.special_in(text) if each[0] == last[0]][earlier:]
            if not same or not text.startswith(sure[last.start() :], same[0]):
                return None
            end += same[0] - last.start()
        return end + _shared_units(prompt, text, end)

    def _stop(self, own: str, text: str, start: int) -> int | None:
        """Where the turn at `start` ends, which reads `own` when it is the last."""
        bare = own.rstrip()
        last = next((each for each in self._tokens.added.finditer(bare) if each.end() == len(bare)), None)
        # Without an end token, the white space is what ends the turn.
        for each in [bare] if last else [own, bare]:
            if text.startswith(each, start):
                return start + len(each)
        if last is None:
            return None
        body = own[: last.start()]
        # An earlier turn may have lost its thinking, and may have another end token.
        for end in reversed(list(self._tokens.added.finditer(text, start, start + 2 * len(own) + 100))):
            short, is_same = text[start : end.start()], end[0] == last[0]
            if (is_same or end[0] in self._tokens.special) and (
                _is_cut_from(short, body) if short.strip() else is_same
            ):
                return end.end()
        # It may share its end token with the turns after it, as the results of tools do.
        return start + len(body) if body.strip() and text.startswith(body, start) else None
