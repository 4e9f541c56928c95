//! Every condition type and reason, with what it means and what to do about it.
//!
//! `status` takes its advice from here, and `docs/reasons.md` is printed from here. Tests hold the
//! catalogue against the operators' source, and against every status that they see.

mod clouds;
mod clusters;
mod common;
mod conditions;
#[cfg(test)]
mod tests;

/// What a reason says about what happens next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Normal,
    /// Ends by itself.
    Wait,
    /// A wait that somebody else has to end.
    Hold,
    Transient,
    Permanent,
    /// Transient or permanent, by what the message says.
    Either,
    Lost,
}

/// The name, the class, what it means, and what to do.
pub(crate) struct Reason(&'static str, Class, &'static str, &'static str);

const REASONS: [(&str, &[Reason]); 6] = [
    ("Any operator", common::ANY),
    ("OpenStack and Azure", clouds::BOTH),
    ("OpenStack", clouds::OPENSTACK),
    ("Azure", clouds::AZURE),
    ("Cloud controller", clusters::CLOUD_CONTROLLER),
    ("Modules", clusters::MODULES),
];

fn all() -> impl Iterator<Item = &'static Reason> {
    REASONS.into_iter().flat_map(|(_, reasons)| reasons)
}

pub(crate) fn find(name: &str) -> Option<&'static Reason> {
    all().find(|reason| reason.0 == name)
}

impl Reason {
    pub(crate) fn advice(&self) -> Option<&'static str> {
        Some(self.3).filter(|advice| !advice.is_empty())
    }

    pub(crate) fn needs_a_person(&self) -> bool {
        !matches!(self.1, Class::Normal | Class::Wait)
    }
}

impl Class {
    fn word(self) -> &'static str {
        match self {
            Self::Normal => "normal",
            Self::Wait => "wait",
            Self::Hold => "hold",
            Self::Transient => "transient",
            Self::Permanent => "permanent",
            Self::Either => "either",
            Self::Lost => "lost",
        }
    }
}

const INTRODUCTION: &str = "\
<!-- Edit crates/plimsoll/src/reasons, then run: cargo run -- reasons > docs/reasons.md -->

# Conditions and reasons

A condition's reason is that of the first cause in its message. `plimsoll status` prints what to do
under each cause. [The status rules](status.md) explain the classes.

| Class | Meaning |
|---|---|
| normal | Nothing is wrong. |
| wait | It ends by itself. Its advice is for when it lasts, and `Degraded` says `WaitOverdue`. |
| hold | A wait that someone else has to end. |
| transient | It is retried, and degrades once the failure window has passed. |
| permanent | It degrades at once, and clears when its cause is mended. |
| either | Transient or permanent, by what the other side answered. |
| lost | Something that held state is gone, and is not made again. |

**A cloud's own error codes are never reasons.** They are in the message, under `RequestRefused`,
`ProvisioningFailed` or whichever reason below fits, and the cloud's documentation explains them.
**A reason that is not on this page** is another controller's, or a predecessor's on an object that
Plimsoll has not examined yet.
";

/// The reference, in Markdown.
pub(crate) fn page() -> String {
    let mut page = format!("{INTRODUCTION}\n## Conditions\n\n");
    page += "For one that is not as it should be, look up its reason below.\n";
    for (owner, conditions) in conditions::ALL {
        page += &format!("\n### Of {owner}\n\n| Condition | True when |\n|---|---|\n");
        for (name, meaning) in *conditions {
            page += &format!("| `{name}` | {meaning} |\n");
        }
    }
    page += "\n## Reasons\n";
    for (title, reasons) in REASONS {
        page += &format!(
            "\n### {title}\n\n| Reason | Class | Meaning | What to do |\n|---|---|---|---|\n"
        );
        for reason @ Reason(name, class, meaning, _) in reasons {
            let advice = reason.advice().unwrap_or("Nothing.");
            page += &format!("| `{name}` | {} | {meaning} | {advice} |\n", class.word());
        }
    }
    page
}
