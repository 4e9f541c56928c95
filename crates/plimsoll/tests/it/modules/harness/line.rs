//! The network between the operator and a runtime, which a test can take away.

use std::net::Ipv4Addr;

use serde_json::Value;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Up,
    Cut,
    Silent,
}

pub(crate) struct Line {
    /// Leads through this line.
    pub kubeconfig: Value,
    state: watch::Sender<State>,
    _relay: AbortOnDropHandle<()>,
}

impl Line {
    /// A new line to the server of a kubeconfig.
    pub(crate) async fn to(kubeconfig: &Value) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let mut kubeconfig = kubeconfig.clone();
        let server = &mut kubeconfig["clusters"][0]["cluster"]["server"];
        let far_end = server.as_str().unwrap().replace("https://", "");
        *server = format!("https://{}", listener.local_addr().unwrap()).into();

        let (state, seen) = watch::channel(State::Up);
        let relay = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                connections.spawn(carry(near, far_end.clone(), seen.clone()));
            }
        });
        Self { kubeconfig, state, _relay: AbortOnDropHandle::new(relay) }
    }

    /// Closes every connection, as a server that has stopped does.
    pub(crate) fn cut(&self) {
        self.state.send_replace(State::Cut);
    }

    /// Keeps connections open and passes nothing on, as a network that drops packets does.
    pub(crate) fn silence(&self) {
        self.state.send_replace(State::Silent);
    }

    /// How many connections are open.
    pub(crate) fn connections(&self) -> usize {
        self.state.receiver_count() - 1
    }

    pub(crate) fn mend(&self) {
        self.state.send_replace(State::Up);
    }
}

async fn carry(mut near: TcpStream, far_end: String, mut state: watch::Receiver<State>) {
    let Ok(mut far) = TcpStream::connect(far_end).await else { return };
    let _ = (near.set_nodelay(true), far.set_nodelay(true));
    tokio::select! {
        biased;
        _ = state.wait_for(|state| *state != State::Up) => {}
        _ = copy_bidirectional(&mut near, &mut far) => return,
    }
    // A connection that fell silent never speaks again, even once the line is mended.
    let _ = state.wait_for(|state| *state == State::Cut).await;
}
