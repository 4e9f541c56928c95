//! Mutations of bytes and of lines.

use fastrand::Rng;

/// What means something in YAML, JSON, INI, PEM or a URL, and what trips up a count of bytes.
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    " ", "\t", "\n", "\r", "\r\n", "\0", "\u{1b}", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "é",
    "İ", "𝄞", "\"", "'", "\\", "\\\n", "\\u0000", "\\ud800", ",", ":", ": ", "=", ";", "#", " #",
    "[", "]", "{", "}", "- ", "? ", "|", ">", "&a ", "*a", "<<: ", "!", "!!binary ", "!!set ",
    "---\n", "...\n", "%", "@", "/", "..", "?", "~", "null", "no", "-", "0", "-1", "0x", "1e999",
    ".nan", "65536", "18446744073709551616", "-----BEGIN CERTIFICATE-----", "-----END ",
];

pub(super) fn damaged(mut input: Vec<u8>, rng: &mut Rng) -> Vec<u8> {
    let start = rng.usize(..=input.len());
    let end = input.len().min(start + rng.usize(1..16));
    let token = rng.choice(TOKENS).map_or(&[][..], |it| it.as_bytes());
    match rng.u8(..20) {
        0..3 => input[start..end].iter_mut().take(1).for_each(|it| *it ^= 1 << rng.u8(..8)),
        3 => input[start..end].fill(if rng.bool() { 0 } else { 0xff }),
        4..7 => drop(input.drain(start..end)),
        7 => input.truncate(start),
        8..11 => drop(input.splice(start..end, token.to_vec())),
        11 => drop(input.splice(start..start, token.repeat(rng.usize(2..300)))),
        12 => {
            let copies = input[start..end].repeat(rng.usize(1..50));
            input.splice(start..start, copies);
        }
        _ => drop(input.splice(start..start, token.to_vec())),
    }
    input
}

/// Drops, repeats, moves, indents or joins lines, or gives a key or a section another value.
pub(super) fn in_lines(input: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut lines: Vec<_> = input.split(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect();
    let (at, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
    let line = lines[at].clone();
    let value_at = line.iter().position(|byte| b":=[".contains(byte)).map_or(0, |it| it + 1);
    let (key, value) = line.split_at(value_at);
    match rng.u8(..9) {
        0 => drop(lines.remove(at)),
        1 => lines.insert(other, line),
        2 => lines.swap(at, other),
        3 => lines[at] = [&b"    "[..rng.usize(..=4)], line.trim_ascii_start()].concat(),
        4 => lines[at].make_ascii_uppercase(),
        5 => lines[at] = [key, b" \"", value.trim_ascii(), b"\""].concat(),
        6 => lines[at] = [key, b" ", nested(rng).as_bytes()].concat(),
        7 => lines[at] = [key, &damaged(value.to_vec(), rng)].concat(),
        _ => lines[at] = [key, b" ", super::values::word(rng).as_bytes()].concat(),
    }
    lines.join(&b'\n')
}

/// Around the depths at which parsers give up, or a few aliases of aliases.
fn nested(rng: &mut Rng) -> String {
    let depth = rng.choice([1, 2, 28, 58, 96, 124, 1000]).unwrap_or(1);
    match rng.u8(..3) {
        0 => "[".repeat(depth) + &"]".repeat(depth),
        1 => "{a: ".repeat(depth) + &"}".repeat(depth),
        _ => "[&a {k: v}, &b [*a, *a], &c [*b, *b], {<<: *a}, *c]".into(),
    }
}
