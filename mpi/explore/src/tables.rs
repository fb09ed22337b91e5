//! Interns the ranks' queries, answers and payloads: each distinct value is kept once, under a number.

use crate::lines::CallSites;
use rendez_control::{Answer, Query};
use rendez_model::Site;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::sync::Arc;

pub(crate) type Set<T> = indexmap::IndexSet<T, foldhash::fast::FixedState>;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub(crate) struct $name(pub u32);
    )*};
}

ids! {
    /// Some bytes. The first is empty.
    BlobId,
    /// A query with its call site.
    QueryId,
    /// An answer with its payloads.
    AnswerId,
    /// A state of one rank. The first is in `MPI_Init`.
    NodeId,
}

pub(crate) type Blobs = SmallVec<[BlobId; 4]>;

/// What a send or a collective gives: the query that started it, and its payloads. Its number travels as the call's value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SentData {
    pub query: QueryId,
    pub payloads: Blobs,
}

pub(crate) struct Tables {
    blobs: Set<Box<[u8]>>,
    queries: Set<Arc<(Query, Site)>>,
    answers: Set<(Answer, Blobs)>,
    sent_data: Set<SentData>,
    pub call_sites: CallSites,
}

impl Tables {
    pub fn new() -> Tables {
        let (queries, answers, sent_data, call_sites) = Default::default();
        Tables { blobs: Set::from_iter([Box::default()]), queries, answers, sent_data, call_sites }
    }

    pub fn put_blob(&mut self, bytes: &[u8]) -> BlobId {
        let index = self.blobs.get_index_of(bytes).unwrap_or_else(|| self.blobs.insert_full(bytes.into()).0);
        BlobId(index as u32)
    }

    pub fn blob(&self, id: BlobId) -> &[u8] {
        &self.blobs[id.0 as usize]
    }

    pub fn put_query(&mut self, query: Query, site: Site) -> QueryId {
        let entry = (query, site);
        let index =
            self.queries.get_index_of(&entry).unwrap_or_else(|| self.queries.insert_full(Arc::new(entry)).0);
        QueryId(index as u32)
    }

    pub fn query(&self, id: QueryId) -> &Arc<(Query, Site)> {
        &self.queries[id.0 as usize]
    }

    pub fn put_answer(&mut self, answer: Answer, payloads: Blobs) -> AnswerId {
        let (index, _) = self.answers.insert_full((answer, payloads));
        AnswerId(index as u32)
    }

    pub fn answer(&self, id: AnswerId) -> &(Answer, Blobs) {
        &self.answers[id.0 as usize]
    }

    /// The value that stands for what a send or a collective gives. It is never 0, which is the value of an empty message.
    pub fn put_sent_data(&mut self, data: SentData) -> i64 {
        let (index, _) = self.sent_data.insert_full(data);
        index as i64 + 1
    }

    pub fn sent_data(&self, value: i64) -> Option<&SentData> {
        self.sent_data.get_index(usize::try_from(value - 1).ok()?)
    }
}
