//! A whole operator: each Backup keeps a copy of one ConfigMap in a folder.

use std::{io::ErrorKind, path::PathBuf, process::ExitCode};

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use plimsoll_core::{Condition, Failure, Part, Verdict};
use plimsoll_kube::{Cache, Context, Error, Install, Key, Operator, Reconciler, Runtime, Stopped};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::fs;

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Backup", namespaced)]
#[kube(status = "BackupStatus", derive = "PartialEq")]
struct BackupSpec {
    /// The name of a ConfigMap in the same namespace.
    source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct BackupStatus {
    /// Whether a copy has ever been made.
    provisioned: bool,
    #[schemars(schema_with = "plimsoll_kube::crd::conditions")]
    conditions: Vec<meta::Condition>,
}

const FOLDER: &str = "/copies";
const SOURCE: Part = Part::new("source");
const COPY: Part = Part::new("copy").with_condition("CopyReady");

struct Backups {
    config_maps: Cache<ConfigMap>,
    folder: PathBuf,
}

impl Reconciler for Backups {
    type Object = Backup;
    type Scratch = ();
    const FINALIZER: Option<&str> = Some("example.com/copy");
    const PARTS: &[Part] = &[SOURCE, COPY];

    async fn reconcile(&self, cx: &mut Context<Self>) -> Result<(), Stopped> {
        let name = cx.object.name_any();
        let file =
            self.folder.join(format!("{}_{name}", cx.object.namespace().unwrap_or_default()));
        if cx.is_deleting() {
            match fs::remove_file(file).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => cx.pass.report(COPY, removed.map_err(Failure::from)),
            }
            return Ok(());
        }
        // Reading it is all that it takes to be woken when it changes or appears.
        let key = Key::beside(&cx.object.metadata, &cx.object.spec.source);
        let missing = || Failure::permanent("SourceNotFound", format!("no ConfigMap {key}"));
        let source = self.config_maps.get(&cx.inputs, &key).and_then(|it| it.ok_or_else(missing));
        let source = cx.require(SOURCE, source)?;
        cx.claim(&[]).await?;
        cx.pass.report(COPY, copy(&source, file).await);
        Ok(())
    }

    fn provisioned(backup: &Backup) -> bool {
        backup.status.as_ref().is_some_and(|status| status.provisioned)
    }

    fn conditions(status: &BackupStatus) -> Vec<Condition> {
        plimsoll_kube::conditions::read(&status.conditions)
    }

    fn render(status: &mut BackupStatus, verdict: &Verdict) {
        status.provisioned |= verdict.complete;
        status.conditions = plimsoll_kube::conditions::write(&verdict.conditions);
    }
}

/// `?` makes any error transient: it is retried, and degrades only if it lasts.
async fn copy(source: &ConfigMap, file: PathBuf) -> Result<(), Failure> {
    let wanted = serde_json::to_vec(&(&source.data, &source.binary_data))?;
    if fs::read(&file).await.ok().as_ref() != Some(&wanted) {
        fs::write(file, wanted).await?;
    }
    Ok(())
}

async fn run(runtime: Runtime) -> Result<(), Error> {
    let folder = std::env::var_os("BACKUP_DIR").unwrap_or(FOLDER.into()).into();
    let (backups, config_maps) = (Cache::new(&runtime, None), Cache::new(&runtime, None));
    let driving = async {
        config_maps.filled().await;
        let reconciler = Backups { config_maps: config_maps.clone(), folder };
        plimsoll_kube::drive(&runtime, &backups, reconciler, 10).await;
    };
    tokio::select! {
        () = driving => Ok(()),
        error = backups.watch() => Err(error),
        error = config_maps.watch() => Err(error),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let operator = Operator::new("backup", Install::new("backup-system", "backup-", "backup"), run)
        .with_crds([Backup::crd()])
        .with_rule(
            "example.com",
            &["backups", "backups/status"],
            &["get", "list", "watch", "patch"],
        )
        .with_rule("", &["configmaps"], &["list", "watch"])
        .with_rule("events.k8s.io", &["events"], &["create"])
        .with_deployment(|deployment| {
            let pod = &mut deployment["spec"]["template"]["spec"];
            pod["volumes"] = json!([{"name": "copies", "emptyDir": {}}]);
            pod["containers"][0]["volumeMounts"] = json!([{"name": "copies", "mountPath": FOLDER}]);
        });
    plimsoll_kube::main(operator).await
}
