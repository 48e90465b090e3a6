"""Real jobs of 4 processes on Open MPI 4 and 5, and launchers that do not fit the library."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from rank_cases import CASES

import shardwise as sw
from tools.benchmarks.tpu import jobs
from tools.setup import conda, namespace

HERE = Path(__file__).parent
# mpi4py would load the MPICH beside it.
WITHOUT_MPI4PY = "import runpy, sys; sys.modules['mpi4py'] = None; "
LOOPBACK = [sys.executable, "-c", "from tools.setup import namespace as n; n.raise_loopback()"]


@pytest.fixture(scope="module", params=["openmpi4", "openmpi5"])
def open_mpi(request):
    if subprocess.run(namespace.in_new_namespace(["true"])).returncode != 0:
        pytest.skip("Open MPI listens everywhere, and a network namespace cannot be made")
    return conda.environment(request.param)


def mpirun(prefix, *command):
    launcher = [prefix / "bin/mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4"]
    launcher += ["--mca", "pml", "ob1", "--mca", "btl", "^tcp"]
    words = ["sh", "-c", '"$1" "$2" "$3" && shift 3 && exec "$@"', "sh", *LOOPBACK, *launcher]
    return subprocess.run(
        namespace.in_new_namespace([*words, *command]),
        env=os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}"},
        cwd=HERE.parents[2],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
    )


def run_cases(prefix, folder, names):
    program = (
        f"{WITHOUT_MPI4PY}runpy.run_path({str(HERE / 'rank_cases.py')!r}, run_name='__main__')"
    )
    result = mpirun(prefix, sys.executable, "-c", program, "mpi", folder, *names)
    assert result.returncode == 0, result.stderr
    outcomes = {path.name: path.read_text() for name in names for path in folder.glob(f"{name}.?")}
    assert outcomes == {f"{name}.{rank}": "" for name in names for rank in range(4)}


def test_every_case(open_mpi, tmp_path):
    run_cases(open_mpi, tmp_path, CASES)


def test_a_message_past_2_gib(open_mpi, tmp_path):
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30:
        pytest.skip("needs 12 GiB of memory")
    run_cases(open_mpi, tmp_path, ["message_past_2_gib"])


def test_a_c_program_passes_its_own_communicator(open_mpi, tmp_path):
    (tmp_path / "mpi_abi.h").write_text("#include <mpi.h>\n")
    libraries = [sw.library_path(), open_mpi / "lib/libmpi.so"]
    command = ["cc", "-o", tmp_path / "program", HERE / "own_communicator.c"]
    command += [
        f"-I{f}" for f in (tmp_path, sw.include_path(), open_mpi / "include", HERE.parents[2])
    ]
    command += [*libraries, *(f"-Wl,-rpath,{Path(library).parent}" for library in libraries)]
    subprocess.run(command, check=True)
    result = mpirun(open_mpi, tmp_path / "program")
    assert result.returncode == 0, result.stderr


def test_mpirun_starts_a_cluster(open_mpi, shardwise_tool, tmp_path):
    settings = ["env", f"--chdir={tmp_path}", "SHARDWISE_TOKEN=secret"]
    result = mpirun(open_mpi, *settings, shardwise_tool, "train", "--json", "--epochs", "2")
    assert result.returncode == 0 and '"test_accuracy"' in result.stdout, result.stderr


def world_under(**variables):
    command = [sys.executable, "-c", "import shardwise as sw; print(sw.mpi_world().size)"]
    environment = os.environ | jobs.SHARED_MEMORY_ONLY | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("variable", "advice"),
    [("SLURM_STEP_NUM_TASKS", "--mpi=pmi2"), ("OMPI_COMM_WORLD_SIZE", "the mpiexec of that MPI")],
)
def test_processes_that_mpi_finds_alone_are_refused(variable, advice):
    mpich = {"SHARDWISE_MPI_LIBRARY": f"{sys.prefix}/lib/libmpi_abi.so.1"}
    errors = world_under(**mpich, **{variable: "4"}).stderr
    assert "FailedPreconditionError" in errors and advice in errors
    assert world_under(**mpich, **{variable: "1"}).stdout == "1\n"


def test_open_mpi_4_is_not_started_where_it_would_abort():
    library = str(conda.environment("openmpi4") / "lib/libmpi.so.40")
    assert (
        "--mpi=pmix" in world_under(SHARDWISE_MPI_LIBRARY=library, SLURM_STEP_NUM_TASKS="4").stderr
    )
