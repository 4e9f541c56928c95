//! Asynchronous operations: starting them, taking turns, ending them and polling them.

use std::time::Duration;

use serde_json::{Value, json};

use super::cloud::Cloud;
use super::id::Id;
use super::json::{Json, guid, now};
use super::kinds::{GROUP, PEERING, SCALE_SET, Style, VM};
use super::store::{Resource, SUCCEEDED};
use super::wire::{Fate, Refusal, Reply, Request, Result, refuse};
use super::{removal, view};
use crate::serving::Simulated;

const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
const HOLD_CHECK: Duration = Duration::from_millis(50);
const PREEMPTED: &str = "OperationPreempted";

type Headers = Vec<(String, String)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    /// `idle` if it changes nothing.
    Write {
        created: bool,
        idle: bool,
    },
    Delete,
    /// Brings a VM to this power state.
    Power(&'static str),
}

#[derive(Clone)]
pub(super) struct Operation {
    target: Id,
    work: Work,
    /// The keys of the resources whose state shows it.
    affected: Vec<String>,
    fate: Fate,
    started: String,
    /// When it ended, and how.
    end: Option<(String, Result<()>)>,
}

/// The two ways to follow an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Poll {
    /// `Azure-AsyncOperation`.
    Status,
    /// `Location`.
    Result,
}

/// Refuses a write that must wait for a running operation.
pub(super) fn check_turn(cloud: &Cloud, id: &Id) -> Result<()> {
    let style = id.kind.style;
    let holder = if style.is_network() || style == Style::Compute { id.root() } else { id };
    let Some((name, running)) = cloud.store.get(&holder.key).and_then(|it| running(cloud, it))
    else {
        return Ok(());
    };
    let holder = &holder.text;
    match style {
        Style::Compute | Style::Disk
            if running.work == Work::Delete && running.target.is_root() =>
        {
            refuse!(409, OperationNotAllowed, "{holder} is marked for deletion.")
        }
        Style::Dns => refuse!(409, Conflict, "Another operation is pending for {holder}."),
        _ if !style.is_network() => Ok(()),
        _ if running.target.is(PEERING) || id.is(PEERING) => {
            let seconds = cloud.options.retry_after;
            let message = format!(
                "Operation {name} is updating resource {holder}. The call can be retried in \
                 {seconds} seconds."
            );
            let refusal = Refusal::retryable("RetryableErrorDueToAnotherOperation", message);
            Err(refusal.retry_after(seconds))
        }
        _ => refuse!(
            409,
            AnotherOperationInProgress,
            "Another operation on this or dependent resource is in progress: {name}."
        ),
    }
}

fn running<'a>(cloud: &'a Cloud, resource: &'a Resource) -> Option<(&'a str, &'a Operation)> {
    let name = resource.operation.as_deref()?;
    Some((name, cloud.operations.get(name)?))
}

/// A second DELETE gets the operation of the first.
pub(super) fn rejoin_deletion(cloud: &Cloud, request: &Request, it: &Resource) -> Option<Headers> {
    let (name, operation) = running(cloud, it)?;
    (operation.work == Work::Delete && operation.target.key == it.id.key)
        .then(|| headers(cloud, request, name, operation))
}

