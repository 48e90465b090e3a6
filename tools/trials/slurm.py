"""Starts a real Slurm of two nodes, and runs the manual's recipes and Debian's two MPIs under it.

    tools/python -m tools.trials.slurm

It needs Debian 12, whose packages it lays over /usr, and root, since Slurm sets its tasks' groups.
It has a network, mounts and processes of its own, and nothing outlives it.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import shardwise as sw
from shardwise._core.library import tool_path
from tools.setup import cache, conda, debian, namespace
from tools.trials.partition import wait_for

ADDRESS = "10.78.0.1"  # Slurm's resolver gives nothing on a machine with only 127.0.0.1.
EPOCHS = 2000
SETTINGS = """
ClusterName=trial
SlurmctldHost=node
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
KillWait=5
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
SlurmdPidFile={folder}/%n.pid
SlurmctldPidFile={folder}/slurmctld.pid
NodeName=n[1-2] NodeHostname=node Port=[7101-7102] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""
# It hides this Python's own MPI, so that Shardwise has to find the system's.
MPI_PROGRAM = """
import sys
import shardwise as sw
sys.modules["mpi4py"], sys.prefix = None, "/absent"
world = sw.mpi_world()
mesh = sw.Mesh({"x": 4}, group=world)
sums = sw.replicate(lambda: sw.enclosing_tpu_context().all_reduce([world.rank] * 9000), mesh)
assert (world.size, sums[0][0]) == (4, 6)
libraries = open("/proc/self/maps").read()
print("MPICH" if "libmpich.so" in libraries else "Open MPI" if "libmpi.so.40" in libraries else "?")
"""


def output_of(command: str) -> str:
    return subprocess.check_output(command, shell=True, text=True, timeout=300).strip()


def check(condition: object, what: str) -> None:
    if not condition:
        raise SystemExit(f"it is not so that {what}")
    print(what, flush=True)


