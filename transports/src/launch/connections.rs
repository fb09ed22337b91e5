//! The connections by which the processes of `mpiexec` or `srun` reach their supervisor.
//!
//! A rank greets the supervisor with the job's password and its own number. Greetings are read side by side, so
//! that a stray connection which sends nothing delays no rank.

use crate::tcp::tune;
use crate::wake::{is_ready, wait};
use rustix::event::{PollFd, PollFlags};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::time::{Duration, Instant};

/// How long the supervisor waits for the next rank, and a rank for the supervisor.
const TIMEOUT: Duration = Duration::from_secs(30);
/// How many connections may be waiting to greet, beyond one for each rank. One more closes the oldest.
const UNIDENTIFIED_MAX: usize = 64;

/// Listens for the ranks. They all connect at once, so the backlog is the largest that the system allows.
pub(super) fn listen(address: IpAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((address, 0))?;
    rustix::net::listen(&listener, i32::MAX)?;
    Ok(listener)
}

/// Connects to the supervisor as this rank.
pub(super) fn connect(address: SocketAddr, password: &str, rank: u32) -> io::Result<UnixStream> {
    let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.write_all(&[password.as_bytes(), &rank.to_le_bytes()].concat())?;
    into_control_stream(stream)
}

/// Accepts a connection from each rank after the first, and returns them in the order of their ranks.
pub(super) fn accept_all(listener: &TcpListener, password: &str, ranks: u32) -> io::Result<Vec<UnixStream>> {
    listener.set_nonblocking(true)?;
    let mut streams: Vec<Option<UnixStream>> = (1..ranks).map(|_| None).collect();
    let mut pending = VecDeque::<Unidentified>::new();
    let mut until = Instant::now() + TIMEOUT;
    let mut missing = streams.len();
    while missing > 0 {
        let late = || {
            let rank = 1 + streams.iter().take_while(|stream| stream.is_some()).count();
            io::Error::other(format!("rank {rank} has not connected in {TIMEOUT:?}"))
        };
        let left = until.checked_duration_since(Instant::now()).ok_or_else(late)?;
        let mut watched: Vec<_> = pending.iter().map(|it| PollFd::new(&it.stream, PollFlags::IN)).collect();
        watched.push(PollFd::new(listener, PollFlags::IN));
        wait(&mut watched, Some(left))?;
        let ready: Vec<bool> = watched.iter().map(is_ready).collect();
        for (mut connection, ready) in std::mem::take(&mut pending).into_iter().zip(ready) {
            match if ready { connection.read_greeting(password) } else { Greeting::Partial } {
                Greeting::Partial => pending.push_back(connection),
                Greeting::Rank(rank) => {
                    if let Some(place @ None) =
                        rank.checked_sub(1).and_then(|at| streams.get_mut(at as usize))
                    {
                        *place = Some(into_control_stream(connection.stream)?);
                        missing -= 1;
                        until = Instant::now() + TIMEOUT;
                    }
                }
                Greeting::Invalid => {}
            }
        }
        // Emptying the backlog keeps it from overflowing. The limit lets each connection be read once before
        // later ones can push it out.
        for accepted in listener.incoming().take(ranks as usize) {
            match accepted {
                Ok(stream) => pending.push_back(Unidentified { stream, received: Vec::new() }),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
            if pending.len() > ranks as usize + UNIDENTIFIED_MAX {
                pending.pop_front();
            }
        }
    }
    Ok(streams.into_iter().flatten().collect())
}

/// A connection that has not yet sent its whole greeting.
struct Unidentified {
    stream: TcpStream,
    received: Vec<u8>,
}

enum Greeting {
    Partial,
    Rank(u32),
    /// It hung up, or lacks the password.
    Invalid,
}

impl Unidentified {
    /// Reads once from a connection that is ready, and no further than the end of its greeting.
    fn read_greeting(&mut self, password: &str) -> Greeting {
        let mut rest = vec![0; password.len() + size_of::<u32>() - self.received.len()];
        let Ok(count @ 1..) = self.stream.read(&mut rest) else { return Greeting::Invalid };
        self.received.extend(&rest[..count]);
        match self.received.split_last_chunk() {
            _ if count < rest.len() => Greeting::Partial,
            Some((received, rank)) if received == password.as_bytes() => {
                Greeting::Rank(u32::from_le_bytes(*rank))
            }
            _ => Greeting::Invalid,
        }
    }
}

/// Reading, writing and shutting down are the same on every stream socket, so one type serves both kinds.
fn into_control_stream(stream: TcpStream) -> io::Result<UnixStream> {
    tune(&stream, stream.local_addr()?.ip())?;
    Ok(OwnedFd::from(stream).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hundreds_of_ranks_can_connect_before_the_first_is_accepted() {
        const RANKS: u32 = 400;
        super::super::system::allow_files(4096);
        let listener = listen([127, 0, 0, 1].into()).unwrap();
        let address = listener.local_addr().unwrap();
        let _ranks: Vec<_> = (1..RANKS).map(|rank| connect(address, "open", rank).unwrap()).collect();
        assert_eq!(accept_all(&listener, "open", RANKS).unwrap().len(), RANKS as usize - 1);
    }

    #[test]
    fn only_connections_with_the_password_and_a_free_rank_are_accepted() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let say = |bytes: &[u8]| {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(bytes).unwrap();
            stream
        };
        let mut silent: Vec<_> = (0..UNIDENTIFIED_MAX + 10).map(|_| say(b"")).collect();
        let strays =
            [&b"nope\x01\0\0\0wrong password"[..], b"open\x07\0\0\0no such rank", b"open\0\0\0\0", b"op"];
        strays.into_iter().for_each(|bytes| drop(say(bytes)));
        let _unfinished = say(b"open\x01");
        for (rank, words) in [(2, "rank two"), (2, "two again"), (1, "rank one")] {
            connect(address, "open", rank).unwrap().write_all(words.as_bytes()).unwrap();
        }
        let heard = accept_all(&listener, "open", 3).unwrap().into_iter().map(io::read_to_string);
        assert_eq!(heard.collect::<io::Result<Vec<_>>>().unwrap(), ["rank one", "rank two"]);
        assert_eq!(silent[0].read(&mut [0]).unwrap(), 0, "a stray is told nothing");
    }
}
