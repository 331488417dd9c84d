"""Settings of the C library's memory allocator that speed up training on a CPU."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # see mallopt(3)


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, which makes the next step fault them in.

    Every tensor comes from the heap, even one as large as a full-size vocabulary's gradient, which glibc would
    otherwise map afresh at each step. The heap shrinks only when a gigabyte at its end is free.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**30)
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
