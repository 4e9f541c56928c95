//! The resource node, against the simulator.

use std::time::Duration;

use plimsoll_core::graph::Cloud as _;
use plimsoll_core::{Intent, Outcome, Part, Pass};
use plimsoll_lab::azure::{Effect, Fault, LOCATION, Options};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::api::OperationState;
use crate::client::tests::{Lab, group, skip};
use crate::client::{Id, Session, kind};

/// One object, whose passes share reads as a controller's do.
struct Object {
    lab: Lab,
    session: std::sync::Arc<Session>,
    inventories: Inventories,
    changed_at: Instant,
    operations: Vec<OperationState>,
}

impl Object {
    fn new() -> Self {
        let lab = Lab::start(Options::default());
        lab.azure.put(&group("a").to_string(), located(json!({}))).unwrap();
        let (session, inventories) = (lab.session(), Inventories::default());
        Self { lab, session, inventories, changed_at: Instant::now(), operations: Vec::new() }
    }

    /// Azure, for a new pass.
    fn cloud(&self) -> Arm {
        let occasion = Occasion {
            uid: "uid".into(),
            events: None,
            recorder: None,
            deleting: false,
            changed_at: self.changed_at,
            sync_period: Duration::from_mins(10),
        };
        let session = self.session.clone();
        Arm { reader: Reader::new(session, &self.inventories, occasion, &self.operations) }
    }

    async fn pass(&mut self, nodes: Vec<Node<'_>>) -> Pass {
        let cloud = self.cloud();
        let (mut graph, mut pass) = (Graph::default(), Pass::new(Intent::Apply, 1, false));
        for node in nodes {
            node.add(&mut graph, Part::new("part"), &[]);
        }
        graph.run(&cloud, &mut pass).await;
        self.operations = cloud.reader.operations(pass.is_done());
        pass
    }

    /// Passes until all is done. None may fail.
    async fn settle<'a>(&mut self, nodes: impl Fn() -> Vec<Node<'a>>) {
        for _ in 0..10 {
            let pass = self.pass(nodes()).await;
            assert!(
                !pass.steps().iter().any(|(_, it)| matches!(it, Outcome::Failed(_))),
                "{pass:?}"
            );
            if pass.is_done() {
                return assert_eq!(self.operations, []);
            }
            self.lab.azure.finish_operations();
            skip(2).await;
        }
        panic!("it never settled");
    }

    /// The status of each write so far.
    fn writes(&self) -> Vec<u16> {
        self.lab
            .azure
            .calls()
            .iter()
            .filter(|it| it.is_write())
            .filter_map(|it| it.status)
            .collect()
    }
}

fn located(properties: Value) -> Value {
    json!({"location": LOCATION, "properties": properties})
}

#[tokio::test]
async fn an_update_from_a_stale_read_keeps_the_child_that_another_added() {
    let (mut object, id) = (Object::new(), group("a").child(&kind::ROUTE_TABLE, "table"));
    let route = |name: &str, prefix: &str| json!({"name": name, "properties": {"addressPrefix": prefix, "nextHopType": "None"}});
    let table = |routes: Vec<Value>| {
        let node = Node::wanted(id.clone(), || Ok(located(json!({}))));
        vec![node.updating(move |found| {
            merge_children(found, "routes", &routes, &[]);
            Ok(())
        })]
    };
    object.settle(|| table(Vec::new())).await;
    object.lab.azure.put(&format!("{id}/routes/theirs"), route("theirs", "10.1.0.0/16")).unwrap();
    object.settle(|| table(vec![route("ours", "10.2.0.0/16")])).await;
    assert_eq!(object.lab.azure.list("Microsoft.Network/routeTables/routes").len(), 2);
    assert_eq!(object.writes(), [201, 412, 200]);
}

