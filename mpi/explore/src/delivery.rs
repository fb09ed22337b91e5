//! Finds the bytes that a completed receive or collective is given, from the values that the engine reports.

use crate::tables::{BlobId, Blobs, QueryId, Tables};
use rendez_control::Query;
use rendez_model::finding::{StopReason, TypeMismatch};
use rendez_model::{Call, Collective, FastMap, Property, Rank, Stop, StopKind};

/// The payload of the message with this value, for the receive that `receive` started. The error is that their types
/// differ, and its site is the receive's.
pub(crate) fn message(
    receive: QueryId,
    source: Rank,
    value: i64,
    tables: &mut Tables,
) -> Result<BlobId, Stop> {
    let Some(data) = tables.sent_data(value) else { return Ok(BlobId::default()) };
    let (payload, receive, send) = (data.payloads[0], &**tables.query(receive), &**tables.query(data.query));
    match (receive, send) {
        (&(Query::Call { ref expected, .. }, site), &(Query::Call { ref sent, .. }, send_site))
            if !sent.fits_in(expected) =>
        {
            let (expected, sent) = (expected.clone(), sent.clone());
            let send_at = tables.call_sites.locate(send_site);
            let send_function = tables.call_sites.function(send_site).into();
            let mismatch = TypeMismatch { expected, sent, sender: source, send_function, send_at };
            let reason = StopReason::TypesDiffer(Box::new(mismatch));
            Err(Stop { kind: StopKind::Violation(Property::Mismatch), site, reason })
        }
        _ => Ok(payload),
    }
}

fn collective_of(query: QueryId, tables: &Tables) -> &Collective {
    match &tables.query(query).0 {
        Query::Call { call: Call::Collective(call), .. } => &call.collective,
        _ => unreachable!("only collectives have sources"),
    }
}

/// The payload of each block that `rank` takes in the collective that `query` started, given the value that each
/// block's source called with. The monitor has found that the members agree.
pub(crate) fn blocks(rank: Rank, query: QueryId, sources: &[i64], tables: &Tables) -> Blobs {
    let collective = collective_of(query, tables);
    let place = collective.members.place_of(rank).expect("a rank is a member of its own collective");
    // A neighbour may be the source of several blocks.
    let mut taken_from = FastMap::<u32, usize>::default();
    let payloads = collective.taken(place).zip(sources).map(|(edge, &value)| {
        let nth = match collective.neighbours {
            Some(_) => *taken_from.entry(edge.peer).and_modify(|count| *count += 1).or_insert(0),
            None => 0,
        };
        let data = tables.sent_data(value).expect("a collective's value is the number of its data");
        let block = collective_of(data.query, tables).given_to(edge.peer, place).nth(nth);
        block.map_or(BlobId::default(), |block| data.payloads[block as usize])
    });
    payloads.collect()
}
