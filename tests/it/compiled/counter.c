/* counter CASE: programs that read the processor's time-stamp counter, which runs at about 3 GHz. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#define WORLD MPI_COMM_WORLD
#define CASE(name) if (!strcmp(argv[1], #name))

static const unsigned long long MINUTE = 60 * 3000000000ull;

int main(int argc, char **argv) {
  int rank, flag = 0;
  unsigned core;
  unsigned long long start = __rdtsc();
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  CASE(saves_by_rdtsc) if (__rdtsc() - start > MINUTE) MPI_Barrier(WORLD);
  CASE(saves_by_rdtscp) if (__rdtscp(&core) - start > MINUTE) MPI_Barrier(WORLD);
  CASE(polls_for_a_minute) while (__rdtsc() - start < MINUTE) MPI_Iprobe(0, 0, WORLD, &flag, MPI_STATUS_IGNORE);
  CASE(keeps_registers) {
    double real = 1.5;
    long whole = 7;
    char carry;
    __asm__ volatile("stc; rdtsc; setc %2" : "+x"(real), "+c"(whole), "=r"(carry) : : "rax", "rdx", "cc");
    assert(real == 1.5 && whole == 7 && carry);
    sleep(120);
    assert(__rdtsc() - start > MINUTE);
  }
  /* The loader reads the counter in each new program, and the C library does for a temporary name. */
  CASE(starts_programs) if (rank == 0) {
    assert(!system("true") && !pclose(popen("true", "r")) && mkstemp((char[]){"nameXXXXXX"}) > 0);
    if (!fork()) execlp("test", "test", "1", "=", "1", "-a", "2", "=", "2", NULL), _exit(1);
    assert(wait(&flag) > 0 && flag == 0 && __rdtsc() - start < 100000 * MINUTE);
  }
  /* That the program has the instruction is enough for a verdict to name it. */
  CASE(draws) __asm__ volatile("rdrand %%eax" : : : "rax", "cc");
  MPI_Allreduce(MPI_IN_PLACE, &start, 1, MPI_UNSIGNED_LONG_LONG, MPI_MAX, WORLD);
  MPI_Finalize();
}
