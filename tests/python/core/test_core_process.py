import subprocess
import sys


def test_exit_is_clean_with_everything_still_running():
    program = """
import threading, time, shardwise as sw
busy = iter(sw.Dataset.range(10**9).map(lambda n: time.sleep(0.001) or n).prefetch(10**4))
next(busy)
coordinator = sw.ClusterCoordinator(sw.LocalCluster(workers=1, ps=1))
value = coordinator.schedule(time.sleep, (100,))
spin = sw.Function(lambda: sum(range(1000)))
threading.Thread(target=lambda: [spin() for _ in range(10**9)], daemon=True).start()
time.sleep(0.05)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=90)
    assert result.returncode == 0, result.stderr


def test_importing_loads_no_framework_and_starts_no_thread():
    program = """
import os, sys, numpy
threads = len(os.listdir("/proc/self/task"))
import shardwise
assert len(os.listdir("/proc/self/task")) == threads
assert not {"cloudpickle", "jax", "ml_dtypes", "ray", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_local_objects_work_in_a_forked_child():
    program = """
import os, sys, numpy as np, shardwise as sw
sw.set_thread_count(4)
array, mesh = np.arange(2**22).reshape(2**11, -1), sw.Mesh({"x": 2})
tensor, variable = sw.pack_numpy(array, sw.Layout([None, "x"], mesh)), sw.Variable(array)
numbers = iter(sw.Dataset.range(9))
next(numbers)
if (child := os.fork()) == 0:  # It has none of the pool's threads, and leaves by the usual exit.
    variable.assign_add(sw.to_numpy(tensor))
    assert (variable.read_value() == 2 * array).all() and next(numbers) == 1
    assert sw.replicate(lambda: sw.enclosing_tpu_context().all_reduce(1), mesh) == [2, 2]
    sys.exit(7)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
assert (variable.read_value() == array).all() and next(numbers) == 1
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=90)
