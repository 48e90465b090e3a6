"""Process-wide settings: compute threads, the buffer pool and shared memory."""

from __future__ import annotations

from shardwise._core.abi import lib


def thread_count() -> int:
    """Returns the threads that a large operation uses, the caller's included."""
    return lib.sw_thread_count()


def set_thread_count(count: int) -> None:
    """Sets that count. 0 restores the default: SHARDWISE_NUM_THREADS, or else the usable CPUs."""
    lib.sw_set_thread_count(count)


def pool_retained_bytes() -> int:
    """Returns the bytes of freed large buffers that are being kept for reuse."""
    return lib.sw_pool_retained_bytes()


def pool_limit() -> int:
    """Returns the most bytes that may be kept: 256 MiB by default."""
    return lib.sw_pool_limit()


def set_pool_limit(limit: int) -> None:
    """Sets that limit in bytes, freeing what is over it."""
    lib.sw_set_pool_limit(limit)


def trim_pool() -> None:
    """Gives all kept buffers back to the system."""
    lib.sw_trim_pool()


def shared_memory_enabled() -> bool:
    """Returns whether a cluster's processes on this machine get arrays in shared memory."""
    return lib.sw_shared_memory_enabled()


def set_shared_memory_enabled(enabled: bool) -> None:
    """Turns that on or off, for connections and LocalClusters that are made from now on."""
    lib.sw_set_shared_memory_enabled(bool(enabled))
