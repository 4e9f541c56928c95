//! Files in memory, on their way into a tar archive.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tar::EntryType::{Directory, Regular, Symlink};

/// Sorted, so that each folder comes before what it holds.
#[derive(Default)]
pub(super) struct Tree(BTreeMap<PathBuf, Entry>);

pub(super) enum Entry {
    /// With its mode.
    Folder(u32),
    File(Vec<u8>),
    Program(Vec<u8>),
    Link(&'static str),
}

impl Tree {
    /// Also adds the folders that lead to `path`.
    pub(super) fn add(&mut self, path: &str, entry: Entry) {
        let path = Path::new(path.trim_start_matches('/'));
        for folder in path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty()) {
            self.0.entry(folder.into()).or_insert(Entry::Folder(0o755));
        }
        self.0.insert(path.into(), entry);
    }

    /// Writes a tar archive that depends on nothing but the entries.
    pub(super) fn pack(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(out);
        for (path, entry) in &self.0 {
            let (kind, mode, content) = match entry {
                Entry::Folder(mode) => (Directory, *mode, &[][..]),
                Entry::File(content) => (Regular, 0o644, &content[..]),
                Entry::Program(content) => (Regular, 0o755, &content[..]),
                Entry::Link(_) => (Symlink, 0o777, &[][..]),
            };
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            header.set_size(content.len() as u64);
            match entry {
                Entry::Link(target) => archive.append_link(&mut header, path, target)?,
                _ => archive.append_data(&mut header, path, content)?,
            }
        }
        archive.into_inner()?.flush()
    }
}
