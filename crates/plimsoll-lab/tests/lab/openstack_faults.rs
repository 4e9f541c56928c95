//! What only the simulated OpenStack has: options, faults, levers and the call log.

use std::time::Duration;

use plimsoll_lab::openstack::Service::{Compute, Image, LoadBalancer, Network, Volume};
use plimsoll_lab::openstack::{Effect, Fault, Options, Probe, Service, Simulator};
use serde_json::{Value, json};

use crate::wait::eventually;

const NETWORKS: &str = "/v2.0/networks";

fn on_create(effect: Effect) -> Fault {
    Fault::new(Network, "POST", "*/networks", effect)
}

struct Lab {
    cloud: Simulator,
    /// Sees the truth.
    probe: Probe,
    /// Stands for an operator: it is logged, and meets the faults.
    client: Probe,
}

impl Lab {
    fn start(adjust: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::default();
        (options.boot_time, options.settle_time) = (Duration::ZERO, Duration::ZERO);
        adjust(&mut options);
        let cloud = Simulator::start(options).unwrap();
        let probe = cloud.probe().unwrap();
        let client = cloud.probe().unwrap().with_header("user-agent", "operator").unwrap();
        Self { cloud, probe, client }
    }

    async fn try_network(&self) -> anyhow::Result<u16> {
        Ok(self.client.post(Network, NETWORKS, json!({"network": {"name": "n"}})).await?.status)
    }

    async fn kinds(&self) -> Vec<&'static str> {
        self.probe.inventory().await.unwrap().iter().map(|item| item.kind).collect()
    }

    async fn get(&self, service: Service, path: &str) -> Value {
        self.probe.get(service, path).await.unwrap().ok().unwrap()
    }

    /// Creates a resource and returns its id.
    async fn make(&self, service: Service, path: &str, key: &str, given: Value) -> String {
        let body = self.probe.post(service, path, json!({key: given})).await.unwrap().ok().unwrap();
        body[key]["id"].as_str().unwrap().to_owned()
    }

    async fn network_with_subnet(&self) -> String {
        let network = self.make(Network, NETWORKS, "network", json!({"name": "n"})).await;
        let subnet = json!({"network_id": network, "ip_version": 4, "cidr": "10.6.0.0/24"});
        self.make(Network, "/v2.0/subnets", "subnet", subnet).await;
        network
    }

    /// The ids of a new server and of its port.
    async fn server(&self, zone: &str) -> (String, String) {
        let port = json!({"network_id": self.network_with_subnet().await});
        let port = self.make(Network, "/v2.0/ports", "port", port).await;
        let server = json!({
            "name": "s", "imageRef": self.cloud.add_image("i", &[]), "availability_zone": zone,
            "flavorRef": self.cloud.add_flavor("f", 1, 512, 1), "networks": [{"port": port}],
        });
        (self.make(Compute, "/servers", "server", server).await, port)
    }
}

#[tokio::test]
async fn a_status_fault_does_no_work_and_runs_out() {
    let lab = Lab::start(|_| {});
    let fault = lab.cloud.inject(on_create(Effect::Status(503)).times(2));
    assert_eq!(lab.client.get(Network, NETWORKS).await.unwrap().status, 200);
    for status in [503, 503, 201] {
        assert!(lab.kinds().await.is_empty());
        assert_eq!(lab.try_network().await.unwrap(), status);
    }
    assert_eq!(fault.hits(), 2);

    let calls = lab.cloud.calls();
    let log: Vec<_> = calls.iter().map(|call| (call.is_write(), call.status.unwrap())).collect();
    assert_eq!(log, [(false, 200), (true, 503), (true, 503), (true, 201)]);
    assert_eq!((calls[3].path.as_str(), calls[3].user_agent.as_str()), (NETWORKS, "operator"));
    assert_eq!(calls[3].body, json!({"network": {"name": "n"}}));
}

#[tokio::test]
async fn a_fault_without_a_count_lasts_until_cleared() {
    let lab = Lab::start(|_| {});
    let effect = Effect::RetryAfter { status: 429, seconds: 30 };
    let fault = lab.cloud.inject(Fault::new(Volume, "*", "/volumes", effect));
    for _ in 0..3 {
        let answer = lab.client.get(Volume, "/volumes").await.unwrap();
        assert_eq!(answer.status, 429);
        assert_eq!(answer.headers["retry-after"], "30");
    }
    assert_eq!(lab.client.get(Volume, "/volumes/detail").await.unwrap().status, 200);
    fault.clear();
    assert_eq!(lab.client.get(Volume, "/volumes").await.unwrap().status, 200);
}

