//! Resolves a path in the overlay, as `path_resolution(7)` describes.

use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::AtFlags;
use rustix::io::Errno;

use super::call::{Call, Outcome, fail, refuse};
use super::execute::ROOT_MARK;
use crate::files::{Node, Opened};
use crate::process::folder_number;
use crate::{Aspect, Escape};

const LINKS_MAX: u32 = 40;

/// The arguments of a call that name a file.
#[derive(Clone, Copy)]
pub struct PathArgument {
    pub folder: RawFd,
    /// Where the path is in the process's memory.
    pub address: u64,
    pub follows_link: bool,
    /// Whether a path that is empty or missing means the descriptor `folder` itself.
    pub may_be_empty: bool,
}

impl PathArgument {
    pub fn no_follow(self) -> PathArgument {
        PathArgument { follows_link: false, ..self }
    }

    pub fn with_flags(self, flags: i32) -> PathArgument {
        let flags = AtFlags::from_bits_retain(flags as u32);
        let follows_link = !flags.contains(AtFlags::SYMLINK_NOFOLLOW);
        PathArgument { follows_link, may_be_empty: flags.contains(AtFlags::EMPTY_PATH), ..self }
    }
}

/// Where a path leads.
pub struct Resolved {
    /// Absolute, and without links.
    pub path: PathBuf,
    /// The folder of its last name. There is none for the root, `.`, `..`, or a link to an open file.
    pub folder: Option<Node>,
    pub node: Option<Node>,
    /// Whether the kernel would get to the same node from the path as it was given.
    pub is_direct: bool,
    /// Whether the path ends in a slash.
    pub wants_folder: bool,
}

/// An existing file that a call names by a path or a descriptor.
pub struct Found {
    pub node: Node,
    /// Whether the kernel would find the node's present contents and attributes by itself.
    pub is_direct: bool,
}

