import pickle
import sys

import pytest

import shardwise as sw


def test_keyword_arguments_and_registered_names():
    sw.register_function("scale", lambda x, *, by=1: x * by)
    assert sw.Function("scale")(3, by=4) == 12
    sw.register_function("scale", None)
    with pytest.raises(sw.NotFoundError, match="'scale'"):
        sw.Function("scale")(3)


def test_an_exception_keeps_its_traceback_and_cause():
    with pytest.raises(sw.Error, match=r"(?s)<lambda>.*ZeroDivisionError") as caught:
        sw.Function(lambda: 1 / 0)()
    assert caught.value.code == "UNKNOWN"
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_an_exit_inside_a_function_is_not_swallowed():
    with pytest.raises(SystemExit):
        sw.Function(sys.exit)()


def test_errors_are_built_in_exceptions_too():
    with pytest.raises(ValueError, match="thread count is -1") as caught:
        sw.set_thread_count(-1)
    assert pickle.loads(pickle.dumps(caught.value)).code == "INVALID_ARGUMENT"
    with pytest.raises(TypeError, match="'count'") as caught:
        sw.set_thread_count(1.5)
    assert caught.value.code == "INVALID_ARGUMENT"
    with pytest.raises(sw.InvalidArgumentError, match="32 bits"):
        sw.set_thread_count(2**32 + 1)
