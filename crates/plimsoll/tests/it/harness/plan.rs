//! `plimsoll plan` in a world, as a user who may only read.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use plimsoll_lab::{ControlPlane, ScratchDir};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::operator::plimsoll;
use super::provider::Provider;
use super::wait::eventually;
use super::witness::Witness;
use super::world::World;
use crate::program::Running;

/// The flags of `run` that `plan` needs too.
const SHARED_FLAGS: [&str; 3] = ["--azure-", "--ca-certs", "--feature-gates"];

pub(crate) struct Planner {
    control_plane: &'static ControlPlane,
    namespace: String,
    flags: Vec<String>,
    witness: Arc<Witness>,
    kubeconfig: OnceCell<PathBuf>,
}

/// A plan that was printed, complete or not.
#[derive(Debug)]
pub(crate) struct Plan {
    pub json: Value,
}

impl<P: Provider> World<P> {
    pub(crate) fn planner(&self) -> Planner {
        let mut flags = self.operator.flags();
        flags.retain(|flag| SHARED_FLAGS.iter().any(|it| flag.starts_with(it)));
        Planner {
            control_plane: self.control_plane,
            namespace: self.name.clone(),
            flags,
            witness: Arc::clone(&self.witness),
            kubeconfig: OnceCell::new(),
        }
    }

    /// The plan of the live objects.
    pub(crate) async fn plan(&self, arguments: &[&str]) -> Plan {
        self.planner().try_plan(None, arguments).await.unwrap()
    }

    /// The plan of a file with these objects.
    pub(crate) async fn plan_of(&self, objects: &[Value], arguments: &[&str]) -> Plan {
        let file = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        self.planner().try_plan(Some(&file), arguments).await.unwrap()
    }
}

impl Planner {
    /// Its name in the audit log.
    pub(crate) fn user(&self) -> String {
        format!("system:serviceaccount:{}:planner", self.namespace)
    }

    /// Makes the user, who may get and list anything.
    async fn enrol(&self) -> PathBuf {
        let (plane, namespace) = (self.control_plane, &self.namespace);
        let rights = format!(
            "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: planner}}}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: planner}},
  rules: [{{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}}]}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: planner-{namespace}}},
  roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: planner}},
  subjects: [{{kind: ServiceAccount, name: planner, namespace: {namespace}}}]}}"
        );
        plane.apply_in(namespace, &rights).await.unwrap();
        until_allowed(plane, &self.user(), json!({"verb": "get", "resource": "secrets"})).await;
        plane.service_account_kubeconfig(namespace, "planner").await.unwrap()
    }

    /// `plimsoll plan` for the world's cloud and namespace, with no cluster yet.
    pub(crate) fn command(&self) -> Command {
        let mut command = plimsoll();
        command.args(["plan", "-n", &self.namespace]).args(&self.flags);
        command
    }

    /// Gives what it said, if it printed no plan.
    pub(crate) async fn try_plan(
        &self,
        file: Option<&str>,
        arguments: &[&str],
    ) -> Result<Plan, String> {
        let (mut command, dir) = (self.command(), ScratchDir::new().unwrap());
        command.arg("--kubeconfig").arg(self.kubeconfig.get_or_init(|| self.enrol()).await);
        if let Some(content) = file {
            fs::write(dir.path().join("file"), content).unwrap();
            command.arg("-f").arg(dir.path().join("file"));
        }
        let ended = Running::start(command.args(["-o", "json"]).args(arguments)).end().await;
        self.witness.assert_no_secret(&[], &format!("{ended:?}"));
        if ended.out.is_empty() {
            assert!(ended.status.code() == Some(1) && ended.err.lines().count() == 1, "{ended:?}");
            return Err(ended.err);
        }
        let json: Value = serde_json::from_str(&ended.out).unwrap();
        let result = ["noChange", "incomplete", "changes"][ended.status.code().unwrap() as usize];
        assert!(json["result"] == result && ended.err.is_empty(), "{ended:?}");
        Ok(Plan { json })
    }
}

/// A right takes a moment to reach the apiserver's authorizer.
pub(crate) async fn until_allowed(plane: &ControlPlane, user: &str, attributes: Value) {
    let review = json!({"metadata": {}, "spec": {"user": user, "resourceAttributes": attributes}});
    let review: SubjectAccessReview = serde_json::from_value(review).unwrap();
    let api = Api::all(plane.client().unwrap());
    eventually("a right to take effect", async || {
        api.create(&Default::default(), &review).await.unwrap().status.unwrap().allowed
    })
    .await;
}

impl Plan {
    fn texts(&self, list: &str, describe: impl Fn(&Value) -> Vec<&Value>) -> Vec<String> {
        let words =
            |it| describe(it).iter().map(|it| it.as_str().unwrap()).collect::<Vec<_>>().join(" ");
        self.json[list].as_array().unwrap().iter().map(words).collect()
    }

    /// Such as `create network demo`.
    pub(crate) fn lines(&self) -> Vec<String> {
        self.texts("changes", |it| vec![&it["action"], &it["type"], &it["name"]])
    }

    /// Such as `network shared`.
    pub(crate) fn kept(&self) -> Vec<String> {
        self.texts("kept", |it| vec![&it["type"], &it["name"]])
    }

    pub(crate) fn problems(&self) -> Vec<String> {
        self.texts("problems", |it| vec![&it["message"]])
    }

    /// The change whose line this is.
    pub(crate) fn change(&self, line: &str) -> &Value {
        let index = self.lines().iter().position(|it| it == line);
        &self.json["changes"][index.unwrap_or_else(|| panic!("no {line} in {:#}", self.json))]
    }

    /// Such as `POST /networks`.
    pub(crate) fn calls(&self) -> Vec<String> {
        let changes = self.json["changes"].as_array().unwrap().iter();
        let calls = changes.flat_map(|it| it["calls"].as_array().unwrap());
        calls.map(|it| it.as_str().unwrap().into()).collect()
    }

    pub(crate) fn assert_empty(&self) {
        assert_eq!(self.json["result"], "noChange", "{:#}", self.json);
    }
}
