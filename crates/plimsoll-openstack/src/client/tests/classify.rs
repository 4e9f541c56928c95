use serde_json::json;

use super::*;
use crate::client::Service::{self, Compute, Image, LoadBalancer, Network, Volume};
use crate::client::classify::{classify, is_absent};
use crate::client::transport::Reply;

const PROXY_PAGE: &str = "<html><h1>Not Found</h1>Ray ID: 81c2</html>";

fn reply(status: u16, body: &str) -> Reply {
    Reply { status: status.try_into().unwrap(), headers: Default::default(), body: body.into() }
}

fn keyed(key: &str, message: &str) -> String {
    json!({key: {"code": 0, "message": message}}).to_string()
}

fn neutron(kind: &str, message: &str) -> String {
    json!({"NeutronError": {"type": kind, "message": message, "detail": ""}}).to_string()
}

fn octavia(message: &str) -> String {
    json!({"faultcode": "Client", "faultstring": message, "debuginfo": null}).to_string()
}

fn webob(message: &str) -> String {
    json!({"message": format!("{message}<br /><br />\n\n"), "code": "", "title": ""}).to_string()
}

fn failure(status: u16, body: &str) -> Result<(), Failure> {
    Err(classify("X", &reply(status, body), &["s3cret"]))
}

#[test]
fn what_may_heal_is_transient() {
    for (status, body, reason) in [
        (500, keyed("computeFault", "Unexpected API Error."), "CloudUnavailable"),
        (503, PROXY_PAGE.into(), "CloudUnavailable"),
        (504, PROXY_PAGE.into(), "NoAnswer"),
        (408, String::new(), "CloudUnavailable"),
        (302, String::new(), "CloudUnavailable"),
        (404, PROXY_PAGE.into(), "CloudUnavailable"),
        (404, neutron("NetworkNotFound", "Network n could not be found."), "CloudBusy"),
        (409, octavia("Load Balancer b is immutable and cannot be updated."), "CloudBusy"),
        (429, String::new(), "Throttled"),
        (501, octavia("Provider 'ovn' does not support a requested option"), "NotImplemented"),
        (403, keyed("forbidden", "Quota exceeded for cores: Requested 2"), "QuotaExceeded"),
        (403, keyed("forbidden", "Maximum number of ports exceeded"), "QuotaExceeded"),
        (403, octavia("Quota has been met for resources: Pool"), "QuotaExceeded"),
        (409, neutron("OverQuota", "No more."), "QuotaExceeded"),
        (413, keyed("overLimit", "VolumeSizeExceedsLimit: too large"), "QuotaExceeded"),
    ] {
        assert_eq!(transient(failure(status, &body), reason).delay(), None, "{body}");
    }
}

#[test]
fn other_refusals_are_permanent_and_rechecked() {
    for (status, body, reason) in [
        (400, neutron("InvalidInput", "Invalid input"), "RequestRefused"),
        (403, keyed("forbidden", "Policy doesn't allow os-quota-sets:update"), "Forbidden"),
        (413, PROXY_PAGE.into(), "RequestRefused"),
        (499, String::new(), "RequestRefused"),
    ] {
        assert_eq!(permanent(failure(status, &body), reason).delay(), Some(seconds(60)));
    }
}

#[test]
fn only_a_services_own_404_means_absent() {
    let unrouted = "The resource could not be found.";
    let no_image = "No image found with ID i";
    for (body, absent_in) in [
        (keyed("itemNotFound", "Gone."), &[Compute, Volume][..]),
        (neutron("PortNotFound", "Gone."), &[Network]),
        (octavia("Pool p not found."), &[LoadBalancer]),
        (webob(no_image), &[Image]),
        (format!("<html><h1>404 Not Found</h1>{no_image}<br /></html>"), &[Image]),
        (webob(unrouted), &[]),
        (neutron("HTTPNotFound", unrouted), &[]),
        (r#"{"message": "no Route matched with those values"}"#.into(), &[]),
        (keyed("Error", "No such route"), &[]),
        (PROXY_PAGE.into(), &[]),
        (String::new(), &[]),
    ] {
        for service in Service::ALL {
            let absent = is_absent(service, &reply(404, &body));
            assert_eq!(absent, absent_in.contains(&service), "{service}: {body}");
            assert!(!is_absent(service, &reply(400, &body)));
        }
    }
}

#[test]
fn messages_explain_without_echoes_or_anything_that_varies() {
    let schema = |rest: &str| keyed("badRequest", &format!("Invalid input for f. Value: {rest}"));
    let server = "{'name': 'it is not so', 'user_data': 'YWJj'}";
    for (body, expected) in [
        (keyed("error", "Plain."), ": Plain."),
        (neutron("InvalidInput", "fa:16:3e:00:00:01 is taken."), ": fa:16:3e:00:00:01 is taken."),
        (r#"{"NeutronError": "Old style."}"#.into(), ": Old style."),
        (octavia("Bad pool my-req-a."), ": Bad pool my-req-a."),
        (webob("Bad limit"), ": Bad limit"),
        (PROXY_PAGE.into(), ""),
        (webob(&format!("Failed (Request-ID: req-{NO_SUCH_ID})")), ": Failed (Request-ID: …"),
        (webob("At 2026-01-02 03:04:05.6 or 2026-01-02T03:04:05Z."), ": At … … or …"),
        (
            webob("GET http://glance/v2/images?name=x failed"),
            ": GET http://glance/v2/images failed",
        ),
        (webob(&format!("Bad s3cret {}", "QUJD".repeat(40))), ": Bad … …"),
        (schema("YW!j. 'YW!j' is not a 'base64'"), ": Invalid input for f. It is not a 'base64'"),
        (
            schema(&format!("{server}. 'flavorRef' is a required property")),
            ": Invalid input for f. 'flavorRef' is a required property",
        ),
        (
            schema(&format!(
                "{server}. Additional properties are not allowed ('x' was unexpected)"
            )),
            ": Invalid input for f. Additional properties are not allowed ('x' was unexpected)",
        ),
        (schema(&format!("{server}. Some new complaint")), ": Invalid input for f."),
    ] {
        let why = permanent(failure(400, &body), "RequestRefused");
        assert_eq!(why.message(), format!("X answered 400 Bad Request{expected}"));
    }
}

#[test]
fn retry_after_is_seconds_or_a_date_on_the_servers_clock() {
    let quota = keyed("overLimit", "Quota exceeded for gigabytes");
    for (status, body, value, expected) in [
        (429, "", "7", Some(7)),
        (503, "", "Sun, 06 Nov 1994 08:50:07 GMT", Some(30)),
        (413, "", "5", Some(5)),
        (429, "", "18446744073709551615", Some(300)),
        (429, "", "Sun, 06 Nov 1994 08:00:00 GMT", None),
        (429, "", "0", None),
        (429, "", "soon", None),
        (413, &quota, "7", None),
    ] {
        let mut reply = reply(status, body);
        reply.headers.insert("retry-after", value.parse().unwrap());
        reply.headers.insert("date", "Sun, 06 Nov 1994 08:49:37 GMT".parse().unwrap());
        let Failure::Transient(why) = classify("X", &reply, &[]) else { panic!("{value}") };
        assert_eq!(why.delay(), expected.map(seconds), "{value}");
    }
}
