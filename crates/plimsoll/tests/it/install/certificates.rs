//! Two real replicas that look after their own certificate, from a takeover to the way back.

use std::{collections::BTreeSet, net::Ipv4Addr, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use plimsoll_lab::{CertificateAuthority, free_port};
use reqwest::{Certificate, tls::TlsInfo};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Site, container, documents, items, joined, of_kind, old_cluster, printed, texts};
use crate::harness::{eventually, holds_for, secs};
use crate::program::{Running, plimsoll};

const HOST: &str = "capo-webhook-service.capo-system.svc";
const VALIDATING: &str = "capo-validating-webhook-configuration";
const CRD: &str = "crd openstackclusters.infrastructure.cluster.x-k8s.io";
const INJECT: &str = "cert-manager.io/inject-ca-from";

#[tokio::test]
async fn replicas_take_over_rotate_repair_and_hand_back() {
    let Some(site) = Site::start().await else { return };
    let ports = [free_port().unwrap(), free_port().unwrap()];
    let line = "--controllers=openstack -- --webhook-certificate-lifetime=48s";
    let objects = routed(documents(&printed(line).await), ports);
    let predecessors = as_the_predecessor_installs(&objects);
    site.kubectl("apply --server-side --field-manager=clusterctl -f -", &predecessors).await;
    site.kubectl("apply --server-side --force-conflicts -f -", &joined(&objects)).await;
    let deployment = site.get("-n capo-system deployment capo-controller-manager").await;
    assert_eq!(deployment["spec"]["template"]["spec"]["volumes"][0]["secret"]["optional"], true);

    let kubeconfig = site.plane.service_account_kubeconfig("capo-system", "capo-manager").await;
    let replicas = ports.map(|port| {
        let mut run = plimsoll("");
        run.args(texts(&container(&deployment)["args"]));
        run.args(["--health-addr=0", "--diagnostics-address=0", "--webhook-host=127.0.0.1"]);
        run.arg(format!("--webhook-port={port}")).env("KUBECONFIG", kubeconfig.as_ref().unwrap());
        Running::start(&mut run)
    });
    for replica in &replicas {
        replica.until("err", " ready version=").await;
    }
    site.until_admitted(&old_cluster()).await;
    no_request_fails_over_two_renewals(&site, ports).await;
    assert!(site.get(CRD).await["metadata"]["annotations"][INJECT].is_null());
    let theirs = site.get("-n capo-system secret capo-webhook-service-cert").await;
    assert_eq!(theirs["data"], json!({"tls.crt": "dGhlaXJz"}));

    applying_again_keeps_the_bundle(&site, &objects).await;
    damage_is_repaired(&site, ports).await;
    the_predecessor_gets_its_bundle_back(&site, &replicas).await;
    site.assert_no_right_was_missing();
    assert!(replicas.iter().all(|it| !it.read("err").contains("PRIVATE KEY")));
}

#[tokio::test]
async fn one_process_shows_each_provider_and_each_scraper_its_own_certificate() {
    let Some(site) = Site::start().await else { return };
    let mut objects = documents(&printed("--controllers=openstack,azure").await);
    for subject in objects.iter_mut().filter_map(|it| it.pointer_mut("/subjects/0")) {
        (subject["namespace"], subject["name"]) = (json!("capo-system"), json!("capo-manager"));
    }
    site.kubectl("apply --server-side -f -", &joined(&objects)).await;

    let kubeconfig = site.plane.service_account_kubeconfig("capo-system", "capo-manager").await;
    let [webhooks, metrics] = [free_port().unwrap(), free_port().unwrap()];
    let mut run = plimsoll(&format!(
        "run --controllers=openstack,azure --manage-webhook-certificate --health-addr=0 \
         --webhook-host=127.0.0.1 --webhook-port={webhooks} \
         --diagnostics-address=127.0.0.1:{metrics} --metrics-cert-dir"
    ));
    let mounted = site.home.path().join("metrics");
    let manager = Running::start(run.arg(&mounted).env("KUBECONFIG", kubeconfig.unwrap()));
    manager.until("err", " ready version=").await;

    for prefix in ["capo", "capz"] {
        let line = format!("-n {prefix}-system secret {prefix}-webhook-certificates");
        let secret = site.get(&line).await;
        let authority = BASE64_STANDARD.decode(secret["data"]["ca.crt"].as_str().unwrap());
        let host = format!("{prefix}-webhook-service.{prefix}-system.svc");
        handshake(&host, webhooks, &authority.unwrap()).await.unwrap();
    }
    let authority = CertificateAuthority::new().unwrap();
    let is_shown =
        async || handshake("localhost", metrics, authority.pem().as_bytes()).await.is_ok();
    assert!(!is_shown().await);
    authority.write_serving_certificate(&mounted).unwrap();
    eventually("the mounted certificate", is_shown).await;
}

/// No Service leads to a process here. So it names loopback instead, and validation goes to one
/// replica and conversion to the other.
fn routed(mut objects: Vec<Value>, ports: [u16; 2]) -> Vec<Value> {
    for object in &mut objects {
        let port = if object["metadata"]["name"] == VALIDATING { ports[0] } else { ports[1] };
        if object["metadata"]["name"] == "capo-webhook-service" {
            object["spec"] = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
        }
        webhooks(object).for_each(|it| it["clientConfig"]["service"]["port"] = port.into());
    }
    objects
}

fn webhooks(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let found = match object.get("webhooks") {
        Some(_) => object["webhooks"].as_array_mut().unwrap().iter_mut().collect(),
        None => Vec::from_iter(object.pointer_mut("/spec/conversion/webhook")),
    };
    found.into_iter()
}

