//! When a pass must look at the cloud again.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The earliest of the times that it has been offered.
#[derive(Default)]
pub struct Earliest(Mutex<Option<Instant>>);

impl Earliest {
    pub fn offer(&self, time: Instant) {
        let mut earliest = self.0.lock();
        *earliest = Some(earliest.map_or(time, |other| other.min(time)));
    }

    /// How long until then, if there was an offer.
    pub fn left(&self) -> Option<Duration> {
        self.0.lock().map(|at| at.saturating_duration_since(Instant::now()))
    }
}
