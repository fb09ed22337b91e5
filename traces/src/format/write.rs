//! Writes a trace as its run goes on.

use super::block::{self, LINES, MAGIC, STEPS};
use super::{Ending, Header, Line, Record, Step, VERSION};
use rendez_model::{Comm, Event, InputError, Location, Rank, Site, Writer};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// A stream's block is written once it is this long.
const BLOCK_BYTES: usize = 32 << 10;
/// Every stream is written once they hold so much together, so that a cut loses little of any.
const HELD_BYTES: usize = 1 << 20;
/// A large job holds this much more for each rank, or its blocks would be mostly frames.
const HELD_BYTES_PER_RANK: usize = 256;

#[derive(Clone, Default)]
struct Stream {
    block: Writer,
    at_ns: u64,
}

/// Writes a trace in bounded memory. The first error is kept until [`TraceWriter::finish`].
pub struct TraceWriter {
    name: String,
    out: BufWriter<File>,
    /// Where `out` is, and the earlier file that it will replace.
    replacing: Option<(TempPath, PathBuf)>,
    /// The file, if it is a new one and so is written in place.
    created: Option<PathBuf>,
    json: bool,
    /// The ranks', and then the steps'.
    streams: Vec<Stream>,
    held: usize,
    /// Whether some call so far picks among senders or requests.
    picks: bool,
    error: Option<io::Error>,
}

/// The file itself or, if there is one already, a draft beside it.
fn open(path: &Path) -> io::Result<(File, Option<(TempPath, PathBuf)>)> {
    let Some(earlier) = path.canonicalize().ok().filter(|path| path.is_file()) else {
        return Ok((File::create(path)?, None));
    };
    let folder = earlier.parent().expect("a file is in a folder");
    let permissions = earlier.metadata()?.permissions();
    let (file, draft) = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?.into_parts();
    Ok((file, Some((draft, earlier))))
}

impl TraceWriter {
    /// Starts a file, in the JSON Lines form if its name ends in `.jsonl`.
    ///
    /// A new file is written in place, so that a run which is killed leaves what it had. An earlier file is
    /// replaced only by [`TraceWriter::finish`], so that a full disk does not destroy it.
    pub fn create(path: &Path, header: &Header) -> Result<TraceWriter, InputError> {
        let name = path.display().to_string();
        let is_new = !path.exists();
        let (file, replacing) =
            open(path).map_err(|error| InputError::new(format!("cannot write {name}: {error}")))?;
        let json = path.extension().is_some_and(|end| end == "jsonl");
        let created = path.canonicalize().ok().filter(|_| is_new);
        Ok(TraceWriter { replacing, created, ..TraceWriter::on(file, name, json, header) })
    }

    /// Starts a binary trace in a file that has no name, for [`Trace::of`](super::Trace::of).
    pub fn temporary(header: &Header) -> Result<TraceWriter, InputError> {
        let file = tempfile::tempfile();
        let file = file.map_err(|error| InputError::new(format!("cannot make a temporary file: {error}")))?;
        Ok(TraceWriter::on(file, "a temporary file".into(), false, header))
    }

    fn on(file: File, name: String, json: bool, header: &Header) -> TraceWriter {
        let streams = vec![Stream::default(); header.ranks as usize + 1];
        let mut writer = TraceWriter {
            name,
            out: BufWriter::new(file),
            replacing: None,
            created: None,
            json,
            streams,
            held: 0,
            picks: false,
            error: None,
        };
        if json {
            writer.line(&Line::RendezTrace(VERSION));
        } else {
            writer.attempt(|out| out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat()));
        }
        writer.line(&Line::Header(header.clone()));
        writer.attempt(Write::flush);
        writer
    }

    /// Says where a site is.
    pub fn site(&mut self, site: Site, location: Location) {
        self.line(&Line::Site(site, location));
    }

    /// Says who is in a communicator, in the order of their ranks there.
    pub fn members(&mut self, comm: Comm, members: Vec<Rank>) {
        self.line(&Line::Members(comm, members));
    }

    /// Adds to a rank's history. A time before the rank's last is taken as that.
    pub fn record(&mut self, rank: Rank, at_ns: u64, record: &Record<'_>) {
        let later_ns = self.advance(rank, at_ns);
        self.picks |= record.picks_sender_or_request();
        if self.json {
            let at_ns = self.streams[rank.index()].at_ns;
            return self.line(&Line::Entry { rank, at_ns, record: record.clone() });
        }
        self.put(rank.index(), &(later_ns, record));
    }

    /// As [`TraceWriter::record`], for an event that is only borrowed.
    #[inline]
    pub fn event(&mut self, rank: Rank, at_ns: u64, event: &Event<'_>) {
        self.record(rank, at_ns, &Record::of(event));
    }

    /// Adds to the schedule.
    pub fn step(&mut self, step: &Step) {
        if self.json {
            return self.line(&Line::Step(step.clone()));
        }
        self.put(self.streams.len() - 1, step);
    }

    /// Ends the trace. With no ending, it reads as one that was cut short. If any of it could not be
    /// written, no part of it is left.
    pub fn finish(mut self, ending: Option<Ending>) -> Result<File, InputError> {
        self.write_all_streams();
        ending
            .into_iter()
            .for_each(|ending| self.line(&Line::End(Ending { settled: !self.picks, ..ending })));
        let file = self.error.map_or_else(|| self.out.into_inner().map_err(|error| error.into_error()), Err);
        let replace = |file| match self.replacing {
            Some((draft, earlier)) => draft.persist(earlier).map(|()| file).map_err(|failure| failure.error),
            None => Ok(file),
        };
        if let (Err(_), Some(partial)) = (&file, &self.created) {
            // The error that is reported is the write's.
            _ = std::fs::remove_file(partial);
        }
        file.and_then(replace)
            .map_err(|error| InputError::new(format!("cannot write {}: {error}", self.name)))
    }

    fn advance(&mut self, rank: Rank, at_ns: u64) -> u64 {
        let last_ns = &mut self.streams[rank.index()].at_ns;
        let later_ns = at_ns.saturating_sub(*last_ns);
        *last_ns += later_ns;
        later_ns
    }

    fn put(&mut self, stream: usize, value: &impl serde::Serialize) {
        let block = &mut self.streams[stream].block;
        let before = block.bytes().len();
        block.put(value);
        self.held += block.bytes().len() - before;
        if block.bytes().len() >= BLOCK_BYTES {
            self.write_stream(stream);
        }
        if self.held >= HELD_BYTES + HELD_BYTES_PER_RANK * self.streams.len() {
            self.write_all_streams();
        }
    }

    fn write_stream(&mut self, stream: usize) {
        let number = if stream + 1 == self.streams.len() { STEPS } else { stream as u32 };
        let block = std::mem::take(&mut self.streams[stream].block);
        if !block.bytes().is_empty() {
            self.attempt(|out| block::write(out, number, block.bytes()));
        }
    }

    fn write_all_streams(&mut self) {
        (0..self.streams.len()).for_each(|stream| self.write_stream(stream));
        self.attempt(Write::flush);
        self.held = 0;
    }

    fn line(&mut self, line: &Line<'_>) {
        let json = self.json;
        self.attempt(|out| match json {
            true => serde_json::to_writer(&mut *out, line).map_err(io::Error::from).and(out.write_all(b"\n")),
            false => block::write(out, LINES, &serde_json::to_vec(line)?),
        });
    }

    fn attempt(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if self.error.is_none() {
            self.error = write(&mut self.out).err();
        }
    }
}
