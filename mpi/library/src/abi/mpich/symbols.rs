//! The data and the helpers that MPICH's header and its Fortran library expect beside the functions.

use super::constants::{UNWEIGHTED, WEIGHTS_EMPTY};

variables! {
    MPI_UNWEIGHTED: usize = UNWEIGHTED;
    MPI_WEIGHTS_EMPTY: usize = WEIGHTS_EMPTY;
    MPI_T_PVAR_ALL_HANDLES: usize = usize::MAX;
    // The Fortran library writes its own addresses here.
    MPI_F_STATUS_IGNORE: usize = 0;
    MPI_F_STATUSES_IGNORE: usize = 0;
}

duplicating_functions!(MPIR_Dup_fn);
