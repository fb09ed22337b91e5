//! One launch of the interpreter: a connection to each rank, and the watch for a hang.

use super::process::{Executable, InstalledLibrary, Launched};
use super::wire::{Afterwards, Greeting, Log, Notice, Order, read_word};
use crate::InputError;
use crate::installed::script::{Function, Instruction};
use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

/// How long a job may take to start, which includes any wait for a scheduler.
const START_TIME_MAX: Duration = Duration::from_secs(600);
/// A rank that does not answer for so long has been stopped, or cut off.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(60);

/// The compiled interpreter, and the port that its ranks connect to. Both ends prove themselves by a secret, which only
/// the executable holds.
pub(super) struct Interpreter {
    executable: Executable,
    listener: TcpListener,
    challenge: i64,
    response: i64,
    ranks: u32,
}

impl Interpreter {
    pub fn build(library: &InstalledLibrary) -> Result<Interpreter, InputError> {
        let failed = |error: io::Error| InputError::new(format!("cannot listen for the ranks: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)).map_err(failed)?;
        listener.set_nonblocking(true).map_err(failed)?;
        let secret = || {
            getrandom::u64().map(|it| (it >> 1) as i64).map_err(|error| InputError::new(error.to_string()))
        };
        let (challenge, response, port) =
            (secret()?, secret()?, listener.local_addr().map_err(failed)?.port());
        let others = if_addrs::get_if_addrs().map_err(failed)?.into_iter().map(|interface| interface.ip());
        let others: String =
            others.filter(|it| it.is_ipv4() && !it.is_loopback()).map(|it| format!(", \"{it}\"")).collect();
        let header = format!(
            "#define ADDRESSES \"127.0.0.1\"{others}\n#define PORT {port}\n\
             #define CHALLENGE {challenge}LL\n#define RESPONSE {response}LL\n"
        );
        let files = [
            ("interpreter.c", include_str!("../c/interpreter.c")),
            ("operations.h", include_str!("../c/operations.h")),
            ("controller.h", &header),
        ];
        Ok(Interpreter {
            executable: Executable::build(library, &files)?,
            listener,
            challenge,
            response,
            ranks: library.ranks,
        })
    }

    /// The greeting on a new connection, if it is from a rank.
    fn admit(&self, mut stream: &TcpStream) -> Option<Greeting> {
        stream
            .set_nodelay(true)
            .and_then(|()| stream.set_read_timeout(Some(Duration::from_secs(10))))
            .ok()?;
        stream.write_all(&self.challenge.to_ne_bytes()).ok()?;
        read_word(stream).ok().filter(|&word| word == self.response)?;
        let Notice::Greeting(greeting) = Notice::read(stream).ok()? else { return None };
        stream.set_read_timeout(None).ok().map(|()| greeting)
    }

    /// `None` if `stops` says so first.
    pub fn launch(&self, stops: &dyn Fn() -> bool) -> Result<Option<Session>, InputError> {
        let (mut launched, start) = (self.executable.launch(self.ranks)?, Instant::now());
        let mut admitted: Vec<(Greeting, TcpStream)> = Vec::new();
        while admitted.len() < self.ranks as usize {
            if let Ok((stream, _)) = self.listener.accept() {
                admitted.extend(self.admit(&stream).map(|greeting| (greeting, stream)));
            } else if stops() {
                return Ok(None);
            } else if launched.wait(Duration::from_millis(2)).is_some() || start.elapsed() > START_TIME_MAX {
                return Err(InputError::new(format!(
                    "`{}` did not start the job{}",
                    launched.command,
                    launched.output()
                )));
            }
            if let Some((Greeting { ranks, .. }, _)) = admitted.iter().find(|(it, _)| it.ranks != self.ranks)
            {
                let message = format!(
                    "`{}` was asked for {} ranks, and a rank counts {ranks}",
                    launched.command, self.ranks
                );
                return Err(InputError::new(message)
                    .with_help("name the C compiler of the launcher's own MPI with --mpicc"));
            }
        }
        admitted.sort_by_key(|(greeting, _)| greeting.rank);
        let (sender, notices) = mpsc::channel();
        let mut ranks = Vec::new();
        for (rank, (greeting, stream)) in admitted.into_iter().enumerate() {
            let reader = stream.try_clone().map_err(|error| InputError::new(error.to_string()))?;
            let (sender, mut reader) = (sender.clone(), BufReader::new(reader));
            std::thread::spawn(move || {
                while let Ok(notice) = Notice::read(&mut reader) {
                    let _ = sender.send((rank, Some(notice)));
                }
                let _ = sender.send((rank, None));
            });
            let (unfinished, polls, log, status) = Default::default();
            ranks.push(RankEnd { greeting, stream, unfinished, polls, log, status });
        }
        Ok(Some(Session { ranks, notices, members: Vec::new(), launched }))
    }
}

struct RankEnd {
    greeting: Greeting,
    stream: TcpStream,
    /// How many lists of instructions it has yet to finish.
    unfinished: u32,
    /// Whether it makes progress when it has none.
    polls: bool,
    log: Option<Log>,
    status: Option<Status>,
}

#[derive(Clone, Copy)]
struct Status {
    calls: i64,
    given_ns: i64,
}

/// Why a wait for some ranks ended before they had finished. Ranks are numbered among the members.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::installed) enum Trouble {
    /// No call returned for as long as the wait's patience.
    Stalled,
    /// An MPI function returned an error.
    Error { rank: u32, function: String, message: String },
    /// A process ended, and the job printed this.
    Ended { rank: u32, output: String },
}

pub(in crate::installed) struct Session {
    /// By rank in the world.
    ranks: Vec<RankEnd>,
    /// `None` is the end of a connection.
    notices: Receiver<(usize, Option<Notice>)>,
    /// The ranks of the world that take part, in ascending order. Every method numbers them from 0.
    members: Vec<usize>,
    launched: Launched,
}

impl Session {
    pub fn greetings(&self) -> Vec<Greeting> {
        self.ranks.iter().map(|rank| rank.greeting.clone()).collect()
    }

