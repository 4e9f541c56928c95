use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use plimsoll_lab::azure::{Effect, Fault as Injection, LOCATION};

use super::*;

async fn begin(server: &Scripted, session: &Session, header: &str, url: &str) -> Operation {
    server.answer(Canned::new(202, Value::Null).with(header, url));
    match write(session, Method::DELETE, &group("a"), Value::Null).await {
        Ok(Written::Accepted { operation: Some((operation, _)), .. }) => *operation,
        other => panic!("{other:?}"),
    }
}

#[test]
fn ids_are_equal_whatever_their_case() {
    let id = group("Demo").child(&kind::VM, "Node-0");
    let text = format!(
        "/subscriptions/{SUBSCRIPTION}/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachines/Node-0"
    );
    assert_eq!(id.to_string(), text);
    assert_eq!(Id::parse(&kind::VM, &format!("azure://{}", text.to_uppercase())), Some(id.clone()));
    assert_eq!(Id::parse(&kind::DISK, &text), None);
    assert_eq!((id.child(&kind::EXTENSION, "e").root(), id.root()), (&id, &id));
}

#[tokio::test]
async fn a_name_stays_a_name() {
    let (server, session, _lab) = Scripted::as_azure().await;
    for name in ["", ".", "..", "a/../b", "a\\b", "a\nb"] {
        let refusal =
            write(&session, Method::DELETE, &group("a").child(&kind::DISK, name), Value::Null)
                .await;
        assert!(matches!(refusal, Err(Failure::Permanent(_))), "{name:?}: {refusal:?}");
    }
    session.get(&group("a?b#c %2e"), &[("$filter", "a b")]).await.unwrap_err();
    let path = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/a%3Fb%23c%20%252e");
    assert_eq!(*server.asked.lock(), [format!("{path}?api-version=2021-04-01&%24filter=a%20b")]);
}

#[tokio::test]
async fn os_12_every_page_is_read_and_every_call_is_counted() {
    let mut options = Options::default();
    options.page_size = 2;
    let lab = Lab::start(options);
    let location = json!({"location": LOCATION});
    lab.azure.put(&group("a").to_string(), location.clone()).unwrap();
    for name in ["1", "2", "3", "4", "5"] {
        lab.azure
            .put(&group("a").child(&kind::ROUTE_TABLE, name).to_string(), location.clone())
            .unwrap();
    }
    let tables: Vec<Value> =
        lab.session().list(&group("a"), &kind::ROUTE_TABLE, &[]).await.unwrap();
    assert_eq!(tables.len(), 5);
    let counted =
        r#"plimsoll_azure_requests_total{resource="routeTables",method="GET",status="200"} 3"#;
    assert!(lab.metrics.encode().contains(counted), "{}", lab.metrics.encode());
}

#[tokio::test]
async fn a_token_goes_to_no_other_host() {
    let ((server, session, _lab), elsewhere) =
        (Scripted::as_azure().await, Scripted::start().await);
    let operation = begin(&server, &session, "azure-asyncoperation", &elsewhere.url).await;
    assert_eq!(session.poll(&operation).await, Ok(Progress::Untraceable));
    server.answer(Canned::new(200, json!({"value": [], "nextLink": elsewhere.url})));
    session.list::<Value>(&group("a"), &kind::VM, &[]).await.unwrap_err();
    server.answer(Canned::new(307, Value::Null).with("location", &elsewhere.url));
    session.get(&group("a"), &[]).await.unwrap_err();
    assert_eq!((server.asked.lock().len(), elsewhere.asked.lock().len()), (3, 0));
}

#[tokio::test]
async fn only_azures_own_404_proves_absence() {
    let (server, session, _lab) = Scripted::as_azure().await;
    for (reply, is_absent) in [
        (Canned::error(404, "ResourceGroupNotFound", ""), true),
        (Canned::error(404, "SubscriptionNotFound", ""), false),
        (Canned { status: 404, body: "<h1>Not Found</h1>".into(), ..Canned::default() }, false),
        (Canned::new(200, Value::Null), false),
    ] {
        server.answer(reply);
        assert_eq!(session.get(&group("a"), &[]).await.ok(), is_absent.then_some(None));
    }
}

