//! Links a release so that less of it is resident.
//!
//! Linux maps a program in blocks of 64 KiB, and one function that runs brings in all its
//! neighbours. `cold.ld` moves those that seldom run out of the way. If it is out of date, that
//! costs some memory and nothing else.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=cold.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    // Not every linker that one may choose takes these.
    let has_own_linker = !variable("RUSTC_LINKER").is_empty()
        || ["fuse-ld", "linker"].iter().any(|it| variable("CARGO_ENCODED_RUSTFLAGS").contains(it));
    if variable("PROFILE") != "release"
        || variable("CARGO_CFG_TARGET_OS") != "linux"
        || has_own_linker
    {
        return;
    }
    println!("cargo::rustc-link-arg-bins=-T{}/cold.ld", variable("CARGO_MANIFEST_DIR"));
    if variable("HOST") == variable("TARGET") && glibc_version() >= Some((2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let mut parts = str::from_utf8(&output.stdout).ok()?.strip_prefix("glibc ")?.trim().split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