/// Starts the operation for a write, if its type has one, and gives the headers that lead to it.
pub(super) fn start(
    cloud: &mut Cloud,
    request: &Request,
    id: &Id,
    work: Work,
    mut affected: Vec<String>,
) -> Headers {
    let (style, is_write) = (id.kind.style, matches!(work, Work::Write { .. }));
    if style.is_synchronous() || (style == Style::Group && is_write) {
        return Vec::new();
    }
    let superseded = cloud.store.get(&id.key).and_then(|it| running(cloud, it));
    let superseded = superseded.filter(|(_, it)| it.target.key == id.key || work == Work::Delete);
    if let Some(name) = superseded.map(|(name, _)| name.to_owned()) {
        let message = "Operation execution has been preempted by a more recent operation.";
        end(cloud, &name, Err(Refusal::new(409, PREEMPTED, message)));
    }
    let root = cloud.store.get(&id.root().key).filter(|root| root.operation.is_none());
    if let Some(root) = root.filter(|_| !id.is_root() && style != Style::Dns) {
        affected.push(root.id.key.clone());
    }

    let name = guid();
    let is_new = matches!(work, Work::Write { created: true, .. });
    for key in &affected {
        cloud.store.update(key, |resource| {
            resource.operation = Some(name.clone());
            resource.state = match work {
                Work::Delete if *key == id.key => "Deleting",
                _ if is_new && *key == id.key && style == Style::Compute => "Creating",
                _ if id.is(SCALE_SET) && *key != id.key => "Creating",
                _ => "Updating",
            };
        });
    }
    let fate = request.fate.clone();
    let boots = (is_new && id.is(VM)) || (id.is(SCALE_SET) && affected.len() > 1);
    let is_quick = matches!(style, Style::LoadBalancer | Style::Interface) && is_write
        || style.is_network() && matches!(work, Work::Write { idle: true, .. });
    let at_once = matches!(fate, Fate::Instant) || is_quick && matches!(fate, Fate::Usual);
    let operation =
        Operation { target: id.clone(), work, affected, fate, started: now(), end: None };
    let headers = headers(cloud, request, &name, &operation);
    cloud.operations.insert(name.clone(), operation);

    if at_once {
        finish(cloud, name);
        return if style == Style::Interface { Vec::new() } else { headers };
    }
    let options = &cloud.options;
    let time = if boots { options.boot_time } else { options.settle_time };
    cloud.after(time, move |cloud| finish(cloud, name));
    headers
}

/// Lets an operation run to its end, unless it is held.
pub(super) fn finish(cloud: &mut Cloud, name: String) {
    let Some(operation) = cloud.operations.get(&name).filter(|it| it.end.is_none()).cloned() else {
        return;
    };
    let outcome = match (operation.fate, operation.work) {
        (Fate::Held(fault), _) if !fault.is_cleared() => {
            return cloud.after(HOLD_CHECK, move |cloud| finish(cloud, name));
        }
        (Fate::Fails(refusal), _) => Err(refusal),
        (_, Work::Delete) => removal::complete(cloud, &operation.target),
        _ => Ok(()),
    };
    end(cloud, &name, outcome);
}

fn end(cloud: &mut Cloud, name: &str, outcome: Result<()>) {
    let Some(operation) = cloud.operations.get_mut(name) else { return };
    for key in &operation.affected {
        cloud.store.update(key, |resource| {
            if resource.operation.take_if(|running| running == name).is_none() {
                return;
            }
            resource.failure = outcome.clone().err().filter(|_| !resource.id.is(GROUP));
            resource.state = if resource.failure.is_some() { "Failed" } else { SUCCEEDED };
            resource.touch();
            // An extension runs, and fails, on an instance that has booted.
            let is_instance = operation.target.is(SCALE_SET);
            let has_booted = outcome
                .as_ref()
                .err()
                .is_none_or(|it| is_instance && it.code.starts_with("VMExtension"));
            match (operation.work, &outcome) {
                (Work::Power(power), Ok(())) => resource.power = power,
                (Work::Write { .. }, _)
                    if has_booted && resource.id.is_machine() && resource.power.is_empty() =>
                {
                    resource.power = "running";
                }
                _ => {}
            }
        });
    }
    operation.end = Some((now(), outcome));
    let name = name.to_owned();
    cloud.after(REMEMBERED_FOR, move |cloud| drop(cloud.operations.remove(&name)));
}

