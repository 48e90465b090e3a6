"""What the manual refers to exists: in links, in prose, and in the blocks that cannot be run."""

import ast
import functools
import importlib.util
import inspect
import re
import shlex
import subprocess
from pathlib import Path

import manual
import pytest
from commands import run

import shardwise as sw
from shardwise._core.library import include_path, tool_path
from tools.setup.cache import CHECKOUT

each_page = pytest.mark.parametrize("page", manual.PAGES, ids=manual.name_of)
CHECKOUT_PATH = re.compile(r"\./(run|test)$|(\.ci|bindings|c_api|cc|examples|tests|tools)/[\w./-]*")
NOT_OF_THE_ABI = {"sw_proto_library", "SW_OP_SCATTER_ND_MAX"}  # A Bazel macro; an example to add.


@functools.cache
def text_of(*patterns):
    files = (file for pattern in patterns for file in CHECKOUT.glob(pattern) if file.is_file())
    return "".join(file.read_text() for file in files)


def python_object(dotted):
    return functools.reduce(getattr, dotted.split("."), sw)


@functools.cache
def tool_help(command):
    return run(tool_path(), command, "--help") if f"  {command} " in run(tool_path(), "-h") else ""


def label_exists(label):
    package, _, target = label[2:].removesuffix("...").partition(":")
    build = CHECKOUT / package / "BUILD"
    if not target:
        return build.parent.is_dir()
    return build.exists() and f'"{target}"' in build.read_text()


def unknown_words(words):
    """Yields each of a command's paths, labels, modules and flags that the project lacks."""
    help_text = None  # Of the project's program, once one has been named.
    for before, word in zip(["", *words], words, strict=False):
        flag = word.partition("=")[0]
        if " " in word:
            yield from unknown_in_shell(word)
        elif word in (":", ";", "&&", "|", "&"):
            help_text = None
        elif before in ("shardwise", "./run") and word.isalpha():
            if not (help_text := tool_help(word)):
                yield word
        elif before == "-m" and "." in word:
            if not importlib.util.find_spec(word):
                yield word
            help_text = text_of("tools/**/*.py", "bindings/python/shardwise/worker.py")
        elif word == "pytest":
            help_text = None
        elif path := CHECKOUT_PATH.match(word):
            if not (CHECKOUT / path[0].rstrip(".")).exists():
                yield word
            if word.startswith("tools/") and word != "tools/bazel":
                help_text = text_of("tools/**/*.py")
        elif (
            (word.startswith("//") and not label_exists(word))
            or (flag == "--config" and f":{word[len('--config=') :]} " not in text_of(".bazelrc"))
            or (help_text and flag[:2] == "--" and not re.search(rf"{flag}(?![\w-])", help_text))
        ):
            yield word


def unknown_in_shell(text):
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield from unknown_words(list(words))


def check_shell(text):
    subprocess.run(["bash", "-n"], input=text, text=True, check=True)
    assert list(unknown_in_shell(text)) == []


def check_python(text):
    for node in ast.walk(ast.parse(text)):
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if re.fullmatch(r"sw\.[\w.]+", name):
            keywords = dict.fromkeys(keyword.arg for keyword in node.keywords)
            inspect.signature(python_object(name[3:])).bind(*node.args, **keywords)


def check_yaml(text):
    import yaml  # It comes with Ray.

    assert yaml.safe_load(text)
    for command in re.findall(r"command: (\[.*?\])", text):
        assert list(unknown_words(yaml.safe_load(command))) == []


def check_diagram(text):
    """Mermaid would draw a misspelt participant as a new one."""
    arrows = re.findall(r"(\w+)--?>>(\w+):", text)
    assert {end for arrow in arrows for end in arrow} == set(re.findall(r"participant (\w+)", text))


CHECKS = {
    "sh": check_shell,
    "python": check_python,
    "starlark": ast.parse,
    "yaml": check_yaml,
    "mermaid": check_diagram,
}


def blocks_that_cannot_run():
    for page in manual.PAGES:
        for block in filter(lambda block: block.norun, manual.blocks_of(page)):
            marks = [pytest.mark.frameworks] if block.language == "yaml" else []
            yield pytest.param(block, id=f"{manual.name_of(page)}:{block.line}", marks=marks)


@pytest.mark.parametrize("block", list(blocks_that_cannot_run()))
def test_a_block_that_cannot_run_is_sound(block):
    CHECKS[block.language](block.text)
    assert list(unknown_words(block.norun.split())) == []


def test_unknown_words_are_found():
    text = """
        shardwise serve --role ps --adress x; shardwise sreve
        srun --no-kill sh -c 'if true; then shardwise train --epoch 1; fi'  # shardwise nothing
        tools/lint --fix --fixes && tools/python -m tools.trials.sock
        tools/bazel test --config=asan --config=bsan //cc/... //cd/... //tools:install //tools:x
        ./test tests/python/none
    """
    wrong = "--adress sreve --epoch --fixes tools.trials.sock --config=bsan //cd/... //tools:x"
    assert list(unknown_in_shell(text)) == [*wrong.split(), "tests/python/none"]


@each_page
def test_names_and_commands_in_prose_exist(page):
    text = page.read_text()
    for name in re.findall(r"`sw\.([\w.]*\w)[`(]", text):
        python_object(name)
    headers = "".join(file.read_text() for file in Path(include_path()).glob("*/*.h"))
    sources = text_of(
        "[ct]*/**/*.cc", "t*/**/*.h", "bindings/**/*.py", "bindings/rust/src/*.rs", "t*/**/*.py"
    )
    for pattern, known in ((r"\b(?:sw|SW)_\w+", headers), (r"\bSHARDWISE_\w+", sources)):
        assert set(re.findall(pattern, text)) - set(re.findall(pattern, known)) <= NOT_OF_THE_ABI
    spans = re.findall(r"`([^`]+)`", manual.FENCED.sub("", text))
    commands = [span for span in spans if span.startswith(("shardwise ", "tools/", "tests/", "./"))]
    assert [word for command in commands for word in unknown_words(command.split())] == []


def anchors(page):
    titles = re.findall(r"^#+ (.*)", manual.FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", manual.FENCED.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", text_of("README.md")))
    assert {page.name for page in CHECKOUT.glob("docs/*.md")} == linked