#[tokio::test]
async fn the_children_of_one_parent_are_written_in_turn() {
    let (mut object, network) = (Object::new(), group("a").child(&kind::VNET, "net"));
    object
        .lab
        .azure
        .put(
            &network.to_string(),
            located(json!({"addressSpace": {"addressPrefixes": ["10.0.0.0/8"]}})),
        )
        .unwrap();
    let subnet = |number: u8| {
        let body =
            move || Ok(json!({"properties": {"addressPrefix": format!("10.{number}.0.0/16")}}));
        Node::wanted(network.child(&kind::SUBNET, &format!("s{number}")), body)
    };
    object.settle(|| (0..3).map(subnet).collect()).await;
    assert_eq!(object.writes(), [201; 3]);
    let calls = object.lab.azure.calls();
    let reads = calls.iter().filter(|it| it.is_read() && it.path.ends_with("/net"));
    assert_eq!(reads.count(), 1 + 3 * 2, "one at first, and one before and after each write");
}

#[tokio::test]
async fn az_5_neither_a_failed_read_nor_an_old_one_justifies_a_create() {
    let (mut object, id) = (Object::new(), group("theirs"));
    let wanted = || {
        vec![
            Node::wanted(id.clone(), || Ok(located(json!({}))))
                .tagged(Tags::of(&Owner::cluster("ns", "demo")))
                .or_brought(),
        ]
    };
    object.lab.azure.inject(Fault::new("GET", "*/theirs", Effect::Status(500)).times(1));
    assert!(!object.pass(wanted()).await.is_done());
    skip(2).await;
    object.settle(|| vec![Node::unwanted(id.clone())]).await;
    object.lab.azure.put(&id.to_string(), located(json!({}))).unwrap();
    object.settle(wanted).await;
    assert!(object.writes().is_empty());
}

#[tokio::test]
async fn of_two_passes_that_both_found_it_absent_only_one_creates_it() {
    let (object, id) = (Object::new(), group("a").child(&kind::AVAILABILITY_SET, "shared"));
    let passes = [object.cloud(), object.cloud()];
    for cloud in &passes {
        assert!(cloud.reader.refresh(&id).await.unwrap().is_none());
    }
    let create = Request { id, change: request::Change::Create(located(json!({}))) };
    for cloud in &passes {
        cloud.send(&create).await.unwrap();
    }
    assert_eq!(object.writes().len(), 1);
}

#[tokio::test]
async fn a_gap_in_a_list_is_checked_by_id() {
    let mut object = Object::new();
    let address = |name| group("a").child(&kind::PUBLIC_IP, name);
    let make = |object: &Object, id: Id| {
        object
            .lab
            .azure
            .put(&id.to_string(), located(json!({"publicIPAllocationMethod": "Static"})))
            .unwrap()
    };
    make(&object, address("listed"));
    object.settle(|| vec![Node::borrowed(address("LISTED"))]).await;
    make(&object, address("later"));
    object.settle(|| vec![Node::borrowed(address("later"))]).await;
    let reads: Vec<_> =
        object.lab.azure.calls().into_iter().filter(|it| it.is_read()).map(|it| it.path).collect();
    assert_eq!(
        reads.iter().filter_map(|path| path.rsplit('/').next()).collect::<Vec<_>>(),
        ["publicIPAddresses", "later"]
    );
}

#[tokio::test]
async fn a_refused_write_is_repeated_only_after_a_minute() {
    let (mut object, id) = (Object::new(), group("a").child(&kind::ROUTE_TABLE, "table"));
    object.lab.azure.make_read_only(&group("a").to_string());
    for (pause, writes) in [(0, 1), (30, 1), (31, 2)] {
        skip(pause).await;
        assert!(
            !object.pass(vec![Node::wanted(id.clone(), || Ok(located(json!({}))))]).await.is_done()
        );
        assert_eq!(object.writes(), vec![403; writes]);
    }
}

#[test]
fn a_request_says_what_it_does_and_never_shows_its_body() {
    let change = request::Change::Create(json!({"customData": "hunter2"}));
    let request = Request { id: group("a").child(&kind::VM, "node"), change };
    assert_eq!(format!("{request}; {request:?}"), "create VM node; create VM node");
}
