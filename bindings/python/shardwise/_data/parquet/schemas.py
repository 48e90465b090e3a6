"""The one schema that files of several writers have in common."""

from __future__ import annotations

from typing import Any

from shardwise._core.errors import InvalidArgumentError
from shardwise._data.parquet.pyarrow_import import import_pyarrow


def _plain(kind: Any) -> Any:
    """Returns a type without what makes no difference to a dataset."""
    pa = import_pyarrow()
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if kind in (pa.large_string(), pa.string_view()):
        return pa.string()
    if kind in (pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    if pa.types.is_timestamp(kind):
        return pa.timestamp(kind.unit)
    if pa.types.is_struct(kind):
        return pa.struct([(f.name, _plain(f.type)) for f in sorted(kind, key=lambda f: f.name)])
    if pa.types.is_map(kind):
        return pa.map_(_plain(kind.key_type), _plain(kind.item_type))
    if hasattr(kind, "value_type"):
        return pa.list_(_plain(kind.value_type), getattr(kind, "list_size", -1))
    return kind


def _merge(first: Any, second: Any) -> Any:
    """Returns the plain type that covers both, or None. What is all null may have no type."""
    pa = import_pyarrow()
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if pa.types.is_list(first) and pa.types.is_list(second):
        items = _merge(first.value_type, second.value_type)
        return None if items is None else pa.list_(items)
    if pa.types.is_struct(first) and pa.types.is_struct(second):
        names = [field.name for field in first]
        types = [_merge(a.type, b.type) for a, b in zip(first, second, strict=False)]
        if names == [field.name for field in second] and all(t is not None for t in types):
            return pa.struct(list(zip(names, types, strict=True)))
    return None


def lacks_a_type(kind: Any) -> bool:
    """Whether the type null is anywhere in it."""
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return bool(import_pyarrow().types.is_null(kind)) or any(map(lacks_a_type, inner))


class CommonSchema:
    """The types of the wanted columns, as files are added."""

    def __init__(self, wanted: list[str] | None) -> None:
        self.types: dict[str, Any] = {}
        self.typed_by: dict[str, str] = {}  # The file that gave each column its type.
        self.all_names: set[str] = set()
        self.untyped: set[str] = set()  # The columns that lack a type in some file.
        self._wanted = wanted
        self._first: tuple[str, Any] | None = None

    def _is_wanted(self, name: str) -> bool:
        if self._wanted is None:
            return not name.startswith("__index_level_")
        return name in self._wanted

    def add(self, path: str, schema: Any) -> None:
        """Raises if the file's wanted columns differ from those of the files before."""
        if self._first is not None and schema.equals(self._first[1]):
            return
        self.all_names.update(schema.names)
        fields = [field for field in schema if self._is_wanted(field.name)]
        for name in (f.name for f in fields if len(schema.get_all_field_indices(f.name)) > 1):
            raise InvalidArgumentError(f"{path} has two columns called '{name}'")
        types = {field.name: _plain(field.type) for field in fields}
        self.untyped.update(name for name, kind in types.items() if lacks_a_type(kind))
        if self._first is None:
            self._first = path, schema
            self.types, self.typed_by = types, dict.fromkeys(types, path)
        for name in sorted(types.keys() ^ self.types.keys()):
            has, lacks = (path, self._first[0]) if name in types else (self._first[0], path)
            raise InvalidArgumentError(
                f"{lacks} lacks the column '{name}', which {has} has; name the columns that all "
                "files have with columns="
            )
        for name, kind in types.items():
            merged = _merge(self.types[name], kind)
            if merged is None:
                raise InvalidArgumentError(
                    f"column '{name}' is {kind} in {path}, but {self.types[name]} in "
                    f"{self.typed_by[name]}; write the files with one schema, or leave it out"
                )
            if merged != self.types[name]:
                self.types[name], self.typed_by[name] = merged, path
