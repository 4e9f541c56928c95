//! Objects that need not fit their schema, as fragments and old stored objects do not.

use plimsoll_lab::fuzz::{Format, Fuzzer};

use super::*;
use crate::api::v1beta1::convert;

#[test]
fn fuzz_conversion() {
    for kind in KINDS {
        let new = sample(kind, &[]);
        for (seed, from, to) in [(down(&new), "v1beta1", "v1beta2"), (new, "v1beta2", "v1beta1")] {
            let read = |body: &[u8]| {
                let object: Value = serde_json::from_slice(body).map_err(|it| it.to_string())?;
                let converted = convert(object.clone(), to);
                if ["apiVersion", "kind"].iter().all(|key| object[key] == seed[key]) {
                    // One object that failed would make every list of its kind fail.
                    let converted = converted.as_ref().expect("any content converts");
                    let returned = convert(converted.clone(), from).expect("and converts back");
                    assert_eq!(returned["metadata"]["name"], object["metadata"]["name"]);
                }
                converted.map(|it| it.to_string())
            };
            let fuzzer = Fuzzer::new(Format::Json, [seed.to_string()]);
            fuzzer.with_schema(schema_of(kind, from)).run(200, read).unwrap();
        }
    }
}
