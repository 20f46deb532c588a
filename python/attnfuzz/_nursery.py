"""The process that attnfuzz starts for Python kernels: `python _nursery.py LIBRARY`.

It imports PyTorch, and forks a worker each time it is sent one's descriptors. runner/process.c is
the other side.
"""

import contextlib
import gc
import importlib
import importlib.util
import os
import socket
import struct
import sys
import traceback
import warnings
from pathlib import Path

SOCKET, WATCH = 3, 4


def import_own_package() -> None:
    """Take the package that this file is in, as it belongs to the library that started it."""
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) != folder]
    spec = importlib.util.spec_from_file_location("attnfuzz", folder / "__init__.py")
    if "attnfuzz" not in sys.modules and spec and spec.loader:
        sys.modules["attnfuzz"] = package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)


def work(descriptors: list[int]) -> None:
    os.setpgid(0, 0)
    for descriptor, place in zip(descriptors, (SOCKET, WATCH), strict=True):
        os.dup2(descriptor, place)
        os.close(descriptor)
    importlib.import_module("attnfuzz._worker").serve()


def fork_worker(supervisor: socket.socket, descriptors: list[int]) -> None:
    """Fork twice, so that the worker is an orphan, which the supervisor adopts."""
    reading, writing = os.pipe()
    if middle := os.fork():
        os.waitpid(middle, 0)
        supervisor.sendall(os.read(reading, 4))
        for descriptor in (reading, writing, *descriptors):
            os.close(descriptor)
        return
    try:
        if worker := os.fork():
            os.write(writing, struct.pack("i", worker))
        else:
            work(descriptors)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def main() -> None:
    os.environ["ATTNFUZZ"] = str(Path(sys.argv.pop()).with_name("attnfuzz"))
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    import_own_package()
    supervisor = socket.socket(fileno=SOCKET)
    while (request := socket.recv_fds(supervisor, 1, 2))[1]:
        with contextlib.suppress(Exception):  # the worker will meet it again, and report it
            importlib.import_module("attnfuzz._host")
            if request[0] == b"t":
                importlib.import_module("attnfuzz._backends")
        gc.freeze()  # or a worker's collector would visit, and so copy, all that is imported
        fork_worker(supervisor, request[1])
    os._exit(0)


if __name__ == "__main__":
    main()
