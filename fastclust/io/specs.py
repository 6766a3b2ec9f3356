"""Read the file that describes an appraisal."""

import json
import tomllib
from pathlib import Path
from typing import Any

from .errors import UnreadableError, read_bytes

MAX_BYTES = 2**24
_REQUIRED = ("price", "groups")
_COLUMNS = ("price", "name", "promising", "grades")
_KEYS = (*_COLUMNS, "groups", "bases", "quality_weight", "shares")


def read_spec(path: Path) -> dict[str, Any]:
    """Read JSON if the name ends in .json, and otherwise TOML."""
    content = read_bytes(path, MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UnreadableError(
            path, f"it is over {MAX_BYTES:,} bytes. Give the spec, not the table."
        )
    language, parser = ("JSON", json) if path.suffix.lower() == ".json" else ("TOML", tomllib)
    try:
        spec = parser.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UnreadableError(
            path, f"it is not valid {language} in UTF-8 ({error}). Mend it."
        ) from error
    if not isinstance(spec, dict) or not all(key in spec for key in _REQUIRED):
        raise UnreadableError(path, "it needs 'price' and 'groups'. See fastclust appraise --help.")
    for key, value in spec.items():
        if key not in _KEYS:
            raise UnreadableError(path, f"it has the unknown key {key!r}. Use {', '.join(_KEYS)}.")
        if key in _COLUMNS and not isinstance(value, str):
            raise UnreadableError(path, f"{key!r} is {value!r}. Give a column's name, in quotes.")
    return spec
