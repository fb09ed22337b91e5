//! A rank's virtual clock.

/// What the MPI library tells the clock, and asks of it.
///
/// A *window* lasts from a poll, or a wait for any or some requests, to the next call of another kind. The clock stands
/// still in a window, so that every order of completion and every number of failed polls leaves equal timers.
/// A timer that any of these makes fire does so when the MPI call returns.
pub trait Clock: Sync {
    /// Nanoseconds since the job started, for `MPI_Wtime`.
    fn read(&self) -> u64;

    /// The program makes a call that opens a window, or is within one.
    fn open_window(&self);

    /// The program makes any other call that communicates.
    fn close_window(&self);

    /// The poll that the program is in finds nothing.
    fn poll_failed(&self);

    /// Moves the clock on by so many nanoseconds, even in a window. Timers that are due fire, unless they are long or would
    /// only kill the rank, and it stops at the first that expires.
    fn leap(&self, ns: u64);

    /// Has the next long timer expire that would not kill the rank, if there is one.
    fn expire_long_timer(&self);
}
