//! Each operator's pod, started as a kubelet would start it, from the unedited print-out.
//!
//! The test runs itself again in namespaces of its own. There the pods' ports are free, Services'
//! addresses lead to loopback, and the image can be a read-only root.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_lab::ScratchDir;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::image::{Unpacked, may_unshare};
use super::{PLAIN, Site, items, old_cluster, printed, skipped, texts};
use crate::harness::{eventually, secs};
use crate::program::{Running, succeeds};

/// Set for the inner run, to a folder that the outer one removes.
const INSIDE: &str = "PLIMSOLL_TEST_SANDBOX";
const SANDBOX: &str = "--map-root-user --net --mount";

#[tokio::test]
async fn each_pod_works_as_printed() {
    if let Some(dir) = env::var_os(INSIDE) {
        return inside(Path::new(&dir)).await;
    }
    if !may_unshare(&format!("{SANDBOX} ip link set lo up")) {
        return skipped("this needs unshare, ip and unprivileged user namespaces");
    }
    let dir = ScratchDir::new().unwrap();
    let mut again = Command::new("unshare");
    again.args(SANDBOX.split(' ')).arg(env::current_exe().unwrap()).env(INSIDE, dir.path());
    let out = succeeds(again.args(["--exact", "install::pods::each_pod_works_as_printed"])).await;
    assert!(out.contains(" 1 passed"), "{out}");
}

async fn inside(dir: &Path) {
    for line in ["link set lo up", "route add local 10.96.0.0/16 dev lo"] {
        succeeds(Command::new("ip").args(line.split(' '))).await;
    }
    let (image, root) = (Unpacked::new(dir).await, dir.join("read-only"));
    fs::create_dir(&root).unwrap();
    succeeds(Command::new("mount").args(["--bind", "-o", "ro"]).args([&image.root, &root])).await;
    assert!(fs::write(root.join("tmp/trial"), "").is_err());
    let Some(site) = Site::start().await else { return };
    let node = Node { site, image, root };
    let site = &node.site;

    let pod = node.install("openstack", "", "capo-system", "capo").await;
    site.until_admitted(&old_cluster()).await;
    node.end(pod, "openstackclusters").await;

    let pod = node.install("azure", "", "capz-system", "capz").await;
    let identity = json!({"kind": "AzureClusterIdentity", "name": "login"});
    let mut cluster = old_cluster();
    cluster["kind"] = "AzureCluster".into();
    cluster["spec"] = json!({"location": "eastus", "subscriptionID": "00000000-0000-0000-0000-000000000001", "identityRef": identity});
    assert_eq!(site.until_admitted(&cluster).await["spec"]["resourceGroup"], "demo");
    node.end(pod, "azureclusters").await;

    let pod = node.install("modules", "", "kcp-system", "klm").await;
    node.end(pod, "kymas").await;

    let pod = node.install("cloud-controller", PLAIN, "cccmo-system", "cccmo").await;
    let config = "-n cloud-controller-manager create secret generic cloud-config";
    site.kubectl(&format!("{config} --from-literal=cloud.conf=[Global]"), "").await;
    let operands = async || site.get("-n cloud-controller-manager deployments").await;
    eventually("the operand", async || operands().await["items"] != json!([])).await;
    node.end(pod, "clusteroperators").await;

    site.assert_no_right_was_missing();
}

struct Node {
    site: Site,
    image: Unpacked,
    root: PathBuf,
}

struct Pod {
    process: Running,
    user: String,
    _services: Vec<AbortOnDropHandle<()>>,
}

impl Node {
    /// Returns once the pod passes its probes, leads, and shows that to a scraper alone.
    async fn install(&self, operator: &str, flags: &str, home: &str, prefix: &str) -> Pod {
        let site = &self.site;
        let manifests = printed(&format!("--controllers={operator} {flags}")).await;
        site.kubectl("apply --server-side -f -", &manifests).await;
        let pods = async || site.get(&format!("-n {home} pods")).await["items"][0].take();
        eventually("a pod to be admitted", async || !pods().await.is_null()).await;
        let pod = pods().await;
        let container = &pod["spec"]["containers"][0];
        let port = |name: &Value| {
            let port = items(&container["ports"]).find(|it| it["name"] == *name).unwrap();
            port["containerPort"].as_u64().unwrap()
        };

        let mut process = self.start(&pod).await;
        for probe in ["livenessProbe", "readinessProbe"].map(|it| &container[it]["httpGet"]) {
            let path = probe["path"].as_str().unwrap();
            let url = format!("http://127.0.0.1:{}{path}", port(&probe["port"]));
            eventually(&url, async || {
                assert_eq!(process.child.try_wait().unwrap(), None, "{}", process.read("err"));
                get(&url, "").await.is_ok_and(|reply| reply.status() == 200)
            })
            .await;
        }

        let (mut services, mut metrics) = (Vec::new(), None);
        for service in items(&site.get(&format!("-n {home} services")).await["items"]) {
            let (spec, offered) = (&service["spec"], &service["spec"]["ports"][0]);
            let mut selector = spec["selector"].as_object().unwrap().iter();
            assert!(selector.all(|(key, value)| pod["metadata"]["labels"][key] == *value));
            let address = format!("{}:{}", spec["clusterIP"].as_str().unwrap(), offered["port"]);
            // A server on every interface has the Service's address already.
            if offered["port"] != port(&offered["targetPort"]) {
                services.push(forward(&address, port(&offered["targetPort"])).await);
            }
            metrics = metrics.or((offered["name"] == "metrics").then_some(address));
        }
        self.scrape(&format!("https://{}/metrics", metrics.unwrap()), operator, prefix).await;
        let user = format!("system:serviceaccount:{home}:{prefix}-manager");
        Pod { process, user, _services: services }
    }

