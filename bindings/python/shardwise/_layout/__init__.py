"""Where data lies: device names, groups of processes, meshes, layouts and reshard plans."""
