//! Real exchanges with Azure, replayed to the client.

use plimsoll_lab::upstream;
use url::Url;

use super::*;
use crate::cloud::{Health, Sku};

struct Exchange {
    method: String,
    url: Url,
    reply: Canned,
}

impl Exchange {
    fn body(&self) -> Value {
        serde_json::from_str(&self.reply.body).unwrap_or_default()
    }

    fn is_poll(&self) -> bool {
        self.url.path().to_lowercase().contains("operation")
    }
}

/// Every recording, by name, with Azure's host replaced by `host`.
fn recordings(host: &str) -> Vec<(String, Vec<Exchange>)> {
    let Some(root) = upstream::path("azure/arm-recordings") else { return Vec::new() };
    let folders = ["cloud-provider-azure", "service-operator", "java-sdk"];
    let files = folders
        .iter()
        .flat_map(|it| root.join(it).read_dir().unwrap())
        .map(|it| it.unwrap().path());
    let recorded_host = regex::Regex::new(r"https?://[\w.:-]+/subscriptions").unwrap();
    let read = |path: std::path::PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let text = recorded_host.replace_all(&text, format!("{host}/subscriptions"));
        let exchanges = match path.extension()?.to_str()? {
            "yaml" => from_go(&serde_saphyr::from_str(&text).unwrap()),
            _ => from_java(&serde_json::from_str(&text).unwrap()),
        };
        Some((path.display().to_string(), exchanges))
    };
    files.filter_map(read).collect()
}

fn exchange(method: &Value, url: &Value, status: u16, headers: &Value, body: &Value) -> Exchange {
    let kept = ["location", "azure-asyncoperation", "retry-after"];
    let headers = headers
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| kept.contains(&&*name.to_lowercase()));
    let headers = headers.map(|(name, value)| {
        (name.clone(), value.get(0).unwrap_or(value).as_str().unwrap().into())
    });
    let reply = Canned {
        status,
        headers: headers.collect(),
        body: body.as_str().unwrap_or_default().into(),
    };
    Exchange {
        method: method.as_str().unwrap().into(),
        url: url.as_str().unwrap().parse().unwrap(),
        reply,
    }
}

fn from_go(cassette: &Value) -> Vec<Exchange> {
    let convert = |it: &Value| {
        let (request, response) = (&it["request"], &it["response"]);
        let status = response["code"].as_u64().unwrap().try_into().unwrap();
        exchange(
            &request["method"],
            &request["url"],
            status,
            &response["headers"],
            &response["body"],
        )
    };
    cassette["interactions"].as_array().unwrap().iter().map(convert).collect()
}

fn from_java(session: &Value) -> Vec<Exchange> {
    let convert = |it: &Value| {
        let response = &it["Response"];
        let status = response["StatusCode"].as_str()?.parse().unwrap();
        Some(exchange(&it["Method"], &it["Uri"], status, response, &response["Body"]))
    };
    session["networkCallRecords"].as_array().unwrap().iter().filter_map(convert).collect()
}

