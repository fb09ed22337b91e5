/* What the shim needs of mpi.h, where no compiler wrapper brings one: in the standard ABI if MPI_ABI_VERSION is defined,
 * and otherwise in MPICH's. src/shim.rs defines MPI_VERSION, and adds the prototypes. */
#include <stdint.h>

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Count, MPI_Offset;

#ifdef MPI_ABI_VERSION
typedef void *handle;
typedef struct { int MPI_SOURCE, MPI_TAG, MPI_ERROR, private_[5]; } MPI_Status;
#define IN_ABI(mpich, standard) (standard)
#define MPI_UNWEIGHTED ((int *)10)
#define MPI_BUFFER_AUTOMATIC ((void *)2)
int PMPI_Comm_toint(handle), PMPI_File_toint(handle);
#else
typedef int handle;
typedef struct { int private_[2], MPI_SOURCE, MPI_TAG, MPI_ERROR; } MPI_Status;
#define IN_ABI(mpich, standard) (mpich)
extern int *const MPI_UNWEIGHTED;
#define MPI_BUFFER_AUTOMATIC ((void *)-2)
#define PMPI_Comm_c2f(comm) (comm)
int PMPI_File_c2f(void *);
#endif

typedef handle MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Group, MPI_Info, MPI_Message, MPI_Op, MPI_Request, MPI_Session;
typedef void *MPI_File;
typedef void MPI_Copy_function, MPI_Grequest_query_function, MPI_Grequest_free_function, MPI_Grequest_cancel_function;
typedef int MPI_Delete_function(MPI_Comm, int, void *, void *);

#define MPI_SUCCESS 0
#define MPI_UNDEFINED (-32766)
#define MPI_COMM_NULL_COPY_FN ((void *)0)
#define MPI_ANY_SOURCE IN_ABI(-2, -1)
#define MPI_ANY_TAG IN_ABI(-1, -2)
#define MPI_PROC_NULL IN_ABI(-1, -3)
#define MPI_BSEND_OVERHEAD IN_ABI(96, 512)
#define MPI_THREAD_MULTIPLE IN_ABI(3, 4096)
#define MPI_GRAPH IN_ABI(1, 212)
#define MPI_CART IN_ABI(2, 211)
#define MPI_DIST_GRAPH IN_ABI(3, 213)
#define MPI_COMM_NULL ((MPI_Comm)IN_ABI(0x04000000, 0x100))
#define MPI_COMM_WORLD ((MPI_Comm)IN_ABI(0x44000000, 0x101))
#define MPI_COMM_SELF ((MPI_Comm)IN_ABI(0x44000001, 0x102))
#define MPI_DATATYPE_NULL ((MPI_Datatype)IN_ABI(0x0c000000, 0x200))
#define MPI_BYTE ((MPI_Datatype)IN_ABI(0x4c00010d, 0x247))
#define MPI_REQUEST_NULL ((MPI_Request)IN_ABI(0x2c000000, 0x180))
#define MPI_FILE_NULL ((MPI_File)IN_ABI(0, 0x118))
#define MPI_IN_PLACE ((void *)IN_ABI(-1, 1))
#define MPI_STATUS_IGNORE ((MPI_Status *)IN_ABI(1, 0))
#define MPI_STATUSES_IGNORE MPI_STATUS_IGNORE
