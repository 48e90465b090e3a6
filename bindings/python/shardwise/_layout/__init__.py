"""Device names, meshes, layouts and reshard plans: everything that touches no array's data."""
