"""Starting foldlab in other processes."""

import ctypes
import os
import signal
import socket
import sys

_SET_PARENT_DEATH_SIGNAL = 1


def python_command(module: str, processes: int = 1) -> list[str]:
    """`python -m module`, through torchrun on this machine where several processes are asked for."""
    if processes == 1:
        return [sys.executable, "-m", module]
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    return [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}", *address, "-m", module]


def world_size() -> int:
    """How many processes torchrun started, or else 1."""
    return int(os.environ.get("WORLD_SIZE", 1))


def tied_to_this_process(command: list[str]) -> list[str]:
    """On Linux, the command then gets SIGTERM when whoever started it is killed."""
    return [sys.executable, "-m", __name__, *command] if sys.platform == "linux" else command


if __name__ == "__main__":
    # Not as a `preexec_fn`, which can deadlock in a process with threads. The setting outlasts the exec.
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGTERM)
    os.execv(sys.argv[1], sys.argv[1:])