    async fn start(&self, pod: &Value) -> Running {
        let (spec, home) = (&pod["spec"], pod["metadata"]["namespace"].as_str().unwrap());
        let container = &spec["containers"][0];
        assert!(container["env"].is_null() && spec["securityContext"]["runAsUser"] == 65532);
        for mount in items(&container["volumeMounts"]) {
            let path = mount["mountPath"].as_str().unwrap().trim_start_matches('/');
            fs::create_dir_all(self.image.root.join(path)).unwrap();
        }

        let kubeconfig = fs::read(self.site.plane.kubeconfig()).unwrap();
        let cluster =
            &serde_json::from_slice::<Value>(&kubeconfig).unwrap()["clusters"][0]["cluster"];
        let authority =
            BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap());
        let account = spec["serviceAccountName"].as_str().unwrap();
        let token = self.site.kubectl(&format!("-n {home} create token {account}"), "").await;
        let secrets = self.image.root.join("var/run/secrets/kubernetes.io/serviceaccount");
        fs::write(secrets.join("token"), token.trim()).unwrap();
        fs::write(secrets.join("namespace"), home).unwrap();
        fs::write(secrets.join("ca.crt"), authority.unwrap()).unwrap();

        let mut words = texts(&container["command"]).chain(texts(&container["args"]));
        let mut command = self.image.command(&self.root, words.next().unwrap());
        let port = cluster["server"].as_str().unwrap().rsplit(':').next().unwrap();
        command.args(words).env("HOSTNAME", pod["metadata"]["name"].as_str().unwrap());
        command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", port);
        Running::start(&mut command)
    }

    async fn scrape(&self, url: &str, operator: &str, prefix: &str) {
        let site = &self.site;
        let role =
            format!("--clusterrole={prefix}-metrics-reader --serviceaccount=default:{prefix}");
        site.kubectl(&format!("create clusterrolebinding {prefix}-scraper {role}"), "").await;
        site.kubectl(&format!("create serviceaccount {prefix}"), "").await;
        let token = site.kubectl(&format!("create token {prefix}"), "").await;

        assert_eq!(get(url, "made-up").await.unwrap().status(), 401);
        let leads = format!("plimsoll_leader{{operator=\"{operator}\"}} 1");
        let scrape = async || get(url, token.trim()).await.unwrap().text().await.unwrap();
        eventually(&leads, async || scrape().await.contains(&leads)).await;

        let reviews = || {
            site.plane.audit().unwrap().iter().filter(|it| it.resource == "tokenreviews").count()
        };
        let before = reviews();
        for _ in 0..5 {
            assert!(scrape().await.contains(&leads));
        }
        // The last review may have been logged late.
        assert!(reviews() <= before + 1, "each scrape cost a review");
    }

    /// Waits until the operator follows `resource`, and then expects a clean end.
    async fn end(&self, mut pod: Pod, resource: &str) {
        eventually(resource, async || {
            let calls = self.site.plane.audit().unwrap();
            calls.iter().any(|it| it.user == pod.user && it.resource == resource && it.code == 200)
        })
        .await;
        pod.process.child.terminate().unwrap();
        let ended = pod.process.end().await;
        assert!(ended.status.success(), "{ended:?}");
    }
}

/// The metrics' certificate is self-signed.
async fn get(url: &str, token: &str) -> reqwest::Result<reqwest::Response> {
    let http = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
    http.timeout(secs(60)).build()?.get(url).bearer_auth(token).send().await
}

/// Does kube-proxy's work for one Service.
async fn forward(address: &str, port: u64) -> AbortOnDropHandle<()> {
    let listener = TcpListener::bind(address).await.unwrap();
    AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut server = TcpStream::connect(format!("127.0.0.1:{port}")).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    }))
}
