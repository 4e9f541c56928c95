//! Each way to get a token, and what a token is good for.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PSS_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use plimsoll_lab::azure::{CLIENT, ClientCertificate, SUBSCRIPTION, group_id};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use serde_json::{Value, json};

use super::{Answer, Azure, located};

async fn present(azure: &Azure, assertion: &str) -> Value {
    let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
    let answer =
        azure.log_in(&[("client_assertion_type", kind), ("client_assertion", assertion)]).await;
    assert_eq!(answer.status == 200, answer.body["access_token"].is_string());
    answer.body["error_codes"][0].clone()
}

fn assertion(named: &ClientCertificate, signer: &ClientCertificate, claims: &Value) -> String {
    let certificate = CertificateDer::from_pem_slice(named.certificate_pem.as_bytes()).unwrap();
    let header = json!({"alg": "PS256", "x5t#S256": BASE64.encode(digest(&SHA256, &certificate))});
    let signed = [&header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    let key = PrivatePkcs8KeyDer::from_pem_slice(signer.key_pem.as_bytes()).unwrap();
    let key = RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).unwrap();
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PSS_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
    format!("{signed}.{}", BASE64.encode(signature))
}

#[tokio::test]
async fn an_assertion_is_verified_in_every_part() {
    let azure = Azure::empty(|_| {}).await;
    let [ours, other] = [(); 2].map(|()| ClientCertificate::new().unwrap());
    azure.cloud.trust_certificate(CLIENT, &ours.certificate_pem).unwrap();
    let now = jiff::Timestamp::now().as_second();
    let good = json!({"iss": CLIENT, "sub": CLIENT, "aud": azure.token_url(), "exp": now + 600});
    let with = |claim: &str, value| {
        let mut claims = good.clone();
        claims[claim] = value;
        assertion(&ours, &ours, &claims)
    };
    for (token, code) in [
        (assertion(&ours, &ours, &good), json!(null)),
        (assertion(&ours, &other, &good), json!(700_027)),
        (assertion(&other, &other, &good), json!(700_027)),
        (with("sub", json!("another")), json!(700_021)),
        (with("aud", json!("another")), json!(700_023)),
        (with("exp", json!(now - 1)), json!(700_024)),
        (azure.cloud.federated_token(CLIENT), json!(null)),
        ("a stale federated token".into(), json!(700_213)),
    ] {
        assert_eq!(present(&azure, &token).await, code);
    }
}

#[tokio::test]
async fn a_token_outlives_its_secret_but_not_its_time() {
    let azure = Azure::start(|_| {}).await;
    let old = azure.cloud.credentials().client_secret;
    azure.cloud.set_secret(CLIENT, "new");
    assert_eq!(azure.log_in(&[("client_secret", &old)]).await.body["error_codes"][0], 7_000_215);
    assert_eq!(azure.get(&group_id("Lab")).await.status, 200);
    azure.cloud.expire_tokens();
    assert_eq!(azure.get(&group_id("Lab")).await.outcome(), (401, "ExpiredAuthenticationToken"));
    let log = format!("{:?}", azure.cloud.calls());
    assert!(!log.contains(&old) && !log.contains(&azure.token), "a secret is in the call log");
}

#[tokio::test]
async fn a_managed_identity_needs_the_header_and_a_known_client() {
    let azure = Azure::empty(|_| {}).await;
    let url = format!("{}/metadata/identity/oauth2/token", azure.cloud.managed_identity_url());
    for (client, header, status) in
        [(CLIENT, "true", 200), (CLIENT, "", 400), ("other", "true", 400)]
    {
        let query = [("client_id", client), ("resource", "https://management.azure.com/")];
        let request = azure.http.get(&url).query(&query).header("metadata", header);
        assert_eq!(Answer::of(request).await.unwrap().status, status);
    }
}

#[tokio::test]
async fn the_narrowest_right_applies_and_lists_hide_what_is_forbidden() {
    let azure = Azure::start(|_| {}).await;
    let subscription = format!("/subscriptions/{SUBSCRIPTION}");
    azure.cloud.put(&group_id("Lab2"), located(json!({}))).unwrap();
    azure.cloud.forbid(&subscription);
    azure.cloud.make_read_only(&group_id("lab"));
    assert_eq!(azure.get(&group_id("Lab2")).await.outcome(), (403, "AuthorizationFailed"));
    assert_eq!(azure.get(&group_id("Lab")).await.status, 200);
    assert_eq!(azure.delete(&group_id("Lab")).await.status, 403);
    let groups = azure.get(&format!("{subscription}/resourcegroups")).await.body;
    assert_eq!(groups["value"].as_array().unwrap().len(), 1);
    assert_eq!(azure.cloud.probe().unwrap().inventory().await.unwrap().len(), 3);
}
