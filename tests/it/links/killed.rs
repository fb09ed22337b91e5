//! A peer's process is killed while it sends. There is no launcher, so only the link can notice.
#![allow(unsafe_code)]

use rendez_model::Rank;
use rendez_protocols::link::{Arrival, Header, LinkError, Route, Sent};
use rendez_transports::{Device, Directory, Region};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Tells a process that it is rank 1, and where the directory is.
pub const VICTIM: &str = "RENDEZ_TEST_VICTIM";

/// A directory of two ranks, in a folder.
struct Files(Rank, PathBuf);

impl Directory for Files {
    fn rank(&self) -> Rank {
        self.0
    }

    fn ranks(&self) -> u32 {
        2
    }

    fn spans_hosts(&self) -> bool {
        false
    }

    fn secret(&self) -> [u8; 16] {
        [7; 16]
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<(), LinkError> {
        std::fs::write(self.1.join(format!("{key}{}", self.0)), value).unwrap();
        Ok(())
    }

    fn lookup(&self, rank: Rank, key: &str) -> Result<Vec<u8>, LinkError> {
        Ok(std::fs::read(self.1.join(format!("{key}{rank}"))).unwrap())
    }
}

/// Rank 1 is the test named `test` in another process, which must make this same call.
pub fn check<D: Device>(test: &str, open: impl Fn(Arc<dyn Directory>) -> Result<D, LinkError>) {
    if let Some(folder) = std::env::var_os(VICTIM) {
        let error = stream(open(Arc::new(Files(Rank(1), folder.into()))).unwrap());
        panic!("rank 1 outlived rank 0: {error:?}");
    }
    let folder = tempfile::tempdir().unwrap();
    let mut link = open(Arc::new(Files(Rank(0), folder.path().into()))).unwrap();
    let mut victim = super::rerun(test).env(VICTIM, folder.path()).stdout(Stdio::null()).spawn().unwrap();
    let (start, mut heard) = (Instant::now(), 0);
    let error = loop {
        assert!(start.elapsed() < Duration::from_secs(120), "nothing was reported after {heard} packets");
        match link.poll(|_, _| true) {
            Ok(Some(Arrival::Packet { header, len, .. })) => {
                let mut payload = vec![0; len as usize];
                // SAFETY: The link uses the vector only during the call.
                link.read(unsafe { Region::new(payload.as_mut_ptr(), payload.len()) });
                assert!(header == Header::new([heard]) && payload.iter().all(|byte| *byte == heard as u8));
                heard += 1;
                if heard == 50 {
                    victim.kill().unwrap();
                }
            }
            Ok(_) => match link.sleep(Duration::from_secs(1)) {
                Ok(()) => {}
                Err(error) => break error,
            },
            Err(error) => break error,
        }
    };
    victim.kill().and_then(|()| victim.wait()).unwrap();
    assert!(heard >= 50 && error.peer == Some(Rank(1)) && error.cause.contains("rank 1"), "{error}");
}

fn stream(mut link: impl Device) -> Result<(), LinkError> {
    let len = link.abilities().send_bytes_max as usize - 1;
    (0..).try_for_each(|number| {
        let payload = vec![number as u8; len];
        // SAFETY: With no token, the link uses the vector only during each call.
        let payload = unsafe { Region::new(payload.as_ptr(), len) };
        while link.send(Route { peer: Rank(0), lane: 0 }, &Header::new([number]), payload, None)?
            == Sent::Refused
        {
            link.sleep(Duration::from_millis(10))?;
            link.poll(|_, _| true)?;
        }
        Ok(())
    })
}
