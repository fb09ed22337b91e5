//! What MPI and the system leave open, apart from the schedule.

use serde::{Deserialize, Serialize};

/// Something that a program can observe, and that is settled once for a whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Freedom {
    /// How fast each rank's clock runs.
    Clocks,
    /// The seed of the system's random numbers.
    Randomness,
    /// The order in which a reduction combines its operands.
    ReductionOrder,
    /// Which ranks share a host.
    Hosts,
    /// The ranks' places in a topology that may be reordered, and the order of the edges of `MPI_Dist_graph_create`.
    Reordering,
    /// What is left in a result that MPI does not define.
    UndefinedResults,
    /// The largest tag.
    TagBound,
    /// The order in which `MPI_Startall` starts requests that are too many to try in every order, or sends to one rank
    /// that have different tags.
    StartOrder,
    /// Whether a long timer that fires once, and has a handler, expires before the rank has waited for it.
    LongTimers,
    /// Which of a rank's threads goes on, where they compete for no message and no lock.
    ThreadOrder,
}

impl Freedom {
    /// Every one.
    pub const ALL: [Freedom; 10] = {
        use Freedom::*;
        [
            Clocks,
            Randomness,
            ReductionOrder,
            Hosts,
            Reordering,
            UndefinedResults,
            TagBound,
            StartOrder,
            LongTimers,
            ThreadOrder,
        ]
    };

    /// Whether MPI leaves it open, so that only the `portable` profile explores it.
    pub fn belongs_to_mpi(self) -> bool {
        !matches!(self, Freedom::Clocks | Freedom::Randomness | Freedom::LongTimers | Freedom::ThreadOrder)
    }

    /// What a verdict takes for granted, if each variant was tried or if only the usual one was.
    pub fn assumption(self, is_varied: bool) -> &'static str {
        match self {
            _ if !is_varied => self.describe(Variant::Usual),
            Freedom::Clocks => "the clocks run at one rate, or those of either half of the ranks leap ahead",
            Freedom::Randomness => "the system's random numbers have one of three seeds",
            Freedom::ReductionOrder => {
                "reductions take their operands from the last, from the first, or in a tree"
            }
            Freedom::Hosts => "the ranks are on one host, on a host each, or alternate between two",
            Freedom::Reordering => "a topology keeps, reverses or rotates what MPI lets it reorder",
            Freedom::UndefinedResults => "an undefined result is left, overwritten or cleared",
            Freedom::TagBound => "MPI_TAG_UB is 32,767, 524,287 or large",
            Freedom::StartOrder => "MPI_Startall starts from its first request, its last, or the middle",
            Freedom::ThreadOrder => {
                "a rank's threads run in one of three orders, except where their MPI calls compete, or they hold a lock \
                 across a call; no thread is interrupted between two calls unless it waits"
            }
            Freedom::LongTimers => {
                "a long timer expires on time, or at once in either half of the ranks; a rank that then aborts or \
                 exits has only a watchdog"
            }
        }
    }

    /// What a variant means, as a clause: "each rank is on a host of its own".
    pub fn describe(self, variant: Variant) -> &'static str {
        let [usual, first, second] = match self {
            Freedom::Clocks => [
                "the clocks run at one rate",
                "the clocks of half of the ranks leap ahead",
                "the clocks of the other half leap ahead",
            ],
            Freedom::Randomness => [
                "the system's random numbers have one seed",
                "they have a second seed",
                "they have a third seed",
            ],
            Freedom::ReductionOrder => [
                "a reduction starts from its last operand",
                "a reduction combines its operands in a tree",
                "a reduction starts from its first operand",
            ],
            Freedom::Hosts => [
                "all ranks share a host",
                "each rank is on a host of its own",
                "the ranks alternate between two hosts",
            ],
            Freedom::Reordering => [
                "a topology reorders nothing",
                "a topology reverses its ranks or edges",
                "a topology rotates its ranks",
            ],
            Freedom::UndefinedResults => [
                "an undefined result is left as it was",
                "an undefined result is overwritten",
                "an undefined result is cleared",
            ],
            Freedom::TagBound => ["MPI_TAG_UB is large", "MPI_TAG_UB is 32,767", "MPI_TAG_UB is 524,287"],
            Freedom::StartOrder => [
                "MPI_Startall starts from its first request",
                "MPI_Startall starts from its last request",
                "MPI_Startall starts from the middle of its list",
            ],
            Freedom::ThreadOrder => [
                "a thread is interrupted only at an MPI call or a wait",
                "the thread that was started last goes first",
                "threads take turns at every call",
            ],
            Freedom::LongTimers => [
                "a long timer expires only when its rank has waited for that long",
                "the long timers of half of the ranks expire early",
                "the long timers of the other half expire early",
            ],
        };
        match variant {
            Variant::Usual => usual,
            Variant::First => first,
            Variant::Second => second,
        }
    }
}

