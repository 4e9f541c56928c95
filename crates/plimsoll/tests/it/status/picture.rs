//! docs/status.svg: what `plimsoll status` prints on a terminal, for a real operator's clusters.
//!
//! To draw it again: `UPDATE_PICTURE=1 cargo test --test it picture`

use std::{env, fs, path::Path};

use plimsoll_core::Truth::True;
use plimsoll_lab::openstack::{Effect, Fault, Service};
use serde_json::{Value, json};

use super::{columns::kubectl_get, on_a_terminal, status};
use crate::{
    harness::{Role, World, secs},
    program::succeeds,
};

const COLUMNS: u16 = 88;
/// A character's width, a line's height and the margin.
const CELL: f64 = 8.4;
const ROW: usize = 19;
const MARGIN: usize = 18;

/// Its own dark background makes it legible on any page. Each run of text is given its place and
/// length, and the tree is drawn as lines, so that the reader's font does not matter.
fn svg(screen: &str) -> String {
    let x = |column: usize| MARGIN as f64 + CELL * column as f64;
    let (mut texts, mut branches) = (String::new(), String::new());
    for (row, line) in screen.lines().enumerate() {
        let (top, mut column) = (MARGIN + ROW * row, 0);
        for run in format!("0m{line}").split("\x1b[") {
            let (code, run) = run.split_once('m').unwrap();
            let text = run.trim_start_matches([' ', '│', '├', '└', '─']);
            for mark in run.strip_suffix(text).unwrap().chars() {
                let (middle, half) = (x(column) + CELL / 2.0, ROW / 2);
                branches += &match mark {
                    '│' => format!("M{middle:.1} {top}v{ROW}"),
                    '├' => format!("M{middle:.1} {top}v{ROW}m0 -{}h12", ROW - half),
                    '└' => format!("M{middle:.1} {top}v{half}h12"),
                    _ => String::new(),
                };
                column += 1;
            }
            // Only single spaces may be left in a run, as SVG joins them.
            for words in text.split("  ") {
                let start = column + usize::from(words.starts_with(' '));
                column += words.chars().count() + 2;
                let length = CELL * words.trim().chars().count() as f64;
                let words = words.trim().replace('&', "&amp;").replace('<', "&lt;");
                if !words.is_empty() {
                    let place = format!(r#"x="{:.1}" y="{}""#, x(start), top + 14);
                    texts += &format!(
                        "<text {place} textLength=\"{length:.1}\"{}>{words}</text>\n",
                        dress(code)
                    );
                }
            }
            column -= 2;
        }
    }
    let (width, height) =
        (x(COLUMNS.into()) + MARGIN as f64, ROW * screen.lines().count() + 2 * MARGIN);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height}" viewBox="0 0 {width:.0} {height}" role="img">
<title>plimsoll status, with one cluster degraded, one retrying and one ready</title>
<rect x="0.5" y="0.5" width="{:.0}" height="{}" rx="8" fill="#161b22" stroke="#484f58"/>
<path d="{branches}" fill="none" stroke="#8b949e"/>
<g fill="#e6edf3" font-size="14" font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace">
{texts}</g>
</svg>
"##,
        width - 1.0,
        height - 1,
    )
}

fn dress(code: &str) -> &'static str {
    match code {
        "0" => "",
        "1" => r#" font-weight="bold""#,
        "2" => r##" fill="#9198a1""##,
        "31" => r##" fill="#ff7b72""##,
        "32" => r##" fill="#56d364""##,
        "33" => r##" fill="#e3b341""##,
        "36" => r##" fill="#56d4dd""##,
        other => panic!("the picture has no colour for {other}"),
    }
}

/// The words and their colours, without the times and the dim remarks, which differ from run to run.
fn essence(svg: &str) -> Vec<String> {
    let lines = svg.lines().filter(|line| !line.contains(dress("2")));
    let runs = lines.filter_map(|it| it.split_once("textLength=\"")?.1.split_once('"'));
    let is_lasting = |word: &&str| !word.starts_with(|c: char| c.is_ascii_digit());
    runs.map(|(_, run)| Vec::from_iter(run.split(' ').filter(is_lasting)).join(" ")).collect()
}

#[tokio::test]
async fn the_picture_shows_what_a_real_fleet_prints() {
    // Not the usual window, which `status` has to learn from the objects.
    let world = World::builder().failure_window(secs(540)).start().await;
    for name in ["dev", "prod", "staging"] {
        world.cluster(name, json!({})).await;
        world.machine(name, &format!("{name}-cp-0"), Role::ControlPlane, json!({})).await;
    }
    world.all_ready().await;
    let typo = json!({"flavor": {"filter": {"name": "m1.meduim"}}});
    world.machine("prod", "prod-md-0", Role::Worker, typo).await.until_is("Degraded", True).await;
    let _outage = world.simulator().inject(Fault::new(
        Service::Compute,
        "POST",
        "*/servers",
        Effect::Status(503),
    ));
    let retrying = world.machine("staging", "staging-md-0", Role::Worker, json!({})).await;
    retrying.until_is("Retrying", True).await;

    let (plane, flags) = (world.control_plane, format!("-n {}", world.name));
    let json = format!("{flags} osm/staging-md-0 -o json");
    let json: Value =
        serde_json::from_str(&succeeds(&mut status(plane.kubeconfig(), &json)).await).unwrap();
    let time = |name| json["items"][0][name].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(time("degradesAt").duration_since(time("since")).as_secs(), 540);

    for version in ["v1beta1", "v1beta2"] {
        let kind = format!("openstackmachines.{version}.infrastructure.cluster.x-k8s.io");
        if let Some(rows) = kubectl_get(plane, &format!("{kind} {flags}")).await {
            assert_eq!(rows[0], "NAME CLUSTER READY REASON DEGRADED MACHINE ADDRESS AGE");
            assert!(rows[1].starts_with("dev-cp-0 dev True Ready False dev-cp-0 10.6.0."));
            assert!(rows[3].starts_with("prod-md-0 prod False DependencyFailed True prod-md-0"));
        }
    }

    let screen = succeeds(&mut on_a_terminal(plane.kubeconfig(), &flags, (COLUMNS, 50))).await;
    // The namespace is numbered, so it gets a steady name that is as long.
    let (named, steady) = (format!(" in {}\x1b[0m", world.name), " in team\x1b[0m");
    let screen = screen.replace(&named, &format!("{steady:<0$}", named.len()));
    let drawn = svg(&format!("\x1b[2m$\x1b[0m kubectl plimsoll -n team\n{screen}"));
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/status.svg");
    if env::var_os("UPDATE_PICTURE").is_some() {
        fs::write(&file, &drawn).unwrap();
    }
    let kept = fs::read_to_string(file).unwrap();
    assert_eq!(essence(&kept), essence(&drawn), "set UPDATE_PICTURE=1 to draw it again:\n{screen}");
    assert!(["Degraded", "degrades in", "Ready"].iter().all(|words| drawn.contains(words)));
}
