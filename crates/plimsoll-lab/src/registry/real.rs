//! The CNCF's own registry, which Debian calls `docker-registry`.

use std::fs;
use std::ops::Deref;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{Auth, Publisher, USER};
use crate::{ScratchDir, Tethered, free_port};

/// The bcrypt hash of [`PASSWORD`](super::PASSWORD).
const PASSWORD_HASH: &str = "$2b$04$KgOhSysm7ygXXqd8sUBHouYjivHfPSQlTH6wrUr.ViWFz/W/p3fOa";

/// A real registry, which ends and is wiped when it is dropped.
pub struct RealRegistry {
    publisher: Publisher,
    _process: Tethered,
    _storage: ScratchDir,
}

impl RealRegistry {
    /// Starts the program that `PLIMSOLL_TEST_REGISTRY` names, if that is set.
    pub async fn start(auth: Auth) -> Result<Option<Self>> {
        let Some(program) = std::env::var_os("PLIMSOLL_TEST_REGISTRY") else { return Ok(None) };
        ensure!(auth != Auth::Token, "the real registry has no token service");
        let (storage, host) = (ScratchDir::new()?, format!("127.0.0.1:{}", free_port()?));
        let [config_file, accounts, log] =
            ["config.yaml", "htpasswd", "log"].map(|name| storage.path().join(name));
        let mut config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": storage.path()}},
            "http": {"addr": host},
        });
        if auth == Auth::Basic {
            fs::write(&accounts, format!("{USER}:{PASSWORD_HASH}\n"))?;
            config["auth"] = json!({"htpasswd": {"realm": "lab", "path": accounts}});
        }
        fs::write(&config_file, config.to_string())?;

        let mut command = Command::new(&program);
        command.arg("serve").arg(config_file).stdin(storage.hold()?).stdout(Stdio::null());
        let mut process = Tethered::spawn(command.stderr(fs::File::create(&log)?))
            .with_context(|| format!("cannot start {}", program.display()))?;
        let publisher = Publisher::new(host, auth)?;
        for _ in 0..600 {
            if publisher.ping().await.is_ok() {
                return Ok(Some(Self { publisher, _process: process, _storage: storage }));
            }
            if process.exited(Duration::from_millis(100)).await.is_ok() {
                break;
            }
        }
        bail!("the registry did not start: {}", fs::read_to_string(log)?)
    }
}

impl Deref for RealRegistry {
    type Target = Publisher;

    fn deref(&self) -> &Publisher {
        &self.publisher
    }
}
