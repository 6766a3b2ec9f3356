"""Tidy the pages that mkdocstrings writes. mkdocs.yml loads this."""

import re
from typing import Any

_LONE_DASH = re.compile(r'\N{EN DASH}\s*(?=<div class="doc-md-description">\s*</div>)')


def on_page_content(html: str, **kwargs: Any) -> str:
    """Drop the dash that the theme puts before a description, where there is none."""
    return _LONE_DASH.sub("", html)
