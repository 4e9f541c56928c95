//! YAML as Kubernetes reads it.

use std::thread;

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, NonFiniteFloatPolicy};

/// Aliases can make a small file large, so what it expands to has limits of its own.
const MOST_NODES: usize = 2_000_000;
const MOST_DOCUMENTS: usize = 20_000;
const MOST_TEXT: usize = 32 << 20;
const DEEPEST: usize = 100;
/// The parser recurses, and that many levels can overflow an ordinary thread's stack.
const STACK: usize = 32 << 20;

/// Why a file cannot be read. It never quotes the file.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    NoThread(std::io::Error),
}

fn malformed(problem: impl Into<String>) -> Unreadable {
    Unreadable::Malformed(problem.into())
}

/// The Kubernetes objects in a file.
pub fn objects(file: &[u8]) -> Result<Vec<Value>, Unreadable> {
    let mut objects = Vec::new();
    for document in documents(file)? {
        flatten(document, &mut objects)?;
    }
    // Taking this at its word would prune a whole module, or plan nothing.
    if objects.is_empty() {
        return Err(malformed("it holds no objects"));
    }
    Ok(objects)
}

/// The documents that are not empty.
pub fn documents(file: &[u8]) -> Result<Vec<Value>, Unreadable> {
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || parse(file));
        let parser = parser.map_err(Unreadable::NoThread)?;
        parser.join().unwrap_or_else(|_| Err(malformed("the YAML parser cannot read it")))
    })
}

fn parse(file: &[u8]) -> Result<Vec<Value>, Unreadable> {
    let (text, _, spoilt) = encoding_rs::UTF_8.decode(file);
    if spoilt {
        let sound = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER));
        return Err(malformed(format!("line {} is not UTF-8 text", sound.count() + 1)));
    }
    let options = serde_saphyr::options! {
        // A snippet would quote the neighbouring lines, which may be a Secret's.
        with_snippet: false,
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        budget: serde_saphyr::budget! {
            max_documents: MOST_DOCUMENTS,
            max_nodes: MOST_NODES,
            max_events: 2 * MOST_NODES,
            max_depth: DEEPEST,
            max_total_scalar_bytes: MOST_TEXT,
            enforce_alias_anchor_ratio: false,
        },
    };
    // Files that were joined with `cat` each bring their own byte order mark.
    let text = text.replace("\n\u{feff}", "\n");
    let mut documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| unreadable(&error))?;
    documents.retain(|document| !document.is_null());
    documents.iter_mut().for_each(round_whole_numbers);
    Ok(documents)
}

fn unreadable(error: &Error) -> Unreadable {
    match (error, error.location()) {
        (Error::AliasError { error, .. }, _) => unreadable(error),
        (
            Error::Budget { .. }
            | Error::AliasReplayLimitExceeded { .. }
            | Error::AliasReplayStackDepthExceeded { .. },
            _,
        ) => Unreadable::TooLarge(format!(
            "its YAML is beyond the limit of {MOST_DOCUMENTS} documents, {MOST_NODES} values \
                 or {DEEPEST} levels"
        )),
        (_, Some(at)) => {
            malformed(format!("it is not valid YAML at line {}, column {}", at.line(), at.column()))
        }
        (_, None) => malformed("it is not valid YAML"),
    }
}

/// Go writes 2.0 as 2, which is why Kubernetes takes it for an integer.
fn round_whole_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(round_whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(round_whole_numbers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 1e15) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

fn flatten(mut document: Value, objects: &mut Vec<Value>) -> Result<(), Unreadable> {
    let text = |pointer| document.pointer(pointer)?.as_str().filter(|it| !it.is_empty());
    let is_list = text("/kind").is_some_and(|kind| kind.ends_with("List"));
    let missing =
        ["/apiVersion", "/kind", "/metadata/name"].into_iter().find(|it| text(it).is_none());
    match (document.get_mut("items").filter(|_| is_list), missing) {
        (Some(Value::Array(items)), _) => {
            return items.drain(..).try_for_each(|item| flatten(item, objects));
        }
        (Some(Value::Null), _) => {}
        (_, Some(pointer)) => {
            let field = pointer.trim_start_matches('/').replace('/', ".");
            return Err(malformed(format!("object {} has no {field}", objects.len() + 1)));
        }
        (_, None) => objects.push(document),
    }
    Ok(())
}