#[tokio::test]
async fn errors_are_classed_by_what_can_heal_them() {
    let (server, session, _lab) = Scripted::as_azure().await;
    for (status, code, message, reason, is_permanent) in [
        (429, "RetryableError", "", reason::CLOUD_BUSY, false),
        (409, "AnotherOperationInProgress", "", reason::CLOUD_BUSY, false),
        (400, "InUseSubnetCannotBeDeleted", "", reason::CLOUD_BUSY, false),
        (400, "NicReservedForAnotherVm", "", reason::CLOUD_BUSY, false),
        (
            409,
            "OperationNotAllowed",
            "exceeding approved Cores quota",
            reason::QUOTA_EXCEEDED,
            false,
        ),
        (409, "SkuNotAvailable", "", reason::NO_CAPACITY, false),
        (500, "InternalServerError", "", reason::CLOUD_UNAVAILABLE, false),
        (504, "GatewayTimeout", "", reason::NO_ANSWER, false),
        (404, "PlatformImageNotFound", "", reason::REQUEST_REFUSED, true),
        (400, "InvalidParameter", "", reason::REQUEST_REFUSED, true),
        (409, "ScopeLocked", "", reason::REQUEST_REFUSED, true),
        (403, "AuthorizationFailed", "", reason::FORBIDDEN, true),
    ] {
        server.answer(Canned::error(status, code, message));
        let failure = write(&session, Method::PUT, &group("a"), json!({})).await.unwrap_err();
        assert_eq!(
            (failure.why().reason(), matches!(failure, Failure::Permanent(_))),
            (reason, is_permanent),
            "{code}"
        );
    }
}

#[tokio::test]
async fn a_message_has_no_secret_and_nothing_that_changes_between_tries() {
    let (server, session, _lab) = Scripted::as_azure().await;
    let long = group("a").child(&kind::VNET, "net").child(&kind::SUBNET, "nodes");
    let said = format!(
        "Bad hunter2 and c2VjcmV0 for {long} at 2026-01-02T03:04:05Z. Tracking id: 569050ce-fa4e-4078-9cb9-183f5310c8aa [stdout] token"
    );
    server.answer(Canned::error(400, "BadRequest", &said));
    let body = json!({"properties": {"osProfile": {"customData": "c2VjcmV0"}, "protectedSettings": {"key": "hunter2"}}});
    let failure = write(&session, Method::PUT, &group("a"), body).await.unwrap_err();
    let expected = format!(
        "Azure answered 400 Bad Request: BadRequest: Bad … and … for {long} at … Tracking id: …"
    );
    assert_eq!(failure.why().message(), expected);
}

#[tokio::test]
async fn throttling_holds_one_subscription_for_every_credential() {
    let lab = Lab::start(Options::default());
    const OTHER: &str = "11111111-0000-0000-0000-000000000000";
    lab.azure.add_subscription(OTHER);
    let sessions = lab.sessions();
    let [first, second] =
        [lab.secret(), Proof::Managed].map(|proof| sessions.get(lab.credentials(proof)));
    lab.azure.inject(
        Injection::new("PUT", "/subscriptions/*", Effect::RetryAfter { status: 429, seconds: 30 })
            .times(1),
    );
    let body = json!({"location": LOCATION});
    for session in [&first, &second] {
        let held = write(session, Method::PUT, &group("a"), body.clone()).await.unwrap_err();
        assert_eq!(held.why().reason(), reason::THROTTLED);
        assert!(held.why().delay() > Some(Duration::from_secs(10)));
    }
    assert_eq!(lab.azure.calls().iter().filter(|call| call.is_write()).count(), 1);
    assert_eq!(second.get(&group("a"), &[]).await, Ok(None));
    write(&second, Method::PUT, &Id::group(OTHER, "a"), body.clone()).await.unwrap();
    skip(31).await;
    write(&second, Method::PUT, &group("a"), body).await.unwrap();
}

