"""Workers send chapters, and rank 0 binds them in the order in which they come.

    rendez check -n 3 -- python3 chapters.py [cured]
"""

import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 0:
    chapters = [world.recv(source=MPI.ANY_SOURCE) for _ in range(1, world.size)]
    if sys.argv[1:] == ["cured"]:
        chapters.sort()
    assert chapters == list(range(1, world.size)), f"the book is bound as {chapters}"
else:
    world.send(world.rank, dest=0)
