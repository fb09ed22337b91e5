//! The monitors of all ranks, as one component of a state. It is the job as MPI sees it, with no packets.

use rendez_model::monitor::{JobMonitor, Obligation, Tracking};
use rendez_model::{Call, Contents, Event, Mode, Operation, Rank, Reader, Request, State, Violation, Writer};

/// Judges the events of every rank.
pub(super) struct Judge {
    pub job: JobMonitor,
    /// The buffered sends that are not complete, sorted. MPI makes them local, and the monitors keep no modes.
    buffered: Vec<(Rank, Request)>,
}

impl Judge {
    pub fn new(ranks: u32) -> Judge {
        Judge { job: JobMonitor::new(ranks, Tracking::default()), buffered: Vec::new() }
    }

    /// Judges one event.
    ///
    /// Ordinals never repeat, so here a message is known by its sender and its *label*: the value that it carries, which
    /// no other bytes of that sender's have. The monitor compares the value, and the ordinal is taken out of its sight.
    pub fn observe(&mut self, rank: Rank, mut event: Event<'_>) -> Result<(), Violation> {
        match &mut event {
            Event::Called(Call::Start(Operation::Send(send)) | Call::Block(Operation::Send(send)), _)
                if send.mode == Mode::Buffered =>
            {
                self.buffered.push((rank, send.request));
                self.buffered.sort_unstable();
            }
            Event::Completed(request, status, contents) => {
                self.buffered.retain(|&send| send != (rank, *request));
                if let (Contents::Intact { identity, .. }, Some(message)) = (contents, status.message) {
                    identity.take_if(|identity| identity.source == message.source);
                }
            }
            _ => {}
        }
        self.job.observe(rank, &event, &mut ())
    }

    /// What must still happen if the programs start nothing more.
    pub fn obligations(&self) -> Vec<Obligation> {
        let local = self.buffered.iter().map(|&(rank, request)| Obligation { rank, request: Some(request) });
        let mut obligations = self.job.obligations();
        obligations.extend(local.filter(|it| !self.job.obligations().contains(it)));
        obligations
    }
}

impl State for Judge {
    fn encode(&self, out: &mut Writer) {
        self.job.monitors.iter().for_each(|monitor| monitor.encode(out));
        out.put(&self.buffered);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.job.monitors.iter_mut().for_each(|monitor| monitor.decode(from));
        self.buffered = from.get();
    }
}