#[tokio::test]
async fn a_failed_poll_is_told_from_a_failed_operation() {
    let (server, session, _lab) = Scripted::as_azure().await;
    let url = format!("{}/subscriptions/{SUBSCRIPTION}/operations/1", server.url);
    let by_status = begin(&server, &session, "azure-asyncoperation", &url).await;
    let by_location = begin(&server, &session, "location", &url).await;
    let failed =
        json!({"status": "Failed", "error": {"code": "ZonalAllocationFailed", "message": "Full."}});
    for (operation, reply, expected) in [
        (&by_status, Canned::new(200, failed), "Ok(Failed(Transient(Why { reason: \"NoCapacity\""),
        (&by_status, Canned::new(200, json!({"status": "Canceled"})), "Ok(Failed(Transient"),
        (&by_status, Canned::error(500, "InternalServerError", ""), "Err(Transient"),
        (&by_status, Canned::new(200, json!({})), "Err(Transient"),
        (&by_status, Canned::error(404, "NotFound", ""), "Ok(Untraceable)"),
        (
            &by_location,
            Canned::error(409, "ResourceGroupDeletionBlocked", ""),
            "Ok(Failed(Transient",
        ),
        (
            &by_location,
            Canned::error(429, "TooManyRequests", "").with("retry-after", "30"),
            "Ok(Running(Some(30s)))",
        ),
    ] {
        server.answer(reply);
        let progress = format!("{:?}", session.poll(operation).await);
        assert!(progress.starts_with(expected), "{progress} is not {expected}");
    }
}

#[test]
fn an_extension_that_failed_is_not_a_passing_fault_unless_azure_blames_itself() {
    for (code, lasts) in [
        ("VMExtensionProvisioningError", true),
        ("VMExtensionHandlerNonTransientError", true),
        ("VMExtensionProvisioningTimeout", true),
        ("VMExtensionManagementInternalError", false),
    ] {
        let failure = crate::client::Fault::new(code, "").into_failure();
        assert_eq!(matches!(failure, Failure::Permanent(_)), lasts, "{code}");
    }
}

#[test]
fn capzs_operations_are_understood_or_dropped() {
    let stored = |token: Value| {
        URL_SAFE.encode(
            json!({"type": "VirtualMachinesClientCreateOrUpdateResponse", "token": token})
                .to_string(),
        )
    };
    let vm = group("a").child(&kind::VM, "node");
    let original = format!("https://arm.example{vm}?api-version=2024-03-01");
    let token = json!({"asyncURL": "https://arm.example/operations/1", "locURL": "", "origURL": original, "method": "PUT"});
    let operation = Operation::decode(&stored(token)).unwrap();
    assert!(vm.is(&operation.subject) && operation.method == Method::PUT);
    for data in [
        stored(json!({"type": "loc", "pollURL": "https://arm.example/1"})),
        "?".into(),
        String::new(),
    ] {
        assert_eq!(Operation::decode(&data), None);
    }
}

#[tokio::test]
async fn a_rehearsal_can_log_in_and_read_but_not_write() {
    let lab = Lab::start(Options::default());
    let sessions =
        Sessions::new(lab.endpoints.clone(), lab.azure.ca_pem().as_bytes(), &lab.metrics, true);
    let session = sessions.unwrap().get(lab.credentials(lab.secret()));
    assert_eq!(session.get(&group("a"), &[]).await, Ok(None));
    for method in [Method::PUT, Method::PATCH, Method::POST, Method::DELETE] {
        let refusal = write(&session, method, &group("a"), json!({"location": LOCATION})).await;
        assert_eq!(refusal.unwrap_err().why().reason(), "InternalError");
    }
    assert!(lab.logins() > 0 && !lab.azure.calls().iter().any(|call| call.is_write()));
}

#[tokio::test]
async fn a_list_is_given_up_beyond_its_size() {
    let (server, session, _lab) = Scripted::as_azure().await;
    let page = json!({"value": [], "nextLink": server.url}).to_string() + &" ".repeat(30 << 20);
    for _ in 0..10 {
        server.answer(Canned { status: 200, body: page.clone(), ..Canned::default() });
    }
    let subscription = Id::subscription(SUBSCRIPTION);
    let failure = session.list::<Value>(&subscription, &kind::GROUP, &[]).await.unwrap_err();
    assert!(failure.why().message().contains("256 MiB"), "{failure:?}");
    assert_eq!(server.asked.lock().len(), 9);
}
