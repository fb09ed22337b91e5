//! Violations and notes as version 1 stores them: rendered, as text.
//!
//! They are read back as [`Kind::Stored`] and [`Fact::Stored`], which display that text again. A replay must also
//! know when a rank's own program stopped, since it has no program to run. The format marks that in a fixed way,
//! which belongs to it and not to the renderer: the summary is `rank R: MESSAGE`, and the one note is [`STOP_NOTE`].

use rendez_model::finding::{Fact, Kind};
use rendez_model::{Note, Property, Rank, Site, Violation};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const STOP_NOTE: &str = "stops here";

fn stop_prefix(rank: Rank) -> String {
    format!("rank {rank}: ")
}

#[derive(Serialize, Deserialize)]
struct StoredViolation {
    property: Property,
    summary: String,
    notes: Vec<StoredNote>,
}

#[derive(Serialize, Deserialize)]
struct StoredNote {
    rank: Rank,
    site: Option<Site>,
    text: String,
}

impl From<&Violation> for StoredViolation {
    fn from(violation: &Violation) -> StoredViolation {
        let summary = match &*violation.kind {
            Kind::Stopped { rank, reason, .. } => format!("{}{reason}", stop_prefix(*rank)),
            kind => kind.to_string(),
        };
        let notes = violation.notes.iter().map(StoredNote::from).collect();
        StoredViolation { property: violation.property, summary, notes }
    }
}

impl From<StoredViolation> for Violation {
    fn from(StoredViolation { property, summary, notes }: StoredViolation) -> Violation {
        if let [StoredNote { rank, site: site @ Some(_), text }] = &notes[..]
            && text == STOP_NOTE
            && let Some(message) = summary.strip_prefix(&stop_prefix(*rank))
        {
            return Violation::stopped(*rank, property, *site, message.to_owned().into());
        }
        Violation::new(Kind::Stored { property, summary }).with_notes(notes.into_iter().map(Note::from))
    }
}

impl From<&Note> for StoredNote {
    fn from(Note { rank, site, fact }: &Note) -> StoredNote {
        let text = if *fact == Fact::StopsHere { STOP_NOTE.into() } else { fact.to_string() };
        StoredNote { rank: *rank, site: *site, text }
    }
}

impl From<StoredNote> for Note {
    fn from(StoredNote { rank, site, text }: StoredNote) -> Note {
        Note { rank, site, fact: Fact::Stored(text) }
    }
}

/// For `#[serde(with)]` on an optional violation.
pub(super) mod violation {
    use super::*;

    pub fn serialize<S: Serializer>(violation: &Option<Violation>, to: S) -> Result<S::Ok, S::Error> {
        violation.as_ref().map(StoredViolation::from).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Violation>, D::Error> {
        Ok(Option::<StoredViolation>::deserialize(from)?.map(Violation::from))
    }
}

/// For `#[serde(with)]` on a list of notes.
pub(super) mod notes {
    use super::*;

    pub fn serialize<S: Serializer>(notes: &[Note], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(notes.iter().map(StoredNote::from))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Note>, D::Error> {
        Ok(Vec::<StoredNote>::deserialize(from)?.into_iter().map(Note::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_back(violation: &Violation) -> Violation {
        StoredViolation::from(violation).into()
    }

    #[test]
    fn a_stop_is_read_back_as_a_stop_whatever_its_message() {
        for message in ["never frees a group", "rank 3: MPI_Send: bad tag", ""] {
            let stop = Violation::stopped(Rank(3), Property::Leak, Some(Site(1)), message.to_owned().into());
            assert_eq!(read_back(&stop), stop);
        }
    }

    #[test]
    fn any_other_violation_keeps_its_property_its_sites_and_its_words() {
        let violation = Violation::new(Kind::Starvation { receiver: Rank(0), sender: Rank(2) });
        let violation = violation.note(Rank(2), Some(Site(4)), Fact::Starves { receiver: Rank(0) });
        let stored = read_back(&violation);
        assert!(matches!(*stored.kind, Kind::Stored { property: Property::Starvation, .. }));
        assert_eq!((stored.to_string(), stored.notes[0].site), (violation.to_string(), Some(Site(4))));
    }
}
