//! The queries that MPI 4 and 5 added. MPICH's Fortran library does not load without them, and mpi4py uses any that
//! exists in place of its own.

use super::completion::put_empty;
use crate::datatype::{BASICS, Class};
use crate::error::Result;
use crate::interface::*;
use crate::library::LIBRARY;
use crate::request::State;
use rendez_model::{Quorum, Request};

/// Where an array of requests stands after a test that frees none of them.
struct Progress {
    /// The place and the number of each request that is over.
    finished: Vec<(usize, Request)>,
    any_under_way: bool,
}

impl Progress {
    fn of(handles: &[impl RequestVariable], quorum: Quorum) -> Result<Progress> {
        LIBRARY.requests.progress(handles, quorum, false)?;
        let mut progress = Progress { finished: Vec::new(), any_under_way: false };
        for (place, handle) in handles.iter().enumerate() {
            match LIBRARY.requests.find(handle.get())? {
                (request, State::Finished) => progress.finished.push((place, request)),
                (_, state) => progress.any_under_way |= matches!(state, State::Active | State::Outside),
            }
        }
        Ok(progress)
    }
}

fn put_status(request: Request, statuses: StatusOut, index: usize) -> Result<()> {
    let (status, queried) = LIBRARY.requests.status(request);
    statuses.put(index, &status);
    queried
}

pub(crate) fn get_status_all(
    count: usize,
    requests: &impl RequestArray,
    flag: Out<bool>,
    statuses: StatusOut,
) -> Result<()> {
    let statuses = if count == 0 { statuses } else { statuses.check()? };
    let progress = Progress::of(requests.variables(count)?, Quorum::All)?;
    flag.set(!progress.any_under_way)?;
    if progress.any_under_way {
        return Ok(());
    }
    (0..count).for_each(|place| put_empty(statuses, place));
    progress.finished.into_iter().try_for_each(|(place, request)| put_status(request, statuses, place))
}

pub(crate) fn get_status_any(
    count: usize,
    requests: &impl RequestArray,
    index: Out<Option<usize>>,
    flag: Out<bool>,
    status: StatusOut,
) -> Result<()> {
    let (status, progress) = (status.check()?, Progress::of(requests.variables(count)?, Quorum::Any)?);
    let first = progress.finished.first();
    index.set(first.map(|&(place, _)| place))?;
    flag.set(first.is_some() || !progress.any_under_way)?;
    match first {
        Some(&(_, request)) => put_status(request, status, 0),
        None => {
            put_empty(status, 0);
            Ok(())
        }
    }
}

pub(crate) fn get_status_some(
    count: usize,
    requests: &impl RequestArray,
    done: Out<Option<usize>>,
    indices: Out<usize>,
    statuses: StatusOut,
) -> Result<()> {
    let statuses = if count == 0 { statuses } else { statuses.check()? };
    let Progress { finished, any_under_way } = Progress::of(requests.variables(count)?, Quorum::Some)?;
    done.set((any_under_way || !finished.is_empty()).then_some(finished.len()))?;
    indices.fill(count, finished.iter().map(|&(place, _)| place))?;
    finished.iter().enumerate().try_for_each(|(index, &(_, request))| put_status(request, statuses, index))
}

/// The predefined pair of two types, or the null type.
pub(crate) fn value_index(value: TypeId, index: TypeId, pair: Out<TypeId>) -> Result<()> {
    let parts = value.get()?.basic.zip(index.get()?.basic);
    let class = parts.map(|(value, index)| Class::Pair(value.which, index.which));
    pair.set(BASICS.iter().find(|basic| Some(basic.class) == class).map_or(TypeId::NULL, |it| it.which.id()))
}

/// Gives the version of the standard ABI, if the program uses that ABI.
pub(crate) fn abi_version(major: Out<i32>, minor: Out<i32>, version: Option<[i32; 2]>) -> Result<()> {
    let version = version.unwrap_or([-1; 2]);
    major.set(version[0])?;
    minor.set(version[1])
}

/// Gives the sizes of the standard ABI's integers, if the program uses that ABI.
pub(crate) fn abi_info(info: Out<InfoId>) -> Result<()> {
    let sizes = ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"].map(|key| (key.into(), "8".into()));
    super::info::publish("MPI_Abi_get_info", sizes.into_iter().collect(), info)
}

/// No Fortran compiler's sizes have been registered.
pub(crate) fn abi_fortran_info(info: Out<InfoId>) -> Result<()> {
    info.set(InfoId::NULL)
}
