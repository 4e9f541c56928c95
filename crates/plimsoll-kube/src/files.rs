//! Files that a pass reads, and is woken by.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::Inputs;
use crate::inputs::Readers;

const POLL: Duration = Duration::from_secs(1);

/// When a file was changed and how long it is, if it exists.
type Stamp = Option<(SystemTime, u64)>;

/// Polls the files that have been read. Notifications would miss a mounted ConfigMap, which is
/// swapped behind a symbolic link.
#[derive(Default)]
pub struct Files(Mutex<State>);

#[derive(Default)]
struct State {
    stamps: HashMap<PathBuf, Stamp>,
    readers: Readers<PathBuf>,
}

impl Files {
    /// A regular file of at most `limit_mib` MiB.
    pub fn read(&self, inputs: &Inputs, path: &Path, limit_mib: u64) -> io::Result<Vec<u8>> {
        let mut state = self.0.lock();
        state.readers.add(path.into(), inputs);
        state.stamps.entry(path.into()).or_insert_with(|| stamp(path));
        drop(state);
        // Opening a pipe could wait for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (limit, mut content) = (limit_mib << 20, Vec::new());
        if File::open(path)?.take(limit + 1).read_to_end(&mut content)? as u64 > limit {
            return Err(io::Error::other(format!("it is larger than {limit_mib} MiB")));
        }
        Ok(content)
    }

    /// Wakes the readers of each file that changes, for as long as it is polled.
    pub async fn watch(&self) -> Infallible {
        loop {
            tokio::time::sleep(POLL).await;
            let State { stamps, readers } = &mut *self.0.lock();
            for (path, _) in stamps.extract_if(|path, known| stamp(path) != *known) {
                readers.wake(&path);
            }
        }
    }
}

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}
