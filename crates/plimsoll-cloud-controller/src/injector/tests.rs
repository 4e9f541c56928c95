use std::fs;

use clap::Parser;
use serde_json::{Value, json};

use super::*;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    injector: Injector,
}

/// Runs over an earlier output, and checks that a failure leaves it alone and shows no secret.
fn inject(config: &str, files: &[(&str, &str)], flags: &[&str]) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for (name, text) in [("in", config), ("out", "earlier")].iter().chain(files) {
        fs::write(path(name), text).unwrap();
    }
    let paths = [("cloud-config-file", "in"), ("output-file", "out"), ("creds", "")]
        .map(|(flag, name)| format!("--{flag}-path={}", path(name).display()));
    let arguments = ["injector"].into_iter().chain(paths.iter().map(String::as_str));
    let result = Command::parse_from(arguments.chain(flags.iter().copied())).injector.run();

    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), files.len() + 2);
    let output = fs::read_to_string(path("out")).unwrap();
    if let Err(error) = result {
        assert_eq!(output, "earlier");
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
        return Err(error.to_string());
    }
    assert_eq!(fs::metadata(path("out")).unwrap().permissions().mode() & 0o777, 0o644);
    Ok(serde_json::from_str(&output).unwrap())
}

const ID: (&str, &str) = (CLIENT_ID, "id");
const SECRET: (&str, &str) = (CLIENT_SECRET, "hunter2");
const TENANT: (&str, &str) = (TENANT_ID, "tenant");
const TOKEN: (&str, &str) = (TOKEN_FILE, "/var/token");

#[test]
fn a_client_secret_is_added_as_written_but_for_its_line_ending() {
    let files = [(CLIENT_ID, "\u{feff}id\r\n"), (CLIENT_SECRET, " a\"b\\ \n"), TENANT];
    assert_eq!(
        inject(
            "\u{feff}{\"AADClientID\": \"old\", \"tenantId\": \"t\", \"new\": [1]}",
            &files,
            &[]
        ),
        Ok(
            json!({"aadClientId": "id", "aadClientSecret": " a\"b\\ ", "tenantId": "t", "new": [1]})
        )
    );
}

#[test]
fn a_token_file_turns_on_workload_identity() {
    assert_eq!(
        inject("{}", &[ID, TENANT, TOKEN], &["--enable-azure-workload-identity=false"]),
        Ok(json!({
            "aadClientId": "id",
            "tenantId": "tenant",
            "aadFederatedTokenFile": "/var/token",
            "useFederatedWorkloadIdentityExtension": true,
        }))
    );
}

#[test]
fn managed_identity_is_turned_off_only_if_asked_and_present() {
    let managed = |config, flags: &[&str]| {
        inject(config, &[ID, SECRET], flags).unwrap()["useManagedIdentityExtension"].as_bool()
    };
    let on = r#"{"useManagedIdentityExtension": true}"#;
    assert_eq!(managed(on, &[]), Some(true));
    assert_eq!(managed(on, &["--disable-identity-extension-auth=false"]), Some(true));
    assert_eq!(managed(on, &["--disable-identity-extension-auth"]), Some(false));
    assert_eq!(managed("{}", &["--disable-identity-extension-auth"]), None);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let huge = "x".repeat(SIZE_LIMIT as usize + 1);
    for (config, files, cause) in [
        ("{}", &[SECRET][..], "no azure_client_id"),
        ("{}", &[(CLIENT_ID, "\n"), SECRET], "no azure_client_id"),
        ("{}", &[ID], "neither"),
        ("{}", &[ID, SECRET, TENANT, TOKEN], "both"),
        ("{}", &[ID, TOKEN], "no azure_tenant_id"),
        ("{}", &[ID, (CLIENT_SECRET, &huge)], "1 MiB"),
        ("{}", &[ID, (CLIENT_SECRET, "a\0b\0")], "not UTF-8"),
        ("{\n\"a\": hunter2}", &[ID, SECRET], "line 2:"),
        ("null", &[ID, SECRET], "JSON object"),
    ] {
        let message = inject(config, files, &[]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