impl Call<'_> {
    /// The path in `argument`, relative to the working directory.
    pub fn path(&self, argument: usize) -> PathArgument {
        PathArgument {
            folder: libc::AT_FDCWD,
            address: self.word(argument),
            follows_link: true,
            may_be_empty: false,
        }
    }

    /// The descriptor of a folder in `argument`, and the path in the next.
    pub fn path_at(&self, argument: usize) -> PathArgument {
        PathArgument { folder: self.int(argument), ..self.path(argument + 1) }
    }

    /// The descriptor in `argument`, with no path.
    pub fn descriptor(&self, argument: usize) -> PathArgument {
        PathArgument { folder: self.int(argument), address: 0, follows_link: true, may_be_empty: true }
    }

    pub fn text(&self, argument: PathArgument) -> Outcome<OsString> {
        if argument.address == 0 && argument.may_be_empty {
            return Ok(OsString::new());
        }
        match self.request.read_string(argument.address) {
            Err(Errno::PERM | Errno::NOSYS) => {
                refuse(Escape::Files, "names a file, but the system forbids reading the name from its memory")
            }
            text => Ok(text?),
        }
    }

    /// The file at a descriptor, unless it is none of the overlay's concern.
    pub fn opened(&self, descriptor: RawFd) -> Option<Opened> {
        self.opened_by_link(&self.request.descriptor_link(descriptor))
    }

    fn opened_by_link(&self, link: &Path) -> Option<Opened> {
        self.overlay.opened(link).filter(|opened| opened.node.id != self.supervisor.output_id)
    }

    pub fn working_folder(&self) -> Outcome<Node> {
        let folder = self.supervisor.folders.get_index(folder_number(self.request.thread)?);
        Ok(folder.ok_or(Errno::NOENT)?.1.clone())
    }

    /// Looks a file up, and logs that. It is None for a descriptor that is none of the overlay's concern.
    pub fn find(&mut self, argument: PathArgument) -> Outcome<Option<Found>> {
        let mut text = self.text(argument)?;
        if text.is_empty() && argument.may_be_empty {
            if argument.folder != libc::AT_FDCWD {
                return Ok(self.opened(argument.folder).map(|Opened { node, in_store, .. }| Found {
                    is_direct: in_store || !self.overlay.is_stored(&node),
                    node,
                }));
            }
            text.push(".");
        }
        let resolved = self.resolve_text(argument, &text)?;
        let node = self.existing(&resolved)?;
        Ok(Some(Found { is_direct: resolved.is_direct && !self.overlay.is_stored(&node), node }))
    }

    /// The node that `resolved` leads to. This logs the lookup.
    pub fn existing(&self, resolved: &Resolved) -> Outcome<Node> {
        self.log_lookup(resolved);
        match &resolved.node {
            None => fail(Errno::NOENT),
            Some(node) if resolved.wants_folder && !node.is_folder() => fail(Errno::NOTDIR),
            Some(node) => Ok(node.clone()),
        }
    }

    pub fn log_lookup(&self, resolved: &Resolved) {
        self.log().read(&resolved.path, if resolved.node.is_some() { Aspect::Name } else { Aspect::Absence });
    }

    /// Logs the links on the way, and a failure on the way, but not the last name.
    pub fn resolve(&mut self, argument: PathArgument) -> Outcome<Resolved> {
        let text = self.text(argument)?;
        self.resolve_text(argument, &text)
    }

    pub fn resolve_text(&mut self, argument: PathArgument, text: &OsStr) -> Outcome<Resolved> {
        let start = match text.as_bytes().first() {
            None => return fail(Errno::NOENT),
            Some(b'/') => self.overlay.root()?,
            Some(_) if argument.folder == libc::AT_FDCWD => self.working_folder()?,
            Some(_) => self.opened(argument.folder).ok_or(Errno::BADF)?.node,
        };
        let mut at = Resolved {
            path: self.overlay.path_of(&start),
            folder: None,
            node: Some(start),
            is_direct: Path::new(text).is_absolute(),
            wants_folder: text.as_bytes().ends_with(b"/"),
        };
        self.walk(&mut at, text, argument.follows_link, &mut 0)?;
        Ok(at)
    }

    fn walk(&mut self, at: &mut Resolved, text: &OsStr, follows_last: bool, links: &mut u32) -> Outcome<()> {
        let mut names =
            text.as_bytes().split(|&byte| byte == b'/').filter(|name| !name.is_empty()).peekable();
        while let Some(mut name) = names.next() {
            if let [ROOT_MARK, rest @ ..] = name {
                self.jump(at, None)?;
                (name, at.is_direct) = (rest, false);
            }
            let Some(folder) = at.node.take_if(|node| node.is_folder()) else {
                self.log_lookup(at);
                return fail(if at.node.is_some() { Errno::NOTDIR } else { Errno::NOENT });
            };
            match name {
                b"" | b"." => (at.node, at.folder) = (Some(folder), None),
                b".." => {
                    self.log().read(&at.path, Aspect::Name);
                    at.path.pop();
                    (at.node, at.folder) = (Some(self.overlay.node_at(&at.path)?), None);
                }
                _ => {
                    let follows = follows_last || names.peek().is_some();
                    self.step(at, folder, OsStr::from_bytes(name))?;
                    if follows && at.node.as_ref().is_some_and(|node| node.kind.is_symlink()) {
                        self.follow(at, links)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn step(&mut self, at: &mut Resolved, folder: Node, name: &OsStr) -> Outcome<()> {
        let lists_processes =
            at.path.starts_with("/proc") && (at.path == Path::new("/proc") || at.path.ends_with("task"));
        if lists_processes && name.to_str() == Some(&self.supervisor.settings.virtual_pid.to_string()) {
            at.path.push(self.request.process()?.to_string());
            at.is_direct = false;
        } else {
            at.path.push(name);
        }
        at.is_direct &= !self.overlay.is_changed_name(&at.path);
        at.node = self.overlay.child(&folder, &at.path)?;
        at.folder = Some(folder);
        Ok(())
    }

    /// Moves to `node`, or to the root.
    fn jump(&mut self, at: &mut Resolved, node: Option<Node>) -> Outcome<()> {
        let node = node.map_or_else(|| self.overlay.root(), Ok)?;
        (at.path, at.folder, at.node) = (self.overlay.path_of(&node), None, Some(node));
        Ok(())
    }

    fn follow(&mut self, at: &mut Resolved, links: &mut u32) -> Outcome<()> {
        *links += 1;
        if *links > LINKS_MAX {
            return fail(Errno::LOOP);
        }
        self.log_lookup(at);
        let link = at.node.take().ok_or(Errno::NOENT)?;
        if is_process_link(&link.origin) {
            let Some(node) = self.process_link_target(&link.origin)? else {
                (at.folder, at.node) = (None, Some(Node::new(link.origin, &rustix::fs::stat(&at.path)?)));
                return Ok(());
            };
            at.is_direct = false;
            return self.jump(at, Some(node));
        }
        let target = self.link_text(&link)?;
        if target.is_absolute() {
            self.jump(at, None)?;
        } else {
            at.path.pop();
            at.node = at.folder.take();
        }
        self.walk(at, target.as_os_str(), true, links)
    }

    fn process_link_target(&self, link: &Path) -> Outcome<Option<Node>> {
        let node = self.opened_by_link(link).map(|opened| opened.node);
        if node.as_ref().is_some_and(|node| node.origin == self.supervisor.settings.scratch.stage.folder) {
            return self.working_folder().map(Some);
        }
        Ok(node)
    }

    /// What the symbolic link `link` says to the process.
    pub fn link_text(&self, link: &Node) -> Outcome<PathBuf> {
        if link.origin == Path::new("/proc/self") {
            return Ok(self.request.process()?.to_string().into());
        }
        if link.origin == Path::new("/proc/thread-self") {
            return Ok(format!("{}/task/{}", self.request.process()?, self.request.thread).into());
        }
        if is_process_link(&link.origin)
            && let Some(node) = self.process_link_target(&link.origin)?
        {
            return Ok(self.overlay.path_of(&node));
        }
        Ok(std::fs::read_link(&link.origin)?)
    }
}

/// The process whose folder under `/proc` has `path`.
pub fn process_of(path: &Path) -> Option<i32> {
    path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?.parse().ok()
}

/// Whether the link leads to an open file, whatever its text, as `/proc/1/exe` and `/proc/1/fd/3` do.
fn is_process_link(link: &Path) -> bool {
    process_of(link).is_some()
}
