//! Translates the INI form of the config into the YAML form.

use plimsoll_core::Failure;
use serde_json::Value;

use super::schema::{Kind, usual_spelling};
use super::{Settings, set};
use crate::cloud_config::ini::{Entry, Ini, Section};
use crate::cloud_config::invalid_at;

pub(super) fn read(source: &str) -> Result<Settings, Failure> {
    let mut config = Settings::new();
    for section in Ini::parse(source)?.sections {
        let name = section.name.to_lowercase();
        match (name.as_str(), &section.subsection) {
            // Only the in-tree volume driver read it.
            ("workspace", _) => {}
            ("virtualcenter", Some(server)) => {
                let mut vcenter = settings(&section)?;
                if vcenter.get("server").is_none_or(|server| server == "") {
                    vcenter.insert("server".into(), server.as_str().into());
                }
                set(&mut config, "vcenter", server, vcenter);
            }
            ("virtualcenter" | "vcenter", _) => {
                let problem = r#"a vCenter's section is written [VirtualCenter "server"]"#;
                return Err(invalid_at(section.line, problem));
            }
            (_, Some(subsection)) => {
                config.insert(format!("{name} {subsection}"), settings(&section)?.into());
            }
            (_, None) => _ = config.insert(name, settings(&section)?.into()),
        }
    }
    Ok(config)
}

fn settings(section: &Section) -> Result<Settings, Failure> {
    let setting = |entry: &Entry| {
        let key = usual_spelling(&camel_case(&entry.key)).to_owned();
        value(entry, &key).map(|value| (key, value))
    };
    section.entries.iter().map(setting).collect()
}

fn value(entry: &Entry, key: &str) -> Result<Value, Failure> {
    let Some(kind) = Kind::of(key) else {
        return Ok(entry.value.as_deref().map_or(true.into(), Value::from));
    };
    // The key is one of ours but for its letter case, so it is safe to show.
    let name = &entry.key;
    Ok(match kind {
        Kind::Text => entry.text(name)?.into(),
        Kind::Flag => entry.flag(name)?.into(),
        Kind::Number if entry.text(name)?.is_empty() => Value::Null,
        Kind::Number => entry.number(name)?.into(),
        Kind::List => {
            entry.text(name)?.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
        }
    })
}

fn camel_case(key: &str) -> String {
    let key = key.to_lowercase();
    let mut words = key.split('-');
    let mut camel = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        camel.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        camel.extend(letters);
    }
    camel
}