#[tokio::test]
async fn every_recorded_write_is_understood_and_followed_to_its_end() {
    let (server, session, _lab) = Scripted::as_azure().await;
    let all = recordings(&server.url);
    let (mut followed, mut refused) = (0, 0);
    for (name, exchanges) in &all {
        let writes = exchanges
            .iter()
            .enumerate()
            .filter(|(_, it)| ["PUT", "PATCH", "DELETE"].contains(&&*it.method));
        for (at, recorded) in writes {
            server.answer(recorded.reply.clone());
            let written = write(
                &session,
                recorded.method.parse().unwrap(),
                &Id::scope(recorded.url.path()),
                Value::Null,
            )
            .await;
            let (mut operation, status) = match (written, recorded.reply.status) {
                (
                    Ok(Written::Accepted { operation: Some((operation, _)), .. }),
                    status @ 200..=202,
                ) => (*operation, status),
                (Ok(Written::Accepted { answer, .. }), 200 | 201 | 204 | 404) => {
                    let has_header = recorded
                        .reply
                        .headers
                        .iter()
                        .any(|(name, _)| name.to_lowercase().contains("async"));
                    assert!(
                        State::of(&answer) == State::Succeeded || !has_header,
                        "{name} #{at} has not ended"
                    );
                    continue;
                }
                (Err(failure), 400..) => {
                    let code = recorded.body()["error"]["code"].as_str().unwrap().to_owned();
                    let lasting =
                        ["InvalidResourceReference", "LocationNotAvailableForResourceGroup"]
                            .contains(&&*code);
                    assert!(failure.why().message().contains(&code), "{name} #{at}: {failure:?}");
                    assert_eq!(
                        matches!(failure, Failure::Permanent(_)),
                        lasting,
                        "{name} #{at}: {failure:?}"
                    );
                    refused += 1;
                    continue;
                }
                other => panic!("{name} #{at}: {other:?}"),
            };
            // As after a restart.
            operation = Operation::decode(&operation.encode()).unwrap();
            let polls = exchanges[at..]
                .iter()
                .filter(|it| it.url.path() == operation.url.path() && it.method == "GET");
            for poll in polls {
                server.answer(poll.reply.clone());
                let is_running = poll.reply.status == 202 || poll.body()["status"] == "InProgress";
                match session.poll(&operation).await.unwrap() {
                    Progress::Running(_) if is_running => {}
                    Progress::Succeeded if !is_running => {
                        followed += 1;
                        break;
                    }
                    other => panic!(
                        "{name} #{at}, which answered {status}: {other:?} for {:?}",
                        poll.reply
                    ),
                }
            }
        }
    }
    assert!(
        all.is_empty() || (followed >= 200 && refused >= 10),
        "{followed} followed, {refused} refused"
    );
}

#[tokio::test]
async fn every_recorded_read_is_decoded() {
    let (server, session, _lab) = Scripted::as_azure().await;
    let all = recordings(&server.url);
    let (mut found, mut absent, mut lists) = (0, 0, 0);
    for (name, exchanges) in &all {
        for (at, recorded) in
            exchanges.iter().enumerate().filter(|(_, it)| it.method == "GET" && !it.is_poll())
        {
            let (id, body) = (Id::scope(recorded.url.path()), recorded.body());
            server.answer(recorded.reply.clone());
            if let Some(items) = body["value"].as_array() {
                assert_eq!(
                    &session.list::<Value>(&id, &kind::VM, &[]).await.unwrap(),
                    items,
                    "{name} #{at}"
                );
                lists += 1;
                continue;
            }
            match (session.get(&id, &[]).await, recorded.reply.status) {
                (Ok(Some(read)), 200) if read == body => found += 1,
                (Ok(None), 404) => absent += 1,
                (Err(_), 400) => {}
                other => panic!("{name} #{at}: {other:?} for {:?}", recorded.reply),
            }
        }
    }
    assert!(
        all.is_empty() || (found >= 200 && absent >= 20 && lists >= 10),
        "{found}, {absent} and {lists}"
    );
}

#[test]
fn recorded_sizes_and_power_states_are_decoded() {
    let Some(sizes) = upstream::read("azure/arm-recordings/skus/eastus.json") else { return };
    let sizes: Value = serde_json::from_str(&sizes).unwrap();
    let recorded =
        sizes["value"].as_array().unwrap().iter().find(|it| it["name"] == "Standard_D4s_v3");
    let size = Sku::of(recorded.unwrap());
    assert_eq!((size.number("vCPUs"), size.number("MemoryGB")), (Some(4.0), Some(16.0)));
    assert!(
        size.has("EphemeralOSDiskSupported")
            && size.takes_ultra_disks(Some("1"))
            && !size.takes_ultra_disks(Some("4"))
    );

    let all = recordings("http://127.0.0.1");
    let bodies = all.iter().flat_map(|(_, exchanges)| exchanges).map(Exchange::body);
    let views = bodies.map(|body| {
        if body["statuses"].is_array() {
            json!({"properties": {"instanceView": body}})
        } else {
            body
        }
    });
    assert!(views.map(|vm| Health::of(&vm)).any(|health| health.power == "running"));
}
