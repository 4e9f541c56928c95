//! Waiting for a state, and seeing that one lasts.

use std::time::{Duration, Instant};

use tokio::time::sleep;

/// Only a failing test waits this long. A busy machine or a real cloud can take most of it.
pub(super) const PATIENCE: Duration = secs(180);
/// Names the `azure.json` of a real subscription, where a wait can take much longer.
pub(crate) const REAL_AZURE: &str = "PLIMSOLL_TEST_AZURE";
pub(super) const POLL: Duration = Duration::from_millis(100);

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Waits until `check` passes. Looks less often as time goes by, to spare a real cloud.
pub(crate) async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    let patience = if std::env::var_os(REAL_AZURE).is_some() { PATIENCE * 10 } else { PATIENCE };
    while !check().await {
        assert!(started.elapsed() < patience, "waited {patience:?} in vain for: {what}");
        sleep((started.elapsed() / 10).clamp(POLL, secs(2))).await;
    }
}

/// Fails unless `check` passes from now until `period` is over.
pub(crate) async fn holds_for(period: Duration, what: &str, mut check: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    loop {
        let elapsed = started.elapsed();
        assert!(check().await, "after {elapsed:?}, this stopped being true: {what}");
        if elapsed >= period {
            return;
        }
        sleep(POLL).await;
    }
}
