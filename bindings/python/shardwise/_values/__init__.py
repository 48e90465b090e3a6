"""Plain, distributed and sharded variables, and the scopes that they heed."""
