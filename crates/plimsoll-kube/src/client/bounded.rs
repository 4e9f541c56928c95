//! Reads no more of a reply than its limit.

use std::io;

use axum::body::{Body, Bytes};
use futures::{StreamExt, TryStreamExt, stream};

/// A whole reply.
pub(super) async fn reply(body: Body, limit_mib: usize) -> io::Result<Vec<u8>> {
    let (mut chunks, mut whole) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.try_next().await.map_err(io::Error::other)? {
        if whole.len() + chunk.len() > limit_mib << 20 {
            return Err(too_large("a reply", limit_mib));
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole)
}

/// A watch has no end, so the limit is on each event, which is a line. kube's own is `usize::MAX`.
pub(super) fn events(body: Body, limit_mib: usize) -> Body {
    let mut length = 0;
    let measure = move |chunk: Result<Bytes, axum::Error>| {
        let chunk = chunk.map_err(axum::Error::into_inner)?;
        for (number, piece) in chunk.split(|byte| *byte == b'\n').enumerate() {
            length = piece.len() + if number == 0 { length } else { 0 };
            if length > limit_mib << 20 {
                return Err(too_large("a watch event", limit_mib).into());
            }
        }
        Ok::<_, axum::BoxError>(chunk)
    };
    // Nothing follows an error, or the reader would take the rest of a line for an event.
    let chunks = stream::try_unfold(body.into_data_stream().map(measure), async |mut chunks| {
        chunks.try_next().await.map(|chunk| chunk.map(|chunk| (chunk, chunks)))
    });
    Body::from_stream(chunks)
}

fn too_large(what: &str, limit_mib: usize) -> io::Error {
    io::Error::other(format!("the apiserver sent {what} larger than the limit of {limit_mib} MiB"))
}
