//! How the ranks of a job find each other.

use rendez_model::{FastMap, Rank};
use rendez_protocols::link::LinkError;
use std::sync::{Arc, Mutex};

/// A job's address book. Each link publishes while it is opened; once every rank has opened its links,
/// any entry can be looked up, which a link does when it first talks to a peer.
pub trait Directory: Send + Sync {
    /// This rank.
    fn rank(&self) -> Rank;

    /// How many ranks the job has.
    fn ranks(&self) -> u32;

    /// Whether some of them are on other hosts.
    fn spans_hosts(&self) -> bool;

    /// A random secret that only the job's ranks know.
    fn secret(&self) -> [u8; 16];

    /// Records up to 200 bytes under a key of lower-case letters.
    fn publish(&self, key: &str, value: &[u8]) -> Result<(), LinkError>;

    /// What a rank published.
    fn lookup(&self, rank: Rank, key: &str) -> Result<Vec<u8>, LinkError>;
}

type Entries = FastMap<(Rank, String), Vec<u8>>;

/// The directory of a job whose ranks all live in this process.
#[derive(Clone, Debug)]
pub struct LocalDirectory {
    rank: Rank,
    ranks: u32,
    secret: [u8; 16],
    entries: Arc<Mutex<Entries>>,
}

impl LocalDirectory {
    /// A directory for each rank of a new job.
    pub fn job(ranks: u32) -> Vec<Arc<dyn Directory>> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).expect("the system has a source of randomness");
        let entries = Arc::<Mutex<Entries>>::default();
        let of = |rank| LocalDirectory { rank: Rank(rank), ranks, secret, entries: entries.clone() };
        (0..ranks).map(|rank| Arc::new(of(rank)) as _).collect()
    }

    fn entries(&self) -> std::sync::MutexGuard<'_, Entries> {
        self.entries.lock().expect("no rank panics while it holds the directory")
    }
}

impl Directory for LocalDirectory {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn ranks(&self) -> u32 {
        self.ranks
    }

    fn spans_hosts(&self) -> bool {
        false
    }

    fn secret(&self) -> [u8; 16] {
        self.secret
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<(), LinkError> {
        self.entries().insert((self.rank, key.into()), value.into());
        Ok(())
    }

    fn lookup(&self, rank: Rank, key: &str) -> Result<Vec<u8>, LinkError> {
        let missing = || LinkError { peer: Some(rank), cause: format!("rank {rank} has no {key} address") };
        self.entries().get(&(rank, key.into())).cloned().ok_or_else(missing)
    }
}
