//! A real Prometheus, from the folder that `PLIMSOLL_TEST_PROMETHEUS` names.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use plimsoll_lab::{ScratchDir, Tethered, free_port};
use serde_json::{Value, json};

use crate::harness::eventually;

pub(super) type Labels = BTreeMap<String, String>;

/// `prometheus` or `promtool`. If there is none, says that the test was skipped.
pub(super) fn program(name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("PLIMSOLL_TEST_PROMETHEUS");
    if folder.is_none() {
        eprintln!("skipped: PLIMSOLL_TEST_PROMETHEUS is not set");
    }
    Some(Path::new(&folder?).join(name))
}

pub(super) struct Prometheus {
    address: String,
    http: reqwest::Client,
    _process: Tethered,
    _storage: ScratchDir,
}

impl Prometheus {
    /// Scrapes each `(job, address)` and evaluates `rules`, once a second.
    pub(super) async fn start(program: &Path, targets: &[(&str, String)], rules: &Path) -> Self {
        let storage = ScratchDir::new().unwrap();
        let address = format!("127.0.0.1:{}", free_port().unwrap());
        let jobs = targets.iter().map(
            |(job, target)| json!({"job_name": job, "static_configs": [{"targets": [target]}]}),
        );
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [rules],
            "scrape_configs": jobs.collect::<Vec<_>>(),
        });
        fs::write(storage.path().join("config"), config.to_string()).unwrap();
        let mut command = Command::new(program);
        command
            .current_dir(storage.path())
            .env_clear()
            .args(["--config.file=config", "--storage.tsdb.path=data"])
            .arg(format!("--web.listen-address={address}"))
            .stderr(File::create(storage.path().join("log")).unwrap());
        let mut process = Tethered::spawn(&mut command).unwrap();
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        eventually("Prometheus to be ready", async || {
            let log = || fs::read_to_string(storage.path().join("log")).unwrap();
            assert!(process.try_wait().unwrap().is_none(), "{}", log());
            let reply = http.get(format!("http://{address}/-/ready")).send().await;
            reply.is_ok_and(|reply| reply.status().is_success())
        })
        .await;
        Self { address, http, _process: process, _storage: storage }
    }

    pub(super) async fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let url = format!("http://{}/api/v1/{path}", self.address);
        let reply = self.http.get(url).query(parameters).send().await.unwrap();
        let mut reply: Value = reply.json().await.unwrap();
        assert_eq!(reply["status"], "success", "{parameters:?}: {reply}");
        reply["data"].take()
    }

    /// Waits until the query finds something, and returns each series' labels.
    pub(super) async fn until_found(&self, query: &str) -> Vec<Labels> {
        let mut found = Vec::new();
        eventually(&format!("a result of {query}"), async || {
            let data = self.get("query", &[("query", query)]).await;
            let labels = |series: &Value| serde_json::from_value(series["metric"].clone()).unwrap();
            found = data["result"].as_array().unwrap().iter().map(labels).collect();
            !found.is_empty()
        })
        .await;
        found
    }
}
