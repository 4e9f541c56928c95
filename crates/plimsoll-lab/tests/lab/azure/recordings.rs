//! Requests that were recorded against real Azure, sent to the simulator.
//!
//! Each answer must have the recorded status, error code, state, polling headers and fields, unless
//! `departures.txt` says why not. The Java SDK's recordings have no request bodies to send.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use plimsoll_lab::upstream;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::Value;

use super::{Answer, Azure};

const REAL_HOST: &str = "https://management.azure.com";
const POLLING: [&str; 2] = ["azure-asyncoperation", "location"];
/// Requests for these are sent, since others refer to them, but their answers are not compared.
const NOT_MODELLED: [&str; 2] = ["/privatelinkservices", "/virtualnetworkgateways"];

#[derive(Default)]
struct Findings {
    departures: BTreeSet<String>,
    /// The fields that each side has ever shown.
    recorded_fields: BTreeSet<String>,
    simulated_fields: BTreeSet<String>,
    compared: usize,
}

struct Replay {
    azure: Azure,
    /// Our URL for each recorded operation, and the round in which it began. Nothing for an
    /// operation that is not compared.
    operations: HashMap<String, Option<(String, usize)>>,
    /// How often the running operations were ended.
    round: usize,
    /// Our principal for each recorded one.
    principals: HashMap<String, String>,
}

#[tokio::test]
async fn recorded_requests_get_the_recorded_answers() {
    let Some(folder) = upstream::path("azure/arm-recordings") else { return };
    let mut findings = Findings::default();
    for source in ["cloud-provider-azure", "service-operator"] {
        for file in fs::read_dir(folder.join(source)).unwrap().map(|entry| entry.unwrap().path()) {
            let name = file.file_stem().unwrap().to_str().unwrap().trim_start_matches("Test_");
            if name == "LICENSE" {
                continue;
            }
            let tape: Value = serde_saphyr::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
            let azure = Azure::empty(|_| {}).await;
            let mut replay =
                Replay { azure, operations: HashMap::new(), round: 0, principals: HashMap::new() };
            for (index, interaction) in tape["interactions"].as_array().unwrap().iter().enumerate()
            {
                if let Some((theirs, ours)) = replay.step(interaction).await {
                    findings.compare(&format!("{name} #{index}"), &theirs, &ours);
                }
            }
        }
    }
    let invented = findings.simulated_fields.difference(&findings.recorded_fields);
    let found: BTreeSet<_> = findings
        .departures
        .iter()
        .cloned()
        .chain(invented.map(|it| format!("adds {it}")))
        .collect();
    let listed =
        include_str!("departures.txt").lines().filter(|it| !it.is_empty() && !it.starts_with('#'));
    let listed: BTreeSet<_> = listed.map(String::from).collect();
    let (new, stale): (Vec<_>, Vec<_>) =
        (found.difference(&listed).collect(), listed.difference(&found).collect());
    assert!(new.is_empty() && stale.is_empty(), "not listed: {new:#?}\nno longer so: {stale:#?}");
    println!("{} answers were compared", findings.compared);
    assert!(findings.compared > 500, "only {} answers were compared", findings.compared);
}

impl Replay {
    /// The recorded answer and ours, if they can be compared.
    async fn step(&mut self, interaction: &Value) -> Option<(Answer, Answer)> {
        let (request, theirs) = (&interaction["request"], recorded(&interaction["response"]));
        let url = request["url"].as_str().unwrap();
        if let Some(operation) = self.operations.get(&operation_key(url)) {
            let (url, round) = operation.clone()?;
            if !is_running(&theirs) {
                self.end_operations();
            } else if round != self.round {
                return None;
            }
            return Some((theirs, self.azure.get(&url).await));
        }

        // A recording does not tell when an operation really ended, only that it had by the time
        // an answer depended on that.
        let mut ours = self.send(request).await;
        let can_repeat = request["method"] == "GET" || ours.status >= 400;
        if can_repeat && (ours.outcome(), state(&ours)) != (theirs.outcome(), state(&theirs)) {
            self.end_operations();
            ours = self.send(request).await;
        }
        let is_modelled = !NOT_MODELLED.iter().any(|it| url.to_lowercase().contains(it));
        for header in POLLING {
            // An identity's create has a `Location` that is the resource's own.
            if let Some(recorded) =
                theirs.header(header).filter(|it| it.to_lowercase().contains("operation"))
            {
                let operation =
                    ours.header(header).filter(|_| is_modelled).map(|url| (url.into(), self.round));
                self.operations.insert(operation_key(recorded), operation);
            }
        }
        let principal =
            |it: &Answer| it.body["properties"]["principalId"].as_str().map(String::from);
        self.principals.extend(
            principal(&theirs).zip(principal(&ours)).filter(|(it, _)| !it.starts_with("0000")),
        );
        is_modelled.then_some((theirs, ours))
    }

