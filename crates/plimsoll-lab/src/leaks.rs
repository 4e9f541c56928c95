//! Finding a secret in what a program wrote, and tempting it to write one.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::HeaderMap;
use serde_json::Value;

/// A shorter piece of base64 turns up by chance.
const SHORTEST_ENCODED: usize = 9;

const SECRET_HEADERS: [&str; 2] = ["authorization", "x-auth-token"];
const SECRET_FIELDS: [&str; 6] =
    ["password", "secret", "user_data", "customData", "client_secret", "client_assertion"];

/// Whether `text` holds `secret`: as it is, anywhere inside base64, or as Rust shows bytes.
pub fn reveals(text: &str, secret: &str) -> bool {
    let bytes = secret.as_bytes();
    // Base64 takes three bytes at a time, and the secret may begin at any of them.
    let groups = (0..3).filter_map(|skip| bytes.get(skip..)).map(|it| &it[..it.len() / 3 * 3]);
    let encoded = groups.filter(|it| it.len() >= SHORTEST_ENCODED).flat_map(|it| {
        let numbers = format!("{it:?}").trim_matches(['[', ']']).to_owned();
        [BASE64_STANDARD_NO_PAD.encode(it), BASE64_URL_SAFE_NO_PAD.encode(it), numbers]
    });
    text.contains(secret) || encoded.into_iter().any(|form| text.contains(&form))
}

/// What a careless server says of a request: each credential in it, in each usual spelling.
pub fn echo(headers: &HeaderMap, body: &Value) -> String {
    let shown = SECRET_HEADERS.iter().filter_map(|name| headers.get(*name)?.to_str().ok());
    let credentials = shown.filter_map(|it| it.rsplit(' ').next()).chain(secrets_in(body));
    let spellings = credentials.map(|it| {
        let in_form: String = url::form_urlencoded::byte_serialize(it.as_bytes()).collect();
        format!("{it} {} {in_form} {}", Value::from(it), BASE64_STANDARD.encode(it))
    });
    format!("You sent {} and that is all.", spellings.collect::<Vec<_>>().join(" and "))
}

fn secrets_in(value: &Value) -> Vec<&str> {
    let fields = value.as_object().into_iter().flatten();
    fields
        .flat_map(|(key, value)| match value.as_str() {
            Some(text) if SECRET_FIELDS.contains(&key.as_str()) => vec![text],
            _ => secrets_in(value),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_in_each_spelling_and_at_each_offset() {
        let secret = "marker???~~~marker";
        for before in ["", "a", "ab", "abc"] {
            let whole = format!("{before}{secret}!");
            for text in [
                BASE64_STANDARD.encode(&whole),
                BASE64_URL_SAFE_NO_PAD.encode(&whole),
                format!("{:?}", whole.as_bytes()),
                whole,
            ] {
                assert!(reveals(&text, secret), "{text}");
                assert!(!reveals(&text, "marker???~+~marker"), "{text}");
            }
        }
    }
}
