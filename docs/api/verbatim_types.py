"""Show each type in the API reference as its docstring words it. mkdocs.yml loads this.

Griffe reads ``{"a", "b"} or array, default="b"`` as two choices of which the first is the default.
"""

import re
from typing import Any

import griffe


class VerbatimTypes(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        if not obj.docstring:
            return
        for section in obj.docstring.parsed:
            if section.kind in ("parameters", "attributes", "returns"):
                text = obj.docstring.value.partition(f"{section.kind.value.title()}\n---")[2]
                for item in section.value:
                    name = re.escape(item.name)
                    line = re.search(rf"^(?:\w+, )*{name}(?:, \w+)* : (.*)", text, re.MULTILINE)
                    if line:
                        item.annotation, item.value = line[1].replace("`", ""), None