#[tokio::test]
async fn a_reply_is_lost_after_the_work_is_done() {
    let lab = Lab::start(|_| {});
    lab.cloud.inject(on_create(Effect::LoseReply));
    let error = lab.try_network().await.unwrap_err();
    assert!(error.downcast_ref::<reqwest::Error>().unwrap().is_request(), "{error:?}");
    assert_eq!(lab.kinds().await, ["network"]);
    assert_eq!(lab.cloud.calls()[0].status, None);
}

#[tokio::test]
async fn a_hanging_call_tells_the_test_and_ends_when_cleared() {
    for (effect, made) in [(Effect::WorkThenHang, 1), (Effect::Hang, 0)] {
        let lab = Lab::start(|_| {});
        let fault = lab.cloud.inject(on_create(effect).times(1));
        let mut call = std::pin::pin!(lab.try_network());
        let look = async {
            fault.reached().await;
            lab.kinds().await.len()
        };
        tokio::select! {
            answer = &mut call => panic!("answered {answer:?}"),
            count = look => assert_eq!(count, made),
        }
        fault.clear();
        assert!(call.await.is_err());
    }
}

#[tokio::test]
async fn late_work_follows_its_failure() {
    let lab = Lab::start(|_| {});
    lab.cloud.inject(on_create(Effect::WorkLate(Duration::from_secs(3600))).times(1));
    lab.cloud.inject(on_create(Effect::WorkLate(Duration::from_millis(50))).times(1));
    assert_eq!(lab.try_network().await.unwrap(), 504);
    assert!(lab.kinds().await.is_empty());
    assert_eq!(lab.try_network().await.unwrap(), 504);
    eventually("the network appears", async || lab.kinds().await == ["network"]).await;
}

#[tokio::test]
async fn tls_needs_the_ca_and_dropping_closes_the_port() {
    let Lab { cloud, probe, .. } = Lab::start(|options| options.tls = true);
    assert_eq!(probe.get(Network, NETWORKS).await.unwrap().status, 200);
    let other_ca = Lab::start(|options| options.tls = true).cloud.ca_pem().unwrap().to_owned();
    let distrustful = Probe::new(&cloud.clouds_yaml(), "lab", Some(&other_ca)).unwrap();
    assert!(distrustful.project_id().await.is_err());
    drop(cloud);
    assert!(probe.get(Network, NETWORKS).await.is_err());
}

#[tokio::test]
async fn a_cloud_can_be_older_and_smaller() {
    let lab = Lab::start(|options| {
        options.without_services = vec![Volume];
        options.without_extensions = vec!["trunk".into(), "port-security".into()];
        options.nova_max_microversion = 38;
    });
    assert!(lab.probe.get(Volume, "/volumes").await.is_err());
    assert_eq!(lab.probe.get(Network, "/v2.0/trunks").await.unwrap().status, 404);
    assert!(!lab.get(Network, "/v2.0/extensions").await.to_string().contains("trunk"));
    let insecure = json!({"network": {"port_security_enabled": false}});
    assert_eq!(lab.probe.post(Network, NETWORKS, insecure).await.unwrap().status, 400);
    assert!(lab.kinds().await.is_empty());
    let modern = lab.client.with_header("x-openstack-nova-api-version", "2.52").unwrap();
    assert_eq!(modern.get(Compute, "/servers").await.unwrap().status, 406);
}

#[tokio::test]
async fn images_and_flavors_come_and_go_across_pages() {
    let lab = Lab::start(|options| options.page_size = 2);
    for name in ["a", "b", "c", "d"] {
        lab.cloud.add_image(name, &[name]);
    }
    assert_eq!(lab.client.list(Image, "/v2/images").await.unwrap().len(), 5);
    assert_eq!(lab.cloud.calls().len(), 3);
    assert_eq!(lab.get(Image, "/v2/images?tag=c").await["images"][0]["name"], "c");
    lab.cloud.remove_image("c").unwrap();
    assert_eq!(lab.get(Image, "/v2/images?tag=c").await["images"], json!([]));
    assert!(lab.cloud.remove_image("c").is_err());
    lab.cloud.remove_flavor("m1.small").unwrap();
    let flavors = lab.probe.list(Compute, "/flavors").await.unwrap();
    assert_eq!(flavors.iter().map(|it| &it["name"]).collect::<Vec<_>>(), ["m1.medium"]);
}

