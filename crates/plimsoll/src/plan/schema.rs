//! A CRD's schema, applied as an apiserver applies it, but for its CEL rules.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use regex::Regex;
use serde_json::Value;

/// Each names its field.
#[derive(Default)]
pub(super) struct Faults {
    pub unknown: Vec<String>,
    pub invalid: Vec<String>,
}

fn of_field<'a>(schema: &'a Schema, name: &str) -> Option<&'a Schema> {
    match &schema.additional_properties {
        Some(JSONSchemaPropsOrBool::Schema(each)) => Some(&**each),
        _ => schema.properties.as_ref()?.get(name),
    }
}

fn of_items(schema: &Schema) -> Option<&Schema> {
    match &schema.items {
        Some(JSONSchemaPropsOrArray::Schema(each)) => Some(&**each),
        _ => None,
    }
}

/// Drops nulls, and adds defaults.
pub(super) fn fill(schema: &Schema, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for (name, property) in schema.properties.iter().flatten() {
                if let Some(default) = &property.default {
                    fields.entry(name).or_insert_with(|| default.0.clone());
                }
            }
            for (name, field) in fields {
                of_field(schema, name).into_iter().for_each(|schema| fill(schema, field));
            }
        }
        Value::Array(items) => {
            if let Some(schema) = of_items(schema) {
                items.iter_mut().for_each(|item| fill(schema, item));
            }
        }
        _ => {}
    }
}

/// Looks at all of an object but its type, metadata and status.
pub(super) fn check(schema: &Schema, object: &Value) -> Faults {
    let mut faults = Faults::default();
    for (name, field) in object.as_object().into_iter().flatten() {
        if !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str()) {
            faults.field(schema, name, name, field);
        }
    }
    faults
}

impl Faults {
    fn field(&mut self, parent: &Schema, name: &str, path: &str, value: &Value) {
        match of_field(parent, name) {
            Some(schema) => self.value(schema, path, value),
            None if parent.x_kubernetes_preserve_unknown_fields == Some(true) => {}
            None => self.unknown.push(format!("{path}: there is no such field")),
        }
    }

    fn value(&mut self, schema: &Schema, path: &str, value: &Value) {
        if let Some(fault) = fault(schema, value).filter(|_| !value.is_null()) {
            self.invalid.push(format!("{path}: {fault}"));
        }
        match (value, of_items(schema)) {
            (Value::Object(fields), _) if schema.type_.as_deref() == Some("object") => {
                for name in schema.required.iter().flatten().filter(|it| value[*it].is_null()) {
                    self.invalid.push(format!("{path}.{name}: is required"));
                }
                for (name, field) in fields {
                    self.field(schema, name, &format!("{path}.{name}"), field);
                }
            }
            (Value::Array(items), Some(schema)) => {
                for (index, item) in items.iter().enumerate() {
                    self.value(schema, &format!("{path}[{index}]"), item);
                }
            }
            _ => {}
        }
    }
}

/// What is wrong with a value itself, as opposed to what it holds.
fn fault(schema: &Schema, value: &Value) -> Option<String> {
    let (has_type, wanted) = match schema.type_.as_deref() {
        Some("object") => (value.is_object(), "a map"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "a string"),
        Some("integer") => (value.is_i64(), "a whole number"),
        Some("number") => (value.is_number(), "a number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        _ => (true, ""),
    };
    if !has_type {
        return Some(format!("must be {wanted}"));
    }
    if let Some(allowed) = schema.enum_.as_ref().filter(|all| all.iter().all(|it| it.0 != *value)) {
        let allowed: Vec<_> = allowed.iter().map(|it| it.0.to_string()).collect();
        return Some(format!("must be one of {}", allowed.join(", ")));
    }
    if let Some((text, pattern)) = value.as_str().zip(schema.pattern.as_ref())
        && Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(text))
    {
        return Some(format!("must match {pattern}"));
    }
    let count = |bounds: [Option<i64>; 2]| bounds.map(|it| it.map(|it| it as f64));
    let (size, [least, most], verb, unit) = match value {
        Value::Number(number) => (number.as_f64()?, [schema.minimum, schema.maximum], "be", ""),
        Value::String(text) => {
            let bounds = count([schema.min_length, schema.max_length]);
            (text.chars().count() as f64, bounds, "have", " characters")
        }
        Value::Array(items) => {
            (items.len() as f64, count([schema.min_items, schema.max_items]), "have", " items")
        }
        Value::Object(fields) => {
            let bounds = count([schema.min_properties, schema.max_properties]);
            (fields.len() as f64, bounds, "have", " fields")
        }
        _ => return None,
    };
    let low = least.filter(|it| size < *it).map(|it| format!("must {verb} at least {it}{unit}"));
    low.or(most.filter(|it| size > *it).map(|it| format!("must {verb} at most {it}{unit}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Schema {
        let rule = json!({"type": "object", "required": ["name"], "properties": {
            "name": {"type": "string", "pattern": "^[a-z]+$", "maxLength": 3},
            "port": {"type": "integer", "minimum": 1, "default": 22},
            "way": {"type": "string", "enum": ["in", "out"]},
            "tags": {"type": "object", "additionalProperties": {"type": "string"}},
        }});
        let spec = json!({"type": "array", "items": rule});
        serde_json::from_value(json!({"type": "object", "properties": {"spec": spec}})).unwrap()
    }

    #[test]
    fn defaults_fill_what_is_missing_or_null() {
        let mut object = json!({"spec": [{}, {"port": null, "way": null}, {"port": 1}]});
        fill(&schema(), &mut object);
        assert_eq!(object, json!({"spec": [{"port": 22}, {"port": 22}, {"port": 1}]}));
    }

    #[test]
    fn each_fault_names_its_field() {
        let object = json!({"status": 1, "spce": {}, "spec": [
            {"name": "ok", "port": 1, "way": "in", "tags": {"a": "b"}},
            {"port": 0, "prot": 1},
            {"name": "A", "way": "up", "tags": {"a": 1}},
            {"name": "long", "port": "22"},
        ]});
        let Faults { mut unknown, mut invalid } = check(&schema(), &object);
        unknown.sort();
        invalid.sort();
        assert_eq!(
            unknown,
            ["spce: there is no such field", "spec[1].prot: there is no such field"]
        );
        let expected = [
            "spec[1].name: is required",
            "spec[1].port: must be at least 1",
            "spec[2].name: must match ^[a-z]+$",
            "spec[2].tags.a: must be a string",
            r#"spec[2].way: must be one of "in", "out""#,
            "spec[3].name: must have at most 3 characters",
            "spec[3].port: must be a whole number",
        ];
        assert_eq!(invalid, expected);
    }
}
