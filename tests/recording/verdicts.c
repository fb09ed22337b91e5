/* Small jobs whose recordings are checked. The first argument names one. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define ANY MPI_ANY_SOURCE
#define CASE(name) if (!strcmp(words[1], #name))

static int rank, ranks, out[8], in[8];

static void send_to(int peer, int tag) { MPI_Send(out, 1, MPI_INT, peer, tag, WORLD); }

static int receive_from(int peer, int tag) {
  MPI_Status status;
  MPI_Recv(in, 1, MPI_INT, peer, tag, WORLD, &status);
  return status.MPI_SOURCE;
}

static void wait_for(MPI_Request *request) { MPI_Wait(request, MPI_STATUS_IGNORE); }

/* Needs buffering. */
static void exchange(void) {
  if (rank < 2) send_to(1 - rank, 7), receive_from(1 - rank, 7);
}

/* The two halves of a message that needs buffering if what lies between them synchronises. */
static void send_before(void) { if (rank == 1) send_to(0, 8); }
static void receive_after(void) { if (rank == 0) receive_from(1, 8); }

static void answer_whoever_asks(void) {
  if (rank) send_to(0, 0), receive_from(0, 1);
  else for (int i = 1; i < ranks; i++) send_to(receive_from(ANY, 0), 1);
}

static MPI_Comm line(int periodic) {
  MPI_Comm comm;
  MPI_Cart_create(WORLD, 1, &ranks, &periodic, 0, &comm);
  return comm;
}

static int exchange_at_the_end(MPI_Comm comm, int key, void *value, void *state) {
  return exchange(), MPI_SUCCESS;
}

static void set_callback(MPI_Comm comm) {
  int key;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, exchange_at_the_end, &key, NULL);
  MPI_Comm_set_attr(comm, key, NULL), MPI_Comm_free_keyval(&key);
}

/* Rank 0 waits for its two sends through copies of their handles, and between those sends a third message. */
static void copy_handles(int first) {
  MPI_Request requests[2], started;
  if (rank == 0) {
    for (int i = 0; i < 2; i++) MPI_Isend(out, 1, MPI_INT, 1 + i, 0, WORLD, &started), requests[i] = started;
    wait_for(&requests[first]), send_to(2, 1), wait_for(&requests[1 - first]);
  }
  if (rank == 2) receive_from(0, 1);
  if (rank) receive_from(0, 0);
}

int main(int count, char **words) {
  static char space[2 * (MPI_BSEND_OVERHEAD + sizeof(int))];
  MPI_Request requests[2];
  MPI_Comm comm, other;
  int flag = 0, size;
  void *address;
  MPI_Init(&count, &words);
  MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &ranks);

  CASE(master) answer_whoever_asks();
  CASE(master_then_exchange) answer_whoever_asks(), exchange();
  CASE(wildcard_race) {
    if (rank == 2) receive_from(1, 1), usleep(300000);
    if (rank) send_to(0, 0);
    if (rank == 1) send_to(2, 1);
    if (rank == 0) receive_from(ANY, 0), receive_from(2, 0);
  }
  CASE(tests_once) {
    MPI_Isend(out, 1, MPI_INT, 1 - rank, 0, WORLD, requests), usleep(50000);
    MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
    receive_from(1 - rank, 0), wait_for(requests);
  }
  CASE(polls_beside_exchange) {
    exchange();
    if (rank == 0) send_to(2, 0);
    if (rank == 2) MPI_Irecv(in, 1, MPI_INT, 0, 0, WORLD, requests);
    while (rank == 2 && !flag) MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
  }
  CASE(waits_for_any_send) {
    for (int i = 0; i < 2; i++) MPI_Isend(out, 1, MPI_INT, 1 - rank, i, WORLD, requests + i);
    MPI_Waitany(2, requests, &flag, MPI_STATUS_IGNORE);
    receive_from(1 - rank, 0), receive_from(1 - rank, 1), wait_for(requests + 1 - flag);
  }
  CASE(gets_status) {
    MPI_Irecv(in, 1, MPI_INT, 1 - rank, 0, WORLD, requests), send_to(1 - rank, 0);
    while (!flag) MPI_Request_get_status(requests[0], &flag, MPI_STATUS_IGNORE);
    MPI_Isend(out, 1, MPI_INT, 1 - rank, 0, WORLD, requests + 1);
    wait_for(requests), receive_from(1 - rank, 0), wait_for(requests + 1);
  }
  CASE(copies_handles) copy_handles(0);
  CASE(copies_handles_needing_buffering) copy_handles(1);

  CASE(neighbours) {
    int counts[] = {1, 2}, swapped[] = {2, 1}, places[] = {0, 4}, next = (rank + 1) % ranks, last = (rank + ranks - 1) % ranks;
    for (int periodic = 0; periodic < 2; periodic++) {
      comm = line(periodic);
      MPI_Neighbor_alltoallv(out, counts, places, MPI_INT, in, swapped, places, MPI_INT, comm);
      MPI_Ineighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, comm, requests), wait_for(requests);
      MPI_Comm_free(&comm);
    }
    MPI_Dist_graph_create_adjacent(WORLD, 1, &last, counts, 1, &next, counts, MPI_INFO_NULL, 0, &comm);
    MPI_Neighbor_alltoall(out, 2, MPI_INT, in, 2, MPI_INT, comm), MPI_Comm_free(&comm);
  }
  CASE(sends_across_neighbours) {
    comm = line(1);
    send_before(), MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm), receive_after();
  }
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
  CASE(persistent) {
    comm = line(1);
    MPI_Allreduce_init(out, in, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, requests);
    MPI_Neighbor_allgather_init(out, 1, MPI_INT, in + 2, 1, MPI_INT, comm, MPI_INFO_NULL, requests + 1);
    for (int round = 0; round < 2; round++) {
      MPI_Start(requests + rank % 2), MPI_Start(requests + 1 - rank % 2);
      wait_for(requests), wait_for(requests + 1);
    }
    MPI_Request_free(requests), MPI_Request_free(requests + 1);
  }
  CASE(sends_across_persistent) {
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, requests);
    send_before(), MPI_Start(requests), wait_for(requests), receive_after();
    MPI_Request_free(requests);
  }
