//! A service's own words about an error, made fit for a status message.

use plimsoll_client::text::{steady, without};
use serde_json::Value;

/// An error body in one of OpenStack's shapes.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Fault {
    /// Neutron's `type`, or else the key that holds the message: `itemNotFound`, `faultstring`...
    pub(super) kind: String,
    pub(super) message: String,
}

impl Fault {
    /// `None` for anything else, such as a proxy's page, whose text may differ on every try.
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let Value::Object(body) = serde_json::from_slice(body).ok()? else { return None };
        let fault = |kind: &str, message: &Value| {
            Some(Self { kind: kind.to_owned(), message: message.as_str()?.to_owned() })
        };
        if let Some(error) = body.get("NeutronError") {
            let kind = error["type"].as_str().unwrap_or("NeutronError");
            return fault(kind, error.get("message").unwrap_or(error));
        }
        // Octavia; then Glance, and the web framework under the others; then a key of Nova,
        // Cinder or Keystone.
        ["faultstring", "message"]
            .into_iter()
            .find_map(|key| fault(key, body.get(key)?))
            .or_else(|| body.iter().find_map(|(key, inner)| fault(key, inner.get("message")?)))
    }

    /// The message without `secrets`, echoes of the request, or what changes from try to try.
    pub(super) fn explanation(&self, secrets: &[&str]) -> String {
        let text = without_echo(&without(&self.message, secrets)).replace("<br />", " ");
        text.split_whitespace().map(steady).collect::<Vec<_>>().join(" ")
    }
}

/// Schema errors read "Invalid input for field/attribute F. Value: V. COMPLAINT", where V can be
/// the whole request and the complaint can repeat it. Only the field and the complaint stay.
fn without_echo(message: &str) -> String {
    const COMPLAINTS: [&str; 8] = [
        "Additional properties are not allowed",
        "Value should ",
        "is a required property",
        "is not ",
        "is too ",
        "is less than ",
        "is greater than ",
        "does not match ",
    ];
    let Some((field, rest)) = message.split_once(" Value: ") else { return message.to_owned() };
    let Some(mut start) = COMPLAINTS.iter().filter_map(|phrase| rest.rfind(phrase)).max() else {
        return field.to_owned();
    };
    if rest[start..].starts_with("is a required") {
        // The word before it is the name of the property.
        start = rest[..start].trim_end().rfind(' ').map_or(start, |space| space + 1);
    }
    match &rest[start..] {
        // The phrase was part of the value, whose remainder follows it.
        complaint if complaint.contains("': ") || complaint.contains("'}") => field.to_owned(),
        complaint if complaint.starts_with(char::is_lowercase) => format!("{field} It {complaint}"),
        complaint => format!("{field} {complaint}"),
    }
}
