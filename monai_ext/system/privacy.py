"""Taking this machine's paths and file names out of what is passed on to others."""

import os
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

WITHHELD = "(withheld)"
# From the root, a home folder, a drive or a network share; not a web address, a division or an HTML tag.
# Folders' names may have spaces, so it runs on past the line's last separator.
_ABSOLUTE_PATH = re.compile(
    r"(?:\bfile:/|(?<![\w/.<)\]])/(?=[\w.])|(?<!\S)//\w|(?<!\w)~[\w.-]*[/\\]|\b[A-Za-z]:[/\\](?!/)|\\\\\w)(?:.*[/\\])?\S*"
)
# As in "steps /2" or "steps //2".
_DIVISION = re.compile(r"(?<=[\w)\]] )//?[\w.]+(?![\w./])")
_FILE_NAME = re.compile(r"[/\\]|\w\.[A-Za-z]\w{0,4}\b")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_PLACE_SETTING = re.compile(r"(^|_)(dir|directory|folder|path|file|filename|root)s?$", re.IGNORECASE)


def with_each_text(value: Any, change: Callable[[str], str]) -> Any:
    """Return JSON-like content with every string changed, keys included."""
    if isinstance(value, dict):
        return {with_each_text(key, change): with_each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def without_paths(value: Any) -> Any:
    """Return a text, or JSON-like content, with a note in place of each absolute path."""
    return with_each_text(value, _without_paths)


def _without_paths(text: str) -> str:
    # The pattern is slow, and most texts of a bundle's metadata have no separator.
    return _ABSOLUTE_PATH.sub("(a local path)", text) if "/" in text or "\\" in text else text


def has_local_path(code: str) -> bool:
    """Return whether a line of JSON or Python has an absolute path, or one through a parent folder."""
    return bool(_ABSOLUTE_PATH.search(_DIVISION.sub("", code)) or re.search(r"\.\.[/\\]", code))


def without_file_names(value: Any, key: str = "") -> Any:
    """Return settings with each value withheld that may name a file or folder, by its own look or by its ``key``."""
    if isinstance(value, dict):
        return {name: without_file_names(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_file_names(item, key) for item in value]
    return WITHHELD if isinstance(value, PurePath) or (isinstance(value, str) and _names_a_file(value, key)) else value


def _names_a_file(text: str, key: str) -> bool:
    if key.endswith("_target_") or re.fullmatch(r"@[\w#:]+", text):
        return False
    if text.startswith("$"):
        return any(_names_a_file(literal[1:-1], key) for literal in _QUOTED.findall(text))
    is_place = any(_PLACE_SETTING.search(part) for part in key.split("."))
    return bool(is_place or _FILE_NAME.search(text) or (text and os.path.lexists(text)))
