"""The generated calls into C: the package's own, and those for a header that it has never seen."""

import importlib.util
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest

import shardwise as sw
from shardwise._core import hooks
from shardwise._core.abi import lib, raw
from tools.bindgen import c_source, stub
from tools.checks.abi import headers
from tools.setup import libraries

NEW_HEADER = """
#include "shardwise/cluster.h"
#include "shardwise/function.h"
enum { SW_NEW_CONSTANT = -7 };
typedef struct sw_new_part { int16_t id; double weight; } sw_new_part;
typedef struct sw_new_options {
  size_t struct_size;
  uint8_t flag;
  float rate;
  const sw_credentials* credentials;
  const sw_new_part* parts;
  size_t num_parts;
} sw_new_options;
SW_API sw_error* sw_new_describe(const sw_new_options* options, sw_value** out, size_t* out_size);
SW_API float sw_new_sum(double a, double b, double c, double d, double e, int8_t f, float g);
SW_API sw_error* sw_new_take(sw_call_fn call, void* user_data, sw_release_fn release, int32_t n);
"""
NEW_SOURCE = """
#include <stdio.h>
#include "shardwise/new.h"
sw_error* sw_new_describe(const sw_new_options* o, sw_value** out, size_t* out_size) {
  char text[99];
  const sw_new_part last = o->parts[o->num_parts - 1];
  const int size = snprintf(text, sizeof text, "%d %g %.*s %d %g", o->flag, o->rate,
                            (int)o->credentials->token_size, o->credentials->token, last.id,
                            last.weight);
  *out_size = o->struct_size - sizeof *o;
  return sw_value_create_string(text, (size_t)size, out);
}
float sw_new_sum(double a, double b, double c, double d, double e, int8_t f, float g) {
  return (float)(a + b + c + d + e + f + g);
}
sw_error* sw_new_take(sw_call_fn call, void* user_data, sw_release_fn release, int32_t n) {
  (void)call, (void)n;
  release(user_data);
  return NULL;
}
"""


@pytest.fixture(scope="module")
def new_headers(tmp_path_factory):
    header = tmp_path_factory.mktemp("new") / "shardwise/new.h"
    header.parent.mkdir()
    header.write_text(NEW_HEADER)
    return [*sorted(headers.FOLDER.glob("*.h")), header]


@pytest.fixture(scope="module")
def new_lib(checkout, new_headers):
    """`lib` as it would be built with the new header."""
    folder, prefix = new_headers[-1].parents[1], libraries.prefix()
    (folder / "calls.c").write_text(c_source.render(new_headers))
    (folder / "new.c").write_text(NEW_SOURCE)
    system = [prefix / "include", prefix / "include/python3.11"]
    command = [
        *("cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"),
        *("-fvisibility=hidden", "-DPy_LIMITED_API=0x030A0000", "-o_native.so", "-I."),
        *(f"-I{checkout}", f"-I{headers.FOLDER.parent}", *(f"-isystem{path}" for path in system)),
        *("calls.c", "new.c", *checkout.glob("bindings/python/native/*.c"), sw.library_path()),
    ]
    subprocess.run(command, cwd=folder, check=True)
    spec = importlib.util.spec_from_file_location("new._native", folder / "_native.so")
    module = importlib.util.module_from_spec(spec)
    module.set_hooks(hooks)
    return module.lib


def test_new_declarations_need_no_glue(new_lib):
    assert new_lib.SW_NEW_CONSTANT == -7
    assert new_lib.sw_new_sum(1, 2, 4, 8, 16, -128, 0.5) == -96.5
    parts = [{"id": n, "weight": n / 2} for n in range(-50, -2)]
    options = {"flag": True, "rate": 0.25, "credentials": {"token": "é"}, "parts": parts}
    assert new_lib.sw_new_describe(options) == ("1 0.25 é -3 -1.5", 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rte": 1}, "sw_new_options has no field 'rte'"),
        ({"flag": "no"}, "integer"),
        ({"flag": 256}, "8 unsigned bits"),
        ({"parts": [{"id": 2**15}]}, "16 bits"),
        ({"parts": "ab"}, "not the string"),
        ({"credentials": {"token": 1}}, "expected a string"),
        ([], "expected a dict"),
    ],
)
def test_a_bad_struct_is_refused(new_lib, options, message):
    with pytest.raises(sw.InvalidArgumentError, match=f"'options'.*{message}"):
        new_lib.sw_new_describe(options)


def test_a_callable_is_let_go_if_a_later_argument_is_refused(new_lib):
    def callback():
        pass

    alive = weakref.ref(callback)
    new_lib.sw_new_take(callback, 0)
    with pytest.raises(sw.InvalidArgumentError, match="'n'"):
        new_lib.sw_new_take(callback, 2**31)
    del callback
    assert alive() is None


def test_mypy_checks_calls(checkout, new_headers, tmp_path):
    package = checkout / "bindings/python/shardwise"
    (tmp_path / "calls.pyi").write_text(stub.render(new_headers, sorted(package.rglob("*.py"))))
    right = [
        "from calls import Library",
        "lib = Library()",
        "lib.sw_new_describe({'rate': 0.5, 'parts': [{'id': lib.SW_NEW_CONSTANT}]})[1] + 1",
        "lib.sw_mesh_parse('x=2').dim_names",
    ]
    wrong = [
        "lib.sw_mesh_prase('x=2')",
        "lib.sw_mesh_parse()",
        "lib.sw_mesh_parse(2)",
        "lib.sw_layout_rank(lib.sw_mesh_parse('x=2'))",
        "lib.sw_mesh_parse('x=2').dim_nmaes",
        "lib.sw_new_describe({'rte': 0.5})",
    ]
    (tmp_path / "use.py").write_text("\n".join([*right, *wrong]))
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", "use.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(package.parent), "PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    lines = {int(line.split(":")[1]) for line in result.stdout.splitlines() if ": error:" in line}
    assert lines == {len(right) + 1 + index for index in range(len(wrong))}, result.stdout


def test_lib_has_all_that_the_headers_declare():
    declared = headers.declarations()
    releases = {f"{handle}_release" for handle in declared.handles}
    assert {name for name in vars(lib) if name[:3] == "sw_"} == set(declared.functions) - releases
    assert {name: getattr(lib, name) for name in declared.constants} == declared.constants


def test_the_wrong_number_of_arguments_is_refused():
    with pytest.raises(TypeError, match="takes 1 arguments from Python, not 2"):
        lib.sw_mesh_parse("x=2", 3)


def test_a_raw_result_outlives_the_argument_that_it_came_from():
    array = np.arange(3)
    alive, item = weakref.ref(array), raw.sw_value_item([array], 0)
    del array
    assert alive() is not None
    assert item.convert().tolist() == [0, 1, 2]


def test_importing_reads_no_header():
    program = """
import sys
opened = []
sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
import shardwise
assert opened and not [path for path in opened if path.endswith(".h")]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
