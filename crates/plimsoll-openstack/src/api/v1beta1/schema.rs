//! v1beta1's schema, made from v1beta2's.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps as Schema, JSONSchemaPropsOrArray,
    JSONSchemaPropsOrBool, ValidationRule,
};
use plimsoll_kube::crd::visit;
use serde_json::json;

use super::differences::Difference::{self, *};

/// Where v1beta1 refuses an empty string too.
const NEVER_BLANK: [&str; 3] =
    ["identityRef", "availabilityZone", "schedulerHintAdditionalProperties"];

/// Adds v1beta1 to the definition of a kind that has it, as a version that is not stored.
pub(in crate::api) fn add_version(crd: &mut CustomResourceDefinition) {
    let table = super::differences::of(&crd.spec.names.kind);
    let Some((table, mut version)) = table.zip(crd.spec.versions.first().cloned()) else { return };
    (version.name, version.storage) = ("v1beta1".into(), false);
    if let Some(root) = version.schema.as_mut().and_then(|it| it.open_api_v3_schema.as_mut()) {
        accept_blanks(root);
        apply(root, table);
        member(root, "status").into_iter().for_each(|status| visit(status, allow_repeats));
    }
    for column in version.additional_printer_columns.iter_mut().flatten() {
        column.json_path = column.json_path.replace(".flavor.filter.name", ".flavor");
    }
    crd.spec.versions.push(version);
}

/// For a kind whose schema CAPO made stricter without a new version: takes what 0.14 writes.
pub(in crate::api) fn accept_old_objects(root: &mut Schema) {
    accept_blanks(root);
    member(root, "status.conditions").into_iter().for_each(old_conditions);
}

fn allow_repeats(list: &mut Schema) {
    list.x_kubernetes_list_type.take_if(|kind| kind == "set");
}

/// Allows the empty strings that CAPO 0.14 allows.
fn accept_blanks(schema: &mut Schema) {
    if schema.pattern.is_none() {
        schema.min_length = None;
    }
    for (name, member) in schema.properties.iter_mut().flatten() {
        match name.as_str() {
            name if NEVER_BLANK.contains(&name) => {}
            "flavor" | "flavorID" => {}
            // Nor does it mind a group that is named twice.
            "remoteManagedGroups" => allow_repeats(member),
            _ => accept_blanks(member),
        }
    }
    items(schema).into_iter().for_each(accept_blanks);
}

/// Makes a list of standard conditions take Cluster API's old ones as well.
fn old_conditions(list: &mut Schema) {
    (list.x_kubernetes_list_type, list.x_kubernetes_list_map_keys) = (None, None);
    let Some(condition) = items(list) else { return };
    for name in ["reason", "message"] {
        optional(condition, name);
    }
    visit(condition, |it| (it.pattern, it.enum_, it.min_length) = (None, None, None));
    let about = "How bad it is that the condition is false: `Error`, `Warning` or `Info`.";
    members(condition).insert("severity".into(), leaf("string", about));
}

fn apply(schema: &mut Schema, table: &[Difference]) {
    for difference in table.iter().rev() {
        change(schema, difference);
    }
}

/// `None` if the schema lacks what the difference is about, which a test rules out.
fn change(schema: &mut Schema, difference: &Difference) -> Option<()> {
    match *difference {
        Within(path, table) => apply(member(schema, path)?, table),
        Moved(old, new) => {
            let moved = take(schema, new)?;
            members(schema).insert(old.into(), moved);
        }
        Negated(old, new) => {
            take(schema, new)?;
            let about = format!("The opposite of `{new}` in v1beta2.");
            members(schema).insert(old.into(), leaf("boolean", &about));
        }
        Wrapper(name) => {
            let wrapper = member(schema, name)?;
            // A rule that it must not be empty names what has moved out of it.
            let rules = wrapper.x_kubernetes_validations.take().unwrap_or_default();
            let left = members(wrapper);
            let applies = |it: &ValidationRule| left.keys().any(|name| it.rule.contains(name));
            let rules: Vec<_> = rules.into_iter().filter(applies).collect();
            if left.is_empty() {
                take(schema, name);
            } else if !rules.is_empty() {
                wrapper.x_kubernetes_validations = Some(rules);
            }
        }
        MayBeZero(name) => {
            let it = member(schema, name)?;
            (it.minimum, it.maximum, it.min_items, it.min_properties) = (None, None, None, None);
        }
        ByName(name) => {
            let list = member(schema, name)?;
            let mut entry = items(list)?.clone();
            take(&mut entry, "name");
            *list = Schema {
                additional_properties: Some(JSONSchemaPropsOrBool::Schema(entry.into())),
                ..leaf("object", list.description.as_deref()?)
            };
        }
        OnlyOld(name, about) => drop(members(schema).insert(name.into(), leaf("string", about))),
        OnlyNew(name) => drop(take(schema, name)?),
        Flavor => {
            take(schema, "flavor")?;
            let names =
                [("flavor", "The flavor's name."), ("flavorID", "Its id. It wins over `flavor`.")];
            for (name, about) in names {
                let text = Schema { min_length: Some(1), ..leaf("string", about) };
                members(schema).insert(name.into(), text);
            }
            schema.x_kubernetes_validations.get_or_insert_default().push(ValidationRule {
                rule: "has(self.flavor) || has(self.flavorID)".into(),
                message: Some("flavor or flavorID is needed".into()),
                ..ValidationRule::default()
            });
        }
        Latch => {
            let ready = leaf("boolean", "The same as `initialization.provisioned`.");
            let ready = Schema { default: Some(JSON(json!(false))), ..ready };
            members(schema).insert("ready".into(), ready);
        }
        Conditions => old_conditions(member(schema, "conditions")?),
        Rule { replaces, field, rule, message } => {
            let mut rules = schema.x_kubernetes_validations.iter_mut().flatten();
            let it = rules.find(|it| it.field_path.as_deref() == Some(replaces))?;
            (it.rule, it.field_path) = (rule.into(), Some(field.into()));
            it.message = Some(message.into());
        }
        BlankIfUnset(_) => {}
    }
    Some(())
}

fn leaf(kind: &str, about: &str) -> Schema {
    Schema { type_: Some(kind.into()), description: Some(about.into()), ..Schema::default() }
}

fn members(schema: &mut Schema) -> &mut BTreeMap<String, Schema> {
    schema.properties.get_or_insert_default()
}

fn items(schema: &mut Schema) -> Option<&mut Schema> {
    match &mut schema.items {
        Some(JSONSchemaPropsOrArray::Schema(items)) => Some(items),
        _ => None,
    }
}

fn member<'a>(schema: &'a mut Schema, path: &str) -> Option<&'a mut Schema> {
    path.split('.').try_fold(schema, |schema, name| match name {
        "*" => items(schema),
        _ => schema.properties.as_mut()?.get_mut(name),
    })
}

fn take(schema: &mut Schema, path: &str) -> Option<Schema> {
    if let Some((parent, name)) = path.rsplit_once('.') {
        return take(member(schema, parent)?, name);
    }
    optional(schema, path);
    schema.properties.as_mut()?.remove(path)
}

fn optional(schema: &mut Schema, name: &str) {
    schema.required.iter_mut().for_each(|all| all.retain(|it| it != name));
    schema.required.take_if(|all| all.is_empty());
}