fn foreign_bundle() -> String {
    BASE64_STANDARD.encode(CertificateAuthority::new().unwrap().pem())
}

fn as_the_predecessor_installs(objects: &[Value]) -> String {
    let (mut objects, bundle) = (objects.to_vec(), foreign_bundle());
    for object in &mut objects {
        if webhooks(object).next().is_some() {
            object["metadata"]["annotations"][INJECT] = "capo-system/capo-serving-cert".into();
            webhooks(object).for_each(|it| it["clientConfig"]["caBundle"] = json!(bundle));
        }
        if let Some(volume) = object.pointer_mut("/spec/template/spec/volumes/0/secret") {
            *volume = json!({"secretName": "capo-webhook-service-cert"});
        }
    }
    let metadata = json!({"namespace": "capo-system", "name": "capo-webhook-service-cert"});
    let data = json!({"tls.crt": "dGhlaXJz"});
    objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}));
    joined(&objects)
}

fn configurations(site: &Site) -> Api<ValidatingWebhookConfiguration> {
    Api::all(site.plane.client().unwrap())
}

async fn bundle(site: &Site) -> Vec<u8> {
    let configuration = configurations(site).get(VALIDATING).await.unwrap();
    configuration.webhooks.unwrap().remove(0).client_config.ca_bundle.unwrap_or_default().0
}

/// The certificate on a new connection, if `bundle` vouches for it. The apiserver's own
/// connections last, and so would hide a wrong one.
async fn handshake(host: &str, port: u16, bundle: &[u8]) -> reqwest::Result<Vec<u8>> {
    let http = reqwest::Client::builder().no_proxy().tls_info(true).timeout(secs(60));
    let http = http.tls_certs_only(Certificate::from_pem_bundle(bundle)?);
    let http = http.resolve(host, (Ipv4Addr::LOCALHOST, port).into()).build()?;
    let reply = http.get(format!("https://{host}:{port}/")).send().await?;
    Ok(reply.extensions().get::<TlsInfo>().unwrap().peer_certificate().unwrap().to_vec())
}

async fn no_request_fails_over_two_renewals(site: &Site, ports: [u16; 2]) {
    let mut seen = [BTreeSet::new(), BTreeSet::new()];
    let started = std::time::Instant::now();
    while seen[0].intersection(&seen[1]).count() < 3 {
        assert!(started.elapsed() < secs(180), "the certificate was not renewed twice");
        let slightly_stale = bundle(site).await;
        sleep(Duration::from_millis(250)).await;
        site.admit(&old_cluster()).await.unwrap();
        for (port, seen) in ports.into_iter().zip(&mut seen) {
            seen.insert(handshake(HOST, port, &slightly_stale).await.unwrap());
        }
    }
}

/// Goes by the apiserver's replies, as a repair would soon hide a loss.
async fn applying_again_keeps_the_bundle(site: &Site, objects: &[Value]) {
    let replies = site.kubectl("apply --server-side -o json -f -", &joined(objects)).await;
    let replies: Value = serde_json::from_str(&replies).unwrap();
    let mut replies: Vec<_> = items(&replies["items"]).cloned().collect();
    assert_eq!(of_kind(&replies, "ValidatingWebhookConfiguration").count(), 1);
    for webhook in replies.iter_mut().flat_map(webhooks) {
        assert!(webhook["clientConfig"]["caBundle"].is_string(), "{webhook}");
    }
}

async fn overwrite(site: &Site, annotations: Value) -> Vec<u8> {
    let (api, foreign) = (configurations(site), foreign_bundle());
    let mut live = json!(api.get(VALIDATING).await.unwrap());
    webhooks(&mut live).for_each(|it| it["clientConfig"]["caBundle"] = json!(foreign));
    let patch = json!({"metadata": {"annotations": annotations}, "webhooks": live["webhooks"]});
    api.patch(VALIDATING, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    BASE64_STANDARD.decode(foreign).unwrap()
}

async fn damage_is_repaired(site: &Site, ports: [u16; 2]) {
    let foreign = overwrite(site, json!({})).await;
    eventually("the bundle to be repaired", async || bundle(site).await != foreign).await;
    let conversion = json!({"webhook": {"clientConfig": {"caBundle": null}}});
    let patch = json!({"spec": {"conversion": conversion}});
    site.kubectl(&format!("patch {CRD} --type=merge -p {patch}"), "").await;
    let pointer = "/spec/conversion/webhook/clientConfig/caBundle";
    eventually("the CRD's too", async || site.get(CRD).await.pointer(pointer).is_some()).await;

    let before = bundle(site).await;
    site.kubectl("-n capo-system delete secret capo-webhook-certificates --wait=false", "").await;
    for port in ports {
        eventually("a certificate that owes nothing to the old ones", async || {
            handshake(HOST, port, &bundle(site).await).await.is_ok()
                && handshake(HOST, port, &before).await.is_err()
        })
        .await;
    }
    site.until_admitted(&old_cluster()).await;
}

async fn the_predecessor_gets_its_bundle_back(site: &Site, replicas: &[Running]) {
    let foreign = overwrite(site, json!({INJECT: "capo-system/capo-serving-cert"})).await;
    for replica in replicas {
        replica.until("err", "leaving the caBundle of ValidatingWebhookConfiguration").await;
    }
    holds_for(secs(2), "it is left alone", async || bundle(site).await == foreign).await;
    let refusal = site.admit(&old_cluster()).await.unwrap_err();
    assert!(refusal.contains("unknown authority"), "{refusal}");
}
