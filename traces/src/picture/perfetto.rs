//! A trace in the JSON form of trace events, which Perfetto opens. It is streamed, so any length will do.

use super::marks::overlaps;
use crate::{Analysis, CallKind, MessageHistory, Packet, Timeline, Trace};
use rendez_model::{FastMap, LinkActivity, Rank, Site};
use serde_json::{Value, json};
use std::io::{self, Write};
use std::ops::RangeInclusive;

/// Writes a process for each rank: calls are slices, messages are flows between them, packets are instants and
/// queues are counters.
pub fn perfetto(trace: &Trace, window_ns: RangeInclusive<u64>, out: impl Write) -> io::Result<()> {
    let ranks = trace.header().ranks;
    let mut writer = EventWriter {
        trace,
        window_ns,
        out,
        written: Ok(()),
        separator: "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n",
        places: FastMap::default(),
        depths: vec![[0; 2]; ranks as usize],
        flows: 0,
    };
    for rank in (0..ranks).map(Rank) {
        let name = trace.role(rank).map_or(format!("rank {rank}"), |role| format!("rank {rank} ({role})"));
        writer.emit(rank, 0, json!({ "ph": "M", "name": "process_name", "args": { "name": name } }));
    }
    let EventWriter { mut out, written, .. } =
        Analysis::of(trace, writer).map_err(io::Error::other)?.timeline;
    written.and_then(|()| out.write_all(b"\n]}\n"))
}

struct EventWriter<'a, W> {
    trace: &'a Trace,
    window_ns: RangeInclusive<u64>,
    out: W,
    written: io::Result<()>,
    separator: &'static str,
    /// The statement at each site, and its place.
    places: FastMap<Site, (String, String)>,
    /// By rank, the lengths of its two queues as they were last written.
    depths: Vec<[u32; 2]>,
    /// How many flows have been written. Each needs a number of its own.
    flows: u64,
}

impl<W: Write> EventWriter<'_, W> {
    fn emit(&mut self, rank: Rank, at_ns: u64, mut event: Value) {
        // Process 0 is the kernel's idle task to Perfetto.
        event["pid"] = (rank.0 + 1).into();
        event["tid"] = (rank.0 + 1).into();
        event["ts"] = microseconds(at_ns).into();
        if self.written.is_ok() {
            let separator = std::mem::replace(&mut self.separator, ",\n");
            self.written = (self.out.write_all(separator.as_bytes()))
                .and_then(|()| Ok(serde_json::to_writer(&mut self.out, &event)?));
        }
    }
}

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1e3
}

impl<W: Write> Timeline for EventWriter<'_, W> {
    fn call(&mut self, rank: Rank, site: Site, [from_ns, to_ns]: [u64; 2], kind: CallKind) {
        if overlaps(&self.window_ns, from_ns, Some(to_ns)) {
            let (name, place) = self.places.entry(site).or_insert_with(|| {
                let at = self.trace.locate(site);
                (at.text.clone(), at.to_string())
            });
            let (length, kind) = (microseconds(to_ns.saturating_sub(from_ns)), format!("{kind:?}"));
            let event =
                json!({ "ph": "X", "name": name, "cat": kind, "dur": length, "args": { "at": place } });
            self.emit(rank, from_ns, event);
        }
    }

    fn message(&mut self, &MessageHistory { to, message, sent_ns, given, bypassed, .. }: &MessageHistory) {
        let Some((given_ns, _)) = given.filter(|given| overlaps(&self.window_ns, sent_ns, Some(given.0)))
        else {
            return;
        };
        self.flows += 1;
        let args =
            json!({ "tag": message.tag, "comm": message.comm, "size": message.size, "bypassed": bypassed });
        let start = json!({ "ph": "s", "name": "message", "cat": "Message", "id": self.flows, "args": args });
        self.emit(message.source, sent_ns, start);
        // A flow binds to the slice that encloses it, and the receive's slice ends just as the message is given.
        let end = json!({ "ph": "f", "bp": "e", "name": "message", "cat": "Message", "id": self.flows });
        self.emit(to, given_ns.saturating_sub(1).max(sent_ns), end);
    }

    fn packet(&mut self, rank: Rank, at_ns: u64, packet: &Packet) {
        if self.window_ns.contains(&at_ns) {
            let args = json!({ "from": packet.from, "bytes": packet.len, "age_ns": packet.age_ns });
            self.emit(
                rank,
                at_ns,
                json!({ "ph": "i", "s": "p", "name": packet.kind.as_str(), "cat": "Packet", "args": args }),
            );
        }
    }

    fn link(&mut self, rank: Rank, LinkActivity { peer, event, sent_ns, at_ns }: &LinkActivity) {
        if self.window_ns.contains(at_ns) {
            let args = json!({ "peer": peer, "datagram": event.datagram(), "age_ns": at_ns.saturating_sub(*sent_ns) });
            self.emit(
                rank,
                *at_ns,
                json!({ "ph": "i", "s": "p", "name": event.name(), "cat": "Link", "args": args }),
            );
        }
    }

    fn queues(&mut self, rank: Rank, at_ns: u64, depths: [u32; 2]) {
        if self.window_ns.contains(&at_ns)
            && std::mem::replace(&mut self.depths[rank.index()], depths) != depths
        {
            let args = json!({ "unexpected": depths[0], "posted": depths[1] });
            self.emit(rank, at_ns, json!({ "ph": "C", "name": "queues", "args": args }));
        }
    }
}
