//! Loopback ports for programs that must be told where to listen.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use anyhow::{Context, Result};
use parking_lot::Mutex;

/// Below the ephemeral range, so no outgoing connection takes a port before its server binds it.
const PORTS: Range<u16> = 20_000..32_000;

/// A loopback port that is free now, and that this process has not handed out before.
pub fn free_port() -> Result<u16> {
    static HANDED_OUT: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut handed_out = HANDED_OUT.lock();
    std::iter::repeat_with(|| fastrand::u16(PORTS))
        .take(1000)
        .find(|&port| handed_out.insert(port) && is_free(port))
        .with_context(|| format!("no free loopback port in {PORTS:?}"))
}

fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}
