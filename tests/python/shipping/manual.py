"""The pages of the manual, and their fenced blocks. docs/testing.md says how to write one."""

import dataclasses
import re
import shlex
import textwrap

from tools.setup.cache import CHECKOUT

PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted(CHECKOUT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


@dataclasses.dataclass
class Block:
    language: str
    text: str
    line: int  # Of the opening fence.
    follows_block: bool  # There is no prose between it and the one before.
    file: str = ""  # It is saved under this name, for a later block to use.
    equals: str = ""  # It shows this file of the checkout.
    norun: str = ""  # Why no test can run it.

    @property
    def is_output(self):
        return self.language == "text" and self.follows_block and not self.file


def parse(page):
    blocks, end = [], None
    for match in FENCED.finditer(page):
        language, *words = shlex.split(match[2]) or [""]
        line = page.count("\n", 0, match.start()) + 1
        follows_block = end is not None and not page[end : match.start()].strip()
        settings = dict(word.split("=", 1) for word in words)
        blocks.append(Block(language, textwrap.dedent(match[3]), line, follows_block, **settings))
        end = match.end()
    return blocks


def blocks_of(path):
    """Of the C reference, only a page's example: the rest is the headers' own text."""
    if path.parent.name == "reference":
        opening = path.read_text().partition("\n## ")[0]
        return [block for block in parse(opening) if block.language == "c"]
    return parse(path.read_text())


def name_of(path):
    return str(path.relative_to(CHECKOUT))
