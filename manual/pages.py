"""Turns a page that was written for a forge into one that Zensical, whose Markdown is an older dialect, renders alike."""

import re
from collections.abc import Callable
from types import SimpleNamespace

import mdformat.plugins
from markdown_it import MarkdownIt
from mdformat.renderer import MDRenderer
from mdit_py_plugins.anchors import anchors_plugin

DIALECT = SimpleNamespace(
    RENDERERS={},
    POSTPROCESSORS={
        # In a table's code, a forge needs a bar escaped, and Zensical would show the backslash.
        "td": lambda text, *_: re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), text),
        # The two make different anchors of the same heading, so it states the forge's.
        "heading": lambda text, node, _: f"{text} {{#{node.attrs['id']}}}",
    },
)
PLUGINS = [mdformat.plugins.PARSER_EXTENSIONS["tables"], mdformat.plugins.PARSER_EXTENSIONS["mkdocs"], DIALECT]
OPTIONS = {"parser_extension": PLUGINS, "mdformat": {}}
PARSER = MarkdownIt().enable("table").use(anchors_plugin, max_level=6)


def convert(markdown: str, relink: Callable[[str], str]) -> str:
    """`relink` gives the new target of each link and image."""
    tokens = PARSER.parse(markdown)
    for token in (child for block in tokens for child in block.children or []):
        for name in token.attrs.keys() & {"href", "src"}:
            token.attrs[name] = relink(str(token.attrs[name]))
    return MDRenderer().render(tokens, OPTIONS, {})
