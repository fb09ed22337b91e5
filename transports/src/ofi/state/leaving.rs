//! Closing the link before the job is over, as a rank that has failed does.
//!
//! The link first lets its peers fetch what it has sent. In libfabric 1.17, `ofi_rxm` crashes when a receive finds a
//! long unexpected message whose sender has closed its endpoint, so one rank's error would become another's crash.

use super::super::wire::Frame;
use super::State;
use rendez_model::Rank;
use rendez_protocols::link::LinkError;
use std::time::Duration;

/// How long a link that is leaving waits for its peers, which may have gone themselves.
const PATIENCE: Duration = Duration::from_secs(1);

impl State {
    pub fn leave(&mut self) {
        let peers = self.peers.iter().filter(|(_, peer)| !peer.is_done);
        let mut awaited: Vec<_> =
            peers.filter_map(|(&rank, peer)| Some((rank, peer.next_unless_all_polled()?))).collect();
        awaited.retain(|&(rank, next)| self.send_unnumbered(rank, Frame::Leaving(next)).is_ok());
        if !awaited.is_empty() {
            self.progress_until(PATIENCE, |state| awaited.iter().all(|(rank, _)| state.peers[rank].is_done));
        }
    }

    pub(super) fn on_leaving(&mut self, from: Rank, frame: Frame) {
        self.peers.entry(from).or_default().is_done = true;
        if let Frame::Leaving(next) = frame {
            self.leaving.push((from, next));
        }
    }

    pub(super) fn answer_those_leaving(&mut self) -> Result<(), LinkError> {
        for index in (0..self.leaving.len()).rev() {
            let (rank, next) = self.leaving[index];
            if self.peers[&rank].has_all_before(next) {
                self.leaving.swap_remove(index);
                self.send_unnumbered(rank, Frame::MayLeave)?;
            } else {
                self.catch_all.hurry();
            }
        }
        Ok(())
    }
}
