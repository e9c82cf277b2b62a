"""How much memory this process may have."""

import resource
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


def memory_limit_bytes() -> int:
    """The machine's memory, or less if `ulimit -v`, a container or a batch system says so."""
    limits = [psutil.virtual_memory().total]
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(address_space)
    with suppress(OSError):  # only Linux has control groups
        own = _CGROUPS / Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip()
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # absent, or the word `max`
                limits.append(int((group / "memory.max").read_text()))
    return min(limits)
