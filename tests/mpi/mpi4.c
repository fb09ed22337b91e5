/* What MPI 4 added, and the graph whose edges any rank may give. */
#include "check.h"

static void a_datatype_made_with_large_counts_is_decoded_with_them(void) {
    MPI_Count huge = 3LL << 31, bytes, lower, extent, envelope[4], counts[6];
    MPI_Datatype type, old;
    int combiner, integers[8], ignored, class;
    MPI_Type_vector_c(huge, 1, 2, MPI_SHORT, &type);
    MPI_Type_size_c(type, &bytes), MPI_Type_get_extent_c(type, &lower, &extent);
    CHECK(bytes == 2 * huge && lower == 0 && extent == 4 * huge - 2);
    MPI_Type_get_envelope_c(type, envelope, envelope + 1, envelope + 2, envelope + 3, &combiner);
    CHECK(combiner == MPI_COMBINER_VECTOR && !envelope[0] && !envelope[1] && envelope[2] == 3 && envelope[3] == 1);
    MPI_Type_get_contents_c(type, 0, 0, 3, 1, NULL, NULL, counts, &old);
    CHECK(counts[0] == huge && counts[1] == 1 && counts[2] == 2 && old == MPI_SHORT);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Type_get_envelope(type, &ignored, &ignored, &ignored, &combiner), &class);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    CHECK(class == MPI_ERR_TYPE);
    MPI_Type_free(&type);

    MPI_Type_create_subarray_c(2, (MPI_Count[]){huge, 4}, (MPI_Count[]){2, 3}, (MPI_Count[]){huge - 2, 1}, MPI_ORDER_C,
                               MPI_CHAR, &type);
    MPI_Type_get_true_extent_c(type, &lower, &extent);
    MPI_Type_get_contents_c(type, 8, 0, 6, 1, integers, NULL, counts, &old);
    CHECK(lower == 4 * (huge - 2) + 1 && extent == 7);
    CHECK(integers[0] == 2 && integers[1] == MPI_ORDER_C && counts[0] == huge && counts[5] == 1);
    MPI_Type_free(&type);

    MPI_Type_create_darray_c(2, 1, 1, &huge, (int[]){MPI_DISTRIBUTE_BLOCK}, (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2},
                             MPI_ORDER_C, MPI_CHAR, &type);
    MPI_Type_get_true_extent_c(type, &lower, &extent);
    MPI_Type_get_contents_c(type, 8, 0, 6, 1, integers, NULL, counts, &old);
    CHECK(lower == huge / 2 && extent == huge / 2 && counts[0] == huge && integers[3] == MPI_DISTRIBUTE_BLOCK);
    MPI_Type_free(&type);
}

static void add(void *first, void *second, MPI_Count *count, MPI_Datatype *type) {
    for (MPI_Count i = 0; i < *count; i++) ((int *)second)[2 * i] += ((int *)first)[2 * i];
}

static void large_count_forms_move_and_reduce_data(void) {
    MPI_Datatype first, spaced;
    MPI_Op op;
    int own[4] = {rank, -1, 1, -1}, sums[4] = {0};
    MPI_Type_create_struct_c(1, (MPI_Count[]){1}, (MPI_Count[]){0}, (MPI_Datatype[]){MPI_INT}, &first);
    MPI_Type_create_resized_c(first, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create_c(add, 1, &op);
    MPI_Allreduce_c(own, sums, 2, spaced, op, WORLD);
    CHECK(sums[0] == size * (size - 1) / 2 && sums[1] == 0 && sums[2] == size);
    MPI_Op_free(&op), MPI_Type_free(&first), MPI_Type_free(&spaced);
}

/* The last rank gives a ring, and each rank an edge to rank 0. An edge's weight tells its source. */
static void any_rank_gives_a_graphs_edges(void) {
    int *sources = numbers(size + 1, -1), degrees[64], ends[64], weights[64], from[64], to[2], own, in, out, weighted;
    MPI_Comm graph;
    sources[0] = rank;
    for (int i = 0; i <= size; i++) degrees[i] = 1, ends[i] = i % size, weights[i] = 10 + sources[i];
    MPI_Dist_graph_create(WORLD, rank == size - 1 ? size + 1 : 1, sources, degrees, ends, weights, MPI_INFO_NULL, 1, &graph);
    MPI_Comm_rank(graph, &own);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    CHECK(in == (own == 0 ? size + 1 : 1) && out == 2 && weighted);
    MPI_Dist_graph_neighbors(graph, in, from, weights, out, to, degrees);
    CHECK(to[0] + to[1] == (own + 1) % size && degrees[0] == 10 + own && degrees[1] == 10 + own);
    MPI_Neighbor_allgather(&own, 1, MPI_INT, ends, 1, MPI_INT, graph);
    for (int i = 0; i < in; i++) CHECK(ends[i] == from[i] && weights[i] == 10 + from[i]);
    MPI_Comm_free(&graph), free(sources);
}

static void only_shared_memory_guides_a_split(void) {
    MPI_Comm part;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &part);
    CHECK(part == MPI_COMM_NULL);
    MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &part);
    MPI_Comm_free(&part), MPI_Info_free(&info);
}

static void an_automatic_buffer_takes_any_message(void) {
    int *sent = numbers(LONG, rank), *got = numbers(LONG, 0), bytes;
    void *buffer;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(sent, LONG, MPI_INT, next, 0, WORLD);
    MPI_Recv(got, LONG, MPI_INT, previous, 0, WORLD, IGNORE);
    MPI_Buffer_flush(), MPI_Buffer_detach(&buffer, &bytes);
    CHECK(got[1] == previous + 1 && buffer == MPI_BUFFER_AUTOMATIC);
    free(sent), free(got);
}

static void the_tool_interface_has_no_variables(void) {
    int provided, count = -1;
    MPI_T_pvar_session session;
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    CHECK(!MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) && !MPI_T_cvar_get_num(&count) && count == 0);
    CHECK(MPI_T_cvar_get_index("eager", &count) == MPI_T_ERR_INVALID_NAME);
    CHECK(!MPI_T_pvar_session_create(&session) && !MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    CHECK(!MPI_T_pvar_session_free(&session) && session == MPI_T_PVAR_SESSION_NULL);
    CHECK(!MPI_T_finalize() && MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
}

static void a_removed_error_class_leaves_no_trace(void) {
    int class, code, *last, found;
    MPI_Add_error_class(&class), MPI_Add_error_code(class, &code), MPI_Add_error_string(code, "mine");
    MPI_Remove_error_string(code), MPI_Remove_error_code(code), MPI_Remove_error_class(class);
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK(*last == MPI_ERR_LASTCODE);
}

TESTS(a_datatype_made_with_large_counts_is_decoded_with_them, large_count_forms_move_and_reduce_data,
      any_rank_gives_a_graphs_edges, only_shared_memory_guides_a_split, the_tool_interface_has_no_variables,
      an_automatic_buffer_takes_any_message, a_removed_error_class_leaves_no_trace)
