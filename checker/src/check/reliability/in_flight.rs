//! A summary of the datagrams that may still arrive in one direction, over many runs.
//!
//! Any of them may arrive at any moment, any number of times or never. Only overtaking removes one.

/// A datagram's number among the different ones that its end ever sends.
pub(super) type DatagramId = u8;

/// A set of those numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct DatagramSet([u128; 2]);

impl DatagramSet {
    pub fn with(mut self, id: DatagramId) -> DatagramSet {
        self.0[usize::from(id / 128)] |= 1 << (id % 128);
        self
    }

    pub fn contains(self, id: DatagramId) -> bool {
        self.0[usize::from(id / 128)] >> (id % 128) & 1 == 1
    }

    fn intersection(self, other: DatagramSet) -> DatagramSet {
        DatagramSet([self.0[0] & other.0[0], self.0[1] & other.0[1]])
    }

    pub fn members(mut self) -> impl Iterator<Item = DatagramId> {
        std::iter::from_fn(move || {
            let word = self.0.iter().position(|&bits| bits != 0)?;
            let bit = self.0[word].trailing_zeros();
            self.0[word] &= self.0[word] - 1;
            Some(128 * word as u8 + bit as u8)
        })
    }
}

/// How long the last copy of a datagram may yet survive, in some runs.
#[derive(Clone, Copy, Debug)]
struct Survivor {
    datagram: DatagramId,
    /// At least so many later datagrams have arrived.
    overtaken: u8,
    /// The datagrams whose arrival does not add to that: those that may have been sent before it, or have been counted.
    harmless: DatagramSet,
}

impl Survivor {
    fn outlasts(&self, other: &Survivor) -> bool {
        self.datagram == other.datagram
            && self.overtaken <= other.overtaken
            && self.harmless.intersection(other.harmless) == other.harmless
    }
}

/// For each datagram that can arrive in one of the runs, it has a survivor that lasts at least as long.
#[derive(Clone, Debug, Default)]
pub(super) struct InFlight(Vec<Survivor>);

impl InFlight {
    pub fn datagrams(&self) -> DatagramSet {
        self.0.iter().fold(DatagramSet::default(), |set, survivor| set.with(survivor.datagram))
    }

    pub fn send(&mut self, datagram: DatagramId) {
        self.add(Survivor { datagram, overtaken: 0, harmless: self.datagrams().with(datagram) });
    }

    pub fn arrive(&mut self, datagram: DatagramId, overtaking_max: u8) {
        self.0.retain_mut(|survivor| {
            let overtakes = !survivor.harmless.contains(datagram);
            let survives = !overtakes || survivor.overtaken < overtaking_max;
            survivor.overtaken += u8::from(overtakes && survives);
            survivor.harmless = survivor.harmless.with(datagram);
            survives
        });
        // A datagram that is gone and is then sent again is later than all of these.
        let left = self.datagrams();
        self.0.iter_mut().for_each(|survivor| survivor.harmless = survivor.harmless.intersection(left));
    }

    /// Gives each datagram another number. `None` if one has none.
    pub fn rename(&mut self, mut renamed: impl FnMut(DatagramId) -> Option<DatagramId>) -> Option<()> {
        let mut names = [0; 1 << DatagramId::BITS];
        for datagram in self.datagrams().members() {
            names[usize::from(datagram)] = renamed(datagram)?;
        }
        for Survivor { datagram, harmless, .. } in &mut self.0 {
            *datagram = names[usize::from(*datagram)];
            *harmless =
                harmless.members().fold(DatagramSet::default(), |set, id| set.with(names[usize::from(id)]));
        }
        Some(())
    }

    /// Takes in the runs of another summary, and says whether that adds anything.
    pub fn join(&mut self, other: &InFlight) -> bool {
        other.0.iter().filter(|&&survivor| self.add(survivor)).count() > 0
    }

    fn add(&mut self, survivor: Survivor) -> bool {
        let is_new = !self.0.iter().any(|known| known.outlasts(&survivor));
        if is_new {
            self.0.retain(|known| !survivor.outlasts(known));
            self.0.push(survivor);
        }
        is_new
    }
}
