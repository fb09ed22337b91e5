//! Sends and receives that go on while the application does something else.
#![allow(unsafe_code)]

use super::requests::Task;
use super::{CallError, Inner, World};
use rendez_model::finding::Wait;
use rendez_model::{Call, Done, Envelope, Mode, Quorum, Rank, Reply, Request, Tag};
use std::marker::PhantomData;

/// Starts sends and receives, all of which are complete when [`World::scope`] returns.
///
/// As with [`std::thread::scope`], it is the scope that waits, so dropping or forgetting a [`Pending`] is
/// harmless. A buffer must outlive the scope:
///
/// ```compile_fail,E0597
/// # fn rank(world: &rendez_transports::World) {
/// world.scope(|scope| {
///     let mut buffer = [0; 8];
///     std::mem::forget(scope.recv(None, None, &mut buffer)?);
///     Ok(())
/// });
/// # }
/// ```
pub struct Scope<'scope, 'env: 'scope> {
    world: &'env World,
    depth: u32,
    /// Makes both lifetimes invariant, so that a request belongs to exactly one scope.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// A send or a receive that has started.
pub struct Pending<'scope> {
    world: &'scope World,
    /// Null for a send that was over at once.
    request: Request,
    scope: PhantomData<&'scope mut &'scope ()>,
}

/// A send or a receive that is over.
#[derive(Debug)]
pub struct Completed<'scope> {
    /// The message that a receive took; `None` for a send.
    pub message: Option<Envelope>,
    /// A receive's whole buffer, free to use again; empty for a send.
    pub buffer: &'scope mut [u8],
}

impl World {
    /// Runs `body`, then waits for every request that it left open. If it returns an error they are cancelled
    /// first, where they can be. If it panics with any open, the process exits, and with it the job.
    #[inline]
    pub fn scope<'env, T>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let guard = Guard::enter(self);
        let result = body(&Scope { world: self, depth: guard.depth, lifetimes: PhantomData });
        let rest = self.complete_scope(guard.depth, result.is_err());
        result.and_then(|value| rest.map(|()| value))
    }

    // Each of these two is the whole path down to the ring, compiled once and for one kind of call.
    fn start_send(&self, depth: u32, to: Rank, tag: Tag, bytes: &[u8]) -> Result<Request, CallError> {
        self.start(depth, Task::send(Mode::Standard, to, tag, bytes).checked(self.ranks)?)
            .ok_or(CallError::Requests)
    }

    fn start_recv(&self, depth: u32, task: &Task) -> Option<Request> {
        self.start(depth, task.as_receive())
    }

    #[inline(always)]
    fn start(&self, depth: u32, task: Task) -> Option<Request> {
        let Inner { driver, requests } = &mut *self.inner.borrow_mut();
        let request = requests.open(task, depth)?;
        driver.runtime.buffers().lend(request, task.memory);
        driver.call(Call::Start(task.operation(request)), Wait::default);
        Some(request)
    }

    fn complete_scope(&self, depth: u32, cancel: bool) -> Result<(), CallError> {
        let inner = &mut *self.inner.borrow_mut();
        let mut list = std::mem::take(&mut inner.requests.list);
        list.extend(inner.requests.of_scope(depth));
        for &request in list.iter().filter(|_| cancel) {
            inner.driver.call(Call::Cancel(request), Wait::default);
        }
        inner.wait_all(list)
    }
}

/// Keeps a panic from unwinding past buffers that are still in use.
struct Guard<'a> {
    world: &'a World,
    depth: u32,
}

impl Guard<'_> {
    #[inline]
    fn enter(world: &World) -> Guard<'_> {
        let requests = &mut world.inner.borrow_mut().requests;
        requests.depth += 1;
        Guard { world, depth: requests.depth }
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        let requests = &mut self.world.inner.borrow_mut().requests;
        requests.depth -= 1;
        if std::thread::panicking() && requests.of_scope(self.depth).next().is_some() {
            // The status with which a panic ends a Rust program.
            std::process::exit(101);
        }
    }
}

impl Inner {
    /// Waits for or tests the requests, and shows each that is complete before its number is freed.
    #[inline]
    fn wait(&mut self, list: &[Request], quorum: Quorum, blocking: bool, each: impl FnMut(&Done, &Task)) {
        let call = Call::Wait { requests: list.into(), quorum, blocking };
        match self.driver.call(call, || self.requests.describe(list)) {
            Reply::Done(completed) => self.requests.close(&completed, each),
            _ => self.driver.runtime.give_way(),
        }
    }

