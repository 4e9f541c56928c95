//! Holds `plimsoll plan` against all that a test does to OpenStack.
//!
//! Each apply, patch and deletion is planned before it is made, and so begins a step. The next
//! one, or the test's end, ends that step: the cloud must have got just the planned writes, and a
//! new plan must be empty. The simulator's writes are taken from its own log, and a real cloud's
//! from the operator's.

mod tally;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kube::Client;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::tally::Tally;
pub(crate) use self::tally::Write;
use super::plan::{Plan, Planner};
use super::{BACKGROUND, Builder, Cloud, Kind, Object, Operator, Version, World, eventually};

/// The kinds whose deletion `--delete` previews.
const DELETABLE: [Kind; 4] =
    [Kind::Cluster, Kind::Machine, Kind::OpenStackServer, Kind::OpenStackFloatingIPPool];
/// The kinds that a plan's problems are about.
const RECONCILED: [Kind; 5] = [
    Kind::OpenStackCluster,
    Kind::OpenStackMachine,
    Kind::OpenStackServer,
    Kind::OpenStackFloatingIPPool,
    Kind::OpenStackMachineTemplate,
];

/// What a test is about to do.
pub(super) enum Edit<'a> {
    Apply(&'a str),
    Patch(&'a Object, &'a Value),
    Delete(Kind, &'a str),
    /// Something that `plan` has no flag for.
    Other,
}

pub(crate) struct Foresight {
    cloud: Arc<Cloud>,
    operator: Arc<Operator>,
    planner: Planner,
    client: Client,
    namespace: String,
    step: Mutex<Step>,
    is_suspended: AtomicBool,
}

#[derive(Default)]
struct Step {
    /// `None` if no write is due: before the first edit, and after one that was refused.
    plan: Option<Plan>,
    expected: Tally,
    /// How many writes came before it.
    earlier: usize,
    /// The ids of what existed before it, if it creates anything.
    old: Option<BTreeSet<String>>,
    may_fall_short: bool,
}

impl Builder {
    /// Gives the world a [`Foresight`].
    pub(crate) fn planning(mut self) -> Self {
        self.foresight = Some(|world| Foresight {
            cloud: Arc::clone(&world.cloud),
            operator: Arc::clone(&world.operator),
            planner: world.planner(),
            client: world.background_client.clone(),
            namespace: world.name.clone(),
            step: Mutex::default(),
            is_suspended: AtomicBool::default(),
        });
        self
    }
}

impl World {
    /// Makes `edits` one step: the operator is suspended until they are all made and planned.
    pub(crate) async fn at_once<T>(&self, edits: impl Future<Output = T>) -> T {
        self.witness.planned(Edit::Other, async { Ok::<_, ()>(edits.await) }).await.unwrap()
    }

    /// Says that the cloud has refused what it seemed able to do, which no plan can know.
    pub(crate) async fn excuse_the_plan(&self) {
        self.foresight.as_ref().expect("nothing is planned").step.lock().await.may_fall_short =
            true;
    }
}

impl Foresight {
    pub(super) async fn around<T, E>(
        &self,
        edit: Edit<'_>,
        make: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        if self.is_suspended.load(Ordering::SeqCst) {
            return make.await;
        }
        let mut step = self.step.lock().await;
        let earlier = self.end(&step).await;
        let attempt = match edit {
            Edit::Apply(documents) => Some(self.planner.try_plan(Some(documents), &[]).await),
            Edit::Patch(object, patch) => {
                let live = object.get().await;
                let mut file = json!({
                    "apiVersion": live["apiVersion"], "kind": live["kind"],
                    "metadata": {"name": object.name}, "spec": live["spec"],
                });
                overlay(&mut file, patch);
                Some(self.planner.try_plan(Some(&file.to_string()), &[]).await)
            }
            Edit::Delete(kind, name) if DELETABLE.contains(&kind) => {
                Some(self.planner.try_plan(None, &["--delete", &format!("{kind:?}/{name}")]).await)
            }
            Edit::Delete(..) | Edit::Other => None,
        };
        let Some(attempt) = attempt else {
            self.suspend(true);
            let made = make.await;
            *step = self.begin(self.plan().await, earlier).await;
            self.suspend(false);
            return made;
        };
        let next = match attempt {
            Ok(plan) => Ok(self.begin(plan, earlier).await),
            Err(error) => Err(error),
        };
        let made = make.await;
        *step = match made {
            Ok(_) => next.unwrap_or_else(|error| panic!("no plan for what was accepted: {error}")),
            Err(_) => Step { earlier, ..Step::default() },
        };
        made
    }

    /// Ends the last step.
    pub(super) async fn judge(&self) {
        self.end(&*self.step.lock().await).await;
    }

    fn suspend(&self, on: bool) {
        self.is_suspended.store(on, Ordering::SeqCst);
        self.operator.signal(if on { Signal::STOP } else { Signal::CONT });
    }

    async fn plan(&self) -> Plan {
        self.planner.try_plan(None, &[]).await.unwrap()
    }

    async fn begin(&self, plan: Plan, earlier: usize) -> Step {
        // A plan looks beyond a pause.
        if is_paused(&plan) {
            return Step { earlier, ..Step::default() };
        }
        let changes = list(&plan, "changes");
        let mut old = None;
        if changes.iter().any(|it| it["action"] == "create" || it["action"] == "replace") {
            // The administrator's project is not in the inventory.
            let named = changes.iter().filter_map(|it| it["id"].as_str().map(String::from));
            let held = self.cloud.probe.inventory().await.unwrap().into_iter().map(|it| it.id);
            old = Some(held.chain(named).collect());
        }
        let expected = Tally::of_plan(changes, !self.cloud.is_real());
        Step { plan: Some(plan), expected, earlier, old, may_fall_short: false }
    }

    /// Returns how many writes there have been.
    async fn end(&self, step: &Step) -> usize {
        let Some(plan) = &step.plan else { return self.compare(step).0 };
        let what = format!("the writes of this plan: {:#}", plan.json["changes"]);
        eventually(&what, async || self.compare(step).1 || step.may_fall_short).await;
        // Tags and attachments follow what they belong to, and status follows the cloud.
        let (mut count, mut doubts) = (0, 0);
        loop {
            count = self.compare(step).0.max(count);
            let after = self.plan().await;
            if !list(&after, "changes").is_empty() {
                let what = format!("an empty plan, not this one: {:#}", after.json);
                eventually(&what, async || self.compare(step).0 > count).await;
            } else if self.problems_are_real(&after).await {
                return self.compare(step).0;
            } else {
                doubts += 1;
                assert!(doubts < 5, "the plan has problems that run lacks: {:#}", after.json);
            }
        }
    }

    /// Fails on a write that was not planned. Gives the count of all, and whether none is missing.
    fn compare(&self, step: &Step) -> (usize, bool) {
        let writes: Vec<_> = match self.cloud.is_real() {
            true => self.operator.log().lines().filter_map(Write::logged).collect(),
            false => self.cloud.writes().into_iter().filter_map(Write::received).collect(),
        };
        let is_old = |id: &str| step.old.as_ref().is_none_or(|old| old.contains(id));
        let made = Tally::of_writes(&writes[step.earlier..], is_old);
        let unforeseen = made.unforeseen_by(&step.expected);
        let plan = step.plan.as_ref().map_or(&Value::Null, |plan| &plan.json);
        assert!(unforeseen.is_empty(), "the plan did not foretell {unforeseen:?}: {plan:#}");
        (writes.len(), step.expected.beyond(&made).is_empty())
    }

    /// Whether each object that the plan has a problem with really is in trouble.
    async fn problems_are_real(&self, plan: &Plan) -> bool {
        for object in list(plan, "problems").iter().map(|it| &it["object"]) {
            let kind = RECONCILED.iter().find(|kind| object["kind"] == format!("{kind:?}"));
            let api = kind.unwrap().api(&self.client, &self.namespace);
            // A connection made on the test's runtime would hang once that is held up by a `Drop`.
            let name = object["name"].as_str().unwrap().to_owned();
            let live = BACKGROUND.spawn(async move { api.get_opt(&name).await });
            let live = live.await.unwrap().unwrap();
            if live.as_ref().map(Version::of).is_none_or(|it| it.is_settled()) {
                return false;
            }
        }
        true
    }
}

/// Keeps a patch's nulls, which remove a field in a file too.
fn overlay(base: &mut Value, patch: &Value) {
    match patch {
        Value::Object(fields) if base.is_object() => {
            fields.iter().for_each(|(key, field)| overlay(&mut base[key], field));
        }
        _ => *base = patch.clone(),
    }
}

fn list<'a>(plan: &'a Plan, key: &str) -> &'a [Value] {
    plan.json[key].as_array().unwrap()
}

fn is_paused(plan: &Plan) -> bool {
    list(plan, "notes").iter().any(|it| it["message"].as_str().unwrap().contains("is paused"))
}
