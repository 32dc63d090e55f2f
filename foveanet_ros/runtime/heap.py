"""Keeps glibc's heap as small as what the node really holds. With another C library, these do nothing."""

import ctypes

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "gnu_get_libc_version")


def share_between_threads() -> None:
    """With a heap for each thread, what one camera frees is lost to the others, and the process creeps upward."""
    if _IS_GLIBC:
        _libc.mallopt(_M_ARENA_MAX, 1)


def trim() -> None:
    """Returns free memory to the kernel, such as what loading engines leaves behind. Too slow for every frame."""
    if _IS_GLIBC:
        _libc.malloc_trim(0)