    async fn send(&self, request: &Value) -> Answer {
        let mut body = request["body"].as_str().unwrap_or_default().to_owned();
        for (theirs, ours) in &self.principals {
            body = body.replace(theirs, ours);
        }
        let target = request["url"].as_str().unwrap().strip_prefix(REAL_HOST).unwrap();
        let body = serde_json::from_str(&body).unwrap_or_default();
        let mut sent = self.azure.request(request["method"].as_str().unwrap(), target, &body);
        if let Some(etag) = request["headers"]["If-Match"][0].as_str() {
            sent = sent.header("if-match", etag);
        }
        Answer::of(sent).await.unwrap()
    }

    fn end_operations(&mut self) {
        self.azure.cloud.finish_operations();
        self.round += 1;
    }
}

/// Without the signature in the query, which changes from poll to poll.
fn operation_key(url: &str) -> String {
    format!("{} {}", url.split('?').next().unwrap(), url.contains("monitor=true"))
}

fn recorded(response: &Value) -> Answer {
    let header = |(name, values): (&String, &Value)| {
        Some((name.parse::<HeaderName>().ok()?, HeaderValue::from_str(values[0].as_str()?).ok()?))
    };
    Answer {
        status: response["code"].as_u64().unwrap().try_into().unwrap(),
        headers: response["headers"].as_object().unwrap().iter().filter_map(header).collect(),
        body: serde_json::from_str(response["body"].as_str().unwrap()).unwrap_or_default(),
    }
}

fn is_running(poll: &Answer) -> bool {
    poll.status == 202 || poll.body["status"] == "InProgress"
}

fn state(answer: &Answer) -> &str {
    let state = answer.body["properties"]["provisioningState"].as_str();
    state.or(answer.body["status"].as_str()).unwrap_or_default()
}

fn summary(answer: &Answer) -> String {
    let (status, code) = answer.outcome();
    let headers = POLLING.into_iter().filter(|header| answer.header(header).is_some());
    let words = [code, state(answer)].into_iter().chain(headers).filter(|it| !it.is_empty());
    words.fold(status.to_string(), |text, word| format!("{text} {word}"))
}

impl Findings {
    fn compare(&mut self, place: &str, theirs: &Answer, ours: &Answer) {
        self.compared += 1;
        let (recorded, simulated) = (summary(theirs), summary(ours));
        if recorded != simulated {
            self.departures.insert(format!("{place}: {simulated}, not {recorded}"));
        }
        // The first answer about a disk has no type.
        let root = type_of(&ours.body).unwrap_or("reply");
        let [recorded, simulated] = [theirs, ours].map(|answer| {
            let mut found = BTreeSet::new();
            fields(root, &answer.body, &mut found);
            found
        });
        if theirs.status == ours.status {
            let lacking: BTreeSet<_> = recorded.difference(&simulated).collect();
            let is_inside = |field: &str| {
                let holder = field.rsplit_once('.').map_or("", |(holder, _)| holder);
                lacking.contains(&format!("{holder} object"))
                    || lacking.contains(&format!("{holder} list"))
            };
            let outermost = lacking.iter().filter(|field| !is_inside(field));
            self.departures.extend(outermost.map(|field| format!("lacks {field}")));
        }
        self.recorded_fields.extend(recorded);
        self.simulated_fields.extend(simulated);
    }
}

/// Without its namespace.
fn type_of(resource: &Value) -> Option<&str> {
    resource["id"].as_str()?;
    Some(resource["type"].as_str()?.split_once('/')?.1)
}

/// Each field as `<type>.<path> <JSON type>`. A resource inside another starts a path of its own.
fn fields(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "list",
        Value::Object(_) => "object",
    };
    if path.contains('.') {
        found.insert(format!("{path} {kind}"));
    }
    for entry in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
        let own = type_of(entry);
        for (name, field) in entry.as_object().into_iter().flatten() {
            fields(&format!("{}.{name}", own.unwrap_or(path)), field, found);
        }
    }
}
