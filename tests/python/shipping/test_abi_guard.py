"""The guard passes this checkout, lets the ABI grow, and fails on each kind of break."""

import shutil
from pathlib import Path

import pytest
from commands import run

from tools.checks.abi import guard, headers, reference

HEADER = """
#include <stddef.h>
#include <stdint.h>
#define SW_API
enum { SW_ABI_MAJOR = 1, SW_ABI_MINOR = 0 };
typedef int32_t sw_color;
enum { SW_RED = 1, SW_BLUE = 2 };
typedef struct sw_pen sw_pen;
typedef void (*sw_done_fn)(void* user_data);
typedef struct sw_pen_options {
  size_t struct_size;
  int32_t width;
  int32_t height;
} sw_pen_options;
SW_API void sw_abi_version(int32_t* out_major, int32_t* out_minor);
SW_API void sw_pen_create(const sw_pen_options* options, sw_done_fn done, sw_pen** out);
SW_API sw_color sw_pen_color(const sw_pen* pen);
"""
PROTO = """
syntax = "proto3";
package pens;
enum Color { NONE = 0; RED = 1; }
message Pen { int32 width = 1; string name = 2; }
"""
CHECKS = {
    "declarations": guard.check_declarations,
    "abidiff": guard.check_abidiff,
    "protos": guard.check_protos,
}
FIELDS = "int32_t width;\n  int32_t height;"
GETTER = "SW_API sw_color sw_pen_color(const sw_pen* pen);"

# Name: (old text, new text, the checks that must object).
CHANGES = {
    "new function": (GETTER, GETTER + "\nSW_API void sw_pen_lift(sw_pen* pen);", ""),
    "new constant": ("SW_BLUE = 2", "SW_BLUE = 2, SW_GREEN = 3", ""),
    "new last field": (FIELDS, FIELDS + " int64_t depth;", ""),
    "new minor": ("MINOR = 0", "MINOR = 1", ""),
    "renamed parameter": ("sw_pen* pen", "sw_pen* quill", ""),
    "new proto field": ("name = 2;", "name = 2; bool wet = 3;", ""),
    "removed function": (GETTER, "", "declarations abidiff"),
    "new parameter": ("sw_pen* pen", "sw_pen* pen, int32_t side", "declarations abidiff"),
    "wider type": ("int32_t sw_color", "int64_t sw_color", "declarations abidiff"),
    "changed callback": ("void* user_data", "void* user_data, int32_t n", "declarations abidiff"),
    "swapped fields": (FIELDS, "int32_t height; int32_t width;", "declarations abidiff"),
    "retyped field": ("int32_t height;", "float height;", "declarations abidiff"),
    "removed field": ("int32_t height;", "", "declarations abidiff"),
    "renumbered constant": ("SW_BLUE = 2", "SW_BLUE = 3", "declarations"),
    "removed constant": (", SW_BLUE = 2", "", "declarations"),
    "removed proto field": ("string name = 2;", "", "protos"),
    "retyped proto field": ("int32 width", "sint32 width", "protos"),
    "renumbered proto value": ("NONE = 0; RED = 1;", "NONE = 0; RED = 2;", "protos"),
}


def snapshot(folder, old="", new=""):
    for name, text in (("c_api/include/shardwise/shardwise.h", HEADER), ("proto/pen.proto", PROTO)):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(text.replace(old, new))
    return guard.snapshot(folder, folder / "snapshot")


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    return snapshot(tmp_path_factory.mktemp("before"))


@pytest.mark.parametrize(("old", "new", "objectors"), CHANGES.values(), ids=CHANGES)
def test_a_change(before, tmp_path, old, new, objectors):
    assert old in HEADER + PROTO
    after = snapshot(tmp_path, old, new)
    assert [name for name, check in CHECKS.items() if check(before, after)] == objectors.split()


def test_the_old_client_misses_a_function_that_the_library_lacks(prefix, checkout, tmp_path):
    library = prefix / "lib/libshardwise.so"
    old = guard.snapshot(checkout, tmp_path)
    assert guard.check_old_client(old, library) == []
    with (old / "shardwise/shardwise.h").open("a") as header:
        header.write("SW_API void sw_withdrawn(void);\n")
    assert "sw_withdrawn" in guard.check_old_client(old, library)[0]


@pytest.mark.parametrize(
    ("now", "faults"),
    [({"a": "1.0", "b": "1.1"}, 0), ({"a": "1.0", "b": "1.0"}, 1), ({"a": "1.1"}, 1)],
)
def test_a_released_symbol_version_neither_gains_nor_loses_a_function(now, faults):
    assert len(guard.check_versions({"a": "1.0"}, now)) == faults


def test_this_checkout_keeps_the_baseline(prefix, tmp_path):
    library = prefix / "lib/libshardwise.so"
    faults = guard.check(library)
    assert not faults, "\n".join(faults)
    assert set(guard.symbol_versions(library)) == set(headers.declarations().functions)
    shutil.copy(Path(__file__).parent / "client/main.c", tmp_path)
    run("gcc", f"-I{guard.BASELINE}", "main.c", library, f"-Wl,-rpath,{prefix}/lib", cwd=tmp_path)
    assert "survives" in run(tmp_path / "a.out")


def test_the_reference_is_current():
    written = {page.name: page.read_text() for page in reference.FOLDER.glob("*.md")}
    stale = {name for name, _ in written.items() ^ reference.pages().items()}
    assert not stale, "run `tools/abi reference`"


def test_the_reference_has_every_function():
    titles = [line for line in "".join(reference.pages().values()).splitlines() if line[:2] == "##"]
    titled = set("".join(titles).split("`"))
    assert set(headers.declarations().functions) <= titled
