//! One collective, from its first member's entry to its last member's exit.

use super::arguments::Arguments;
use crate::finding::{BlockForm, CollectiveFlaw, CollectiveForm, Fact, Integrity, Kind, Mismatch, Order};
use crate::{
    Collective, CollectiveKind, FastMap, Rank, Reader, Reduction, Request, Signature, Site, State, TypeMatch,
    Violation, Writer,
};

/// Who has entered a collective, as one of its members sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Too few for it to leave.
    TooFew,
    /// All whose data it needs, so MPI lets it leave, but not every member.
    Sources,
    /// Every member.
    All,
}

/// A member that has entered.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub form: CollectiveForm,
    pub value: i64,
    /// `None` once it has left.
    pub request: Option<Request>,
    /// Where it made the call. This is not stored.
    pub site: Option<Site>,
}

impl Member {
    fn collective(&self) -> &Collective {
        &self.form.collective
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Meeting {
    /// By place.
    members: FastMap<u32, Member>,
    /// The place of the member that the others are compared with: the first that knows the root, or else the first.
    reference: u32,
    /// Whether some two members' arguments differ at all. If none do, their blocks need not be compared pair by pair.
    is_varied: bool,
    arguments: Arguments,
    left: u32,
    /// By place: the members that have named it as a neighbour.
    named_by: FastMap<u32, Vec<u32>>,
    /// The result of the first member's block, of the first two members', and so on as far as has been needed. It saves
    /// each member of an allreduce, an allgather or a scan from going over all its sources.
    running_results: Vec<i64>,
}

impl Meeting {
    /// A meeting that nobody has entered, with room for as many members as this one had.
    pub fn emptied(self) -> Meeting {
        let Meeting { mut members, mut running_results, .. } = self;
        members.shrink_to_fit();
        members.clear();
        running_results.clear();
        Meeting { members, running_results, ..Meeting::default() }
    }

    pub fn has(&self, place: u32) -> bool {
        self.members.contains_key(&place)
    }

    pub fn reference(&self) -> &Member {
        &self.members[&self.reference]
    }

    pub fn form(&self, place: u32) -> &CollectiveForm {
        &self.members[&place].form
    }

    fn count(&self) -> u32 {
        self.reference().collective().members.len()
    }

    fn rank_at(&self, place: u32) -> Rank {
        self.reference().collective().members.rank_at(place)
    }

    pub fn is_over(&self) -> bool {
        self.left == self.count()
    }

    /// The place and the request of each member that has not left.
    pub fn open_requests(&self) -> impl Iterator<Item = (u32, Request)> {
        self.members.iter().filter_map(|(&place, member)| Some((place, member.request?)))
    }

    fn add(&mut self, place: u32, member: Member) {
        let reference = self.members.get(&self.reference).map(Member::collective);
        self.is_varied |= reference.is_some_and(|reference| reference != member.collective());
        if reference.is_none_or(|reference| reference.root.is_none() && member.collective().root.is_some()) {
            self.reference = place;
        }
        if member.collective().neighbours.is_some() {
            member
                .collective()
                .partners(place)
                .for_each(|partner| self.named_by.entry(partner).or_default().push(place));
        }
        self.arguments.add(place, &member);
        self.left += u32::from(member.request.is_none());
        self.members.insert(place, member);
    }

    /// Adds a member, and compares its call with those of the others. A mismatch that leaves the flow of data defined
    /// goes to `passable`, with whether it is only a warning.
    pub fn enter(
        &mut self,
        place: u32,
        member: Member,
        passable: &mut Vec<(Violation, bool)>,
    ) -> Result<(), Violation> {
        let earlier = if self.members.is_empty() { place } else { self.reference };
        self.add(place, member);
        let (called, expected) = (self.form(place), self.form(earlier));
        let calls_differ = || {
            let mismatch = Mismatch::Collectives {
                rank: self.rank_at(place),
                called: called.clone(),
                earlier: expected.clone(),
            };
            self.with_calls(Violation::new(Kind::Mismatch(mismatch)), [earlier, place])
        };
        if !flows_agree(called, expected) {
            return Err(calls_differ());
        }
        if self.is_varied {
            if !operations_agree(&called.collective, &expected.collective) {
                passable.push((calls_differ(), false));
            }
            passable.extend(self.argument_mismatches(place));
        }
        let collective = &*called.collective;
        if !self.is_varied && has_one_block_form(collective) {
            return Ok(());
        }
        // Members that disagree may name this one without being named by it, and the order of entry must not matter.
        let other_group = if collective.peers.contains(&place) { 0..0 } else { collective.peers.clone() };
        let naming = self.named_by.get(&place).into_iter().flatten().copied().chain(other_group);
        let mut type_mismatches = TypeMismatches::default();
        for partner in collective.partners(place).chain(naming).filter(|&partner| self.has(partner)) {
            self.compare_blocks(partner, place, &mut type_mismatches)?;
            self.compare_blocks(place, partner, &mut type_mismatches)?;
        }
        passable.extend(type_mismatches.different.map(|violation| (violation, false)));
        passable.extend(type_mismatches.bytes_against_typed.map(|warning| (warning, true)));
        Ok(())
    }

    /// The arguments in which the member that has just entered differs from an earlier one.
    fn argument_mismatches(&self, place: u32) -> impl Iterator<Item = (Violation, bool)> {
        self.arguments.conflicts(place, &self.members).into_iter().map(move |mut sides| {
            sides.sort_by_key(|side| side.place);
            let names = self.form(place).collective.names.as_ref().expect("arguments come with names");
            let (places, is_warning) =
                (sides.each_ref().map(|side| side.place), sides[0].argument.is_warning);
            let mismatch = Mismatch::Argument {
                function: names.function.clone(),
                argument: sides[0].argument.name.clone(),
                ranks: places.map(|place| self.rank_at(place)),
                values: sides.map(|side| side.argument.shown),
            };
            (self.with_calls(Violation::new(Kind::Mismatch(mismatch)), places), is_warning)
        })
    }

    /// Compares what one member gives to another with what that one takes from it. It fails if their lengths differ.
    fn compare_blocks(&self, giver: u32, taker: u32, found: &mut TypeMismatches) -> Result<(), Violation> {
        let (giving, taking) = (&self.form(giver).collective, &self.form(taker).collective);
        if giver == taker && giving.kind == CollectiveKind::Bcast {
            return Ok(());
        }
        let mut given =
            giving.given_to(giver, taker).map(|block| (giving.inputs.len(block), giving.inputs.types(block)));
        let mut taken = taking.taken_from(taker, giver).map(|block| taking.expected(block));
        let form = |(len, types): (u64, Option<&Signature>)| BlockForm {
            len,
            types: types.cloned().unwrap_or_default(),
        };
        loop {
            let (given, taken) = match (given.next(), taken.next()) {
                (None, None) => return Ok(()),
                (given, taken) => (given.unwrap_or_default(), taken.unwrap_or_default()),
            };
            let violation = || {
                let mismatch = Mismatch::Blocks {
                    collective: taking.clone(),
                    giver: self.rank_at(giver),
                    given: form(given),
                    taker: self.rank_at(taker),
                    taken: form(taken),
                };
                let places = [giver].into_iter().filter(|_| giver != taker).chain([taker]);
                self.with_calls(Violation::new(Kind::Mismatch(mismatch)), places)
            };
            let first = match (given, taken) {
                ((len, Some(types)), (room, Some(expected))) if len == room => {
                    match types.compare(expected) {
                        TypeMatch::Equal => continue,
                        TypeMatch::BytesAgainstTyped => &mut found.bytes_against_typed,
                        TypeMatch::Different => &mut found.different,
                    }
                }
                _ => return Err(violation()),
            };
            first.get_or_insert_with(violation);
        }
    }

    /// Adds these members' calls to a violation.
    fn with_calls(&self, violation: Violation, places: impl IntoIterator<Item = u32>) -> Violation {
        places.into_iter().fold(violation, |violation, place| {
            let Member { form, site, .. } = &self.members[&place];
            violation.note(self.rank_at(place), *site, Fact::Called(form.clone()))
        })
    }

    pub fn presence(&self, place: u32) -> Presence {
        let (collective, entered) = (&self.form(place).collective, self.members.len());
        let needs_all_sources = collective.outputs.are_equal() && collective.outputs.bytes() > 0;
        if entered == self.count() as usize {
            Presence::All
        } else if (collective.kind == CollectiveKind::Barrier
            && (collective.peers.len() > entered || collective.peers.clone().any(|peer| !self.has(peer))))
            || (needs_all_sources && collective.sources(place).len() > entered)
            || collective.taken(place).any(|edge| !self.has(edge.peer))
        {
            Presence::TooFew
        } else {
            Presence::Sources
        }
    }

    pub fn awaited_member(&self, place: u32) -> Option<Rank> {
        let collective = &self.form(place).collective;
        let sources = collective.taken(place).map(|edge| edge.peer).chain(collective.peers.clone());
        sources.chain(0..self.count()).find(|&other| !self.has(other)).map(|absent| self.rank_at(absent))
    }

    /// The ranks that have not entered, in ascending order.
    pub fn absent(&self) -> Vec<Rank> {
        let mut absent: Vec<Rank> =
            (0..self.count()).filter(|&place| !self.has(place)).map(|place| self.rank_at(place)).collect();
        absent.sort_unstable();
        absent
    }

    pub fn source_values(&self, place: u32) -> Vec<i64> {
        let sources = self.form(place).collective.taken(place);
        sources.filter_map(|edge| Some(self.members.get(&edge.peer)?.value)).collect()
    }

    /// The value of the `nth` block that one member gives to another.
    fn block_value(&self, giver: u32, taker: u32, nth: usize) -> i64 {
        let member = &self.members[&giver];
        member.value.wrapping_add(member.collective().given_to(giver, taker).nth(nth).unwrap_or(0).into())
    }

    /// The result that MPI defines for a member, all of whose sources have entered.
    fn expected_result(&mut self, place: u32) -> i64 {
        let collective = self.form(place).collective.clone();
        let combine = |so_far: Option<i64>, value| match so_far {
            None => value,
            Some(so_far) if collective.kind.reduces() => {
                collective.op.unwrap_or(Reduction::Sum).apply(so_far, value)
            }
            Some(so_far) => Collective::extend_result(so_far, value),
        };
        let sources = collective.sources(place);
        if collective.written(place).next().is_none() {
            return 0;
        }
        if sources.start == 0
            && sources.end > 0
            && !collective.kind.scatters()
            && collective.outputs.are_equal()
        {
            for source in self.running_results.len() as u32..sources.end {
                self.running_results
                    .push(combine(self.running_results.last().copied(), self.members[&source].value));
            }
            return self.running_results[sources.end as usize - 1];
        }
        let values =
            collective.taken_with_ordinals(place).map(|(edge, nth)| self.block_value(edge.peer, place, nth));
        values.fold(None, |so_far, value| Some(combine(so_far, value))).unwrap_or(0)
    }

    /// Judges a member's exit, and its result if it has one.
    pub fn leave(&mut self, place: u32, result: Option<i64>) -> Result<(), Violation> {
        let rank = self.rank_at(place);
        self.members.entry(place).and_modify(|member| member.request = None);
        self.left += 1;
        let wrong = |meeting: &Meeting, flaw| {
            Kind::Integrity(
                rank,
                Integrity::WrongResult { collective: meeting.form(place).collective.clone(), flaw },
            )
        };
        let kind = if self.presence(place) == Presence::TooFew {
            let collective = &self.form(place).collective;
            match self.awaited_member(place).filter(|_| collective.kind != CollectiveKind::Barrier) {
                Some(source) => wrong(self, CollectiveFlaw::BeforeSourceEntered(source)),
                None => Kind::Ordering(rank, Order::LeftCollectiveEarly(collective.clone())),
            }
        } else if let Some(found) = result
            && let expected = self.expected_result(place)
            && found != expected
        {
            wrong(self, CollectiveFlaw::Value { found, expected })
        } else {
            return Ok(());
        };
        Err(Violation::new(kind).note(rank, self.members[&place].site, Fact::MadeCall))
    }

    /// Fails if a member that `has_finished` has not entered.
    pub fn check_joined(&self, has_finished: impl Fn(Rank) -> bool) -> Result<(), Violation> {
        let absent: Vec<Rank> = self.absent().into_iter().filter(|&rank| has_finished(rank)).collect();
        if absent.is_empty() {
            return Ok(());
        }
        let mismatch = Mismatch::NeverJoined { absent, collective: self.reference().form.collective.clone() };
        Err(self.with_calls(Violation::new(Kind::Mismatch(mismatch)), [self.reference]))
    }
}

/// The first mismatch of each kind among the types of one member's blocks.
#[derive(Default)]
struct TypeMismatches {
    different: Option<Violation>,
    bytes_against_typed: Option<Violation>,
}

/// Between two groups, the members beside the root name neither it nor an operation.
fn agree_if_given<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}

/// Whether two members called the same function with the same root.
fn flows_agree(one: &CollectiveForm, other: &CollectiveForm) -> bool {
    let (a, b) = (&*one.collective, &*other.collective);
    let [function_a, function_b] = [a, b].map(|call| call.names.as_ref().map(|names| &names.function));
    (a.kind, one.blocking) == (b.kind, other.blocking)
        && agree_if_given(a.root, b.root)
        && agree_if_given(function_a, function_b)
}

fn operations_agree(a: &Collective, b: &Collective) -> bool {
    let [name_a, name_b] = [a, b].map(|call| call.names.as_ref().and_then(|names| names.op.as_ref()));
    agree_if_given(a.op, b.op) && agree_if_given(name_a, name_b)
}

/// Whether all of a member's inputs and outputs have one length and one signature.
fn has_one_block_form(collective: &Collective) -> bool {
    let Collective { inputs, outputs, .. } = collective;
    collective.neighbours.is_none()
        && inputs.are_equal()
        && outputs.are_equal()
        && (inputs.len(0), inputs.types(0)) == (outputs.len(0), outputs.types(0))
}

impl State for Meeting {
    /// Members go by place, and a call that equals the one before it is not written again.
    fn encode(&self, out: &mut Writer) {
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_unstable_by_key(|&(place, _)| place);
        let mut previous = None;
        out.each(members.into_iter().map(|(place, member)| {
            let is_new = previous.replace(&member.form) != Some(&member.form);
            (place, member.value, member.request, is_new.then_some(&member.form))
        }));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        *self = Meeting::default();
        let mut previous = None;
        for (place, value, request, form) in
            from.each::<(u32, i64, Option<Request>, Option<CollectiveForm>)>()
        {
            previous = form.or(previous);
            let form = previous.clone().expect("the first member's call is written");
            self.add(place, Member { form, value, request, site: None });
        }
    }
}
