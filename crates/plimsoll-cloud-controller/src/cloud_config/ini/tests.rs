use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn value_of(line: &str) -> Option<String> {
    let mut ini = Ini::parse(&format!("[s]\n{line}")).unwrap();
    ini.section("S").get("K").unwrap().value.clone()
}

#[test]
fn values_are_read_as_gcfg_reads_them() {
    assert_eq!(value_of("k ; on"), None);
    for (line, expected) in [
        ("k=", ""),
        (" k\t=  a  b \t\r\n", "a  b"),
        ("k = a;b", "a"),
        ("k = a #b", "a"),
        ("k = 'a'", "'a'"),
        (r#"k = " a;b#" "#, " a;b#"),
        (r#"k = a"b c"d "" "#, "ab cd "),
        (r#"k = "\\ \" \n \t""#, "\\ \" \n \t"),
        (r#"k = a\"b"#, "a\"b"),
        ("k = a \\\r\n b\n", "a  b"),
        ("k = 1\n[other]\nk = 2\n[S]\nK = 3\n[s \"sub\"]\nk = 4", "3"),
    ] {
        assert_eq!(value_of(line).as_deref(), Some(expected), "{line:?}");
    }
}

#[test]
fn subsections_keep_their_letter_case() {
    let ini = Ini::parse("[s \"a\"]\n[S \"A\"]\n[ S\"a\" ] # again\n").unwrap();
    assert_eq!(ini.to_string(), "[s \"a\"]\n\n[S \"A\"]\n");
}

#[test]
fn an_error_gives_the_line_and_quotes_nothing() {
    for bad in [
        "k = \"hunter2",
        r"k = hunter2\x",
        r#"k = "hunter2\x""#,
        "hunter2_k = v",
        "k: hunter2",
        "k =\u{a0}hunter2",
        "k hunter2",
        "= hunter2",
        "[hunter2",
        "[s] hunter2",
        "[s \"\"]",
        "[s \"hunter2]",
        "k = hunter2\0",
    ] {
        let failure = Ini::parse(&format!("[s]\r\na = b\\\n c\n\n{bad}\nz = 1\n")).unwrap_err();
        let message = failure.why().message();
        assert!(message.contains("line 5:") && !message.contains("hunter2"), "{bad:?}: {message}");
    }
    assert!(Ini::parse("\nk = v").unwrap_err().why().message().contains("line 2:"));
}

type Meaning = Vec<(String, Option<String>, Vec<(String, Option<String>)>)>;

fn meaning(ini: Ini) -> Meaning {
    let pairs = |entries: Vec<Entry>| entries.into_iter().map(|e| (e.key, e.value)).collect();
    ini.sections.into_iter().map(|s| (s.name, s.subsection, pairs(s.entries))).collect()
}

fn text_of(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    vec(prop::sample::select(pieces), 0..12).prop_map(|pieces| pieces.concat())
}

const VALUE: &[&str] = &["a", "n", "é", " ", "\t", "\n", "\"", "\\", ";", "#", "=", "[", "\u{a0}"];
const SYNTAX: &[&str] = &[
    "\n", "\r\n", "\nk=", "\nK = ", "\n[s]", "\n[S \"", "\"]", "\"", "\"", "\\", "\\\n", "n", " ",
    ";", "#", "é", "\r", "\t",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_reads_back(values in vec(text_of(VALUE), 0..4), subsection in text_of(VALUE)) {
        let mut ini = Ini::default();
        let section = ini.section("s");
        section.subsection = Some(subsection.replace('\n', "")).filter(|name| !name.is_empty());
        section.entries = values.iter().map(|value| Entry::new("k", value)).collect();
        prop_assert_eq!(meaning(Ini::parse(&ini.to_string()).unwrap()), meaning(ini));
    }

    #[test]
    fn any_text_keeps_its_meaning_or_is_refused_at_one_of_its_lines(text in text_of(SYNTAX)) {
        let text = format!("[s]\nk={text}");
        match Ini::parse(&text) {
            Ok(ini) => {
                prop_assert_eq!(meaning(Ini::parse(&ini.to_string()).unwrap()), meaning(ini));
            }
            Err(failure) => {
                let mut lines = 2..=text.split('\n').count();
                let message = failure.why().message();
                let names_a_line = lines.any(|line| message.contains(&format!("line {line}:")));
                prop_assert!(names_a_line, "{}", message);
            }
        }
    }

    #[test]
    fn line_endings_change_nothing(text in text_of(SYNTAX)) {
        let unix = format!("[s]\nk={}", text.replace('\r', ""));
        let read = |text: &str| Ini::parse(text).map(meaning);
        prop_assert_eq!(read(&unix.replace('\n', "\r\n")), read(&unix));
    }
}
