//! Objects with whatever their schema has room for, and much that it has not.

use plimsoll_lab::fuzz::{Format, Fuzzer};

use super::*;
use crate::admission::{API_SERVER_ILB, EDGE_ZONE};

/// Making a key for each case would take nearly all the time.
fn keep_ssh_key(new: &mut Value, stored: &Value) {
    for place in ["/spec", "/spec/template", "/spec/template/spec"] {
        let key = stored.pointer(&format!("{place}/sshPublicKey"));
        if let (Some(key), Some(spec @ Value::Object(_))) = (key, new.pointer_mut(place))
            && (spec["sshPublicKey"].is_null() || spec["sshPublicKey"] == "")
        {
            spec["sshPublicKey"] = key.clone();
        }
    }
}

#[test]
fn fuzz_admission() {
    for kind in KINDS {
        let stored = created(kind, "");
        let read = |body: &[u8]| {
            let spec: Value = serde_json::from_slice(body).map_err(|error| error.to_string())?;
            let gates: &[_] =
                if body.len().is_multiple_of(2) { &[] } else { &[EDGE_ZONE, API_SERVER_ILB] };
            let mut new = stored.clone();
            new["spec"] = spec;
            keep_ssh_key(&mut new, &stored);
            let _ = admit(Review::update(stored.clone(), new.clone()), gates);
            let _ = admit(Review::update(new.clone(), stored.clone()), gates);
            let admitted = admit(Review::create(new), gates).map_err(|it| it.join("; "))?;
            // A move or a restore creates the stored object again.
            assert_eq!(admit(Review::create(admitted.clone()), gates).as_ref(), Ok(&admitted));
            Ok(admitted["spec"].to_string())
        };
        let seeds = [&sample(kind, ""), &stored].map(|it| it["spec"].to_string());
        let schema = schema(kind)["properties"]["spec"].take();
        Fuzzer::new(Format::Json, seeds).with_schema(schema).run(200, read).unwrap();
    }
}
