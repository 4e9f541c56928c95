//! Calls and operations that go wrong on purpose.

use std::time::Duration;

use plimsoll_lab::azure::{Effect, Fault, group_id};
use serde_json::json;

use super::{Answer, Azure, compute, located, network};
use crate::wait::eventually;

#[tokio::test]
async fn a_fault_hits_only_its_turns() {
    let azure = Azure::start(|_| {}).await;
    let effect = Effect::RetryAfter { status: 503, seconds: 7 };
    let fault = azure.cloud.inject(Fault::new("get", "*/LAB", effect).after(1).every(3).times(2));
    let mut seen = Vec::new();
    for _ in 0..8 {
        let answer = azure.get(&group_id("Lab")).await;
        assert_eq!(answer.header("retry-after"), (answer.status == 503).then_some("7"));
        seen.push(answer.status);
    }
    assert_eq!((seen, fault.hits()), (vec![200, 503, 200, 200, 503, 200, 200, 200], 2));
}

#[tokio::test]
async fn a_withheld_reply_may_or_may_not_have_done_its_work() {
    let azure = Azure::start(|_| {}).await;
    for (effect, works) in
        [(Effect::LoseReply, true), (Effect::WorkThenHang, true), (Effect::Hang, false)]
    {
        let id = network(&format!("routeTables/{effect:?}"));
        let fault = azure.cloud.inject(Fault::new("PUT", &id, effect));
        let call = Answer::of(azure.request("PUT", &id, &located(json!({}))));
        let (answer, ()) = tokio::join!(call, async {
            fault.reached().await;
            fault.clear();
        });
        assert!(answer.is_err(), "{effect:?}");
        assert_eq!(azure.cloud.get(&id).is_some(), works, "{effect:?}");
        assert_eq!(azure.cloud.calls().pop().unwrap().status, None);
    }
}

#[tokio::test]
async fn a_failed_operation_is_a_200_and_leaves_its_resource_failed() {
    let azure = Azure::start(|_| {}).await;
    let effect = Effect::FailOperation { code: "ZonalAllocationFailed", message: "no room" };
    azure.cloud.inject(Fault::new("PUT", "*/virtualMachines/*", effect).times(1));
    let id = compute("virtualMachines/vm");
    let created = azure.call("PUT", &id, azure.machine("vm")).await;
    azure.cloud.finish_operations();
    let poll = azure.get(created.header("azure-asyncoperation").unwrap()).await;
    assert_eq!(
        (poll.outcome(), &poll.body["status"]),
        ((200, "ZonalAllocationFailed"), &json!("Failed"))
    );
    assert!(azure.cloud.calls().pop().unwrap().is_poll());

    let machine = azure.get(&format!("{id}?$expand=instanceView")).await.body;
    assert_eq!(machine["properties"]["provisioningState"], "Failed");
    let status = &machine["properties"]["instanceView"]["statuses"][0];
    assert_eq!(status["code"], "ProvisioningState/failed/ZonalAllocationFailed");
    assert!(azure.cloud.get(&compute("disks/vm")).is_some());
}

#[tokio::test]
async fn a_held_operation_runs_until_it_is_let_go_or_preempted() {
    let azure = Azure::start(|options| options.boot_time = Duration::ZERO).await;
    let hold = azure.cloud.inject(Fault::new("PUT", "*", Effect::HoldOperation));
    let mut polls = Vec::new();
    for name in ["kept", "deleted"] {
        let created = azure
            .call("PUT", &compute(&format!("virtualMachines/{name}")), azure.machine(name))
            .await;
        polls.push(created.header("azure-asyncoperation").unwrap().to_owned());
    }
    azure.delete(&compute("virtualMachines/deleted")).await;
    assert_eq!(azure.get(&polls[0]).await.body["status"], "InProgress");
    assert_eq!(azure.get(&polls[1]).await.body["status"], "Canceled");
    hold.clear();
    eventually("the VM to be made", async || {
        azure.get(&polls[0]).await.body["status"] == "Succeeded"
    })
    .await;
}

#[tokio::test]
async fn throttling_follows_the_buckets_or_an_order() {
    let azure = Azure::start(|options| options.throttling = true).await;
    let absent = network("routeTables/absent");
    let first = azure.delete(&absent).await;
    assert_eq!(first.header("x-ms-ratelimit-remaining-subscription-deletes"), Some("199"));
    let mut accepted = 1;
    while azure.delete(&absent).await.status == 204 {
        accepted += 1;
        assert!(accepted < 10_000, "nothing is throttled");
    }
    assert!(accepted >= 200, "{accepted}");
    assert_eq!(azure.get(&absent).await.status, 404);

    azure.cloud.throttle_for(Duration::from_secs(600));
    let refused = azure.get(&absent).await;
    assert_eq!(refused.outcome(), (429, "SubscriptionRequestsThrottled"));
    assert!((500..=600).contains(&refused.header("retry-after").unwrap().parse::<u32>().unwrap()));
}
