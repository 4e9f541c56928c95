//! Keeps a cluster's credentials out of what it says, which ends up in status.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use kube::Client;
use kube::client::Body;
use kube::config::AuthInfo;
use plimsoll_client::text::without;
use secrecy::{ExposeSecret, SecretString};

/// A gateway in front of an apiserver may quote the request's headers in its refusal.
pub(super) fn client(client: Client, user: &AuthInfo) -> Client {
    let basic = user.username.as_ref().zip(user.password.as_ref()).map(|(name, password)| {
        SecretString::from(BASE64_STANDARD.encode(format!("{name}:{}", password.expose_secret())))
    });
    let secrets: Arc<[SecretString]> =
        [user.token.clone(), basic, user.password.clone()].into_iter().flatten().collect();
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request: Request<Body>| {
        let (client, secrets) = (client.clone(), Arc::clone(&secrets));
        async move {
            let (head, mut body) = client.send(request).await?.into_parts();
            if !head.status.is_success() {
                let said = body.collect_bytes().await?;
                let secrets: Vec<&str> = secrets.iter().map(ExposeSecret::expose_secret).collect();
                body = without(&String::from_utf8_lossy(&said), &secrets).into_bytes().into();
            }
            Ok::<_, kube::Error>(Response::from_parts(head, body))
        }
    });
    Client::new(service, namespace)
}
