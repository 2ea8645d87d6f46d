"""A chat template in Jinja's sandbox, with the variables and helpers that `transformers` gives it."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, NoReturn, TypeAlias

from tfgraph.errors import SchemaError
from tfgraph.text.base import from_extra

Messages: TypeAlias = Sequence[Mapping[str, Any]]
Tools: TypeAlias = list[Any] | None
# The start and the stop of some characters.
Span: TypeAlias = tuple[int, int]

# The variable that a {% generation %} block calls.
_BLOCK = "_generation_block"


class ChatError(Exception):
    """What is wrong with one chat, to follow the name of its column."""


def _raise_exception(message: str) -> NoReturn:
    raise ValueError(message)


def _tojson(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own sorts the keys and escapes HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


@cache
def _sandbox() -> Any:
    from jinja2 import ext, nodes, parser, sandbox, utils

    class Generation(ext.Extension):
        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: parser.Parser) -> nodes.Node:
            line = next(parser.stream).lineno
            body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
            call = nodes.Call(nodes.Name(_BLOCK, "load"), [], [], None, None)
            return nodes.CallBlock(call, [], [], body).set_lineno(line)

    class Namespace(utils.Namespace):
        """Python itself calls some attributes with underscores, where the sandbox does not look."""

        def __init__(self, /, *pairs: Any, **named: Any) -> None:
            super().__init__()
            for name, value in dict(*pairs, **named).items():
                self[name] = value

        def __setitem__(self, name: str, value: Any) -> None:
            if str(name).startswith("_"):
                raise sandbox.SecurityError(f"a namespace takes no name such as {name!r}")
            super().__setitem__(name, value)

    found = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, ext.loopcontrols]
    )
    found.filters["tojson"] = _tojson
    # The class `dict` would hand out methods that change their argument.
    found.globals |= {"dict": lambda *pairs, **named: dict(*pairs, **named), "namespace": Namespace}
    found.globals["raise_exception"] = _raise_exception
    return found


@lru_cache(maxsize=16)
def _compiled(source: str) -> tuple[Any, bool]:
    """And whether it has {% generation %} marks."""
    jinja = from_extra("jinja2")
    if [int(each) for each in jinja.__version__.split(".")[:3] if each.isdigit()] < [3, 1, 6]:
        raise SchemaError(
            f"A template can leave the sandbox of jinja2 {jinja.__version__}. Run: pip install 'jinja2>=3.1.6'"
        )
    try:
        tree = _sandbox().parse(source)
        has_marks = any(each.name == _BLOCK for each in tree.find_all(jinja.nodes.Name))
        return _sandbox().from_string(tree), has_marks
    except jinja.TemplateSyntaxError as error:
        raise SchemaError(
            f"Line {error.lineno} of the chat template is no Jinja: {error.message.rstrip('.')}. Correct it."
        ) from None


class Template:
    def __init__(self, source: str, named_tokens: Mapping[str, str], now: datetime) -> None:
        """All chats get the same `now`, so that two renderings of one agree."""
        self._compiled, self.has_marks = _compiled(source)
        self._variables = {
            **self._compiled.globals,
            **named_tokens,
            "documents": None,
            "strftime_now": lambda form: now.strftime(form),
            _BLOCK: lambda caller: caller(),
        }

    def _write(self, pieces: list[str], variables: Mapping[str, object]) -> str:
        # `render` would copy the globals for each chat, which takes as long as a short one does.
        context = self._compiled.new_context({**self._variables, **variables}, shared=True)
        try:
            pieces.extend(self._compiled.root_render_func(context))
        # A template can raise anything.
        except Exception as error:
            raise ChatError(
                f"holds a chat that the template cannot render: {str(error)[:300].rstrip('.')}. Correct the chat, "
                'give a template= that can, or read with on_error="skip"'
            ) from None
        return "".join(pieces)

    def __call__(self, messages: Messages, tools: Tools, prompts: bool = False) -> str:
        """With `prompts`, it ends in the generation prompt, which opens the assistant's turn."""
        return self._write([], {"messages": messages, "tools": tools, "add_generation_prompt": prompts})

    def with_marks(self, messages: Messages, tools: Tools) -> tuple[str, list[Span] | None]:
        """And where its {% generation %} blocks lie, unless it moves their text, as a macro may."""
        pieces, blocks = list[str](), []

        def block(caller: Callable[[], str]) -> str:
            blocks.append((sum(map(len, pieces)), body := caller()))
            return body

        variables = {"messages": messages, "tools": tools, "add_generation_prompt": False, _BLOCK: block}
        text = self._write(pieces, variables)
        is_in_place = all(text.startswith(body, start) for start, body in blocks)
        return text, [(start, start + len(body)) for start, body in blocks] if is_in_place else None
