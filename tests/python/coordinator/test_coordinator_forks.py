"""A process that a scheduled function forks is no worker, and signals treat it as any other."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_sigterm_ends_a_child_however_soon_it_comes(coordinator, on_a_thread):
    def end_a_child():
        if (child := os.fork()) == 0:
            try:
                time.sleep(10)
            finally:
                os._exit(0)
        os.kill(child, signal.SIGTERM)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    def run():
        with ThreadPoolExecutor() as pool:
            return pool.submit(end_a_child).result() if on_a_thread else end_a_child()

    assert coordinator.fetch([coordinator.schedule(run) for _ in range(6)]) == [-signal.SIGTERM] * 6


def test_only_the_workers_own_handlers_are_taken_from_a_child(coordinator):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]
        return handlers, signal.pthread_sigmask(signal.SIG_BLOCK, ())

    def fork():
        workers_own = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        before = state()
        if (child := os.fork()) == 0:
            os._exit(state() != ([signal.SIG_IGN, signal.default_int_handler], set()))
        is_untouched = state() == before
        signal.signal(signal.SIGTERM, workers_own)
        return os.waitpid(child, 0)[1], is_untouched

    assert coordinator.schedule(fork).fetch() == (0, True)
