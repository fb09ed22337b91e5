"""Python's clocks, waits, threads, children and random numbers. With an argument, each rank saves by its own clock."""
import os
import random
import signal
import subprocess
import sys
import threading
import time

before = (os.getpid(), time.time(), random.random())

from mpi4py import MPI

world = MPI.COMM_WORLD
start = time.monotonic()
time.sleep(36000)
assert not threading.Event().wait(36000) and time.monotonic() - start >= 72000
assert len(set(world.allgather(before))) == world.size and os.getpid() == before[0]

rings = []
signal.signal(signal.SIGALRM, lambda *_: rings.append(1))
signal.alarm(100)
signal.pause()
assert rings

child = subprocess.Popen([sys.executable, "-c", "import os; print(os.getpid())"], stdout=subprocess.PIPE)
assert int(child.communicate()[0]) == child.pid

saved = time.time()
if sys.argv[1:] and time.time() - saved > 1800:
    world.Barrier()

thread = threading.Thread(target=time.sleep, args=(0.01,))
thread.start()
thread.join()
world.allreduce(1)
