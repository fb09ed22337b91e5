//! Loans of memory to users' links. A [`Region`] can be copied and kept, so the compiler cannot end a loan:
//! each access asks a table whether the memory is still lent.

use super::{Flags, Region};
use rendez_protocols::Rights;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Orders loans by address, so that the one that covers an access is found quickly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct LoanId {
    start: u64,
    serial: u64,
}

struct Terms {
    end: u64,
    rights: Rights,
}

/// A read or a write that is under way.
#[derive(Clone, PartialEq, Eq)]
struct Use {
    loan: LoanId,
    addresses: Range<u64>,
    rights: Rights,
}

struct Table {
    loans: BTreeMap<LoanId, Terms>,
    uses: Vec<Use>,
    serial: u64,
}

static TABLE: Mutex<Table> = Mutex::new(Table { loans: BTreeMap::new(), uses: Vec::new(), serial: 0 });
/// Signalled when a use ends after its loan has.
static LATE_USE_ENDED: Condvar = Condvar::new();

/// The table. A link that is refused an access panics before it changes anything, so poison means nothing.
fn table() -> MutexGuard<'static, Table> {
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Memory that a user's link may access until this is dropped.
pub(super) struct Loan(LoanId);

impl Loan {
    /// Lends a region, and returns it in the form that the link gets.
    pub(super) fn new(region: Region) -> (Loan, Region) {
        let (Range { start, end }, mut table) = (region.addresses(), table());
        table.serial += 1;
        let id = LoanId { start, serial: table.serial };
        table.loans.insert(id, Terms { end, rights: region.rights() });
        (Loan(id), region.with(Flags::ON_LOAN))
    }
}

impl Drop for Loan {
    /// Waits for the accesses that the link's other threads have begun.
    fn drop(&mut self) {
        let mut table = table();
        table.loans.remove(&self.0);
        drop(LATE_USE_ENDED.wait_while(table, |table| table.uses.iter().any(|it| it.loan == self.0)));
    }
}

/// Keeps a loan from ending until this is dropped. An access to no bytes needs no loan.
pub(super) struct Access(Option<Use>);

impl Access {
    /// Panics unless the region is lent with these rights, and no access under way conflicts with this one.
    #[cold]
    pub(super) fn begin(region: Region, rights: Rights) -> Access {
        if region.is_empty() {
            return Access(None);
        }
        let (addresses, mut table) = (region.addresses(), table());
        let mut from_below = table.loans.range(..=LoanId { start: addresses.start, serial: u64::MAX }).rev();
        let Some((&loan, _)) =
            from_below.find(|(_, terms)| addresses.end <= terms.end && rights <= terms.rights)
        else {
            panic!(
                "a link used a region after its call returned, its token finished or its registration ended"
            );
        };
        let conflicts = |other: &Use| {
            let overlaps = other.addresses.start < addresses.end && addresses.start < other.addresses.end;
            overlaps && rights.max(other.rights) == Rights::Write
        };
        assert!(!table.uses.iter().any(conflicts), "a link filled bytes while it was also using them");
        let begun = Use { loan, addresses, rights };
        table.uses.push(begun.clone());
        Access(Some(begun))
    }
}

impl Drop for Access {
    #[cold]
    fn drop(&mut self) {
        let Some(ended) = &self.0 else { return };
        let mut table = table();
        let position =
            table.uses.iter().position(|it| it == ended).expect("an access is listed until it ends");
        table.uses.swap_remove(position);
        if !table.loans.contains_key(&ended.loan) {
            LATE_USE_ENDED.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc;

    fn lend(rights: Rights) -> (Loan, Region) {
        // SAFETY: The bytes are leaked, and nothing else refers to them.
        Loan::new(unsafe { Region::new(vec![0; 8].leak().as_mut_ptr(), 8) }.limited_to(rights))
    }

    #[test]
    #[should_panic(expected = "after its call returned")]
    fn a_part_that_was_kept_cannot_be_filled_once_the_loan_ends() {
        let (loan, region) = lend(Rights::Write);
        region.part(2, 2).fill_from(&[1, 2]);
        assert_eq!(region.with_bytes(<[u8]>::to_vec), [0, 0, 1, 2, 0, 0, 0, 0]);
        drop(loan);
        region.part(2, 2).fill_from(&[3, 4]);
    }

    #[test]
    #[should_panic(expected = "may only read")]
    fn a_source_cannot_be_filled() {
        let (_loan, region) = lend(Rights::Read);
        region.part(0, 1).fill_from(&[1]);
    }

    #[test]
    #[should_panic(expected = "while it was also using them")]
    fn bytes_cannot_be_filled_while_they_are_shown() {
        let (_loan, region) = lend(Rights::Write);
        region.part(0, 4).with_bytes(|bytes| region.part(4, 4).fill_from(bytes));
        region.part(0, 4).with_bytes(|bytes| region.part(3, 4).fill_from(bytes));
    }

    #[test]
    fn the_end_of_a_loan_waits_for_another_threads_access() {
        let ((loan, region), (tell, told)) = (lend(Rights::Read), mpsc::channel());
        let id = loan.0;
        std::thread::spawn(move || {
            region.with_bytes(|_| {
                tell.send("begun").unwrap();
                while table().loans.contains_key(&id) {
                    std::thread::yield_now();
                }
                tell.send("over").unwrap();
            })
        });
        assert_eq!(told.recv(), Ok("begun"));
        drop(loan);
        assert_eq!(told.try_recv(), Ok("over"));
    }
}
