//! Reading and writing statuses.

use crate::datatype::Basic;
use crate::error::Result;
use crate::interface::*;

pub(crate) fn get_count(status: In<Status>, datatype: TypeId, count: Out<Option<u64>>) -> Result<()> {
    let (bytes, size) = (status.get()?.bytes, datatype.get()?.map.size);
    count.set(bytes.is_multiple_of(size).then(|| bytes / size.max(1)))
}

pub(crate) fn get_elements(status: In<Status>, datatype: TypeId, count: Out<Option<u64>>) -> Result<()> {
    count.set(datatype.get()?.map.signature.convert(status.get()?.bytes, Basic::size, |_| 1))
}

pub(crate) fn test_cancelled(status: In<Status>, flag: Out<bool>) -> Result<()> {
    flag.set(status.get()?.cancelled)
}

pub(crate) fn set_elements(status: InOut<Status>, datatype: TypeId, count: usize) -> Result<()> {
    let bytes = datatype.get()?.map.signature.convert(count as u64, |_| 1, Basic::size).unwrap_or(0);
    status.set(Status { bytes, ..status.get()? })
}

pub(crate) fn set_cancelled(status: InOut<Status>, cancelled: bool) -> Result<()> {
    status.set(Status { cancelled, ..status.get()? })
}
