"""Turns each public header into a page of docs/reference.

A header is a run of paragraphs, each a comment and the declarations that it is about. The comment
at the top of the file introduces the page.
"""

from __future__ import annotations

import re
import textwrap
from pathlib import Path

from tools.bindgen.declarations import Declarations
from tools.checks.abi import headers
from tools.setup import cache

FOLDER = cache.CHECKOUT / "docs/reference"

_NOTICE = "<!-- Generated from the headers by `tools/abi reference`. Do not edit. -->"
_COMMENT = re.compile(r"^/\*(.*?)\*/", re.DOTALL | re.MULTILINE)
_SCAFFOLD = re.compile(r'^(#.*|extern "C" \{|\})\n', re.MULTILINE)


def _prose(comment: str) -> str:
    """Returns a comment as Markdown, in which indented paragraphs are examples or tables."""
    text = re.sub(r"^ \* ?", "", comment.strip(), flags=re.MULTILINE)
    paragraphs = []
    for paragraph in text.split("\n\n"):
        if paragraph.startswith("  "):
            language = "c" if re.search(r"sw_\w+\(", paragraph) else "text"
            paragraphs.append(f"```{language}\n{textwrap.dedent(paragraph)}\n```")
        else:
            spans = re.split(r"(`[^`]*`)", paragraph)
            spans[::2] = [re.sub(r"([*<])", r"\\\1", span) for span in spans[::2]]
            paragraphs.append("".join(spans))
    return "\n\n".join(paragraphs).replace("\n```\n\n```c\n", "\n\n")


def _page(header: Path) -> str:
    found = Declarations([header])
    kinds = (found.functions, found.callbacks, found.structs, found.aliases, found.handles)
    untitled = {name for kind in kinds for name in kind}
    _, *parts = _COMMENT.split(_SCAFFOLD.sub("", header.read_text()))
    blocks = [_NOTICE, f"# shardwise/{header.name}"]
    for comment, rest in zip(parts[::2], parts[1::2], strict=True):
        code = rest.strip().replace("SW_API ", "")
        code = re.sub(r"(?m)^ {7}(?= {3,}\S)", "", code) if "SW_API" in rest else code
        bare = re.sub(r"/\*.*?\*/", "", code, flags=re.DOTALL)
        names = [name for name in dict.fromkeys(re.findall(r"sw_\w+", bare)) if name in untitled]
        untitled -= set(names)
        if title := names or re.findall(r"\b(?:SW_|DL)\w+", bare)[:1]:
            blocks.append("## " + ", ".join(f"`{name}`" for name in title))
        blocks += [f"```c\n{code}\n```"] * bool(code) + [_prose(comment)]
    return "\n\n".join(blocks) + "\n"


def _summary(header: Path) -> str:
    if not (comment := _COMMENT.match(header.read_text())):
        raise cache.SetupError(f"{header} must open with a comment that says what it is for")
    return " ".join(re.split(r"\.\s|\n\n", _prose(comment[1]))[0].split()).rstrip(".")


def pages() -> dict[str, str]:
    """Returns the text of each file of the reference."""
    files = sorted(set(headers.FOLDER.glob("*.h")) - {headers.FOLDER / "shardwise.h"})
    index = [
        f"{_NOTICE}\n\n# C reference\n",
        "`shardwise/shardwise.h` includes all of these. The rules are in [the ABI](../abi.md).\n",
        "| Header | Contents |\n|---|---|",
        *(f"| [{file.name}]({file.stem}.md) | {_summary(file)} |" for file in files),
    ]
    return {"README.md": "\n".join(index) + "\n"} | {f"{f.stem}.md": _page(f) for f in files}


def write() -> None:
    """Brings docs/reference up to date."""
    current = pages()
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for name, text in current.items():
        (FOLDER / name).write_text(text)
