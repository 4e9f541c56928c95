//! Two replicas, of which the leader is killed, cut off or frozen. Something keeps deleting the
//! cluster's rules all along, so a replica that believes that it leads has a write to make.

use std::collections::HashMap;

use plimsoll_lab::openstack::Service::Network;
use plimsoll_lab::openstack::{Call, Effect, Fault};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::time::sleep;

use super::Account;
use crate::harness::{Kind, Operator, World, eventually, secs};
use crate::modules::harness::Line;

const RULES: &str = "/v2.0/security-group-rules";

struct Replica {
    operator: Operator,
    account: Account,
    /// To the apiserver.
    line: Line,
}

impl Replica {
    async fn start(world: &World, name: &str, awaited: &str) -> Self {
        let account = Account::new(world.control_plane, &world.name, name).await;
        let (line, operator) = (Line::to(&account.config()).await, world.operator.twin());
        std::fs::write(&account.kubeconfig, line.kubeconfig.to_string()).unwrap();
        operator.set_flag("--kubeconfig", account.kubeconfig.display());
        operator.set_flag("--leader-elect", true);
        operator.set_flag("--leader-elect-namespace", &world.name);
        operator.set_flag("--leader-elect-lease-duration", "14s");
        operator.set_flag("--leader-elect-renew-deadline", "12s");
        operator.set_flag("--leader-elect-retry-period", "1s");
        operator.start().await;
        eventually(awaited, async || operator.log().contains(awaited)).await;
        Self { operator, account, line }
    }

    fn signal(&self, signal: Signal) {
        let process = Pid::from_raw(self.operator.process_id().cast_signed());
        kill_process(process.unwrap(), signal).unwrap();
    }

    async fn assert_gives_up(&self) {
        assert_eq!(self.operator.exited().await.code(), Some(1));
        assert!(self.operator.log().contains("lost the Lease"), "{}", self.operator.log());
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- The end of {}'s log\n{}", self.account.user, self.operator.log_tail());
        }
    }
}

struct Pair {
    leader: Replica,
    standby: Replica,
    world: World,
}

impl Pair {
    async fn start() -> Self {
        let world = World::builder().sync_period(secs(1)).without_operator().await;
        let leader = Replica::start(&world, "leader", " leading ").await;
        let standby = Replica::start(&world, "standby", "waiting for the Lease").await;
        world.cluster("demo", json!({})).await.ready().await;
        let pair = Self { leader, standby, world };
        pair.until_the_leader_has_no_write_under_way().await;
        pair
    }

    /// Such a write may arrive late, as `docs/limits.md` says, and a pass that waits for its reply
    /// repairs nothing.
    async fn until_the_leader_has_no_write_under_way(&self) {
        // Events are sent in order, and this is the last.
        eventually("the event of readiness", async || {
            let events = Kind::Event.list(&self.world.client, &self.world.name).await;
            events.iter().any(|it| it["reason"] == "Ready")
        })
        .await;
        let passes = || self.leader.operator.log().matches("pass ended").count();
        let so_far = passes();
        eventually("the leader's pass to end", async || passes() > so_far).await;
    }

    /// Each write that the cloud has received, by the number of its login: 0 for the first.
    fn writers(&self) -> Vec<usize> {
        let mut logins = HashMap::new();
        let number = |call: Call| {
            let next = logins.len();
            *logins.entry(call.token).or_insert(next)
        };
        self.world.cloud.writes().into_iter().map(number).collect()
    }

    async fn delete_a_rule(&self) {
        let rules = self.world.cloud.list(Network, RULES).await;
        if let Some(rule) = rules.iter().find(|it| it["protocol"] == "tcp") {
            let path = format!("{RULES}/{}", rule["id"].as_str().unwrap());
            self.world.cloud.delete(Network, &path).await;
        }
    }

    async fn delete_rules_until_the_standby_writes(&self) {
        eventually("the standby to write", async || {
            self.delete_a_rule().await;
            sleep(secs(1)).await;
            self.writers().contains(&1)
        })
        .await;
    }

    /// In each log, all the leader's writes come before all the standby's.
    async fn assert_one_writer_at_a_time(self) {
        self.world.delete_cluster("demo").await;
        self.world.cloud.assert_as_before().await;
        let mut in_the_cloud = self.writers();
        in_the_cloud.dedup();
        assert_eq!(in_the_cloud, [0, 1]);

        let users = [&self.leader, &self.standby].map(|it| it.account.user.clone());
        let mut requests = self.world.control_plane.audit().unwrap();
        // Whoever loses a race for the Lease is told so.
        requests.retain(|it| it.is_write() && (it.resource != "leases" || it.code < 300));
        let mut writers: Vec<_> = requests.into_iter().map(|it| it.user).collect();
        writers.retain(|user| users.contains(user));
        writers.dedup();
        assert_eq!(writers, users);
    }
}

#[tokio::test]
async fn the_standby_takes_over_from_a_leader_that_is_killed() {
    let pair = Pair::start().await;
    pair.leader.operator.kill();
    pair.delete_rules_until_the_standby_writes().await;
    pair.assert_one_writer_at_a_time().await;
}

#[tokio::test]
async fn a_leader_that_reaches_only_the_cloud_stops_before_the_standby_starts() {
    let pair = Pair::start().await;
    let before = pair.writers().len();
    pair.leader.line.silence();
    pair.delete_rules_until_the_standby_writes().await;
    assert_eq!(pair.writers()[before], 0, "the leader did go on while its Lease lasted");
    pair.leader.assert_gives_up().await;
    pair.assert_one_writer_at_a_time().await;
}

#[tokio::test]
async fn a_leader_that_is_frozen_past_its_lease_writes_nothing_when_it_wakes() {
    let pair = Pair::start().await;
    pair.leader.signal(Signal::STOP);
    // Keeps the rules missing, for the leader to find.
    let refusal = Fault::new(Network, "POST", RULES, Effect::Status(409));
    let refusal = pair.world.simulator().inject(refusal);
    pair.delete_rules_until_the_standby_writes().await;
    pair.leader.signal(Signal::CONT);
    pair.leader.assert_gives_up().await;
    refusal.clear();
    pair.assert_one_writer_at_a_time().await;
}
