//! Mutations that leave JSON and YAML well-formed.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{SECRET, bytes};

/// Values at the edges of what names, addresses, ports, URLs and times can be.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "", " ", "a", "A", "é", "İ", "*", ".", "..", "/", "a/b", "a: b", "a\nb", "null", "true", "0",
    "-1", "0644", "1e3", "1.10", "22", "65535", "65536", "1-0", "0-65535", "10.0.0.1", "10.1.0.255",
    "0.0.0.0", "255.255.255.255", "::", "fd00::1", "10.0.0.0/8", "10.0.0.0/16", "10.1.0.1/24",
    "10.0.0.0/31", "0.0.0.0/0", "255.255.255.255/32", "10.0.0.0/33", "::/0", "fd00::/64",
    "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128", "tcp", "icmp", "http://", "https://[::1]:1/a?b",
    "https://a.example/%", "00000000-0000-4000-8000-000000000000", "9999-12-31T23:59:59Z",
    "23:59:59-25:59", "/subscriptions/a/resourceGroups/b/providers/c/d/e", "(", "a{1000}",
];
const NUMBERS: &[i64] =
    &[0, 1, 2, -1, 22, 63, 64, 255, 4096, 65535, 65536, (1 << 31) - 1, 1 << 32, i64::MAX, i64::MIN];

pub(super) fn word(rng: &mut Rng) -> &'static str {
    rng.choice(WORDS).copied().unwrap_or_default()
}

pub(super) fn in_json(input: &[u8], schema: &Value, rng: &mut Rng) -> Option<Vec<u8>> {
    let mut value = serde_json::from_slice(input).ok()?;
    change(&mut value, schema, rng);
    Some(value.to_string().into())
}

pub(super) fn in_yaml(input: &[u8], schema: &Value, rng: &mut Rng) -> Option<Vec<u8>> {
    // This parser recurses too, and what is deep is left to the one under test.
    let options = serde_saphyr::options! { budget: serde_saphyr::budget! { max_depth: 16 } };
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(str::from_utf8(input).ok()?, options).ok()?;
    change(rng.choice(&mut documents)?, schema, rng);
    let texts: Result<Vec<_>, _> = documents.iter().map(serde_saphyr::to_string).collect();
    Some(texts.ok()?.join("---\n").into())
}

/// Changes one place. It never moves a value to another key, so a secret stays where one belongs.
fn change(value: &mut Value, schema: &Value, rng: &mut Rng) {
    match (value, rng.u8(..40)) {
        (value, 0) => *value = stray(value.take(), rng),
        (Value::Object(fields), turn) => {
            let described = schema["properties"].as_object().and_then(|all| rng.choice(all));
            let present = rng.choice(fields.keys()).cloned();
            match (described, present, turn) {
                (Some((key, schema)), _, 1..10) | (Some((key, schema)), None, _) => {
                    fields.insert(key.clone(), instance(schema, rng));
                }
                (_, None, _) | (_, _, 10) => drop(fields.insert(word(rng).into(), json!("a"))),
                (_, Some(key), 11..14) => drop(fields.remove(&key)),
                (_, Some(key), _) => change(&mut fields[&key], &schema["properties"][&key], rng),
            }
        }
        (Value::Array(items), turn) => match (rng.choice(0..items.len()), turn) {
            (None, _) | (_, 1..6) => items.push(instance(&schema["items"], rng)),
            (Some(at), 6..10) => items.push(items[at].clone()),
            (Some(at), 10..14) => drop(items.remove(at)),
            (Some(at), _) => change(&mut items[at], &schema["items"], rng),
        },
        (Value::String(text), 1..16) => {
            *text = String::from_utf8_lossy(&bytes::damaged(text.clone().into(), rng)).into();
        }
        (value, 16..20) => *value = stray(value.take(), rng),
        (value, _) if !schema.is_null() => *value = instance(schema, rng),
        (Value::Bool(flag), _) => *flag = !*flag,
        (value @ Value::Number(_), _) => *value = json!(rng.choice(NUMBERS)),
        (value, _) => *value = word(rng).into(),
    }
}

/// A value of another type.
fn stray(old: Value, rng: &mut Rng) -> Value {
    let all = [json!(null), json!([]), json!({}), json!(0.5), json!(true), json!(7), json!("a")];
    match rng.choice(all) {
        Some(other) if old != SECRET && rng.bool() => other,
        _ if rng.bool() => json!([old]),
        _ => json!({ "a": old }),
    }
}

/// A value of the schema's type, which need not keep its bounds.
fn instance(schema: &Value, rng: &mut Rng) -> Value {
    if let Some(choice) = schema["enum"].as_array().and_then(|all| rng.choice(all)) {
        return choice.clone();
    }
    match schema["type"].as_str() {
        Some("object") => {
            let required = schema["required"].as_array().map(Vec::as_slice).unwrap_or_default();
            let mut object = json!({});
            for (key, schema) in schema["properties"].as_object().into_iter().flatten() {
                if required.iter().any(|it| it == key) || rng.u8(..4) == 0 {
                    object[key] = instance(schema, rng);
                }
            }
            if let Some(values) = schema.get("additionalProperties") {
                object[word(rng)] = instance(values, rng);
            }
            object
        }
        Some("array") => (0..rng.u8(..3)).map(|_| instance(&schema["items"], rng)).collect(),
        Some("boolean") => rng.bool().into(),
        Some("integer" | "number") => json!(rng.choice(NUMBERS)),
        _ => word(rng).into(),
    }
}
