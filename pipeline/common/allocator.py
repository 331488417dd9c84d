"""A setting of the C library's memory allocator that speeds up training on a CPU."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, which makes the next step fault them in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # see mallopt(3)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
