//! The YAML of layers and descriptors.

use std::sync::Arc;

use plimsoll_core::Failure;
use plimsoll_kube::yaml::{self, Unreadable};
use serde_json::Value;

use super::malformed;

/// The Kubernetes objects in a file.
pub(super) fn objects(file: &[u8]) -> Result<Arc<[Value]>, Failure> {
    yaml::objects(file).map(Arc::from).map_err(failure)
}

/// The documents that are not empty.
pub(super) fn documents(file: &[u8]) -> Result<Vec<Value>, Failure> {
    yaml::documents(file).map_err(failure)
}

fn failure(why: Unreadable) -> Failure {
    match why {
        Unreadable::Malformed(problem) => malformed(problem),
        Unreadable::TooLarge(problem) => Failure::permanent("LayerTooLarge", problem),
        Unreadable::NoThread(error) => error.into(),
    }
}

/// Roughly the memory that values take.
pub(super) fn weight(values: &[Value]) -> usize {
    fn of(value: &Value) -> usize {
        const SMALLEST_MAP: usize = 256;
        let content = match value {
            Value::String(text) => text.len(),
            Value::Array(items) => weight(items),
            Value::Object(fields) => {
                let field =
                    |(key, value): (&String, _)| size_of::<String>() + key.len() + of(value);
                SMALLEST_MAP + fields.iter().map(field).sum::<usize>()
            }
            _ => 0,
        };
        size_of::<Value>() + content
    }
    values.iter().map(of).sum()
}
