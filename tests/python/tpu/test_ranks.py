"""Real jobs of 4 processes, on MPICH and on Gloo."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from rank_cases import CASES

import shardwise as sw
from tools.benchmarks.tpu import jobs

HERE = Path(__file__).parent
PROGRAM = [sys.executable, HERE / "rank_cases.py"]
MPICH = Path(sys.prefix)
STANDARD_ABI = {"SHARDWISE_MPI_LIBRARY": str(MPICH / "lib/libmpi_abi.so.1")}


def assert_case_passed(folder, name):
    for rank in range(4):
        outcome = (folder / f"{name}.{rank}").read_text()
        assert not outcome, f"on rank {rank}: {outcome}"


def on_ranks(source, environment=None, ranks=4):
    program = "import shardwise as sw\n" + textwrap.dedent(source)
    return jobs.run_on_mpi(ranks, [sys.executable, "-c", program], environment)


def alone(source, **environment):
    program = "import shardwise as sw\n" + textwrap.dedent(source)
    environment = os.environ | jobs.SHARED_MEMORY_ONLY | environment
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def mpi_outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpi")
    jobs.run_on_mpi(4, [*PROGRAM, "mpi", folder], STANDARD_ABI)
    return folder


@pytest.fixture(scope="module")
def gloo_outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    jobs.run_on_gloo(4, [*PROGRAM, "gloo", folder])
    return folder


@pytest.mark.parametrize("name", CASES)
def test_on_mpi(mpi_outcomes, name):
    assert_case_passed(mpi_outcomes, name)


@pytest.mark.frameworks
@pytest.mark.parametrize("name", CASES)
def test_on_gloo(gloo_outcomes, name):
    assert_case_passed(gloo_outcomes, name)


def test_a_message_past_2_gib(tmp_path):
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30:
        pytest.skip("needs 12 GiB of memory")
    jobs.run_on_mpi(4, [*PROGRAM, "mpi", tmp_path, "message_past_2_gib"], STANDARD_ABI)
    assert_case_passed(tmp_path, "message_past_2_gib")


@pytest.mark.parametrize("first", ["sw.mpi_world()", "import mpi4py.MPI"])
def test_it_lives_beside_mpi4py(first):
    on_ranks(f"""
        {first}
        from mpi4py import MPI
        def total(group):
            mesh = sw.Mesh({{"x": group.size}}, group=group)
            return sw.replicate(lambda: sw.enclosing_tpu_context().all_reduce([rank] * 9000), mesh)
        rank = MPI.COMM_WORLD.rank
        pending = MPI.COMM_WORLD.isend(rank, (rank + 1) % 4)
        assert total(sw.mpi_world())[0][0] == MPI.COMM_WORLD.allreduce(rank) == 6
        assert MPI.COMM_WORLD.recv() == (rank - 1) % 4
        pending.wait()

        half = MPI.COMM_WORLD.Split(rank % 2)
        group = sw.Group.from_mpi(half)
        half.Free()
        for _ in range(1 + rank % 2):  # The halves are independent.
            assert total(group)[0][0] == 2 + 2 * (rank % 2)
    """)


@pytest.mark.parametrize("environment", [STANDARD_ABI, None], ids=["standard", "mpi4py"])
def test_a_rank_that_exits_is_named(environment):
    on_ranks(
        """
        world = sw.mpi_world()
        for _ in range(0 if world.rank == 2 else 2):
            try:
                world.barrier()
                raise AssertionError("the barrier passed")
            except sw.UnavailableError as error:
                assert "rank 2 has left the job" in str(error)
        """,
        environment,
    )


def test_a_c_program_passes_its_own_communicator(tmp_path):
    program = tmp_path / "own_communicator"
    libraries = [sw.library_path(), STANDARD_ABI["SHARDWISE_MPI_LIBRARY"]]
    command = ["cc", "-std=c99", "-Wall", "-Werror", "-o", program, HERE / "own_communicator.c"]
    command += [f"-I{folder}" for folder in (sw.include_path(), MPICH / "include", HERE.parents[2])]
    command += [*libraries, *(f"-Wl,-rpath,{Path(library).parent}" for library in libraries)]
    subprocess.run(command, check=True)
    jobs.run_on_mpi(4, [program])


def test_without_a_launcher_the_world_is_one_rank():
    assert alone("print(sw.mpi_world())", **STANDARD_ABI).stdout == "<Group, rank 0 of 1>\n"


@pytest.mark.parametrize(
    ("environment", "advice"),
    [
        ({"SHARDWISE_MPI_LIBRARY": "/absent/libmpi_abi.so.1"}, "pip install mpich"),
        ({"SHARDWISE_MPI_LIBRARY": "libm.so.6"}, "has no MPI_Init_thread"),
        ({"SHARDWISE_MPI_PLUGIN": "libm.so.6", **STANDARD_ABI}, "does not match this library"),
    ],
)
def test_a_missing_library_says_what_to_do(environment, advice):
    errors = alone("sw.mpi_world()", **environment).stderr
    assert "FailedPreconditionError" in errors and advice in errors


def test_a_forked_child_leaves_mpi_to_its_parent():
    on_ranks(
        """
        import os, pytest
        world = sw.mpi_world()
        if os.fork() == 0:
            with pytest.raises(sw.UnavailableError, match="forked process"):
                world.barrier()
        else:
            assert os.wait()[1] == 0
            world.barrier()
        """,
        STANDARD_ABI,
        ranks=2,
    )


def test_a_finalized_mpi_is_an_error():
    result = alone("""
        from mpi4py import MPI
        import pytest
        world = sw.mpi_world()
        with pytest.raises(sw.FailedPreconditionError, match="MPI_COMM_NULL"):
            sw.Group.from_mpi(MPI.COMM_NULL)
        MPI.Finalize()
        with pytest.raises(sw.UnavailableError):
            world.barrier()
    """)
    assert result.returncode == 0, result.stderr


def test_mpi_without_thread_support_is_not_called_from_other_threads():
    result = alone("""
        import mpi4py, pytest
        from concurrent.futures import ThreadPoolExecutor
        mpi4py.rc.thread_level = "funneled"
        world = sw.mpi_world()
        world.barrier()
        with pytest.raises(sw.UnavailableError, match="MPI_THREAD_SERIALIZED"):
            ThreadPoolExecutor().submit(world.barrier).result()
    """)
    assert result.returncode == 0, result.stderr


def test_a_callers_engine_that_raises_is_reported():
    def broken(receive, send, receive_sizes, send_sizes):
        raise OSError("cable")

    with pytest.raises(sw.Error, match=r"(?s)all-to-all failed.*cable"):
        sw.Group(0, 1, broken).barrier()
    with pytest.raises(sw.InvalidArgumentError, match="no rank 2"):
        sw.Group(2, 2, broken)
