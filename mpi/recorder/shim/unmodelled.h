/* Calls that communicate or wait in ways that the model lacks. Only their names and times are logged. */

#define NAMED(name) \
    DEFINE(name, WORDS) { \
        if (!ENTER(OP_UNMODELLED, name, 0)) return (int)FORWARD("PMPI_" #name); \
        return CALL((int)FORWARD("PMPI_" #name), ); \
    }

NAMED(Abort) NAMED(Buffer_detach) NAMED(Request_get_status) NAMED(Grequest_start)

NAMED(Win_create) NAMED(Win_allocate) NAMED(Win_allocate_shared) NAMED(Win_create_dynamic) NAMED(Win_free)
NAMED(Win_fence) NAMED(Win_post) NAMED(Win_start) NAMED(Win_complete) NAMED(Win_wait) NAMED(Win_test)
NAMED(Win_lock) NAMED(Win_lock_all) NAMED(Win_unlock) NAMED(Win_unlock_all) NAMED(Win_flush) NAMED(Win_flush_all)
NAMED(Win_flush_local) NAMED(Win_flush_local_all) NAMED(Put) NAMED(Get) NAMED(Accumulate) NAMED(Get_accumulate)
NAMED(Fetch_and_op) NAMED(Compare_and_swap) NAMED(Rput) NAMED(Rget) NAMED(Raccumulate) NAMED(Rget_accumulate)

NAMED(File_open) NAMED(File_close) NAMED(File_sync) NAMED(File_set_view) NAMED(File_set_size)
NAMED(File_preallocate) NAMED(File_set_atomicity) NAMED(File_seek_shared) NAMED(File_read_all) NAMED(File_write_all)
NAMED(File_read_at_all) NAMED(File_write_at_all) NAMED(File_read_ordered) NAMED(File_write_ordered)
NAMED(File_read_all_begin) NAMED(File_write_all_begin) NAMED(File_read_at_all_begin) NAMED(File_write_at_all_begin)
NAMED(File_iread) NAMED(File_iwrite) NAMED(File_iread_at) NAMED(File_iwrite_at) NAMED(File_iread_all)
NAMED(File_iwrite_all) NAMED(File_iread_at_all) NAMED(File_iwrite_at_all)

NAMED(Comm_spawn) NAMED(Comm_spawn_multiple) NAMED(Comm_accept) NAMED(Comm_connect) NAMED(Comm_join)
NAMED(Comm_disconnect)

NAMED(Neighbor_allgather) NAMED(Neighbor_allgatherv) NAMED(Neighbor_alltoall) NAMED(Neighbor_alltoallv)
NAMED(Neighbor_alltoallw) NAMED(Ineighbor_allgather) NAMED(Ineighbor_allgatherv) NAMED(Ineighbor_alltoall)
NAMED(Ineighbor_alltoallv) NAMED(Ineighbor_alltoallw)

#if MPI_VERSION >= 4
NAMED(Isendrecv) NAMED(Isendrecv_replace) NAMED(Psend_init) NAMED(Precv_init) NAMED(Comm_idup_with_info)
NAMED(Comm_create_from_group) NAMED(Intercomm_create_from_groups)

NAMED(Barrier_init) NAMED(Bcast_init) NAMED(Reduce_init) NAMED(Allreduce_init) NAMED(Scan_init) NAMED(Exscan_init)
NAMED(Reduce_scatter_init) NAMED(Reduce_scatter_block_init) NAMED(Gather_init) NAMED(Gatherv_init)
NAMED(Scatter_init) NAMED(Scatterv_init) NAMED(Allgather_init) NAMED(Allgatherv_init) NAMED(Alltoall_init)
NAMED(Alltoallv_init) NAMED(Alltoallw_init)

NAMED(Send_c) NAMED(Ssend_c) NAMED(Bsend_c) NAMED(Rsend_c) NAMED(Isend_c) NAMED(Issend_c) NAMED(Ibsend_c)
NAMED(Irsend_c) NAMED(Send_init_c) NAMED(Ssend_init_c) NAMED(Bsend_init_c) NAMED(Rsend_init_c) NAMED(Recv_c)
NAMED(Irecv_c) NAMED(Recv_init_c) NAMED(Sendrecv_c) NAMED(Sendrecv_replace_c) NAMED(Mrecv_c) NAMED(Imrecv_c)
NAMED(Bcast_c) NAMED(Ibcast_c) NAMED(Reduce_c) NAMED(Ireduce_c) NAMED(Allreduce_c) NAMED(Iallreduce_c) NAMED(Scan_c)
NAMED(Iscan_c) NAMED(Exscan_c) NAMED(Iexscan_c) NAMED(Reduce_scatter_c) NAMED(Ireduce_scatter_c)
NAMED(Reduce_scatter_block_c) NAMED(Ireduce_scatter_block_c) NAMED(Gather_c) NAMED(Igather_c) NAMED(Gatherv_c)
NAMED(Igatherv_c) NAMED(Scatter_c) NAMED(Iscatter_c) NAMED(Scatterv_c) NAMED(Iscatterv_c) NAMED(Allgather_c)
NAMED(Iallgather_c) NAMED(Allgatherv_c) NAMED(Iallgatherv_c) NAMED(Alltoall_c) NAMED(Ialltoall_c) NAMED(Alltoallv_c)
NAMED(Ialltoallv_c) NAMED(Alltoallw_c) NAMED(Ialltoallw_c)
#endif
