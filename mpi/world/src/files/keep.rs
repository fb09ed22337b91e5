//! Saves what a run wrote.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::FileType;

use super::store::{copy_attributes, copy_file};
use super::{Node, Overlay};

/// The subfolder for what was written outside the working directory.
const OUTSIDE: &str = "_outside";
/// The list of what was removed, one path to a line.
const REMOVED: &str = "_removed.txt";
/// How the names start of the files that Rendez's MPI library makes for itself.
const OWN_PREFIX: &[u8] = b".rendez-";

impl Overlay {
    pub fn keep(&mut self, target: &Path) -> io::Result<()> {
        self.poll_watches();
        fs::create_dir_all(target).map_err(|error| naming(target, error))?;
        let copies = self.store.files().filter(|stored| stored.changed && !self.is_made(&stored.node));
        let copies: Vec<_> = copies.map(|stored| (self.path_of(&stored.node), stored.node.clone())).collect();
        for (path, node) in copies {
            if !node.is_folder() && self.node_at(&path).is_ok_and(|there| there.id == node.id) {
                self.save(&path, &node, target)?;
            }
        }
        let mut removed = Vec::new();
        let is_own =
            |path: &Path| path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(OWN_PREFIX));
        for (path, node) in self.names.clone().into_iter().filter(|(path, _)| !is_own(path)) {
            match node {
                Some(node) => self.save(&path, &node, target)?,
                None => removed.push(self.relative(&path).unwrap_or(&path).to_owned()),
            }
        }
        let list = target.join(REMOVED);
        add_lines(&list, &removed).map_err(|error| naming(&list, error))
    }

    fn relative<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(self.working_folder.as_ref()?).ok()
    }

    fn save(&mut self, path: &Path, node: &Node, target: &Path) -> io::Result<()> {
        let outside = || Path::new(OUTSIDE).join(path.strip_prefix("/").unwrap_or(path));
        let name = self.relative(path).map_or_else(outside, PathBuf::from);
        self.write(node, target, &name).map_err(|error| naming(&target.join(name), error))?;
        // The files of a renamed folder are new at their paths too. Those with changed names get their own turn.
        if node.is_folder() && !self.is_made(node) {
            for entry in self.list(node, path)? {
                let path = path.join(entry.name);
                if let Some(child) = self.child(node, &path)?.filter(|_| !self.is_changed_name(&path)) {
                    self.save(&path, &child, target)?;
                }
            }
        }
        Ok(())
    }

    fn write(&self, node: &Node, target: &Path, name: &Path) -> io::Result<()> {
        let mut to = target.to_owned();
        for folder in if node.is_folder() { name } else { name.parent().unwrap_or(name) } {
            to.push(folder);
            // A link that an earlier run left here may lead to the user's files.
            if !to.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                _ = fs::remove_file(&to);
                fs::create_dir(&to)?;
            }
        }
        if !matches!(node.kind, FileType::RegularFile | FileType::Symlink) {
            return Ok(());
        }
        // The copy is complete before it replaces anything, for it may replace its own source.
        let (from, partial) = (self.backing(node), tempfile::tempdir_in(&to)?);
        let copy = partial.path().join("copy");
        if node.kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(from)?, &copy)?;
        } else {
            copy_file(Some(from), &copy)?;
        }
        copy_attributes(from, &rustix::fs::lstat(from)?, &copy)?;
        fs::rename(copy, target.join(name))
    }
}

fn add_lines(list: &Path, paths: &[PathBuf]) -> io::Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let old = fs::read(list).unwrap_or_default();
    let mut lines: BTreeSet<_> = old.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).collect();
    lines.extend(paths.iter().map(|path| path.as_os_str().as_bytes()));
    fs::write(list, lines.into_iter().flat_map(|line| [line, b"\n"]).collect::<Vec<_>>().concat())
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
