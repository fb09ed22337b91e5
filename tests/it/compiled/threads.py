"""Two threads take messages whose sizes they learn by a probe. The argument may name a cure."""
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from mpi4py import MPI

world, cure, sizes = MPI.COMM_WORLD, sys.argv[1:], []
lock = threading.Lock() if cure == ["lock"] else nullcontext()


def take():
    if cure == ["objects"]:
        return len(world.recv(source=0, tag=0))
    status = MPI.Status()
    with lock:
        world.Probe(0, 0, status)
        world.Recv(bytearray(status.Get_count()), 0, 0)
    return status.Get_count()


if world.rank == 0:
    for size in 1, 2:
        (world.send if cure == ["objects"] else world.Send)(bytes(size), 1, 0)
else:
    with ThreadPoolExecutor(2) as pool:
        assert sum(future.result() for future in [pool.submit(take), pool.submit(take)]) == 3
