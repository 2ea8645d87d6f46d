"""What a chat model's folder says of its tokens and its templates."""

import json
import os
from collections.abc import Mapping
from typing import Any

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote, quote_all

TOKENIZER, CONFIG = "tokenizer.json", "tokenizer_config.json"
_TOKEN_MAP, _OLD_TEMPLATE = "special_tokens_map.json", "chat_template.json"
_TEMPLATE, _MORE_TEMPLATES = "chat_template.jinja", "additional_chat_templates"
_FIX = (
    "Give a folder from save_pretrained or huggingface_hub's snapshot_download. A model's name will not do."
)

# By their names in the folder.
Files = Mapping[str, bytes]


def read(folder: storage.PathLike) -> dict[str, bytes]:
    where = storage.resolve(folder)
    if not storage.exists(storage.join(where, TOKENIZER)):
        raise DataError(f"There is no folder {quote(os.fspath(folder))} with a {TOKENIZER}. {_FIX}")
    names = [TOKENIZER, CONFIG, _TOKEN_MAP, _OLD_TEMPLATE, _TEMPLATE]
    if storage.is_folder(more := storage.join(where, _MORE_TEMPLATES)):
        names += [f"{_MORE_TEMPLATES}/{each}" for each in sorted(storage.names_in(more))]
    paths = {name: storage.join(where, name) for name in names}
    return {name: storage.read_bytes(path) for name, path in paths.items() if storage.exists(path)}


def parsed(name: str, data: bytes) -> dict[str, Any]:
    try:
        if not isinstance(found := json.loads(data), dict):
            raise ValueError("it holds no object")
    except ValueError as error:
        raise DataError(f"The model's {name} is not whole: {storage.reason(error)}. {_FIX}") from None
    return found


def config_of(files: Files) -> dict[str, Any]:
    config = parsed(CONFIG, files.get(CONFIG, b"{}"))
    for option in filter(config.get, ("split_special_tokens", "sanitize_control_tokens")):
        raise SchemaError(
            f"The model's {CONFIG} sets {option}, which Chat cannot follow. Take it out, and drop the chats whose "
            "text holds special tokens."
        )
    # The map is the older form, which counts only where the config lists no added tokens.
    return (
        config
        if "added_tokens_decoder" in config
        else config | parsed(_TOKEN_MAP, files.get(_TOKEN_MAP, b"{}"))
    )


def named_tokens(config: Mapping[str, Any]) -> dict[str, str]:
    """Such as `eos_token`. A template has them as variables."""
    extra = config.get("extra_special_tokens")
    named = {name: each for name, each in config.items() if name.endswith("_token")}
    named |= extra if isinstance(extra, dict) else {}
    texts = {name: each.get("content") if isinstance(each, dict) else each for name, each in named.items()}
    return {name: each for name, each in texts.items() if isinstance(each, str)}


def templates_of(files: Files, given: str | None) -> tuple[str, str]:
    """The one for chats without tools, and the one for those with."""
    stored = {
        "default" if name == _TEMPLATE else name.partition("/")[2].removesuffix(".jinja"): data.decode(
            errors="replace"
        )
        for name, data in files.items()
        if name.endswith(".jinja")
    }
    for name in CONFIG, _OLD_TEMPLATE:
        if not stored and (found := parsed(name, files.get(name, b"{}")).get("chat_template")):
            listed = {each["name"]: each["template"] for each in found} if isinstance(found, list) else found
            stored = listed if isinstance(listed, dict) else {"default": listed}
    if given is not None and (given in stored or "{" in given):
        return (stored.get(given, given),) * 2
    if given is None and "default" in stored:
        return stored["default"], stored.get("tool_use", stored["default"])
    names = f", or one of the names {quote_all(stored)}" if stored else ""
    raise SchemaError(
        f"The model has no chat template{'' if given is None else ' ' + quote(given)}. Give a model that was tuned "
        f"for chats. Or as template=, give a template's Jinja text{names}."
    )
