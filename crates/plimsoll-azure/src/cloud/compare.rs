//! Comparing what was found with what is wanted, by meaning.

use serde_json::Value;

/// Whether `found` says all that `wanted` does. Case and the order of lists do not count, and
/// neither do fields that Azure adds. A field that is missing is empty or false.
pub(crate) fn covers(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (_, Value::Null) => true,
        (Value::Object(_) | Value::Null, Value::Object(wanted)) => {
            wanted.iter().all(|(key, it)| covers(&found[key], it))
        }
        (Value::Array(found), Value::Array(wanted)) => {
            wanted.iter().all(|it| found.iter().any(|other| covers(other, it)))
                && found.iter().all(|other| wanted.iter().any(|it| covers(other, it)))
        }
        (Value::String(found), Value::String(wanted)) => {
            found.to_lowercase() == wanted.to_lowercase()
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        (Value::Null, _) => *wanted == false || *wanted == "",
        _ => found == wanted,
    }
}

/// Brings a list of named children, such as a security group's rules, up to date. A wanted child
/// replaces a namesake that does not cover it, those named in `retired` go unless they are wanted,
/// and all others stay. If there is nothing to do, `parent` is not touched.
pub(crate) fn merge_children(parent: &mut Value, list: &str, wanted: &[Value], retired: &[String]) {
    let named =
        |child: &Value, name: &Value| child["name"].is_string() && covers(&child["name"], name);
    let found = parent["properties"][list].as_array().cloned().unwrap_or_default();
    let mut merged = found.clone();
    merged.retain(|child| {
        wanted.iter().any(|it| named(child, &it["name"]))
            || !retired.iter().any(|name| named(child, &name.as_str().into()))
    });
    for child in wanted {
        match merged.iter_mut().find(|it| named(it, &child["name"])) {
            Some(namesake) if covers(namesake, child) => {}
            Some(namesake) => namesake.clone_from(child),
            None => merged.push(child.clone()),
        }
    }
    if let Some(properties) =
        parent.get_mut("properties").and_then(Value::as_object_mut).filter(|_| merged != found)
    {
        properties.insert(list.into(), merged.into());
    }
}

/// The body without its nulls, which stand for what is not set.
pub(crate) fn pruned(body: Value) -> Value {
    match body {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, it)| !it.is_null())
            .map(|(key, it)| (key, pruned(it)))
            .collect(),
        Value::Array(items) => items.into_iter().filter(|it| !it.is_null()).map(pruned).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_difference_in_meaning_counts() {
        let found = json!({"id": "/A/b", "etag": "1", "zones": ["2", "1"], "port": 22});
        for (wanted, expected) in [
            (json!({"id": "/a/B", "zones": ["1", "2"], "on": false, "rules": [], "x": null}), true),
            (json!({"zones": ["1"]}), false),
            (json!({"zones": ["1", "2", "3"]}), false),
            (json!({"port": 23}), false),
            (json!({"on": true}), false),
            (json!({"subnet": {"id": "s"}}), false),
        ] {
            assert_eq!(covers(&found, &wanted), expected, "{wanted}");
        }
    }

    #[test]
    fn merging_keeps_what_others_added() {
        let rule = |name: &str, port: u16| json!({"name": name, "properties": {"port": port}});
        let mut parent =
            json!({"properties": {"rules": [rule("theirs", 1), rule("OURS", 2), rule("old", 3)]}});
        let before = parent.clone();
        merge_children(&mut parent, "rules", &[rule("ours", 2)], &["ours".into()]);
        merge_children(&mut parent, "probes", &[], &[]);
        assert_eq!(parent, before);
        merge_children(&mut parent, "rules", &[rule("ours", 4), rule("new", 5)], &["old".into()]);
        assert_eq!(
            parent["properties"]["rules"],
            json!([rule("theirs", 1), rule("ours", 4), rule("new", 5)])
        );
    }
}
