/* MPI's C interface as Rendez provides it. The types and values are those of MPICH's ABI. */
#ifndef MPI_INCLUDED
#define MPI_INCLUDED
#define RENDEZ_MPI 1

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int MPI_Comm, MPI_Group, MPI_Datatype, MPI_Op, MPI_Info, MPI_Errhandler, MPI_Request, MPI_Message, MPI_Win;
typedef int MPI_Fint, MPI_Range_triple[3];
typedef long MPI_Aint, MPI_Count, MPI_Offset;
typedef struct ADIOI_FileD *MPI_File;

typedef struct MPI_Status {
    int count_lo, count_hi_and_cancelled;
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;

typedef void MPI_User_function(void *first, void *second, int *count, MPI_Datatype *datatype);
typedef void MPI_Comm_errhandler_function(MPI_Comm *comm, int *code, ...);
typedef int MPI_Copy_function(int holder, int keyval, void *state, void *value, void *copy, int *kept);
typedef int MPI_Delete_function(int holder, int keyval, void *value, void *state);
typedef int MPI_Grequest_query_function(void *state, MPI_Status *status);
typedef int MPI_Grequest_free_function(void *state);
typedef int MPI_Grequest_cancel_function(void *state, int complete);
typedef MPI_Comm_errhandler_function MPI_Comm_errhandler_fn, MPI_Handler_function;
typedef MPI_Copy_function MPI_Comm_copy_attr_function, MPI_Type_copy_attr_function;
typedef MPI_Delete_function MPI_Comm_delete_attr_function, MPI_Type_delete_attr_function;

extern int *const MPI_UNWEIGHTED, *const MPI_WEIGHTS_EMPTY;
extern MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
MPI_Copy_function MPIR_Dup_fn;

#define MPI_BOTTOM ((void *)0)
#define MPI_IN_PLACE ((void *)-1)
#define MPI_STATUS_IGNORE ((MPI_Status *)1)
#define MPI_STATUSES_IGNORE ((MPI_Status *)1)
#define MPI_ERRCODES_IGNORE ((int *)0)
#define MPI_ARGV_NULL ((char **)0)
#define MPI_ARGVS_NULL ((char ***)0)
#define MPI_FILE_NULL ((MPI_File)0)
#define MPI_LONG_LONG MPI_LONG_LONG_INT
#define MPI_C_FLOAT_COMPLEX MPI_C_COMPLEX

#define MPI_DUP_FN MPIR_Dup_fn
#define MPI_NULL_COPY_FN ((MPI_Copy_function *)0)
#define MPI_NULL_DELETE_FN ((MPI_Delete_function *)0)
#define MPI_COMM_DUP_FN MPI_DUP_FN
#define MPI_COMM_NULL_COPY_FN MPI_NULL_COPY_FN
#define MPI_COMM_NULL_DELETE_FN MPI_NULL_DELETE_FN
#define MPI_TYPE_DUP_FN MPI_DUP_FN
#define MPI_TYPE_NULL_COPY_FN MPI_NULL_COPY_FN
#define MPI_TYPE_NULL_DELETE_FN MPI_NULL_DELETE_FN

/* A handle is the same number in C and in Fortran. */
#define MPI_Comm_c2f(handle) ((MPI_Fint)(handle))
#define MPI_Comm_f2c(handle) ((int)(handle))
#define MPI_Group_c2f(handle) ((MPI_Fint)(handle))
#define MPI_Group_f2c(handle) ((int)(handle))
#define MPI_Type_c2f(handle) ((MPI_Fint)(handle))
#define MPI_Type_f2c(handle) ((int)(handle))
#define MPI_Op_c2f(handle) ((MPI_Fint)(handle))
#define MPI_Op_f2c(handle) ((int)(handle))
#define MPI_Info_c2f(handle) ((MPI_Fint)(handle))
#define MPI_Info_f2c(handle) ((int)(handle))
#define MPI_Errhandler_c2f(handle) ((MPI_Fint)(handle))
#define MPI_Errhandler_f2c(handle) ((int)(handle))
#define MPI_Request_c2f(handle) ((MPI_Fint)(handle))
#define MPI_Request_f2c(handle) ((int)(handle))
#define MPI_Message_c2f(handle) ((MPI_Fint)(handle))
#define MPI_Message_f2c(handle) ((int)(handle))
#define MPI_Win_c2f(handle) ((MPI_Fint)(handle))
#define MPI_Win_f2c(handle) ((int)(handle))

#define RENDEZ_CALL(type, name, arguments) type name arguments, P##name arguments;
#if defined __cplusplus || __STDC_VERSION__ >= 202311L
#define RENDEZ_ANY ...
#else
#define RENDEZ_ANY
#endif

/* Generated from the library's code. */
#define MPI_VERSION 3
#define MPI_SUBVERSION 1
#define MPI_ERR_LASTCODE 1073741823
#define MPI_PROC_NULL (-1)
#define MPI_ANY_SOURCE (-2)
#define MPI_ROOT (-3)
#define MPI_ANY_TAG (-1)
#define MPI_UNDEFINED (-32766)
#define MPI_BSEND_OVERHEAD 96
#define MPI_IDENT 0
#define MPI_CONGRUENT 1
#define MPI_SIMILAR 2
#define MPI_UNEQUAL 3
#define MPI_THREAD_SINGLE 0
#define MPI_THREAD_FUNNELED 1
#define MPI_THREAD_SERIALIZED 2
#define MPI_THREAD_MULTIPLE 3
#define MPI_GRAPH 1
#define MPI_CART 2
#define MPI_DIST_GRAPH 3
#define MPI_COMM_TYPE_SHARED 1
#define MPI_MAX_PROCESSOR_NAME 128
#define MPI_MAX_OBJECT_NAME 128
#define MPI_MAX_ERROR_STRING 512
#define MPI_MAX_INFO_KEY 255
#define MPI_MAX_INFO_VAL 1024
#define MPI_MAX_LIBRARY_VERSION_STRING 8192
#define MPI_MAX_PORT_NAME 256
#define MPI_MAX_DATAREP_STRING 128
#define MPI_KEYVAL_INVALID 603979776
#define MPI_TAG_UB 1681915905
#define MPI_HOST 1681915907
#define MPI_IO 1681915909
#define MPI_WTIME_IS_GLOBAL 1681915911
#define MPI_UNIVERSE_SIZE 1681915913
#define MPI_LASTUSEDCODE 1681915915
#define MPI_APPNUM 1681915917
#define MPI_TYPECLASS_REAL 1
#define MPI_TYPECLASS_INTEGER 2
#define MPI_TYPECLASS_COMPLEX 3
#define MPI_ORDER_C 56
#define MPI_ORDER_FORTRAN 57
#define MPI_DISTRIBUTE_BLOCK 121
#define MPI_DISTRIBUTE_CYCLIC 122
#define MPI_DISTRIBUTE_NONE 123
#define MPI_DISTRIBUTE_DFLT_DARG (-49767)
#define MPI_COMBINER_NAMED 1
#define MPI_COMBINER_DUP 2
#define MPI_COMBINER_CONTIGUOUS 3
#define MPI_COMBINER_VECTOR 4
#define MPI_COMBINER_HVECTOR_INTEGER 5
#define MPI_COMBINER_HVECTOR 6
#define MPI_COMBINER_INDEXED 7
#define MPI_COMBINER_HINDEXED_INTEGER 8
#define MPI_COMBINER_HINDEXED 9
#define MPI_COMBINER_INDEXED_BLOCK 10
#define MPI_COMBINER_STRUCT_INTEGER 11
#define MPI_COMBINER_STRUCT 12
#define MPI_COMBINER_SUBARRAY 13
#define MPI_COMBINER_DARRAY 14
#define MPI_COMBINER_F90_REAL 15
#define MPI_COMBINER_F90_COMPLEX 16
#define MPI_COMBINER_F90_INTEGER 17
#define MPI_COMBINER_RESIZED 18
#define MPI_COMBINER_HINDEXED_BLOCK 19
#define MPI_WIN_BASE 1711276033
#define MPI_WIN_SIZE 1711276035
#define MPI_WIN_DISP_UNIT 1711276037
#define MPI_WIN_CREATE_FLAVOR 1711276039
#define MPI_WIN_MODEL 1711276041
#define MPI_WIN_NULL 536870912
#define MPI_WIN_FLAVOR_CREATE 1
#define MPI_WIN_FLAVOR_ALLOCATE 2
#define MPI_WIN_FLAVOR_DYNAMIC 3
#define MPI_WIN_FLAVOR_SHARED 4
#define MPI_WIN_SEPARATE 1
#define MPI_WIN_UNIFIED 2
#define MPI_LOCK_EXCLUSIVE 234
#define MPI_LOCK_SHARED 235
#define MPI_MODE_NOCHECK 1024
#define MPI_MODE_NOSTORE 2048
#define MPI_MODE_NOPUT 4096
#define MPI_MODE_NOPRECEDE 8192
#define MPI_MODE_NOSUCCEED 16384
#define MPI_MODE_CREATE 1
#define MPI_MODE_RDONLY 2
#define MPI_MODE_WRONLY 4
#define MPI_MODE_RDWR 8
#define MPI_MODE_DELETE_ON_CLOSE 16
#define MPI_MODE_UNIQUE_OPEN 32
#define MPI_MODE_EXCL 64
#define MPI_MODE_APPEND 128
#define MPI_MODE_SEQUENTIAL 256
#define MPI_SEEK_SET 600
#define MPI_SEEK_CUR 602
#define MPI_SEEK_END 604
#define MPI_DISPLACEMENT_CURRENT (-54278278)
#define MPI_COMM_NULL ((MPI_Comm)0x04000000)
#define MPI_COMM_WORLD ((MPI_Comm)0x44000000)
#define MPI_COMM_SELF ((MPI_Comm)0x44000001)
#define MPI_GROUP_NULL ((MPI_Group)0x08000000)
#define MPI_GROUP_EMPTY ((MPI_Group)0x48000000)
#define MPI_DATATYPE_NULL ((MPI_Datatype)0x0c000000)
#define MPI_OP_NULL ((MPI_Op)0x18000000)
#define MPI_INFO_NULL ((MPI_Info)0x1c000000)
#define MPI_INFO_ENV ((MPI_Info)0x5c000001)
#define MPI_REQUEST_NULL ((MPI_Request)0x2c000000)
#define MPI_MESSAGE_NULL ((MPI_Message)0x2c000000)
#define MPI_MESSAGE_NO_PROC ((MPI_Message)0x6c000000)
#define MPI_ERRHANDLER_NULL ((MPI_Errhandler)0x14000000)
#define MPI_ERRORS_ARE_FATAL ((MPI_Errhandler)0x54000000)
#define MPI_ERRORS_RETURN ((MPI_Errhandler)0x54000001)
#define MPI_ERRORS_ABORT ((MPI_Errhandler)0x54000003)
#define MPI_SUCCESS 0
#define MPI_ERR_BUFFER 1
#define MPI_ERR_COUNT 2
#define MPI_ERR_TYPE 3
#define MPI_ERR_TAG 4
#define MPI_ERR_COMM 5
#define MPI_ERR_RANK 6
#define MPI_ERR_ROOT 7
#define MPI_ERR_GROUP 8
#define MPI_ERR_OP 9
#define MPI_ERR_TOPOLOGY 10
#define MPI_ERR_DIMS 11
#define MPI_ERR_ARG 12
#define MPI_ERR_UNKNOWN 13
#define MPI_ERR_TRUNCATE 14
#define MPI_ERR_OTHER 15
#define MPI_ERR_INTERN 16
#define MPI_ERR_IN_STATUS 17
#define MPI_ERR_PENDING 18
#define MPI_ERR_REQUEST 19
#define MPI_ERR_ACCESS 20
#define MPI_ERR_AMODE 21
#define MPI_ERR_BAD_FILE 22
#define MPI_ERR_CONVERSION 23
#define MPI_ERR_DUP_DATAREP 24
#define MPI_ERR_FILE_EXISTS 25
#define MPI_ERR_FILE_IN_USE 26
#define MPI_ERR_FILE 27
#define MPI_ERR_INFO 28
#define MPI_ERR_INFO_KEY 29
#define MPI_ERR_INFO_VALUE 30
#define MPI_ERR_INFO_NOKEY 31
#define MPI_ERR_IO 32
#define MPI_ERR_NAME 33
#define MPI_ERR_NO_MEM 34
#define MPI_ERR_NOT_SAME 35
#define MPI_ERR_NO_SPACE 36
#define MPI_ERR_NO_SUCH_FILE 37
#define MPI_ERR_PORT 38
#define MPI_ERR_QUOTA 39
#define MPI_ERR_READ_ONLY 40
#define MPI_ERR_SERVICE 41
#define MPI_ERR_SPAWN 42
#define MPI_ERR_UNSUPPORTED_DATAREP 43
#define MPI_ERR_UNSUPPORTED_OPERATION 44
#define MPI_ERR_WIN 45
#define MPI_ERR_BASE 46
#define MPI_ERR_LOCKTYPE 47
#define MPI_ERR_KEYVAL 48
#define MPI_ERR_RMA_CONFLICT 49
#define MPI_ERR_RMA_SYNC 50
#define MPI_ERR_SIZE 51
#define MPI_ERR_DISP 52
#define MPI_ERR_ASSERT 53
#define MPI_ERR_RMA_RANGE 55
#define MPI_ERR_RMA_ATTACH 56
#define MPI_ERR_RMA_SHARED 57
#define MPI_ERR_RMA_FLAVOR 58
#define MPI_CHAR ((MPI_Datatype)0x4c000101)
#define MPI_SIGNED_CHAR ((MPI_Datatype)0x4c000118)
#define MPI_SHORT ((MPI_Datatype)0x4c000203)
#define MPI_INT ((MPI_Datatype)0x4c000405)
#define MPI_LONG ((MPI_Datatype)0x4c000807)
#define MPI_LONG_LONG_INT ((MPI_Datatype)0x4c000809)
#define MPI_INT8_T ((MPI_Datatype)0x4c000137)
#define MPI_INT16_T ((MPI_Datatype)0x4c000238)
#define MPI_INT32_T ((MPI_Datatype)0x4c000439)
#define MPI_INT64_T ((MPI_Datatype)0x4c00083a)
#define MPI_AINT ((MPI_Datatype)0x4c000843)
#define MPI_OFFSET ((MPI_Datatype)0x4c000844)
#define MPI_COUNT ((MPI_Datatype)0x4c000845)
#define MPI_INTEGER ((MPI_Datatype)0x4c00041b)
#define MPI_INTEGER1 ((MPI_Datatype)0x4c00012d)
#define MPI_INTEGER2 ((MPI_Datatype)0x4c00022f)
#define MPI_INTEGER4 ((MPI_Datatype)0x4c000430)
#define MPI_INTEGER8 ((MPI_Datatype)0x4c000831)
#define MPI_UNSIGNED_CHAR ((MPI_Datatype)0x4c000102)
#define MPI_UNSIGNED_SHORT ((MPI_Datatype)0x4c000204)
#define MPI_UNSIGNED ((MPI_Datatype)0x4c000406)
#define MPI_UNSIGNED_LONG ((MPI_Datatype)0x4c000808)
#define MPI_UNSIGNED_LONG_LONG ((MPI_Datatype)0x4c000819)
#define MPI_UINT8_T ((MPI_Datatype)0x4c00013b)
#define MPI_UINT16_T ((MPI_Datatype)0x4c00023c)
#define MPI_UINT32_T ((MPI_Datatype)0x4c00043d)
#define MPI_UINT64_T ((MPI_Datatype)0x4c00083e)
#define MPI_FLOAT ((MPI_Datatype)0x4c00040a)
#define MPI_DOUBLE ((MPI_Datatype)0x4c00080b)
#define MPI_REAL ((MPI_Datatype)0x4c00041c)
#define MPI_DOUBLE_PRECISION ((MPI_Datatype)0x4c00081f)
#define MPI_REAL4 ((MPI_Datatype)0x4c000427)
#define MPI_REAL8 ((MPI_Datatype)0x4c000829)
#define MPI_REAL16 ((MPI_Datatype)0x4c00102b)
#define MPI_LONG_DOUBLE ((MPI_Datatype)0x4c00100c)
#define MPI_C_COMPLEX ((MPI_Datatype)0x4c000840)
#define MPI_C_DOUBLE_COMPLEX ((MPI_Datatype)0x4c001041)
#define MPI_COMPLEX ((MPI_Datatype)0x4c00081e)
#define MPI_DOUBLE_COMPLEX ((MPI_Datatype)0x4c001022)
#define MPI_COMPLEX8 ((MPI_Datatype)0x4c000828)
#define MPI_COMPLEX16 ((MPI_Datatype)0x4c00102a)
#define MPI_COMPLEX32 ((MPI_Datatype)0x4c00202c)
#define MPI_CXX_FLOAT_COMPLEX ((MPI_Datatype)0x4c000834)
#define MPI_CXX_DOUBLE_COMPLEX ((MPI_Datatype)0x4c001035)
#define MPI_C_LONG_DOUBLE_COMPLEX ((MPI_Datatype)0x4c002042)
#define MPI_CXX_LONG_DOUBLE_COMPLEX ((MPI_Datatype)0x4c002036)
#define MPI_C_BOOL ((MPI_Datatype)0x4c00013f)
#define MPI_CXX_BOOL ((MPI_Datatype)0x4c000133)
#define MPI_LOGICAL ((MPI_Datatype)0x4c00041d)
#define MPI_BYTE ((MPI_Datatype)0x4c00010d)
#define MPI_PACKED ((MPI_Datatype)0x4c00010f)
#define MPI_WCHAR ((MPI_Datatype)0x4c00040e)
#define MPI_CHARACTER ((MPI_Datatype)0x4c00011a)
#define MPI_LB ((MPI_Datatype)0x4c000010)
#define MPI_UB ((MPI_Datatype)0x4c000011)
#define MPI_2INT ((MPI_Datatype)0x4c000816)
#define MPI_2INTEGER ((MPI_Datatype)0x4c000820)
#define MPI_2REAL ((MPI_Datatype)0x4c000821)
#define MPI_2DOUBLE_PRECISION ((MPI_Datatype)0x4c001023)
#define MPI_FLOAT_INT ((MPI_Datatype)0x8c000000)
#define MPI_DOUBLE_INT ((MPI_Datatype)0x8c000001)
#define MPI_LONG_INT ((MPI_Datatype)0x8c000002)
#define MPI_SHORT_INT ((MPI_Datatype)0x8c000003)
#define MPI_LONG_DOUBLE_INT ((MPI_Datatype)0x8c000004)
#define MPI_MAX ((MPI_Op)0x58000001)
#define MPI_MIN ((MPI_Op)0x58000002)
#define MPI_SUM ((MPI_Op)0x58000003)
#define MPI_PROD ((MPI_Op)0x58000004)
#define MPI_LAND ((MPI_Op)0x58000005)
#define MPI_BAND ((MPI_Op)0x58000006)
#define MPI_LOR ((MPI_Op)0x58000007)
#define MPI_BOR ((MPI_Op)0x58000008)
#define MPI_LXOR ((MPI_Op)0x58000009)
#define MPI_BXOR ((MPI_Op)0x5800000a)
#define MPI_MINLOC ((MPI_Op)0x5800000b)
#define MPI_MAXLOC ((MPI_Op)0x5800000c)
#define MPI_REPLACE ((MPI_Op)0x5800000d)
#define MPI_NO_OP ((MPI_Op)0x5800000e)

/* Environment */
RENDEZ_CALL(int, MPI_Init, (int *argc, char ***argv))
RENDEZ_CALL(int, MPI_Init_thread, (int *argc, char ***argv, int required, int *provided))
RENDEZ_CALL(int, MPI_Finalize, (void))
RENDEZ_CALL(int, MPI_Abort, (MPI_Comm comm, int code))
RENDEZ_CALL(int, MPI_Initialized, (int *flag))
RENDEZ_CALL(int, MPI_Finalized, (int *flag))
RENDEZ_CALL(int, MPI_Query_thread, (int *provided))
RENDEZ_CALL(int, MPI_Is_thread_main, (int *flag))
RENDEZ_CALL(int, MPI_Get_version, (int *version, int *subversion))
RENDEZ_CALL(int, MPI_Get_library_version, (char *version, int *len))
RENDEZ_CALL(int, MPI_Get_processor_name, (char *name, int *len))
RENDEZ_CALL(int, MPI_Alloc_mem, (MPI_Aint size, MPI_Info info, void *base))
RENDEZ_CALL(int, MPI_Free_mem, (void *base))
RENDEZ_CALL(double, MPI_Wtime, (void))
RENDEZ_CALL(double, MPI_Wtick, (void))
RENDEZ_CALL(int, MPI_Pcontrol, (const int level, ...))

/* Point-to-point */
RENDEZ_CALL(int, MPI_Send, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Isend, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Send_init, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Ssend, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Issend, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Ssend_init, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Bsend, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ibsend, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Bsend_init, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Rsend, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Irsend, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Rsend_init, (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Recv, (void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm, MPI_Status *status))
RENDEZ_CALL(int, MPI_Irecv, (void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Recv_init, (void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Sendrecv, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag, void *recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag, MPI_Comm comm, MPI_Status *status))
RENDEZ_CALL(int, MPI_Sendrecv_replace, (void *buf, int count, MPI_Datatype datatype, int dest, int sendtag, int source, int recvtag, MPI_Comm comm, MPI_Status *status))
RENDEZ_CALL(int, MPI_Isendrecv, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag, void *recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Isendrecv_replace, (void *buf, int count, MPI_Datatype datatype, int dest, int sendtag, int source, int recvtag, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Probe, (int source, int tag, MPI_Comm comm, MPI_Status *status))
RENDEZ_CALL(int, MPI_Iprobe, (int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status))
RENDEZ_CALL(int, MPI_Mprobe, (int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status))
RENDEZ_CALL(int, MPI_Improbe, (int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status *status))
RENDEZ_CALL(int, MPI_Mrecv, (void *buf, int count, MPI_Datatype datatype, MPI_Message *message, MPI_Status *status))
RENDEZ_CALL(int, MPI_Imrecv, (void *buf, int count, MPI_Datatype datatype, MPI_Message *message, MPI_Request *request))
RENDEZ_CALL(int, MPI_Buffer_attach, (void *buffer, int size))
RENDEZ_CALL(int, MPI_Buffer_detach, (void *buffer, int *size))

/* Requests and statuses */
RENDEZ_CALL(int, MPI_Start, (MPI_Request *request))
RENDEZ_CALL(int, MPI_Startall, (int count, MPI_Request *requests))
RENDEZ_CALL(int, MPI_Wait, (MPI_Request *request, MPI_Status *status))
RENDEZ_CALL(int, MPI_Test, (MPI_Request *request, int *flag, MPI_Status *status))
RENDEZ_CALL(int, MPI_Waitany, (int count, MPI_Request *requests, int *index, MPI_Status *status))
RENDEZ_CALL(int, MPI_Testany, (int count, MPI_Request *requests, int *index, int *flag, MPI_Status *status))
RENDEZ_CALL(int, MPI_Waitall, (int count, MPI_Request *requests, MPI_Status *statuses))
RENDEZ_CALL(int, MPI_Testall, (int count, MPI_Request *requests, int *flag, MPI_Status *statuses))
RENDEZ_CALL(int, MPI_Waitsome, (int count, MPI_Request *requests, int *outcount, int *indices, MPI_Status *statuses))
RENDEZ_CALL(int, MPI_Testsome, (int count, MPI_Request *requests, int *outcount, int *indices, MPI_Status *statuses))
RENDEZ_CALL(int, MPI_Request_get_status, (MPI_Request request, int *flag, MPI_Status *status))
RENDEZ_CALL(int, MPI_Request_free, (MPI_Request *request))
RENDEZ_CALL(int, MPI_Cancel, (MPI_Request *request))
RENDEZ_CALL(int, MPI_Grequest_start, (MPI_Grequest_query_function *query, MPI_Grequest_free_function *free, MPI_Grequest_cancel_function *cancel, void *state, MPI_Request *request))
RENDEZ_CALL(int, MPI_Grequest_complete, (MPI_Request request))
RENDEZ_CALL(int, MPI_Get_count, (const MPI_Status *status, MPI_Datatype datatype, int *count))
RENDEZ_CALL(int, MPI_Get_elements, (const MPI_Status *status, MPI_Datatype datatype, int *count))
RENDEZ_CALL(int, MPI_Get_elements_x, (const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count))
RENDEZ_CALL(int, MPI_Test_cancelled, (const MPI_Status *status, int *flag))
RENDEZ_CALL(int, MPI_Status_set_elements, (MPI_Status *status, MPI_Datatype datatype, int count))
RENDEZ_CALL(int, MPI_Status_set_elements_x, (MPI_Status *status, MPI_Datatype datatype, MPI_Count count))
RENDEZ_CALL(int, MPI_Status_set_cancelled, (MPI_Status *status, int flag))
RENDEZ_CALL(int, MPI_Status_c2f, (const MPI_Status *status, int *integers))
RENDEZ_CALL(int, MPI_Status_f2c, (const int *integers, MPI_Status *status))

/* Collectives */
RENDEZ_CALL(int, MPI_Barrier, (MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ibarrier, (MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Barrier_init, (MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Bcast, (void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ibcast, (void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Bcast_init, (void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Gather, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Igather, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Gather_init, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Gatherv, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *displs, MPI_Datatype recvtype, int root, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Igatherv, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *displs, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Gatherv_init, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *displs, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Scatter, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Iscatter, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Scatter_init, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Scatterv, (const void *sendbuf, const int *sendcounts, const int *displs, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Iscatterv, (const void *sendbuf, const int *sendcounts, const int *displs, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Scatterv_init, (const void *sendbuf, const int *sendcounts, const int *displs, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Allgather, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Iallgather, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Allgather_init, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Allgatherv, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *displs, MPI_Datatype recvtype, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Iallgatherv, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *displs, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Allgatherv_init, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *displs, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Alltoall, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ialltoall, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Alltoall_init, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Alltoallv, (const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ialltoallv, (const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Alltoallv_init, (const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Alltoallw, (const void *sendbuf, const int *sendcounts, const int *sdispls, const MPI_Datatype *sendtypes, void *recvbuf, const int *recvcounts, const int *rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ialltoallw, (const void *sendbuf, const int *sendcounts, const int *sdispls, const MPI_Datatype *sendtypes, void *recvbuf, const int *recvcounts, const int *rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Alltoallw_init, (const void *sendbuf, const int *sendcounts, const int *sdispls, const MPI_Datatype *sendtypes, void *recvbuf, const int *recvcounts, const int *rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Reduce, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ireduce, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Reduce_init, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Allreduce, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Iallreduce, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Allreduce_init, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Scan, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Iscan, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Scan_init, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Exscan, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Iexscan, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Exscan_init, (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Reduce_scatter, (const void *sendbuf, void *recvbuf, const int *recvcounts, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ireduce_scatter, (const void *sendbuf, void *recvbuf, const int *recvcounts, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Reduce_scatter_init, (const void *sendbuf, void *recvbuf, const int *recvcounts, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Reduce_scatter_block, (const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ireduce_scatter_block, (const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Reduce_scatter_block_init, (const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Reduce_local, (const void *inbuf, void *inoutbuf, int count, MPI_Datatype datatype, MPI_Op op))
RENDEZ_CALL(int, MPI_Op_create, (MPI_User_function *function, int commute, MPI_Op *op))
RENDEZ_CALL(int, MPI_Op_commutative, (MPI_Op op, int *commute))
RENDEZ_CALL(int, MPI_Op_free, (MPI_Op *op))

/* Neighbourhood collectives */
RENDEZ_CALL(int, MPI_Neighbor_allgather, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ineighbor_allgather, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Neighbor_allgather_init, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Neighbor_allgatherv, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *displs, MPI_Datatype recvtype, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ineighbor_allgatherv, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *displs, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Neighbor_allgatherv_init, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *displs, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Neighbor_alltoall, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ineighbor_alltoall, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Neighbor_alltoall_init, (const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Neighbor_alltoallv, (const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ineighbor_alltoallv, (const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Neighbor_alltoallv_init, (const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts, const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request))
RENDEZ_CALL(int, MPI_Neighbor_alltoallw, (const void *sendbuf, const int *sendcounts, const MPI_Aint *sdispls, const MPI_Datatype *sendtypes, void *recvbuf, const int *recvcounts, const MPI_Aint *rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Ineighbor_alltoallw, (const void *sendbuf, const int *sendcounts, const MPI_Aint *sdispls, const MPI_Datatype *sendtypes, void *recvbuf, const int *recvcounts, const MPI_Aint *rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Neighbor_alltoallw_init, (const void *sendbuf, const int *sendcounts, const MPI_Aint *sdispls, const MPI_Datatype *sendtypes, void *recvbuf, const int *recvcounts, const MPI_Aint *rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm, MPI_Info info, MPI_Request *request))

/* Groups */
RENDEZ_CALL(int, MPI_Group_size, (MPI_Group group, int *size))
RENDEZ_CALL(int, MPI_Group_rank, (MPI_Group group, int *rank))
RENDEZ_CALL(int, MPI_Group_translate_ranks, (MPI_Group group1, int n, const int *ranks1, MPI_Group group2, int *ranks2))
RENDEZ_CALL(int, MPI_Group_compare, (MPI_Group group1, MPI_Group group2, int *result))
RENDEZ_CALL(int, MPI_Group_union, (MPI_Group group1, MPI_Group group2, MPI_Group *newgroup))
RENDEZ_CALL(int, MPI_Group_intersection, (MPI_Group group1, MPI_Group group2, MPI_Group *newgroup))
RENDEZ_CALL(int, MPI_Group_difference, (MPI_Group group1, MPI_Group group2, MPI_Group *newgroup))
RENDEZ_CALL(int, MPI_Group_incl, (MPI_Group group, int n, const int *ranks, MPI_Group *newgroup))
RENDEZ_CALL(int, MPI_Group_excl, (MPI_Group group, int n, const int *ranks, MPI_Group *newgroup))
RENDEZ_CALL(int, MPI_Group_range_incl, (MPI_Group group, int n, MPI_Range_triple *ranges, MPI_Group *newgroup))
RENDEZ_CALL(int, MPI_Group_range_excl, (MPI_Group group, int n, MPI_Range_triple *ranges, MPI_Group *newgroup))
RENDEZ_CALL(int, MPI_Group_free, (MPI_Group *group))

/* Communicators */
RENDEZ_CALL(int, MPI_Comm_size, (MPI_Comm comm, int *size))
RENDEZ_CALL(int, MPI_Comm_rank, (MPI_Comm comm, int *rank))
RENDEZ_CALL(int, MPI_Comm_group, (MPI_Comm comm, MPI_Group *group))
RENDEZ_CALL(int, MPI_Comm_test_inter, (MPI_Comm comm, int *flag))
RENDEZ_CALL(int, MPI_Comm_remote_size, (MPI_Comm comm, int *size))
RENDEZ_CALL(int, MPI_Comm_remote_group, (MPI_Comm comm, MPI_Group *group))
RENDEZ_CALL(int, MPI_Comm_compare, (MPI_Comm comm1, MPI_Comm comm2, int *result))
RENDEZ_CALL(int, MPI_Comm_free, (MPI_Comm *comm))
RENDEZ_CALL(int, MPI_Comm_disconnect, (MPI_Comm *comm))
RENDEZ_CALL(int, MPI_Comm_get_parent, (MPI_Comm *parent))
RENDEZ_CALL(int, MPI_Comm_set_name, (MPI_Comm comm, const char *name))
RENDEZ_CALL(int, MPI_Comm_get_name, (MPI_Comm comm, char *name, int *len))
RENDEZ_CALL(int, MPI_Comm_set_info, (MPI_Comm comm, MPI_Info info))
RENDEZ_CALL(int, MPI_Comm_get_info, (MPI_Comm comm, MPI_Info *info_used))
RENDEZ_CALL(int, MPI_Comm_dup, (MPI_Comm comm, MPI_Comm *newcomm))
RENDEZ_CALL(int, MPI_Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm))
RENDEZ_CALL(int, MPI_Comm_idup, (MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Comm_idup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm, MPI_Request *request))
RENDEZ_CALL(int, MPI_Comm_split, (MPI_Comm comm, int color, int key, MPI_Comm *newcomm))
RENDEZ_CALL(int, MPI_Comm_split_type, (MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm *newcomm))
RENDEZ_CALL(int, MPI_Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm *newcomm))
RENDEZ_CALL(int, MPI_Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *newcomm))
RENDEZ_CALL(int, MPI_Intercomm_create, (MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm, int remote_leader, int tag, MPI_Comm *newintercomm))
RENDEZ_CALL(int, MPI_Intercomm_merge, (MPI_Comm intercomm, int high, MPI_Comm *newintracomm))

/* Topologies */
RENDEZ_CALL(int, MPI_Topo_test, (MPI_Comm comm, int *kind))
RENDEZ_CALL(int, MPI_Dims_create, (int nnodes, int ndims, int *dims))
RENDEZ_CALL(int, MPI_Cart_create, (MPI_Comm comm, int ndims, const int *dims, const int *periods, int reorder, MPI_Comm *newcomm))
RENDEZ_CALL(int, MPI_Cart_map, (MPI_Comm comm, int ndims, const int *dims, const int *periods, int *newrank))
RENDEZ_CALL(int, MPI_Cartdim_get, (MPI_Comm comm, int *ndims))
RENDEZ_CALL(int, MPI_Cart_get, (MPI_Comm comm, int maxdims, int *dims, int *periods, int *coords))
RENDEZ_CALL(int, MPI_Cart_rank, (MPI_Comm comm, const int *coords, int *rank))
RENDEZ_CALL(int, MPI_Cart_coords, (MPI_Comm comm, int rank, int maxdims, int *coords))
RENDEZ_CALL(int, MPI_Cart_shift, (MPI_Comm comm, int direction, int disp, int *source, int *dest))
RENDEZ_CALL(int, MPI_Cart_sub, (MPI_Comm comm, const int *remain_dims, MPI_Comm *newcomm))
RENDEZ_CALL(int, MPI_Graph_create, (MPI_Comm comm, int nnodes, const int *index, const int *edges, int reorder, MPI_Comm *newcomm))
RENDEZ_CALL(int, MPI_Graph_map, (MPI_Comm comm, int nnodes, const int *index, const int *edges, int *newrank))
RENDEZ_CALL(int, MPI_Graphdims_get, (MPI_Comm comm, int *nnodes, int *nedges))
RENDEZ_CALL(int, MPI_Graph_get, (MPI_Comm comm, int maxindex, int maxedges, int *index, int *edges))
RENDEZ_CALL(int, MPI_Graph_neighbors_count, (MPI_Comm comm, int rank, int *nneighbors))
RENDEZ_CALL(int, MPI_Graph_neighbors, (MPI_Comm comm, int rank, int maxneighbors, int *neighbors))
RENDEZ_CALL(int, MPI_Dist_graph_create_adjacent, (MPI_Comm comm, int indegree, const int *sources, const int *sourceweights, int outdegree, const int *destinations, const int *destweights, MPI_Info info, int reorder, MPI_Comm *newcomm))
RENDEZ_CALL(int, MPI_Dist_graph_neighbors_count, (MPI_Comm comm, int *indegree, int *outdegree, int *weighted))
RENDEZ_CALL(int, MPI_Dist_graph_neighbors, (MPI_Comm comm, int maxindegree, int *sources, int *sourceweights, int maxoutdegree, int *destinations, int *destweights))

/* Attributes */
RENDEZ_CALL(int, MPI_Comm_create_keyval, (MPI_Copy_function *copy, MPI_Delete_function *delete_fn, int *keyval, void *state))
RENDEZ_CALL(int, MPI_Keyval_create, (MPI_Copy_function *copy, MPI_Delete_function *delete_fn, int *keyval, void *state))
RENDEZ_CALL(int, MPI_Comm_free_keyval, (int *keyval))
RENDEZ_CALL(int, MPI_Keyval_free, (int *keyval))
RENDEZ_CALL(int, MPI_Comm_set_attr, (MPI_Comm comm, int keyval, void *value))
RENDEZ_CALL(int, MPI_Attr_put, (MPI_Comm comm, int keyval, void *value))
RENDEZ_CALL(int, MPI_Comm_get_attr, (MPI_Comm comm, int keyval, void *value, int *flag))
RENDEZ_CALL(int, MPI_Attr_get, (MPI_Comm comm, int keyval, void *value, int *flag))
RENDEZ_CALL(int, MPI_Comm_delete_attr, (MPI_Comm comm, int keyval))
RENDEZ_CALL(int, MPI_Attr_delete, (MPI_Comm comm, int keyval))
RENDEZ_CALL(int, MPI_Type_create_keyval, (MPI_Copy_function *copy, MPI_Delete_function *delete_fn, int *keyval, void *state))
RENDEZ_CALL(int, MPI_Type_free_keyval, (int *keyval))
RENDEZ_CALL(int, MPI_Type_set_attr, (MPI_Datatype datatype, int keyval, void *value))
RENDEZ_CALL(int, MPI_Type_get_attr, (MPI_Datatype datatype, int keyval, void *value, int *flag))
RENDEZ_CALL(int, MPI_Type_delete_attr, (MPI_Datatype datatype, int keyval))

/* Making datatypes */
RENDEZ_CALL(int, MPI_Type_contiguous, (int count, MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_vector, (int count, int blocklength, int stride, MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_create_hvector, (int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_hvector, (int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_indexed, (int count, const int *blocklengths, const int *displs, MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_create_hindexed, (int count, const int *blocklengths, const MPI_Aint *displs, MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_hindexed, (int count, const int *blocklengths, const MPI_Aint *displs, MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_create_indexed_block, (int count, int blocklength, const int *displs, MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_create_hindexed_block, (int count, int blocklength, const MPI_Aint *displs, MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_create_struct, (int count, const int *blocklengths, const MPI_Aint *displs, const MPI_Datatype *types, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_struct, (int count, const int *blocklengths, const MPI_Aint *displs, const MPI_Datatype *types, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_create_resized, (MPI_Datatype oldtype, MPI_Aint lb, MPI_Aint extent, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_dup, (MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_create_subarray, (int ndims, const int *sizes, const int *subsizes, const int *starts, int order, MPI_Datatype oldtype, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_create_darray, (int size, int rank, int ndims, const int *gsizes, const int *distribs, const int *dargs, const int *psizes, int order, MPI_Datatype oldtype, MPI_Datatype *newtype))

/* Using datatypes */
RENDEZ_CALL(int, MPI_Type_create_f90_real, (int precision, int range, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_create_f90_complex, (int precision, int range, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_create_f90_integer, (int range, MPI_Datatype *newtype))
RENDEZ_CALL(int, MPI_Type_commit, (MPI_Datatype *datatype))
RENDEZ_CALL(int, MPI_Type_free, (MPI_Datatype *datatype))
RENDEZ_CALL(int, MPI_Type_size, (MPI_Datatype datatype, int *size))
RENDEZ_CALL(int, MPI_Type_size_x, (MPI_Datatype datatype, MPI_Count *size))
RENDEZ_CALL(int, MPI_Type_get_extent, (MPI_Datatype datatype, MPI_Aint *lb, MPI_Aint *extent))
RENDEZ_CALL(int, MPI_Type_get_extent_x, (MPI_Datatype datatype, MPI_Count *lb, MPI_Count *extent))
RENDEZ_CALL(int, MPI_Type_get_true_extent, (MPI_Datatype datatype, MPI_Aint *lb, MPI_Aint *extent))
RENDEZ_CALL(int, MPI_Type_get_true_extent_x, (MPI_Datatype datatype, MPI_Count *lb, MPI_Count *extent))
RENDEZ_CALL(int, MPI_Type_extent, (MPI_Datatype datatype, MPI_Aint *extent))
RENDEZ_CALL(int, MPI_Type_lb, (MPI_Datatype datatype, MPI_Aint *displacement))
RENDEZ_CALL(int, MPI_Type_ub, (MPI_Datatype datatype, MPI_Aint *displacement))
RENDEZ_CALL(int, MPI_Get_address, (const void *location, MPI_Aint *address))
RENDEZ_CALL(int, MPI_Address, (const void *location, MPI_Aint *address))
RENDEZ_CALL(MPI_Aint, MPI_Aint_add, (MPI_Aint base, MPI_Aint displacement))
RENDEZ_CALL(MPI_Aint, MPI_Aint_diff, (MPI_Aint first, MPI_Aint second))
RENDEZ_CALL(int, MPI_Type_get_envelope, (MPI_Datatype datatype, int *integers, int *addresses, int *datatypes, int *combiner))
RENDEZ_CALL(int, MPI_Type_get_contents, (MPI_Datatype datatype, int max_integers, int max_addresses, int max_datatypes, int *integers, MPI_Aint *addresses, MPI_Datatype *datatypes))
RENDEZ_CALL(int, MPI_Type_match_size, (int typeclass, int size, MPI_Datatype *datatype))
RENDEZ_CALL(int, MPI_Type_set_name, (MPI_Datatype datatype, const char *name))
RENDEZ_CALL(int, MPI_Type_get_name, (MPI_Datatype datatype, char *name, int *len))
RENDEZ_CALL(int, MPI_Pack, (const void *inbuf, int incount, MPI_Datatype datatype, void *outbuf, int outsize, int *position, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Unpack, (const void *inbuf, int insize, int *position, void *outbuf, int outcount, MPI_Datatype datatype, MPI_Comm comm))
RENDEZ_CALL(int, MPI_Pack_size, (int incount, MPI_Datatype datatype, MPI_Comm comm, int *size))
RENDEZ_CALL(int, MPI_Pack_external, (const char *datarep, const void *inbuf, int incount, MPI_Datatype datatype, void *outbuf, MPI_Aint outsize, MPI_Aint *position))
RENDEZ_CALL(int, MPI_Unpack_external, (const char *datarep, const void *inbuf, MPI_Aint insize, MPI_Aint *position, void *outbuf, int outcount, MPI_Datatype datatype))
RENDEZ_CALL(int, MPI_Pack_external_size, (const char *datarep, int incount, MPI_Datatype datatype, MPI_Aint *size))

/* Errors */
RENDEZ_CALL(int, MPI_Comm_create_errhandler, (MPI_Comm_errhandler_function *function, MPI_Errhandler *errhandler))
RENDEZ_CALL(int, MPI_Errhandler_create, (MPI_Comm_errhandler_function *function, MPI_Errhandler *errhandler))
RENDEZ_CALL(int, MPI_Comm_set_errhandler, (MPI_Comm comm, MPI_Errhandler errhandler))
RENDEZ_CALL(int, MPI_Errhandler_set, (MPI_Comm comm, MPI_Errhandler errhandler))
RENDEZ_CALL(int, MPI_Comm_get_errhandler, (MPI_Comm comm, MPI_Errhandler *errhandler))
RENDEZ_CALL(int, MPI_Errhandler_get, (MPI_Comm comm, MPI_Errhandler *errhandler))
RENDEZ_CALL(int, MPI_Errhandler_free, (MPI_Errhandler *errhandler))
RENDEZ_CALL(int, MPI_Comm_call_errhandler, (MPI_Comm comm, int errorcode))
RENDEZ_CALL(int, MPI_Error_class, (int errorcode, int *errorclass))
RENDEZ_CALL(int, MPI_Error_string, (int errorcode, char *string, int *len))
RENDEZ_CALL(int, MPI_Add_error_class, (int *errorclass))
RENDEZ_CALL(int, MPI_Add_error_code, (int errorclass, int *errorcode))
RENDEZ_CALL(int, MPI_Add_error_string, (int errorcode, const char *string))

/* Info objects */
RENDEZ_CALL(int, MPI_Info_create, (MPI_Info *info))
RENDEZ_CALL(int, MPI_Info_dup, (MPI_Info info, MPI_Info *newinfo))
RENDEZ_CALL(int, MPI_Info_free, (MPI_Info *info))
RENDEZ_CALL(int, MPI_Info_set, (MPI_Info info, const char *key, const char *value))
RENDEZ_CALL(int, MPI_Info_delete, (MPI_Info info, const char *key))
RENDEZ_CALL(int, MPI_Info_get, (MPI_Info info, const char *key, int valuelen, char *value, int *flag))
RENDEZ_CALL(int, MPI_Info_get_string, (MPI_Info info, const char *key, int *buflen, char *value, int *flag))
RENDEZ_CALL(int, MPI_Info_get_valuelen, (MPI_Info info, const char *key, int *valuelen, int *flag))
RENDEZ_CALL(int, MPI_Info_get_nkeys, (MPI_Info info, int *nkeys))
RENDEZ_CALL(int, MPI_Info_get_nthkey, (MPI_Info info, int n, char *key))

/* Queries of MPI 4 and 5 */
RENDEZ_CALL(int, MPI_Request_get_status_all, (int count, MPI_Request *requests, int *flag, MPI_Status *statuses))
RENDEZ_CALL(int, MPI_Request_get_status_any, (int count, MPI_Request *requests, int *index, int *flag, MPI_Status *status))
RENDEZ_CALL(int, MPI_Request_get_status_some, (int count, MPI_Request *requests, int *outcount, int *indices, MPI_Status *statuses))
RENDEZ_CALL(int, MPI_Status_get_source, (const MPI_Status *status, int *source))
RENDEZ_CALL(int, MPI_Status_set_source, (MPI_Status *status, int source))
RENDEZ_CALL(int, MPI_Status_get_tag, (const MPI_Status *status, int *tag))
RENDEZ_CALL(int, MPI_Status_set_tag, (MPI_Status *status, int tag))
RENDEZ_CALL(int, MPI_Status_get_error, (const MPI_Status *status, int *error))
RENDEZ_CALL(int, MPI_Status_set_error, (MPI_Status *status, int error))
RENDEZ_CALL(int, MPI_Type_get_value_index, (MPI_Datatype value_type, MPI_Datatype index_type, MPI_Datatype *pair_type))
RENDEZ_CALL(int, MPI_Info_create_env, (int argc, char **argv, MPI_Info *info))
RENDEZ_CALL(int, MPI_Get_hw_resource_info, (MPI_Info *info))
RENDEZ_CALL(int, MPI_Abi_get_version, (int *major, int *minor))
RENDEZ_CALL(int, MPI_Abi_get_info, (MPI_Info *info))
RENDEZ_CALL(int, MPI_Abi_get_fortran_info, (MPI_Info *info))

/* Not supported: one-sided communication */
RENDEZ_CALL(int, MPI_Accumulate, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Compare_and_swap, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Fetch_and_op, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Get, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Get_accumulate, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Put, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Raccumulate, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Rget, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Rget_accumulate, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Rput, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_allocate, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_allocate_shared, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_complete, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_create, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_create_dynamic, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_fence, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_flush, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_flush_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_flush_local, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_flush_local_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_free, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_lock, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_lock_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_post, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_start, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_test, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_unlock, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_unlock_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_wait, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_attach, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_call_errhandler, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_create_errhandler, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_create_keyval, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_delete_attr, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_detach, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_free_keyval, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_get_attr, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_get_errhandler, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_get_group, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_get_info, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_get_name, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_set_attr, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_set_errhandler, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_set_info, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_set_name, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_shared_query, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Win_sync, (RENDEZ_ANY))

/* Not supported: files */
RENDEZ_CALL(int, MPI_File_close, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_iread, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_iread_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_iread_at, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_iread_at_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_iwrite, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_iwrite_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_iwrite_at, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_iwrite_at_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_open, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_preallocate, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_all_begin, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_at_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_at_all_begin, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_ordered, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_seek_shared, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_set_atomicity, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_set_size, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_set_view, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_sync, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_all_begin, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_at_all, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_at_all_begin, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_ordered, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_call_errhandler, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_create_errhandler, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_delete, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_amode, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_atomicity, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_byte_offset, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_errhandler, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_group, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_info, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_position, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_position_shared, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_size, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_type_extent, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_get_view, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_iread_shared, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_iwrite_shared, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_all_end, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_at, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_at_all_end, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_ordered_begin, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_ordered_end, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_read_shared, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_seek, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_set_errhandler, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_set_info, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_all_end, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_at, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_at_all_end, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_ordered_begin, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_ordered_end, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_File_write_shared, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Register_datarep, (RENDEZ_ANY))

/* Not supported: spawning and connecting jobs */
RENDEZ_CALL(int, MPI_Comm_spawn, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Comm_spawn_multiple, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Comm_accept, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Comm_connect, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Comm_join, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Open_port, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Close_port, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Publish_name, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Unpublish_name, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Lookup_name, (RENDEZ_ANY))

/* Not supported: partitioned communication */
RENDEZ_CALL(int, MPI_Psend_init, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Precv_init, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Pready, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Pready_range, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Pready_list, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Parrived, (RENDEZ_ANY))

/* Not supported: sessions */
RENDEZ_CALL(int, MPI_Comm_create_from_group, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Intercomm_create_from_groups, (RENDEZ_ANY))
RENDEZ_CALL(int, MPI_Session_init, (RENDEZ_ANY))

/* Not supported: graphs whose edges are given by any rank */
RENDEZ_CALL(int, MPI_Dist_graph_create, (MPI_Comm comm, int n, const int *sources, const int *degrees, const int *destinations, const int *weights, MPI_Info info, int reorder, MPI_Comm *newcomm))
/* End of the generated part. */

#undef RENDEZ_CALL
#undef RENDEZ_ANY

#ifdef __cplusplus
}
#endif
#endif