def start_slurm(folder: Path) -> None:
    output_of(f"ip link add v0 type veth peer name v1 && ip address add {ADDRESS}/24 dev v0")
    output_of("ip link set v0 up && ip link set v1 up")
    (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    output_of("slurmctld && slurmd -N n1 && slurmd -N n2")
    wait_for(lambda: output_of("sinfo -h -o '%D %t'") == "2 idle", f"{output_of('sinfo -V')} is up")


def install_tool(folder: Path) -> None:
    """Puts a `shardwise` on PATH that trains for long enough to be interrupted."""
    (folder / "shardwise").write_text(
        f'#!/bin/sh\necho $$ > "pid.$SLURM_PROCID"\n'
        f'exec {tool_path()} "$@" --json --epochs "${{EPOCHS:-{EPOCHS}}}"\n'
    )
    (folder / "shardwise").chmod(0o755)
    sw.Credentials.generate(folder / "secrets")
    os.environ["SHARDWISE_CREDENTIALS"] = str(folder / "secrets")
    os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"


def run_the_recipe() -> None:
    manual = (cache.CHECKOUT / "docs/clusters.md").read_text()
    (recipe,) = re.findall(r"(?s)\n(#!/bin/sh\n#SBATCH.*?)```", manual)
    Path("recipe.sh").write_text(recipe)
    shutil.copy(cache.CHECKOUT / "examples/rerun.sh", ".")
    job = output_of("sbatch --parsable --output=out --error=errors recipe.sh")

    def field(name: str) -> str:
        return output_of(f"scontrol show job {job}").partition(f" {name}=")[2].split()[0]

    def checkpoints() -> set[Path]:
        return set(Path("run/job/checkpoints").glob("[0-9]*"))

    def wait_for_a_checkpoint(what: str) -> None:
        old = checkpoints()
        wait_for(lambda: len(checkpoints() - old) >= 2, what)  # The first may have been under way.

    def wait_for_restart(count: int, what: str) -> None:
        wait_for(lambda: (field("Restarts"), field("JobState")) == (str(count), "RUNNING"), what)
        wait_for_a_checkpoint("and it trains on")

    wait_for_a_checkpoint("the recipe trains")
    for rank, role in ((1, "a parameter server"), (0, "the coordinator"), (6, "a worker")):
        os.kill(int(Path(f"pid.{rank}").read_text()), signal.SIGKILL)
        wait_for_a_checkpoint(f"it trains on after {role} was killed")
    output_of(f"scontrol requeue {job}")
    wait_for_restart(1, "Slurm has queued the preempted job again")
    output_of(f"scancel --signal=KILL {output_of('squeue -h --steps -o %i').split()[0]}")
    wait_for_restart(2, "the script has queued the failed job again")
    wait_for(lambda: field("JobState") == "COMPLETED", "the job has completed")
    report = json.loads(Path("out").read_text())
    check(
        report["resumed_from_step"] > 0, f"its last run began at step {report['resumed_from_step']}"
    )
    check(
        report["rows_trained"] == EPOCHS * report["train_rows"], f"each row counted {EPOCHS} times"
    )


def run_two_steps_at_once() -> None:
    step = "EPOCHS=300 srun --exact -n 4 shardwise train > {} &"
    output_of(f"sbatch --wait -n 8 --wrap '{step.format('a')} {step.format('b')} wait'")
    reports = [json.loads(Path(name).read_text()) for name in "ab"]
    check(all(r["rows_trained"] == 300 * r["train_rows"] for r in reports), "two steps ran at once")


def run_mpi() -> None:
    Path("ranks.py").write_text(MPI_PROGRAM)
    os.environ.update(UCX_TLS="self,sm,tcp", OMPI_MCA_mca_base_component_show_load_errors="0")
    program = f"-n 4 {sys.executable} ranks.py"
    for launcher, library in {
        "srun --mpi=pmi2": "MPICH",
        "srun --mpi=pmix": "Open MPI",
        "mpiexec.hydra": "MPICH",
        "mpirun.openmpi --allow-run-as-root --oversubscribe": "Open MPI",
    }.items():
        check(output_of(f"{launcher} {program}").count(library) == 4, f"{launcher} ran {library}")
    for library in ("libmpich.so.12", "libmpi.so.40"):
        errors = output_of(f"! SHARDWISE_MPI_LIBRARY={library} srun {program} 2>&1")
        check("--mpi=pmix" in errors, f"with {library}, a bare srun is told of --mpi")


def start_in_namespaces() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESS} node\n")
        command: list[str | Path] = [conda.environment("bubblewrap") / "bin/bwrap"]
        command += ["--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts"]
        command += ["--hostname", "node", "--die-with-parent", "--dev-bind", "/", "/"]
        for top in ("usr", "etc"):
            command += ["--overlay-src", f"/{top}", "--overlay-src", debian.root("slurm") / top]
            command += ["--tmp-overlay", f"/{top}"]
        for daemon in ("slurmctld", "slurmd", "slurmstepd"):  # As the packages' scripts would.
            command += ["--symlink", f"{daemon}-wlm", f"/usr/sbin/{daemon}"]
        command += ["--bind", Path(scratch, "hosts"), "/etc/hosts", "--proc", "/proc"]
        command += ["--tmpfs", "/run", "--chdir", scratch, "--setenv", "PATH", "/usr/sbin:/usr/bin"]
        command += ["--setenv", "PYTHONPATH", f"{cache.CHECKOUT}:{os.environ['PYTHONPATH']}"]
        return subprocess.call([*command, sys.executable, __file__, "--inside"])


def main() -> None:
    if sys.argv[1:] != ["--inside"] or not namespace.is_private():
        sys.exit(start_in_namespaces())
    try:
        start_slurm(Path.cwd())
        install_tool(Path.cwd())
        run_the_recipe()
        run_two_steps_at_once()
        run_mpi()
    except BaseException:
        subprocess.run("tail -n 20 *.log errors slurm-*.out", shell=True, check=False)
        raise


if __name__ == "__main__":
    main()
