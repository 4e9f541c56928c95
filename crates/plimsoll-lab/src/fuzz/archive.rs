//! Mutations of a tar archive that keep its checksums right, so that a reader gets past them.

use std::io::Read;

use fastrand::Rng;
use serde_json::Value;
use tar::{Archive, Builder, EntryType, Header};

use super::{bytes, values};

pub(super) fn in_tar(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut members: Vec<(Header, Vec<u8>)> = Vec::new();
    for entry in Archive::new(input).entries().ok()?.raw(true) {
        let (mut entry, mut content) = (entry.ok()?, Vec::new());
        entry.read_to_end(&mut content).ok()?;
        members.push((entry.header().clone(), content));
    }
    let at = rng.choice(0..members.len())?;
    if rng.u8(..4) == 0 {
        members.insert(at, members[at].clone());
    }
    let (header, content) = &mut members[at];
    let length = content.len() as u64;
    match rng.u8(..8) {
        // Links, folders, long names, sparse files and extended headers.
        0 | 1 => header.set_entry_type(EntryType::new(rng.choice(*b"0125LKSxg7")?)),
        2 => header.set_size(rng.choice([0, length / 2, length + 512, 1 << 33, u64::MAX])?),
        3 => header.as_mut_bytes()[rng.usize(..512)] = rng.u8(..),
        4 => {
            let name = values::word(rng).bytes().chain([0]);
            header.as_old_mut().name.iter_mut().zip(name).for_each(|(old, new)| *old = new);
        }
        turn => {
            let reshaped = values::in_yaml(content, &Value::Null, rng).filter(|_| turn > 5);
            *content = reshaped.unwrap_or_else(|| bytes::in_lines(content, rng));
            header.set_size(content.len() as u64);
        }
    }
    header.set_cksum();
    let mut archive = Builder::new(Vec::new());
    members.iter().try_for_each(|(header, content)| archive.append(header, &content[..])).ok()?;
    archive.into_inner().ok()
}
