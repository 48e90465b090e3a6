"""The package's public names are the ones that are meant, and each explains itself."""

import inspect
import pickle
import pickletools
import re

import shardwise as sw

PUBLIC = {name: getattr(sw, name) for name in sw.__all__}


def members():
    for name, cls in PUBLIC.items():
        for base in cls.__mro__ if inspect.isclass(cls) else ():
            for member, value in vars(base).items():
                is_code = callable(value) or isinstance(value, property | classmethod)
                if is_code and member[0] != "_" and base.__module__.startswith("shardwise"):
                    yield f"{name}.{member}", getattr(cls, member)


def test_the_manual_has_every_public_name(checkout):
    pages = [checkout / "README.md", *checkout.glob("docs/*.md")]
    code = " ".join(" ".join(page.read_text().split("`")[1::2]) for page in pages)
    assert set(PUBLIC) - set(re.findall(r"\w+", code)) == set()


def test_everything_public_has_a_docstring():
    everything = [*((n, v) for n, v in PUBLIC.items() if callable(v)), *members()]
    assert [name for name, value in everything if not inspect.getdoc(value)] == []


def test_every_predicate_is_a_method():
    assert [name for name, value in members() if ".is_" in name and not callable(value)] == []


def test_all_lists_what_the_package_offers():
    offered = {n for n, value in vars(sw).items() if n[0] != "_" and not inspect.ismodule(value)}
    assert offered == set(sw.__all__)


def module_in_pickle(target):
    return next(arg for _, arg, _ in pickletools.genops(pickle.dumps(target)) if type(arg) is str)


def test_pickles_use_the_names_of_release_1_0(checkout):
    lines = (checkout / "tests/fixtures/python/pickled-names-v1.txt").read_text().splitlines()
    for module, name in map(str.split, lines):
        found = pickle.loads(f"c{module}\n{name}\n.".encode())
        assert module_in_pickle(found) == module
        if name not in ("Handle", "call_and_keep", "tool_path") and name[0] != "_":
            assert found is PUBLIC[name]
    for method in (sw.Group.from_torch, sw.Server.run, sw.LazyVariableTracker.scope):
        assert f"{module_in_pickle(method)} {method.__qualname__.split('.')[0]}" in lines