/// One of the ways in which a [`Freedom`] is settled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Variant {
    /// As most libraries and machines do.
    #[default]
    Usual,
    /// One unusual way.
    First,
    /// Another.
    Second,
}

impl Variant {
    /// The number of a rank's host, in this variant of [`Freedom::Hosts`]. `ranks_per_host` is the profile's, where 0
    /// puts all ranks on one host.
    pub fn host_of(self, rank: u32, ranks_per_host: u32) -> u32 {
        match self {
            Variant::Usual => rank.checked_div(ranks_per_host).unwrap_or(0),
            Variant::First => rank,
            Variant::Second => rank % 2,
        }
    }
}

/// A variant of each freedom. The default has the usual ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Environment {
    /// Those of all freedoms but the last. Traces store this list, so its length is fixed.
    variants: [Variant; Freedom::ThreadOrder as usize],
    #[serde(default)]
    thread_order: Variant,
    /// Whether only half of the ranks have that order of threads, and the others the usual one.
    #[serde(default)]
    splits_thread_order: bool,
    /// The bit of a rank's number that says whether its clock leaps. Without one, the parity of all its bits does.
    leaping_bit: Option<u8>,
}

impl Environment {
    /// How it settles a freedom.
    pub fn variant(self, freedom: Freedom) -> Variant {
        self.variants.get(freedom as usize).copied().unwrap_or(self.thread_order)
    }

    /// The same, but for these freedoms.
    pub fn with(mut self, freedoms: impl IntoIterator<Item = Freedom>, variant: Variant) -> Environment {
        for freedom in freedoms {
            *self.variants.get_mut(freedom as usize).unwrap_or(&mut self.thread_order) = variant;
        }
        self
    }

    /// The environments that set apart the clocks of any two of so many ranks, where the two variants of
    /// [`Freedom::Clocks`] do not. Numbers of equal parity differ in at least two bits, so the highest is not needed.
    pub fn clock_splits(ranks: u32) -> impl Iterator<Item = Environment> {
        let bits = ranks.next_power_of_two().ilog2().saturating_sub(1) as u8;
        (0..bits).flat_map(|bit| {
            let split = Environment { leaping_bit: Some(bit), ..Environment::default() };
            [Variant::First, Variant::Second].map(|variant| split.with([Freedom::Clocks], variant))
        })
    }

    /// The environment in which ranks differ in the order of their threads. It shows a program whose threads pair up
    /// with those of another rank only by running in the same order.
    pub fn thread_order_split() -> Environment {
        Environment { thread_order: Variant::First, splits_thread_order: true, ..Environment::default() }
    }

    /// A rank's variant of [`Freedom::ThreadOrder`].
    pub fn thread_order_of(self, rank: u32) -> Variant {
        let is_usual = self.splits_thread_order && !self.singles_out(Freedom::ThreadOrder, rank);
        if is_usual { Variant::Usual } else { self.thread_order }
    }

    /// Whether a rank is in the half for which a freedom is settled in an unusual way: its clock leaps ahead, its long
    /// timers expire early, or its threads have another order.
    pub fn singles_out(self, freedom: Freedom, rank: u32) -> bool {
        let bits = self.leaping_bit.map_or(rank, |bit| rank & 1_u32.unbounded_shl(bit.into()));
        self.variant(freedom) == if bits.count_ones() % 2 == 1 { Variant::First } else { Variant::Second }
    }

    /// How it settles a freedom, as a clause.
    pub fn describe(self, freedom: Freedom) -> String {
        let half = || {
            let ranks = (0..1 << 20).filter(|&rank| self.singles_out(freedom, rank));
            ranks.take(4).map(|rank| format!("{rank}, ")).collect::<String>()
        };
        match (freedom, self.variant(freedom)) {
            (Freedom::Clocks, Variant::First | Variant::Second) => {
                format!("the clocks of ranks {}… leap ahead of the others", half())
            }
            (Freedom::LongTimers, Variant::First | Variant::Second) => {
                format!("the timers of ranks {}… expire before the others", half())
            }
            (Freedom::ThreadOrder, variant) if self.splits_thread_order => {
                format!("{} in ranks {}… and not in the others", freedom.describe(variant), half())
            }
            (_, variant) => freedom.describe(variant).into(),
        }
    }

    /// The freedoms that it settles in an unusual way.
    pub fn unusual(self) -> impl Iterator<Item = Freedom> {
        Freedom::ALL.into_iter().filter(move |&freedom| self.variant(freedom) != Variant::Usual)
    }
}
