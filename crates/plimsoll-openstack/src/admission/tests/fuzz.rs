//! Objects with whatever their schema has room for, and much that it has not.

use plimsoll_lab::fuzz::{Format, Fuzzer};

use super::*;

#[test]
fn fuzz_admission() {
    for kind in [CLUSTER, CLUSTER_TEMPLATE, MACHINE, MACHINE_TEMPLATE, SERVER, POOL] {
        let stored = sample(kind, &[]);
        let read = |body: &[u8]| {
            let mut new = stored.clone();
            new["spec"] = serde_json::from_slice(body).map_err(|error| error.to_string())?;
            let created = refusals(Review::create(&new));
            let updates = [Review::update(&stored, &new), Review::update(&new, &stored)];
            for refusal in updates.into_iter().flat_map(refusals).chain(created.clone()) {
                assert!(refusal.starts_with("spec"), "a refusal names its field: {refusal}");
            }
            if created.is_empty() { Ok(String::new()) } else { Err(created.join("; ")) }
        };
        let schema = schema(kind)["properties"]["spec"].take();
        let fuzzer = Fuzzer::new(Format::Json, [stored["spec"].to_string()]).with_schema(schema);
        fuzzer.run(300, read).unwrap();
    }
}