    fn order(&mut self, world_rank: usize, order: &Order<'_>) {
        let rank = &mut self.ranks[world_rank];
        if let Order::Run(_, afterwards) = *order {
            (rank.unfinished, rank.polls, rank.log) =
                (rank.unfinished + 1, afterwards == Afterwards::Polling, None);
        }
        // If the rank has ended, its reader says so.
        let _ = order.write(&rank.stream);
    }

    /// Chooses the members, and has the other ranks sleep.
    pub fn set_members(&mut self, members: &[usize]) {
        for rank in (0..self.ranks.len()).filter(|rank| !members.contains(rank)) {
            if self.ranks[rank].polls {
                self.order(rank, &Order::Run(&[], Afterwards::Away));
            }
        }
        self.members = members.into();
    }

    /// The instruction that gives the members communicators of their own: new ones, or those that they had before.
    pub fn selection(&self, renews: bool, salt: u64) -> Instruction {
        Instruction::new(
            Function::Select,
            &[self.members.iter().map(|rank| 1 << rank).sum(), renews.into(), salt],
        )
    }

    pub fn start(&mut self, member: u32, instructions: &[Instruction], afterwards: Afterwards) {
        self.order(self.members[member as usize], &Order::Run(instructions, afterwards));
    }

    /// Handles notices until `is_done`, or for at most so long, and says whether it is done.
    fn listen(&mut self, time: Duration, is_done: impl Fn(&Session) -> bool) -> Result<bool, Trouble> {
        let deadline = Instant::now() + time;
        while !is_done(self) {
            let Ok((world_rank, notice)) =
                self.notices.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            else {
                return Ok(false);
            };
            let rank = self.members.iter().position(|&member| member == world_rank).unwrap_or(0) as u32;
            let end = &mut self.ranks[world_rank];
            match notice {
                Some(Notice::Status { calls, given_ns }) => end.status = Some(Status { calls, given_ns }),
                Some(Notice::Finished(log)) => {
                    end.unfinished = end.unfinished.saturating_sub(1);
                    end.log = (end.unfinished == 0).then_some(log);
                }
                Some(Notice::Unfinished(log)) => _ = end.log.get_or_insert(log),
                Some(Notice::Error { function, message }) => {
                    return Err(Trouble::Error { rank, function, message });
                }
                Some(Notice::Greeting(_)) => {}
                None => {
                    self.launched.wait(Duration::from_secs(2));
                    return Err(Trouble::Ended { rank, output: self.launched.output() });
                }
            }
        }
        Ok(true)
    }

    fn members(&self) -> impl Iterator<Item = &RankEnd> {
        self.members.iter().map(|&rank| &self.ranks[rank])
    }

    fn statuses(&mut self) -> Result<Vec<Status>, Trouble> {
        for rank in self.members.clone() {
            self.ranks[rank].status = None;
            self.order(rank, &Order::AskStatus);
        }
        self.listen(ANSWER_TIME_MAX, |session| session.members().all(|rank| rank.status.is_some()))?;
        self.members().map(|rank| rank.status.ok_or(Trouble::Stalled)).collect()
    }

    /// Waits for these members to finish. They have stalled once every member has been given `patience` of time in
    /// which no call returned, so a busy machine makes the wait longer and changes no verdict.
    pub fn wait(&mut self, awaited: std::ops::Range<u32>, patience: Duration) -> Result<(), Trouble> {
        let has_finished = |session: &Session| {
            session
                .members()
                .take(awaited.end as usize)
                .skip(awaited.start as usize)
                .all(|it| it.unfinished == 0)
        };
        let mut first: Vec<Status> = Vec::new();
        while !self.listen((patience / 8).min(Duration::from_millis(50)), has_finished)? {
            let now = self.statuses()?;
            if !now.iter().map(|it| it.calls).eq(first.iter().map(|it| it.calls)) {
                first = now;
            } else if !has_finished(self)
                && now
                    .iter()
                    .zip(&first)
                    .all(|(now, first)| now.given_ns - first.given_ns >= patience.as_nanos() as i64)
            {
                return Err(Trouble::Stalled);
            }
        }
        Ok(())
    }

    /// How many calls a member had made when it was last asked.
    pub fn calls_made(&self, member: u32) -> usize {
        self.ranks[self.members[member as usize]].status.map_or(0, |status| status.calls as usize)
    }

    /// What each member has done of its last instructions. One that cannot be asked has done nothing.
    pub fn logs(&mut self) -> Vec<Log> {
        for rank in self.members.clone() {
            if self.ranks[rank].log.is_none() {
                self.order(rank, &Order::AskResults);
            }
        }
        let _ =
            self.listen(Duration::from_secs(2), |session| session.members().all(|rank| rank.log.is_some()));
        self.members.iter().map(|&rank| self.ranks[rank].log.take().unwrap_or_default()).collect()
    }

    /// Has every rank call `MPI_Finalize`, so that the library removes what it has made.
    pub fn finalize(mut self) {
        let finalize = [Instruction::new(Function::Finalize, &[])];
        (0..self.ranks.len()).for_each(|rank| self.order(rank, &Order::Run(&finalize, Afterwards::Away)));
        self.launched.wait(Duration::from_secs(5));
    }
}

impl Drop for Session {
    /// A rank exits when its connection ends.
    fn drop(&mut self) {
        self.ranks.iter().for_each(|rank| _ = rank.stream.shutdown(Shutdown::Both));
    }
}
