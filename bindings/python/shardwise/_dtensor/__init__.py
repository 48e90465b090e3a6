"""Distributed tensors: arrays whose shards lie on the devices of a mesh."""
