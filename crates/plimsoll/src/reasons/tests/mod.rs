mod source;

use std::{collections::BTreeSet, fs, path::Path};

use self::source::Words;
use super::{Class, REASONS, Reason, all, conditions, page};

fn listed_conditions() -> BTreeSet<String> {
    conditions::ALL.iter().flat_map(|(_, all)| *all).map(|(name, _)| (*name).into()).collect()
}

fn product() -> Words {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut texts = Vec::new();
    for folder in fs::read_dir(crates).unwrap().map(|it| it.unwrap().path()) {
        if !["plimsoll", "plimsoll-lab"].iter().any(|it| folder.ends_with(it)) {
            source::read(&folder.join("src"), &mut texts);
        }
    }
    Words::of(&texts)
}

#[test]
fn the_catalogue_has_what_the_source_has_and_no_more() {
    let (words, conditions) = (product(), listed_conditions());
    let reasons: BTreeSet<String> = all().map(|it| it.0.into()).collect();
    // A table may pair conditions with their reasons.
    let unlisted = words.reasons.difference(&reasons).filter(|it| !conditions.contains(*it));
    let unused =
        conditions.iter().filter(|it| !words.conditions.contains(*it) && !words.all.contains(*it));
    let problems: Vec<_> = (unlisted.map(|it| format!("add the reason {it}")))
        .chain(reasons.difference(&words.reasons).map(|it| format!("remove the reason {it}")))
        .chain(words.conditions.difference(&conditions).map(|it| format!("add the condition {it}")))
        .chain(unused.map(|it| format!("remove the condition {it}")))
        .chain(words.untraced.iter().map(|it| format!("call this value `reason`: {it}")))
        .collect();
    assert!(problems.is_empty(), "in crates/plimsoll/src/reasons:\n{}", problems.join("\n"));
}

#[test]
fn a_reason_is_found_however_it_is_passed_on() {
    let words = Words::of(&[r#"
        const KEPT: &str = "InAConstant";
        const PART: Part = Part::new("a").with_condition("AReady").with_section("B");
        fn blame(id: Id<A, B>, reason: &'static str) -> Failure { Failure::lost(reason, "No") }
        fn f() {
            let refuse = |reason, message: String| Failure::permanent(reason, message);
            let (reason, _) = match code { "Theirs" | "Too" => ("FromAMatch", 1), _ => (KEPT, 2) };
            (blame(id, "ToAHelper"), refuse("ToAClosure", "Text"), Wait::polled(secret, "Text"));
            events.warning("OfAnEvent", "Text");
        }
        #[cfg(test)]
        mod tests { fn t() { Failure::transient("InATest", "") } }
    "#
    .into()]);
    assert_eq!(
        Vec::from_iter(words.reasons),
        ["FromAMatch", "InAConstant", "ToAClosure", "ToAHelper"]
    );
    assert_eq!(
        Vec::from_iter(words.conditions),
        ["AReady", "BAvailable", "BDegraded", "BRetrying"]
    );
    assert_eq!(words.untraced, ["polled(secret)"]);
}

#[test]
fn each_reason_is_listed_once_in_order_and_says_what_to_do() {
    assert_eq!(all().map(|it| it.0).collect::<BTreeSet<_>>().len(), all().count());
    for (title, reasons) in REASONS {
        assert!(reasons.is_sorted_by_key(|it| it.0), "{title}");
    }
    for Reason(name, class, meaning, advice) in all() {
        assert!(meaning.ends_with('.') && !format!("{meaning}{advice}").contains('|'), "{name}");
        assert_eq!(advice.is_empty(), *class == Class::Normal, "{name}");
    }
}

#[test]
fn the_page_is_up_to_date() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reasons.md");
    let is_current = fs::read_to_string(file).unwrap() == page();
    assert!(is_current, "run: cargo run -- reasons > docs/reasons.md");
}