#endif
#if MPI_VERSION >= 4
  CASE(large_counts) {
    MPI_Count counts[] = {1, 1};
    MPI_Aint places[] = {0, 1};
    MPI_Alltoallv_c(out, counts, places, MPI_INT, in, counts, places, MPI_INT, WORLD);
    MPI_Send_c(out, 1, MPI_INT, 1 - rank, 0, WORLD), receive_from(1 - rank, 0);
  }
#endif

  CASE(detaches_after_receiving) {
    for (int round = 0; round < 2; round++) {
      MPI_Buffer_attach(space, sizeof space), MPI_Bsend(out, 1, MPI_INT, 1 - rank, 0, WORLD);
      receive_from(1 - rank, 0), MPI_Buffer_detach(&address, &size);
    }
  }
  CASE(detaches_before_receiving) {
    MPI_Buffer_attach(space, sizeof space), MPI_Bsend(out, 1, MPI_INT, 1 - rank, 0, WORLD);
    MPI_Buffer_detach(&address, &size), receive_from(1 - rank, 0);
  }
  CASE(sends_across_free) MPI_Comm_dup(WORLD, &comm), send_before(), MPI_Comm_free(&comm), receive_after();
  CASE(frees_receives) {
    MPI_Irecv(in + 4, 1, MPI_INT, 1 - rank, 0, WORLD, requests), MPI_Request_free(requests);
    MPI_Irecv(in + 5, 1, MPI_INT, ANY, 9, WORLD, requests), MPI_Cancel(requests), MPI_Request_free(requests);
    send_to(1 - rank, 0);
    MPI_Sendrecv(out, 2, MPI_INT, 1 - rank, 0, in, 2, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
  }
  CASE(makes_communicators) {
    MPI_Group group;
    MPI_Comm_split(WORLD, rank == 0, 0, &comm), MPI_Comm_group(comm, &group);
    MPI_Intercomm_create(comm, 0, WORLD, rank == 0, 3, &other), MPI_Comm_free(&comm);
    MPI_Intercomm_merge(other, rank == 0, &comm), MPI_Barrier(comm), MPI_Comm_free(&comm), MPI_Comm_free(&other);
    MPI_Comm_create_group(WORLD, group, 0, &comm), MPI_Comm_free(&comm), MPI_Group_free(&group);
  }
  CASE(ready_after_dup) {
    if (rank == 0) MPI_Irecv(in, 1, MPI_INT, 1, 0, WORLD, requests);
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0) wait_for(requests);
    else MPI_Rsend(out, 1, MPI_INT, 0, 0, WORLD);
  }
  CASE(exchanges_in_finalize) set_callback(MPI_COMM_SELF);
  CASE(exchanges_in_free) MPI_Comm_dup(WORLD, &comm), set_callback(comm), MPI_Comm_free(&comm);

  if (!strncmp(words[1], "window", 6)) {
    MPI_Win window;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &address, &window), MPI_Win_free(&window);
    CASE(window_then_exchange) exchange();
  }

  MPI_Barrier(WORLD);
  CASE(aborts) if (rank == 1) MPI_Abort(WORLD, 5);
  CASE(crashes) if (rank == 1) raise(SIGSEGV);
  MPI_Finalize();
  CASE(exits) return 3 * rank;
  CASE(crashes_late) abort();
  CASE(is_killed_late) raise(SIGKILL);
  return 0;
}
