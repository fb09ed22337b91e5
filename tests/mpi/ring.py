"""Passes objects and buffers round a ring, and reduces both."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
after, before = (world.rank + 1) % world.size, (world.rank - 1) % world.size

sending = world.isend({"from": world.rank}, dest=after)
assert world.recv(source=before) == {"from": before}
sending.wait()

theirs, sums = array("d", [0, 0]), array("d", [0, 0])
world.Sendrecv(array("d", [1, world.rank]), dest=after, recvbuf=theirs, source=before)
assert theirs.tolist() == [1, before]

world.Allreduce(theirs, sums)
total = world.reduce(world.rank)
if world.rank == 0:
    print(MPI.Get_library_version().split()[0], total, sums.tolist())
