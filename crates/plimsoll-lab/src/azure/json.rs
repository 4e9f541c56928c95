//! Reading and changing JSON of any shape, by paths such as `properties.subnet.id`.

use serde_json::{Map, Value};

pub(super) trait Json {
    /// Null if absent.
    fn at(&self, path: &str) -> &Value;
    /// Empty unless it is a string.
    fn text(&self, path: &str) -> &str;
    /// Empty unless it is a list.
    fn items(&self, path: &str) -> &[Value];
    /// The values that are there, looking into each entry of every list on the way.
    fn each(&self, path: &str) -> Vec<&Value>;
    fn each_mut(&mut self, path: &str) -> Vec<&mut Value>;
    /// The place for a value, replacing whatever is not an object on the way.
    fn slot(&mut self, path: &str) -> &mut Value;
    fn set(&mut self, path: &str, value: impl Into<Value>);
    /// Sets it unless it is there.
    fn offer(&mut self, path: &str, value: impl Into<Value>);
    fn push(&mut self, path: &str, value: Value);
    /// Removes it and returns it.
    fn unset(&mut self, path: &str) -> Value;
    /// Adds the fields of `defaults` that are absent, at any depth.
    fn fill(&mut self, defaults: &Value);
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, |value, key| &value[key])
    }

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn each(&self, path: &str) -> Vec<&Value> {
        path.split('.').fold(vec![self], |values, key| {
            let found = values.into_iter().flat_map(|value| match &value[key] {
                Value::Array(entries) => entries.as_slice(),
                single => std::slice::from_ref(single),
            });
            found.filter(|value| !value.is_null()).collect()
        })
    }

    fn each_mut(&mut self, path: &str) -> Vec<&mut Value> {
        path.split('.').fold(vec![self], |values, key| {
            let fields = values.into_iter().filter_map(|value| value.get_mut(key));
            let found = fields.flat_map(|field| match field {
                Value::Array(entries) => entries.as_mut_slice(),
                single => std::slice::from_mut(single),
            });
            found.filter(|value| !value.is_null()).collect()
        })
    }

    fn slot(&mut self, path: &str) -> &mut Value {
        path.split('.').fold(self, |parent, key| {
            if !parent.is_object() {
                *parent = Map::new().into();
            }
            &mut parent[key]
        })
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        *self.slot(path) = value.into();
    }

    fn offer(&mut self, path: &str, value: impl Into<Value>) {
        let value = value.into();
        if self.at(path).is_null() && !value.is_null() {
            self.set(path, value);
        }
    }

    fn push(&mut self, path: &str, value: Value) {
        match self.slot(path) {
            Value::Array(entries) => entries.push(value),
            other => *other = vec![value].into(),
        }
    }

    fn unset(&mut self, path: &str) -> Value {
        match path.split_once('.') {
            Some((key, rest)) => self.get_mut(key).map(|field| field.unset(rest)),
            None => self.as_object_mut().and_then(|fields| fields.remove(path)),
        }
        .unwrap_or_default()
    }

    fn fill(&mut self, defaults: &Value) {
        match (self, defaults) {
            (absent @ Value::Null, _) => *absent = defaults.clone(),
            (Value::Object(fields), Value::Object(defaults)) => {
                for (key, default) in defaults {
                    fields.entry(key).or_insert(Value::Null).fill(default);
                }
            }
            _ => {}
        }
    }
}

pub(super) fn guid() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub(super) fn now() -> String {
    jiff::Timestamp::now().to_string()
}
