//! Text from clouds and from users' files, made fit for use.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// What stands in for anything that is left out.
pub const OMITTED: &str = "…";

/// Longer than any id or name, and shorter than a token or real user data.
const OPAQUE_LENGTH: usize = 100;

/// Leaves out a word that is a request id, a time or opaque data, and the query of a URL.
pub fn steady(word: &str) -> &str {
    let word = match word.split_once('?') {
        Some((url, query)) if url.contains('/') && !query.is_empty() => url,
        _ => word,
    };
    let shape: String = word
        .trim_start_matches(|c: char| !c.is_alphanumeric())
        .chars()
        .map(|c| if c.is_ascii_digit() { '0' } else { c })
        .collect();
    let is_time = shape.starts_with("0000-00-00")
        || shape.strip_prefix("00:00:00").is_some_and(|rest| !rest.starts_with(':'));
    let is_request_id = word
        .split("req-")
        .skip(1)
        .any(|rest| rest.bytes().take_while(|b| b.is_ascii_hexdigit() || *b == b'-').count() >= 8);
    let is_opaque = word.len() > OPAQUE_LENGTH && !word.contains("://");
    if is_time || is_request_id || is_opaque { OMITTED } else { word }
}

/// Leaves out `secrets`, which a server may quote as they are, as it got them in JSON or in a form,
/// or in base64.
pub fn without(text: &str, secrets: &[&str]) -> String {
    let spellings = secrets.iter().filter(|secret| !secret.is_empty()).flat_map(|&secret| {
        let quoted = serde_json::Value::from(secret).to_string();
        let in_json = quoted.get(1..quoted.len() - 1).unwrap_or(secret).to_owned();
        let in_form = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        [BASE64_STANDARD_NO_PAD.encode(secret), in_form, in_json, secret.to_owned()]
    });
    spellings.fold(text.to_owned(), |text, spelling| text.replace(&spelling, OMITTED))
}

/// Names for a message, cut short if there are many.
pub fn some_of(names: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 10;
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(SHOWN).collect();
    match names.count() {
        0 if shown.is_empty() => return "none".to_owned(),
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(", ")
}

/// PEM as a strict parser wants it.
pub fn tidy_pem(pem: &[u8]) -> String {
    // Bundles are made by pasting and by `cat`, which leave indentation, byte-order marks in
    // the middle, and one file's last line joined to the next one's first.
    let text = decode(pem).replace("-----BEGIN", "\n-----BEGIN");
    let lines: Vec<_> = text.split(['\r', '\n', '\u{feff}']).map(str::trim).collect();
    lines.join("\n")
}

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark.
pub fn decode(file: &[u8]) -> String {
    encoding_rs::UTF_8.decode(file).0.into_owned()
}
