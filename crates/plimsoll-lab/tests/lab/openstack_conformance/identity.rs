use plimsoll_lab::openstack::Service::{Compute, Identity, Image, LoadBalancer, Network, Volume};
use serde_json::{Value, json};

use super::{ABSENT, conform, with};

#[tokio::test]
async fn logins() {
    conform(async |cloud| {
        let file: Value = serde_saphyr::from_str(&cloud.yaml).unwrap();
        let log_in = async |method: &str, proof: Value, scope: Option<&Value>| {
            let mut auth = json!({"identity": {"methods": [method], method: proof}});
            if let Some(scope) = scope {
                auth["scope"] = scope.clone();
            }
            cloud.seen(cloud.probe.post(Identity, "/auth/tokens", json!({"auth": auth})).await)
        };
        let denied = json!({"error": {"code": 401, "title": "Unauthorized", "message": "*"}});
        let domain = json!({"name": "Default"});
        let scope = json!({"project": {"name": "lab", "domain": domain}});
        let scoped = json!({"token": {"project": {"name": "lab", "id": "*"}, "expires_at": "*"}});

        let password = &file["clouds"]["lab"]["auth"]["password"];
        let user = json!({"name": "lab", "domain": domain, "password": password});
        log_in("password", json!({"user": user}), Some(&scope)).await.is(201, scoped.clone());
        let unscoped = json!({"token": {"project": null, "catalog": null}});
        log_in("password", json!({"user": user}), None).await.is(201, unscoped);
        let wrong = json!({"user": with(&user, json!({"password": "wrong"}))});
        log_in("password", wrong, Some(&scope)).await.is(401, denied.clone());
        let foreign = json!({"project": {"name": "admin", "domain": domain}});
        log_in("password", json!({"user": user}), Some(&foreign)).await.is(401, denied.clone());
        let homeless = json!({"user": {"name": "lab", "password": password}});
        log_in("password", homeless, Some(&scope)).await.is(400, json!({"error": {"code": 400}}));

        let (method, auth) = ("application_credential", &file["clouds"]["lab-appcred"]["auth"]);
        let secret = &auth["application_credential_secret"];
        let by_id = json!({"id": auth["application_credential_id"], "secret": secret});
        let body = log_in(method, by_id.clone(), None).await.is(201, scoped.clone());
        let name = &body["token"][method]["name"];
        let by_name =
            json!({"name": name, "secret": secret, "user": {"name": "lab", "domain": domain}});
        log_in(method, by_name, None).await.is(201, scoped);
        log_in(method, by_id.clone(), Some(&scope)).await.is(401, denied.clone());
        log_in(method, with(&by_id, json!({"secret": "wrong"})), None)
            .await
            .is(401, denied.clone());
        let unknown = with(&by_id, json!({"id": "unknown"}));
        log_in(method, unknown, None).await.is(404, json!({"error": {"code": 404}}));

        let stranger = cloud.probe_with("x-auth-token", "expired");
        for (service, path) in [
            (Network, "/v2.0/networks"),
            (Compute, "/servers"),
            (Volume, "/volumes"),
            (LoadBalancer, "/v2.0/lbaas/pools"),
        ] {
            cloud.seen(stranger.get(service, path).await).is(401, denied.clone());
        }
    })
    .await;
}

#[tokio::test]
async fn version_documents() {
    conform(async |cloud| {
        cloud.get(Identity, "").await.is(200, json!({"version": {"id": "v3.14"}}));
        cloud.get(Network, "/").await.is(200, json!({"versions": [{"id": "v2.0"}]}));
        cloud.get(Image, "/").await.is(300, json!({}));
        let nova = json!({"version": {"id": "v2.1", "min_version": "2.1", "version": "2.100"}});
        cloud.get(Compute, "/").await.is(200, nova);
        let octavia = cloud.get(LoadBalancer, "/").await.is(200, json!({}));
        let last = octavia["versions"].as_array().unwrap().last().unwrap();
        cloud.check(last["id"] == "v2.30" && last["status"] == "CURRENT", last);

        let too_new = cloud.probe_with("x-openstack-nova-api-version", "2.200");
        cloud
            .seen(too_new.get(Compute, "/flavors").await)
            .is(406, json!({"computeFault": {"code": 406}}));
        let answer = cloud.get(Compute, "/flavors").await.answer;
        cloud.check(answer.headers["openstack-api-version"] == "compute 2.100", "microversion");
    })
    .await;
}

#[tokio::test]
async fn images() {
    conform(async |cloud| {
        let ubuntu = json!({"name": "ubuntu-2404", "status": "active", "tags": []});
        let found = json!({"images": [ubuntu], "next": null});
        cloud.get(Image, "/v2/images?name=ubuntu-2404").await.is(200, found.clone());
        cloud.get(Image, "/v2/images?name=eq:ubuntu-2404").await.is(200, found.clone());
        cloud.get(Image, "/v2/images?name=in:%22a,b%22,ubuntu-2404").await.is(200, found);
        cloud
            .get(Image, "/v2/images?name=ubuntu:2404")
            .await
            .is(400, json!({"title": "Bad Request"}));
        cloud.get(Image, "/v2/images?name=ubuntu").await.is(200, json!({"images": []}));
        cloud.get(Image, "/v2/images?name=ubuntu-2404&tag=x").await.is(200, json!({"images": []}));

        let page = cloud.get(Image, "/v2/images?name=ubuntu-2404&limit=1").await;
        let next = page.is(200, json!({"images": [ubuntu], "next": "*"}))["next"].clone();
        cloud.get(Image, next.as_str().unwrap()).await.is(200, json!({"images": [], "next": null}));
        let missing = json!({"code": "404 Not Found", "title": "Not Found"});
        cloud.get(Image, &format!("/v2/images/{ABSENT}")).await.is(404, missing);
    })
    .await;
}
