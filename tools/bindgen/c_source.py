"""Writes a C wrapper for each function of the ABI, over the conversions in native/call.h.

Each wrapper calls its function by name and each struct is filled by field name, so the compiler
checks the types and chooses the layout. The wrappers' own variables end in an underscore.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tools.bindgen.declarations import Declarations, Variable
from tools.bindgen.signatures import Api, Item, Kind, Signature

_CALLABLE_PARTS = {
    "sw_call_fn": "call_python",
    "sw_serialize_fn": "serialize_python",
    "sw_release_fn": "unpin",
}
_NUMBER_RESULTS = {
    Kind.FLAG: "PyBool_FromLong",
    Kind.SIGNED: "PyLong_FromLongLong",
    Kind.UNSIGNED: "PyLong_FromUnsignedLongLong",
    Kind.REAL: "PyFloat_FromDouble",
}


def _block(head: str, lines: Iterable[str], end: str = "}") -> str:
    body = "".join(f"  {line}\n" for text in lines for line in text.splitlines())
    return f"{head} {{\n{body}{end}\n"


class _Writer:
    """Writes wrappers, and collects the helpers that they need, each before its first user."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.helpers: dict[str, str] = {}

    def _handle_type(self, base: str) -> str:
        release = f"release_{base}" if f"{base}_release" in self._api.declared.functions else "NULL"
        if release != "NULL":
            head = f"static void {release}(void* pointer)"
            self.helpers[release] = _block(head, [f"{base}_release(pointer);"])
        name = f"type_{base}"
        self.helpers[name] = f'static HandleType {name} = {{"{base}", {release}, NULL, NULL}};\n'
        return f"&{name}"

    def _to_struct(self, base: str) -> str:
        fields = []
        for field in self._api.structs[base]:
            test = f'if (strcmp(key_, "{field.first.name}") == 0)'
            fields.append(_block(test, [*self._store(field, "item_", "fields_."), "continue;"]))
        is_sized = any(field.name == "struct_size" for field in self._api.declared.structs[base])
        loop = "for (Py_ssize_t at_ = 0; next_field(dict_, &at_, &key_, &item_);)"
        lines = [
            f"{base} fields_;",
            "memset(&fields_, 0, sizeof fields_);",
            *(["fields_.struct_size = sizeof fields_;"] if is_sized else []),
            "PyObject* dict_ = to_fields(call_, object_);",
            "const char* key_ = NULL;",
            "PyObject* item_ = NULL;",
            _block(loop, [*fields, f'raise_unknown_field("{base}", key_);']),
            "return fields_;",
        ]
        name = f"to_{base}"
        self.helpers[name] = _block(f"static {base} {name}(Call* call_, PyObject* object_)", lines)
        return name

    def _to_struct_pointer(self, base: str) -> str:
        lines = [
            f"{base}* fields_ = object_ == Py_None ? NULL : allocate(call_, 1, sizeof *fields_);",
            f"if (fields_ != NULL) *fields_ = {self._to_struct(base)}(call_, object_);",
            "return fields_;",
        ]
        name = f"to_{base}_pointer"
        self.helpers[name] = _block(f"static {base}* {name}(Call* call_, PyObject* object_)", lines)
        return name

    def _to_array(self, element: Item) -> str:
        first = element.first
        ctype = first.ctype if first.stars else first.base
        converted = self._converted(element, "PyTuple_GetItem(items_, (Py_ssize_t)i_)", "")
        lines = [
            "size_t count_ = 0;",
            "PyObject* items_ = to_items(call_, object_, &count_);",
            f"{ctype}* array_ = items_ == NULL ? NULL : allocate(call_, count_, sizeof *array_);",
            _block(
                "for (size_t i_ = 0; i_ < count_ && !PyErr_Occurred(); ++i_)",
                [f"array_[i_] = {converted};"],
            ),
            "if (length_ != NULL) *length_ = count_;",
            "return array_;",
        ]
        name = f"to_{first.base}{'_pointer' * first.stars}_array"
        head = f"static {ctype}* {name}(Call* call_, PyObject* object_, size_t* length_)"
        self.helpers[name] = _block(head, lines)
        return name

    def _converted(self, item: Item, source: str, prefix: str) -> str:
        """Returns the expression for an item's first variable. It sets the others as it runs."""
        base = item.first.base
        others = {other.ctype: f"&{prefix}{other.name}" for other in item.variables[1:]}
        length, sizes = others.get("size_t", "NULL"), others.get("const size_t*", "NULL")
        if item.element is not None:
            return f"{self._to_array(item.element)}(call_, {source}, {length})"
        match item.kind:
            case Kind.FLAG:
                return f"PyObject_IsTrue({source}) > 0"
            case Kind.SIGNED | Kind.UNSIGNED:
                return f"({base})to_{item.kind.name.lower()}({source}, sizeof({base}))"
            case Kind.REAL:
                return f"({base})to_real({source})"
            case Kind.TENSOR | Kind.VALUE:
                return f"to_{item.kind.name.lower()}(call_, {source})"
            case Kind.HANDLE:
                return f"to_handle(call_, {self._handle_type(base)}, {source})"
            case Kind.STRUCT:
                return f"{self._to_struct(base)}(call_, {source})"
            case Kind.STRUCT_POINTER:
                return f"{self._to_struct_pointer(base)}(call_, {source})"
            case Kind.TEXT:
                return f"to_text(call_, {source}, {length})"
            case Kind.TEXTS:
                return f"to_texts(call_, {source}, {sizes}, {length})"
            case _:
                return f"({item.first.ctype})to_address({source})"

    def _store(self, item: Item, source: str, prefix: str = "") -> list[str]:
        """Returns the statements that set an item's variables from a Python object."""
        if item.kind is not Kind.CALLABLE:
            return [f"{prefix}{item.first.name} = {self._converted(item, source, prefix)};"]
        parts = {**_CALLABLE_PARTS, "void": f"to_pin(call_, {source})"}
        return [f"{prefix}{variable.name} = {parts[variable.base]};" for variable in item.variables]

    def _from_array(self, element: Item) -> str:
        base = element.first.base
        lines = [
            "if (array_ == NULL) Py_RETURN_NONE;",
            "PyObject* tuple_ = PyTuple_New((Py_ssize_t)count_);",
            _block(
                "for (size_t i_ = 0; tuple_ != NULL && i_ < count_; ++i_)",
                [
                    f"PyObject* item_ = {_NUMBER_RESULTS[element.kind]}(array_[i_]);",
                    "if (item_ == NULL || PyTuple_SetItem(tuple_, (Py_ssize_t)i_, item_) < 0) "
                    "Py_CLEAR(tuple_);",
                ],
            ),
            "return tuple_;",
        ]
        name = f"from_{base}_array"
        head = f"static PyObject* {name}(const {base}* array_, size_t count_)"
        self.helpers[name] = _block(head, lines)
        return name

    def _result(self, item: Item) -> str:
        """Returns the expression that makes a Python object. A const pointer is borrowed."""
        first = item.first
        names = ", ".join(variable.name for variable in item.variables)
        origin = "from_borrowed" if first.const else "from"
        if item.element is not None:
            return f"{self._from_array(item.element)}({names})"
        match item.kind:
            case Kind.TENSOR | Kind.VALUE:
                return f"{origin}_{item.kind.name.lower()}(call_, {names})"
            case Kind.HANDLE if first.const:
                return f"from_borrowed_handle(call_, {self._handle_type(first.base)}, {names})"
            case Kind.HANDLE:
                return f"from_handle({self._handle_type(first.base)}, {names})"
            case Kind.TEXT if len(item.variables) == 1:
                return f"from_c_string({names})"
            case Kind.TEXT:
                return f"from_{'text' if first.base == 'char' else 'bytes'}({names})"
            case Kind.ADDRESS:
                return f"PyLong_FromUnsignedLongLong((uintptr_t){names})"
            case _:
                return f"{_NUMBER_RESULTS[item.kind]}({names})"

    def _statements(self, function: Signature) -> Iterator[str]:
        given: list[Variable] = [v for item in function.inputs for v in item.variables]
        yield from (f"{v.ctype} {v.name} = 0;" for v in [*given, *function.outputs])
        yield "(void)args_;"
        for index, item in enumerate(function.inputs):
            yield from self._store(item, f"args_[{index}]")
            yield f'if (PyErr_Occurred()) return raise_bad_argument("{item.first.name}");'
        yield "call_->reached_library = 1;"
        passed = (p.name if p in given else f"&{p.name}" for p in function.parameters)
        call = f"{function.name}({', '.join(passed)});"
        if function.returned is not None:
            # What returns a plain value is an accessor, which never blocks, so it keeps the lock.
            yield f"{function.returned.ctype} {function.returned.name} = {call}"
        else:
            yield "PyThreadState* thread_ = PyEval_SaveThread();"
            yield f"sw_error* error_ = {call}" if function.can_fail else call
            yield "PyEval_RestoreThread(thread_);"
        if function.can_fail:
            yield "if (raise_error(error_) < 0) return NULL;"
        results = [self._result(item) for item in function.results]
        if len(results) > 1:
            yield f'return Py_BuildValue("({"N" * len(results)})", {", ".join(results)});'
        else:
            yield f"return {results[0]};" if results else "Py_RETURN_NONE;"

    def wrapper(self, function: Signature) -> str:
        head = f"static PyObject* call_{function.name}(Call* call_, PyObject* const* args_)"
        return _block(head, self._statements(function))


def render(headers: Sequence[Path]) -> str:
    """Returns the C source for these headers."""
    api = Api(Declarations(headers))
    writer = _Writer(api)
    wrappers = [writer.wrapper(function) for function in api.functions]
    functions = [
        f'{{"{f.name}", call_{f.name}, {len(f.inputs)}, {int(f.has_raw_form)}}},'
        for f in api.functions
    ]
    constants = [f'{{"{name}", {name}}},' for name in api.declared.constants]
    includes = [
        '"bindings/python/native/call.h"',
        "<string.h>",
        *(f'"shardwise/{header.name}"' for header in headers),
    ]
    return "\n".join(
        [
            "/* Generated by tools/bindgen from the C headers; do not edit. */\n",
            "".join(f"#include {name}\n" for name in includes),
            *writer.helpers.values(),
            *wrappers,
            _block(
                "const AbiFunction abi_functions[] =", [*functions, "{NULL, NULL, 0, 0},"], "};"
            ),
            _block("const AbiConstant abi_constants[] =", [*constants, "{NULL, 0},"], "};"),
        ]
    )
