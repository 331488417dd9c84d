"""Name a process so that another can later tell whether it still runs."""

import socket

import psutil


def owner(pid: int) -> str:
    """Return "<host> <pid> <start time>" for a process, or "" if it has exited.

    The start time tells it from a later process that gets the same pid.
    """
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return ""
        return f"{socket.gethostname()} {pid} {process.create_time():.0f}"
    except psutil.Error:
        return ""


def local_pid(owner_name: str) -> int | None:
    """Return the pid in a name that `owner` gave, or None if the process is not on this machine."""
    if not owner_name.startswith(f"{socket.gethostname()} "):
        return None
    return int(owner_name.split()[-2])


def has_exited(owner_name: str) -> bool:
    """Return whether a process of this machine has exited. Of one on another machine, that is not known."""
    pid = local_pid(owner_name)
    return pid is not None and owner(pid) != owner_name
