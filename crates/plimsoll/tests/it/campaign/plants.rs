//! `lab/campaign/plant` needs a build of its own, so this keeps its patches from going out of date.

use std::fs;
use std::path::Path;

use super::case::Case;
use super::scenarios;

#[test]
fn each_plant_still_fits_the_product_and_none_is_in_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let patches = Vec::from_iter(fs::read_dir(root.join("lab/campaign/plants")).unwrap());
    assert!(!patches.is_empty());
    for path in patches.into_iter().map(|entry| entry.unwrap().path()) {
        let patch = fs::read_to_string(&path).unwrap();
        let after = |start| patch.lines().find_map(|line| line.strip_prefix(start)).unwrap();
        let case: Case = after("Case: ").parse().unwrap();
        assert!(scenarios::ALL.iter().any(|entry| entry.name == case.scenario), "{case}");

        let source = fs::read_to_string(root.join(after("--- a/"))).unwrap();
        assert!(!source.contains("PLIMSOLL_PLANT"), "{} has been applied", path.display());
        for hunk in patch.split("\n@@").skip(1) {
            let old = hunk.lines().skip(1).filter_map(|line| line.strip_prefix([' ', '-']));
            let old = Vec::from_iter(old).join("\n");
            assert!(source.contains(&old), "{} no longer fits", path.display());
        }
    }
}
