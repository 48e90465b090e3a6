"""One module for each peer, whose `run(wanted)` measures every workload in its best form."""
