//! What Cargo makes of the release profile. A stand-in is built, as the program takes minutes.

use std::{fs, process::Command};

use plimsoll_lab::ScratchDir;

use crate::program::succeeds;

const WORKSPACE: &str = include_str!("../../../../../Cargo.toml");
const PACKAGE: &str = "[workspace]\n[package]\nname = 'plimsoll'\nedition = '2024'\n";
const SYMBOL: &str = "a_name_that_only_a_symbol_table_has";

/// Whether a release of the stand-in, with these flags for Cargo, still names its function.
async fn has_symbols(flags: &[&str]) -> bool {
    let dir = ScratchDir::new().unwrap();
    let profiles = &WORKSPACE[WORKSPACE.find("[profile.release]").unwrap()..];
    let source =
        format!("#[inline(never)] fn {SYMBOL}() {{ println!() }} fn main() {{ {SYMBOL}() }}");
    fs::create_dir(dir.path().join("src")).unwrap();
    fs::write(dir.path().join("Cargo.toml"), format!("{PACKAGE}{profiles}")).unwrap();
    fs::write(dir.path().join("src/main.rs"), source).unwrap();

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--offline", "--release", "--target-dir=target"]).args(flags);
    succeeds(cargo.current_dir(dir.path())).await;
    let program = fs::read(dir.path().join("target/release/plimsoll")).unwrap();
    program.windows(SYMBOL.len()).any(|it| it == SYMBOL.as_bytes())
}

#[tokio::test]
async fn a_release_has_symbols_only_on_request() {
    assert!(!has_symbols(&[]).await);
    assert!(has_symbols(&["--config", "profile.release.package.plimsoll.strip=false"]).await);
}
