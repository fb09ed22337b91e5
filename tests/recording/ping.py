# Rank 1 sends to a wildcard at rank 0.
from mpi4py import MPI

if MPI.COMM_WORLD.rank == 1:
    MPI.COMM_WORLD.send({"value": 0}, dest=0, tag=3)
else:
    MPI.COMM_WORLD.recv(source=MPI.ANY_SOURCE, tag=3)
