//! Bounds how much work runs at once, without letting work that hangs hold up the rest.

use std::time::Duration;

use tokio::time::timeout;

const PLACE_KEPT: Duration = Duration::from_secs(1);

/// Does `work`, and gives up `place` when it ends or has taken a second.
pub(crate) async fn briefly_in<F>(place: impl Sized, mut work: F) -> F::Output
where
    F: Future + Unpin,
{
    let quickly = timeout(PLACE_KEPT, &mut work).await;
    drop(place);
    match quickly {
        Ok(output) => output,
        Err(_) => work.await,
    }
}
