//! The plan as a Mermaid flowchart: objects, and from each the resources that it would write.

use std::collections::BTreeMap;

use super::{Report, verb};
use crate::output::printable;
use crate::plan::object::title;

const CLASSES: [(&str, &str); 6] = [
    ("create", "#2da44e"),
    ("update", "#bf8700"),
    ("replace", "#bc4c00"),
    ("delete", "#cf222e"),
    ("keep", "#0969da"),
    ("problem", "#cf222e,stroke-dasharray:4"),
];

/// Leaves nothing that Mermaid, Markdown or HTML would read as more than text.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c.is_ascii_alphanumeric() || " -./,".contains(c) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    printable(text).chars().map(escape).collect()
}

impl Report {
    pub(in crate::plan) fn mermaid(&self) -> String {
        let mut lines = vec![format!("summary([\"{}\"])", escaped(&self.summary()))];
        let mut ids = BTreeMap::new();
        for lineage in &self.lineages {
            let mut parent: Option<usize> = None;
            for object in lineage {
                let next = ids.len();
                let id = *ids.entry(object).or_insert(next);
                if id == next {
                    let (edge, label) = match parent {
                        Some(parent) => (format!("o{parent} --> "), title(object)),
                        None => {
                            (String::new(), format!("{} in {}", title(object), object.namespace))
                        }
                    };
                    lines.push(format!("{edge}o{id}[\"{}\"]", escaped(&label)));
                }
                parent = Some(id);
            }
        }

        let changes = self.changes.iter().map(|it| (&it.object, verb(it.action), &it.target));
        let resources = changes.chain(self.kept.iter().map(|it| (&it.object, "keep", &it.target)));
        let resources = resources
            .map(|(object, class, it)| (object, class, format!("{class} {} {}", it.noun, it.name)));
        let problems = self.problems.iter().map(|it| (&it.object, "problem", it.message.clone()));
        for (number, (object, class, label)) in resources.chain(problems).enumerate() {
            let owner = ids.get(object).copied().unwrap_or_default();
            lines.push(format!("o{owner} --> r{number}(\"{}\"):::{class}", escaped(&label)));
        }
        lines.extend(
            CLASSES.map(|(class, stroke)| {
                format!("classDef {class} stroke-width:2px,stroke:{stroke}")
            }),
        );
        format!("flowchart LR\n  {}\n", lines.join("\n  "))
    }
}