fn headers(cloud: &Cloud, request: &Request, name: &str, operation: &Operation) -> Headers {
    let (id, style) = (&operation.target, operation.target.kind.style);
    let subscription = &id.subscription().text;
    let regional = |service| {
        format!("{subscription}/providers/Microsoft.{service}/locations/{}/", cloud.location(id))
    };
    let (base, status, result) = match style {
        Style::Group => (format!("{subscription}/"), "", "operationresults"),
        Style::Compute => (regional("Compute"), "operations", "operations"),
        Style::Disk => (regional("Compute"), "DiskOperations", "DiskOperations"),
        Style::Dns => (
            format!(
                "{}/providers/Microsoft.Network/",
                id.group().map_or(subscription, |it| &it.text)
            ),
            "privateDnsOperationStatuses",
            "privateDnsOperationResults",
        ),
        _ => (regional("Network"), "operations", "operationResults"),
    };
    let version: String =
        url::form_urlencoded::byte_serialize(request.param("api-version").as_bytes()).collect();
    let url =
        |step, extra| format!("{}{base}{step}/{name}?{extra}api-version={version}", request.origin);

    let mut headers = vec![("retry-after".into(), cloud.options.retry_after.to_string())];
    if !status.is_empty() {
        headers.push(("azure-asyncoperation".into(), url(status, "")));
    }
    if !matches!(operation.work, Work::Write { .. }) || matches!(style, Style::Disk | Style::Dns) {
        let extra = if result == status { "monitor=true&" } else { "" };
        headers.push(("location".into(), url(result, extra)));
    }
    headers
}

/// The name of the operation that a path polls, if it is such a path.
pub(super) fn polled<'a>(route: &[&'a str]) -> Option<(&'a str, Poll)> {
    let (step, name) = match route {
        [_, _, step, name]
        | [_, _, "providers", _, "locations", _, step, name]
        | [_, _, _, _, "providers", _, step, name] => (step, *name),
        _ => return None,
    };
    match step.to_lowercase().as_str() {
        "operations" | "diskoperations" | "privatednsoperationstatuses" => {
            Some((name, Poll::Status))
        }
        "operationresults" | "privatednsoperationresults" => Some((name, Poll::Result)),
        _ => None,
    }
}

pub(super) fn poll(cloud: &Cloud, request: &Request) -> Option<Result> {
    let (name, way) = polled(&request.route()).filter(|_| request.method == "GET")?;
    let Some(operation) = cloud.operations.get(name) else {
        return Some(Err(Refusal::new(404, "NotFound", format!("Operation {name} not found."))));
    };
    let way = if request.param("monitor") == "true" { Poll::Result } else { way };
    let (style, target) = (operation.target.kind.style, cloud.store.get(&operation.target.key));
    let output = || target.map(|target| view::show(cloud, target)).unwrap_or_default();
    let mut headers = headers(cloud, request, name, operation);

    let status = match (way, &operation.end) {
        (Poll::Result, None) => return Some(Ok(Reply { status: 202, body: Value::Null, headers })),
        (Poll::Result, Some((_, outcome))) => {
            let body =
                if matches!(operation.work, Work::Write { .. }) { output() } else { Value::Null };
            return Some(outcome.clone().map(|()| Reply::new(200, body)));
        }
        (Poll::Status, None) => "InProgress",
        (Poll::Status, Some((_, Ok(())))) => SUCCEEDED,
        (Poll::Status, Some((_, Err(refusal)))) if refusal.code == PREEMPTED => "Canceled",
        (Poll::Status, Some(_)) => "Failed",
    };
    let mut body = json!({"status": status});
    if matches!(style, Style::Compute | Style::Disk) {
        body.fill(&json!({"name": name, "startTime": operation.started}));
        body.offer("endTime", operation.end.as_ref().map(|(time, _)| time.as_str()));
    }
    match &operation.end {
        Some((_, Err(refusal))) => body.set("error", refusal.error()),
        Some(_) if style == Style::Disk => body.offer("properties.output", output()),
        _ => {}
    }
    // Private DNS alone answers 202 here, with every header again.
    let (is_running, is_dns) = (operation.end.is_none(), style == Style::Dns);
    headers.retain(|(header, _)| is_running && (is_dns || header == "retry-after"));
    Some(Ok(Reply { status: if is_running && is_dns { 202 } else { 200 }, body, headers }))
}
