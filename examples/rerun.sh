#!/bin/sh
# Runs a command, and runs it again whenever a signal has killed it. It is for launchers that restart
# nothing, such as srun and mpiexec:
#
#   srun -n 6 --no-kill --kill-on-bad-exit=0 rerun.sh python job.py

while
  "$@"
  status=$?
  [ "$status" -gt 128 ]
do
  sleep 1
done
exit "$status"
