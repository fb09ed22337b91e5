//! Gives rank 0 the same standard input in every run of a search, and in the real run after it.

use crate::cli::output;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::fd::AsFd;
use tempfile::NamedTempFile;

/// How long a pipe may be silent. A test inherits its runner's input, which may stay open and unused for ever.
const SILENCE_MAX: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

const BYTES_MAX: u64 = 1 << 30;

fn standard_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// A file with what the standard input brings, unless that is a file already. A terminal brings nothing.
pub fn drain_into_file() -> io::Result<Option<File>> {
    let mut input = standard_input()?;
    if input.metadata()?.is_file() {
        return Ok(None);
    }
    let (mut file, mut buffer, mut total) = (tempfile::tempfile()?, vec![0; 1 << 16], 0);
    while !input.is_terminal() {
        if poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&SILENCE_MAX))? == 0 {
            if total > 0 {
                output::warning(format_args!(
                    "the input is cut off after {total} bytes, as it paused for 1 s"
                ));
            }
            break;
        }
        // `nohup` leaves a descriptor that cannot be read, and that is no input either.
        let Ok(count @ 1..) = input.read(&mut buffer) else { break };
        total += count as u64;
        if total > BYTES_MAX {
            return Err(io::Error::other("it is over 1 GiB"));
        }
        file.write_all(&buffer[..count])?;
    }
    file.rewind()?;
    Ok(Some(file))
}

/// A copy of what is left in the file that is the standard input, if anything is. It stays unread.
pub fn copy() -> io::Result<Option<NamedTempFile>> {
    let mut input = standard_input()?;
    let start = input.stream_position()?;
    if input.metadata()?.len() <= start {
        return Ok(None);
    }
    let mut copy = NamedTempFile::with_prefix("rendez-input-")?;
    io::copy(&mut input, copy.as_file_mut())?;
    input.seek(io::SeekFrom::Start(start))?;
    Ok(Some(copy))
}
