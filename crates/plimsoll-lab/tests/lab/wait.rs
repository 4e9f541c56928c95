use std::time::{Duration, Instant};

pub(crate) const LIMIT: Duration = Duration::from_secs(90);

/// Polls until `check` holds.
pub(crate) async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !check().await {
        assert!(started.elapsed() < LIMIT, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
