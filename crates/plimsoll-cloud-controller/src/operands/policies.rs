//! Admission policies that refuse what a controller manager could not act on, or should not do.

use serde_json::{Value, json};

use super::{
    Kind, Operand,
    variant::{NODE_MANAGER, Variant},
};

pub(super) struct Policy {
    pub(super) name: &'static str,
    /// The binding's name, where it is not the policy's.
    pub(super) binding: Option<&'static str>,
    pub(super) check: Check,
}

pub(super) enum Check {
    /// A Service keeps this annotation, or the lack of it, for life.
    FixedAnnotation(&'static str),
    /// A Service's annotation matches `pattern` in full. A stored value that does not is let be,
    /// so that the Service can still be updated and deleted.
    AnnotationValue { key: &'static str, pattern: &'static str, meaning: &'static str },
    /// A node manager changes no node but the one in its token.
    OwnNodeOnly,
}

pub(super) fn objects(variant: &Variant, namespace: &str) -> Vec<Operand> {
    let pair = |Policy { name, binding, check }: &Policy| {
        let policy = json!({ "spec": check.spec(namespace) });
        let deny = json!({ "spec": { "policyName": name, "validationActions": ["Deny"] } });
        [
            Operand::new(Kind::ValidatingAdmissionPolicy, None, name, policy),
            Operand::new(
                Kind::ValidatingAdmissionPolicyBinding,
                None,
                binding.unwrap_or(name),
                deny,
            ),
        ]
    };
    variant.policies.iter().flat_map(pair).collect()
}

impl Check {
    /// `namespace` is a DNS label, so it needs no quoting in CEL.
    fn spec(&self, namespace: &str) -> Value {
        match self {
            Self::FixedAnnotation(key) => spec(
                &["UPDATE"],
                &["services"],
                &unchanged(key),
                &format!("the annotation {key} can be set only when the Service is created"),
            ),
            Self::AnnotationValue { key, pattern, meaning } => spec(
                &["CREATE", "UPDATE"],
                &["services"],
                &format!(
                    "{}.optMap(value, value.matches('^({pattern})$')).orValue(true) \
                     || (request.operation == 'UPDATE' && {})",
                    annotation("object", key),
                    unchanged(key),
                ),
                &format!("the annotation {key} must be {meaning}"),
            ),
            Self::OwnNodeOnly => {
                let mut spec = spec(
                    &["UPDATE"],
                    &["nodes", "nodes/status"],
                    "object.metadata.name in \
                     request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])",
                    "a cloud node manager may change only the node that its token is bound to",
                );
                let user = format!("system:serviceaccount:{namespace}:{NODE_MANAGER}");
                // The predecessor's name, odd as it is: conditions merge by name and must all hold.
                spec["matchConditions"] = json!([{
                    "name": "check-only-machine-config-daemon-requests",
                    "expression": format!("request.userInfo.username == '{user}'"),
                }]);
                spec
            }
        }
    }
}

fn spec(operations: &[&str], resources: &[&str], expression: &str, message: &str) -> Value {
    json!({
        "failurePolicy": "Fail",
        "matchConstraints": {
            "resourceRules": [{
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": operations,
                "resources": resources,
            }],
        },
        "validations": [{ "expression": expression, "message": message, "reason": "Invalid" }],
    })
}

/// CEL for an annotation of `object`, as an optional value.
fn annotation(object: &str, key: &str) -> String {
    format!("{object}.metadata.?annotations[?'{key}']")
}

fn unchanged(key: &str) -> String {
    format!("{} == {}", annotation("object", key), annotation("oldObject", key))
}