    /// Waits for the requests in the borrowed `Requests::list`, and gives it back.
    fn wait_all(&mut self, mut list: Vec<Request>) -> Result<(), CallError> {
        let mut result = Ok(());
        if !list.is_empty() {
            self.wait(&list, Quorum::All, true, |done, task| {
                if let Err(error) = task.outcome(&done.status) {
                    result = result.and(Err(error));
                }
            });
        }
        list.clear();
        self.requests.list = list;
        result
    }

    /// Completes one of the requests, and returns its place in the list.
    fn wait_one<'scope>(
        &mut self,
        list: &[Request],
        blocking: bool,
    ) -> Option<(usize, Result<Completed<'scope>, CallError>)> {
        // A send that was over at once has its turn after the complete ones that were listed before it.
        let over = list.iter().position(|&request| request == Request::NULL);
        let mut completed = over.map(|index| (index, Ok(Completed { message: None, buffer: &mut [] })));
        let list = &list[..over.unwrap_or(list.len())];
        self.wait(list, Quorum::Any, blocking && over.is_none(), |done, task| {
            let memory = if task.mode.is_none() { task.memory } else { crate::Region::EMPTY };
            // SAFETY: This is the buffer that `Scope::recv` was lent for the whole scope. The engine is done
            // with it, and the caller gives up the request's one `Pending`, so it is handed back only once.
            let buffer = unsafe { std::slice::from_raw_parts_mut(memory.as_ptr(), memory.len()) };
            let outcome = task.outcome(&done.status).map(|message| Completed { message, buffer });
            completed = Some((done.index as usize, outcome));
        });
        completed
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts a send.
    #[inline]
    pub fn send(&self, to: Rank, tag: Tag, bytes: &'scope [u8]) -> Result<Pending<'scope>, CallError> {
        let request = match self.world.send_at_once(to, tag, bytes) {
            true => Request::NULL,
            false => self.world.start_send(self.depth, to, tag, bytes)?,
        };
        Ok(Pending { world: self.world, request, scope: PhantomData })
    }

    /// Starts a receive.
    #[inline]
    pub fn recv(
        &self,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        buffer: &'scope mut [u8],
    ) -> Result<Pending<'scope>, CallError> {
        let task = Task::recv(from.into(), tag.into(), buffer).checked(self.world.ranks)?;
        let request = self.world.start_recv(self.depth, &task).ok_or(CallError::Requests)?;
        Ok(Pending { world: self.world, request, scope: PhantomData })
    }

    /// Waits for all of these. The error is the first truncation among them.
    pub fn wait_all(&self, pending: impl IntoIterator<Item = Pending<'scope>>) -> Result<(), CallError> {
        // The iterator may itself call into the world.
        let mut list = std::mem::take(&mut self.world.inner.borrow_mut().requests.list);
        list.extend(pending.into_iter().map(|pending| pending.request).filter(|&it| it != Request::NULL));
        self.world.inner.borrow_mut().wait_all(list)
    }

    /// Waits for one of these and takes it out, unless there are none.
    pub fn wait_any(
        &self,
        pending: &mut Vec<Pending<'scope>>,
    ) -> Result<Option<Completed<'scope>>, CallError> {
        let inner = &mut *self.world.inner.borrow_mut();
        let mut list = std::mem::take(&mut inner.requests.list);
        list.extend(pending.iter().map(|pending| pending.request));
        let completed = inner.wait_one(&list, true);
        list.clear();
        inner.requests.list = list;
        let take_out = |(index, outcome)| {
            pending.remove(index);
            outcome
        };
        completed.map(take_out).transpose()
    }
}

impl<'scope> Pending<'scope> {
    /// Waits until it is over.
    pub fn wait(self) -> Result<Completed<'scope>, CallError> {
        self.world.inner.borrow_mut().wait_one(&[self.request], true).expect("a wait completes a request").1
    }

    /// Makes some progress, and gives the request back unless it is over.
    pub fn test(self) -> Result<Result<Completed<'scope>, CallError>, Pending<'scope>> {
        let completed = self.world.inner.borrow_mut().wait_one(&[self.request], false);
        completed.map(|(_, outcome)| outcome).ok_or(self)
    }
}
