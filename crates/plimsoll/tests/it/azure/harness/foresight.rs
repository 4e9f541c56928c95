//! Holds a plan against the writes that follow it.

use serde_json::{Value, json};

use super::{Kind, Object, Version, World, eventually};
use crate::harness::Plan;

/// Sorted, and in lower case. Machines that go together may each delete what they shared.
fn comparable(calls: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut calls: Vec<_> = calls.into_iter().map(|it| it.to_lowercase()).collect();
    calls.sort();
    calls.dedup_by(|a, b| a == b && a.starts_with("delete "));
    // A group goes piece by piece only until its private endpoint has gone, however soon that is.
    let endpoint =
        calls.iter().find(|it| it.starts_with("delete ") && it.contains("/privateendpoints/"));
    let group = endpoint.and_then(|it| it.split("/providers/").next()).map(String::from);
    if let Some(group) = group.filter(|it| calls.contains(it)) {
        calls.retain(|it| !it.starts_with(&format!("{group}/providers/microsoft.network/")));
    }
    calls
}

impl World {
    /// The writes that Azure has carried out.
    fn accepted(&self) -> Vec<String> {
        let writes = self.cloud.writes().into_iter();
        let accepted = writes.filter(|it| it.status.is_some_and(|status| status < 300));
        accepted.map(|it| format!("{} {}", it.method, it.path)).collect()
    }

    /// Does `work`. Azure must then get just the calls of `plan`, and a new plan must be empty.
    pub(crate) async fn as_planned<T>(&self, plan: &Plan, work: impl Future<Output = T>) -> T {
        assert_eq!(plan.problems(), [""; 0], "{:#}", plan.json);
        if self.cloud.simulator.is_none() {
            let result = work.await;
            self.plan(&[]).await.assert_empty();
            return result;
        }
        let (planned, earlier) = (comparable(plan.calls()), self.accepted().len());
        let result = work.await;
        let made = || comparable(self.accepted().split_off(earlier));
        let is_over =
            async || made().len() >= planned.len() || !made().iter().all(|it| planned.contains(it));
        eventually(&format!("the writes of {planned:#?}"), is_over).await;
        self.all_ready().await;
        self.plan(&[]).await.assert_empty();
        assert_eq!(made(), planned);
        result
    }

    /// Applies objects as planned, and waits for all to be ready.
    pub(crate) async fn planned_apply(&self, objects: &[Value]) -> Plan {
        let plan = self.plan_of(objects, &[]).await;
        let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
        let apply = async { self.try_apply_text(&documents.join("\n---\n")).await.unwrap() };
        self.as_planned(&plan, apply).await;
        plan
    }

    /// Makes edits while the operator is stopped, and has it then do as planned.
    pub(crate) async fn planned<T>(&self, edits: impl Future<Output = T>) -> T {
        self.operator.stop().await;
        let result = edits.await;
        self.as_planned(&self.plan(&[]).await, self.operator.start()).await;
        result
    }

    /// Edits a spec as planned, and gives the object once it is ready.
    pub(crate) async fn planned_edit(
        &self,
        object: &Object,
        edit: impl FnOnce(&mut Value),
    ) -> Version {
        let live = object.get().await;
        let (metadata, mut spec) = (json!({"name": object.name}), live["spec"].clone());
        edit(&mut spec);
        let file = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata, "spec": spec});
        let plan = self.plan_of(&[file], &[]).await;
        self.as_planned(&plan, object.patch(json!({"spec": spec}))).await;
        object.ready().await
    }

    /// Deletes a Cluster or a Machine as planned.
    pub(crate) async fn planned_deletion(&self, kind: Kind, name: &str) -> Plan {
        let (plan, object) =
            (self.plan(&["--delete", &format!("{kind:?}/{name}")]).await, self.object(kind, name));
        self.as_planned(&plan, async {
            object.delete().await;
            object.gone().await;
        })
        .await;
        plan
    }
}