#[tokio::test]
async fn tokens_end_with_their_password_or_their_time() {
    let lab = Lab::start(|_| {});
    let by_password = || Probe::new(&lab.cloud.clouds_yaml(), "lab", None).unwrap();
    let before = by_password();
    assert_eq!(before.get(Network, NETWORKS).await.unwrap().status, 200);
    lab.cloud.set_password("lab", "new: \"one\" #1").unwrap();
    assert!(format!("{:#}", before.get(Network, NETWORKS).await.unwrap_err()).contains("401"));
    assert_eq!(by_password().get(Network, NETWORKS).await.unwrap().status, 200);

    let hasty = Lab::start(|options| options.token_lifetime = Duration::ZERO);
    assert_eq!(hasty.probe.get(Network, NETWORKS).await.unwrap().status, 401);
}

#[tokio::test]
async fn projects_do_not_see_each_other() {
    let lab = Lab::start(|_| {});
    let project = lab.cloud.add_project("other").unwrap();
    let cloud = |name| Probe::new(&lab.cloud.clouds_yaml(), name, None).unwrap();
    let (other, admin) = (cloud("other"), cloud("lab-admin"));
    assert_eq!(other.project_id().await.unwrap(), project);
    let (server, port) = lab.server("nova").await;
    for (service, path) in
        [(Compute, format!("/servers/{server}")), (Network, format!("/v2.0/ports/{port}"))]
    {
        assert_eq!(other.delete(service, &path).await.unwrap().status, 404);
        assert_eq!(admin.get(service, &path).await.unwrap().status, 200);
    }
    assert!(other.inventory().await.unwrap().is_empty());
    assert_eq!(lab.kinds().await, ["network", "port", "server", "subnet"]);
}

#[tokio::test]
async fn servers_fail_and_recover_on_cue() {
    let lab = Lab::start(|_| {});
    let show = async |id: &str| lab.get(Compute, &format!("/servers/{id}")).await["server"].take();
    lab.cloud.fail_new_servers(true);
    let (failed, port) = lab.server("nova").await;
    let failed = show(&failed).await;
    assert_eq!((&failed["status"], &failed["addresses"]), (&json!("ERROR"), &json!({})));
    assert!(failed["fault"]["message"].as_str().unwrap().starts_with("No valid host"));
    assert_eq!(lab.get(Network, &format!("/v2.0/ports/{port}")).await["port"]["device_id"], "");

    lab.cloud.fail_new_servers(false);
    lab.cloud.add_zone("east");
    let (server, _) = lab.server("east").await;
    assert_eq!(show(&server).await["status"], "ACTIVE");
    lab.cloud.set_server_status(&server, "ERROR", Some("Migration failed")).unwrap();
    assert_eq!(show(&server).await["fault"]["message"], "Migration failed");
    lab.cloud.set_server_status(&server, "ACTIVE", None).unwrap();
    assert_eq!(show(&server).await["fault"], Value::Null);
}

#[tokio::test]
async fn load_balancers_stall_and_fail_on_cue() {
    let lab = Lab::start(|_| {});
    let make = async |collection: &str, key: &str, given: Value| {
        let path = format!("/v2.0/lbaas/{collection}");
        lab.make(LoadBalancer, &path, key, given).await
    };
    let status = async |collection: &str| {
        let listed = lab.probe.list(LoadBalancer, &format!("/v2.0/lbaas/{collection}")).await;
        listed.unwrap()[0]["provisioning_status"].take()
    };
    lab.cloud.fail_load_balancers(true);
    let vip = json!({"vip_network_id": lab.network_with_subnet().await});
    let balancer = make("loadbalancers", "loadbalancer", vip).await;
    assert_eq!(status("loadbalancers").await, "ERROR");
    lab.cloud.fail_load_balancers(false);

    let pool =
        json!({"loadbalancer_id": balancer, "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"});
    let members = format!("pools/{}/members", make("pools", "pool", pool).await);
    lab.cloud.hold_new_members(true);
    make(&members, "member", json!({"address": "10.6.0.9", "protocol_port": 6443})).await;
    assert_eq!(status("loadbalancers").await, "ACTIVE");
    assert_eq!(status(&members).await, "PENDING_CREATE");
    lab.cloud.hold_new_members(false);
    assert_eq!(status(&members).await, "ACTIVE");
    assert_eq!(lab.kinds().await, ["load-balancer", "member", "network", "pool", "port", "subnet"]);
}
