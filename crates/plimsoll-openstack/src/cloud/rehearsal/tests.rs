use plimsoll_kube::rehearsal::Change;
use serde_json::json;

use super::*;
use crate::cloud::{FloatingIp, Port, Server, Verb};

fn knowing(items: &[(&'static str, Value)]) -> Imagined {
    let mut project = Imagined::default();
    items.iter().for_each(|(kind, item)| project.learn(kind, item));
    project
}

fn rehearse(project: &mut Imagined, call: &Call) -> Change {
    project.rehearse(call, "p1").pop().unwrap()
}

fn fields(change: &Change) -> Vec<String> {
    change.fields.iter().map(|it| format!("{}: {} -> {}", it.path, it.from, it.to)).collect()
}

fn boot(fields: Value) -> Call {
    Call::to::<Server>(Verb::Create, "a", &Scope::Project, &[]).with_body(json!({"server": fields}))
}

#[test]
fn a_new_server_shows_names_and_nothing_that_could_be_secret() {
    let mut project = knowing(&[("flavor", json!({"id": "2", "name": "m1.small"}))]);
    let request =
        json!({"name": "a", "flavorRef": "2", "user_data": "s3cret", "metadata": {"k": "s3cret"}});
    let change = rehearse(&mut project, &boot(request));
    assert_eq!(fields(&change), [r#"flavor: null -> "m1.small""#]);
    assert_eq!((change.call.as_str(), change.target.id), ("POST /servers", None));
}

#[test]
fn a_successor_is_compared_with_the_server_that_it_replaces() {
    let old =
        json!({"id": "s1", "name": "a", "flavor": {"original_name": "small"}, "key_name": "k"});
    let mut project = knowing(&[("server", old), ("flavor", json!({"id": "3", "name": "large"}))]);
    let old = Server { id: "s1".into(), ..Server::default() };
    assert_eq!(rehearse(&mut project, &Call::delete(&old)).target.id.unwrap(), "s1");
    let change =
        rehearse(&mut project, &boot(json!({"name": "a", "flavorRef": "3", "key_name": "k"})));
    assert_eq!(fields(&change), [r#"flavor: "small" -> "large""#]);
}

#[test]
fn what_the_cloud_has_yet_to_choose_is_neither_shown_nor_asked_for() {
    let subnet = json!({"id": "n4", "network_id": "n", "cidr": "10.6.0.0/24", "ip_version": 4});
    let mut project = knowing(&[("subnet", subnet), ("floatingip", json!({"id": "f1"}))]);
    rehearse(&mut project, &Call::create::<Port>("p", json!({"name": "p", "network_id": "n"})));
    let port = project.view("port", &Scope::Project, &[]).pop().unwrap();
    let port: Port = serde_json::from_value(port).unwrap();
    assert!(has_placeholder(&Scope::Query(vec![("device_id", port.id.clone())])));
    assert!(has_placeholder(&Scope::Id(port.id.clone())));

    let source = format!("{}/32", port.fixed_ips[0].ip_address);
    let address = FloatingIp { id: "f1".into(), ..FloatingIp::default() };
    let update = json!({"port_id": port.id, "allowed_cidrs": [source, "10.6.0.0/24"]});
    let expected = [
        r#"allowed_cidrs: null -> ["(not yet known)","10.6.0.0/24"]"#,
        r#"port: null -> "p (new)""#,
    ];
    assert_eq!(fields(&rehearse(&mut project, &Call::update(&address, update))), expected);
    assert_eq!(
        rehearse(&mut project, &Call::retag(&port, Vec::new())).call,
        "PUT /ports/{id}/tags"
    );
}

#[test]
fn a_filter_finds_an_imagined_item_only_if_the_cloud_would() {
    let mut project = Imagined::default();
    let subnet = json!({"name": "a", "ip_version": 4, "tags": ["x", "y"]});
    rehearse(&mut project, &Call::create::<Subnet>("a", subnet));
    for (query, found) in [
        ("name=a ip_version=4 project_id=p1", true),
        ("name=b name=a", true),
        ("name=a ip_version=6", false),
        ("tags=x,y not-tags=x,z", true),
        ("tags=x,z", false),
        ("tags-any=x,z", true),
        ("not-tags-any=x,z", false),
        ("router:external=true", false),
    ] {
        let terms = query.split(' ').filter_map(|it| it.split_once('='));
        let scope = Scope::Query(terms.map(|(key, value)| (key, value.into())).collect());
        assert_eq!(project.view("subnet", &scope, &[]).len(), usize::from(found), "{query}");
    }
}

#[test]
fn work_under_way_is_taken_as_done() {
    let volumes = json!([{"id": "root", "delete_on_termination": true}, {"id": "data"}]);
    let going =
        json!({"id": "s1", "OS-EXT-STS:task_state": "deleting", imagined::VOLUMES: volumes});
    let project = knowing(&[
        ("server", going),
        ("server", json!({"id": "s2", "status": "BUILD"})),
        ("volume", json!({"id": "root", "status": "in-use"})),
        ("volume", json!({"id": "data", "status": "in-use"})),
        ("port", json!({"id": "p1", "device_id": "s1"})),
        ("pool", json!({"id": "b1", "provisioning_status": "PENDING_CREATE"})),
    ]);
    assert_eq!([project.get("s1"), project.get("root")], [Value::Null, Value::Null]);
    assert_eq!(project.get("s2")["status"], "ACTIVE");
    assert_eq!(project.get("data")["status"], "available");
    assert_eq!(project.get("p1")["device_id"], "");
    assert_eq!(project.get("b1")["provisioning_status"], "ACTIVE");
}

/// Amphorae have ports on the network, which would otherwise seem to hold up its deletion.
#[test]
fn a_load_balancer_takes_its_ports_along() {
    let ports =
        [("vip", "octavia-lb-b1"), ("vrrp", "octavia-lb-vrrp-a1"), ("other", "octavia-lb-b2")]
            .map(|(id, name)| json!({"id": id, "name": name}));
    let mut project = knowing(&[("loadbalancer", json!({"id": "b1", "vip_port_id": "vip"}))]);
    assert_eq!(project.view("port", &Scope::Project, &ports), ports);
    project.remove("b1");
    assert_eq!(project.view("port", &Scope::Project, &ports), ports[2..]);
}
