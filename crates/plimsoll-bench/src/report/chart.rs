//! The ratios as an SVG bar chart.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::{Measure, Report, Row, Step};

const SECTIONS: [(&str, Measure, &[Step]); 4] = [
    (
        "Cloud calls",
        Measure::Calls,
        &[
            Step::CreateCluster,
            Step::CreateBalancedCluster,
            Step::CreateWorkers,
            Step::DeleteWorkers,
            Step::Restart,
            Step::Settled,
        ],
    ),
    ("CPU time", Measure::Cpu, &[Step::CreateWorkers, Step::OpenstackFleet]),
    ("Peak resident memory", Measure::Resident, &[Step::Build, Step::OpenstackFleet]),
    ("Time taken", Measure::Time, &[Step::CreateClusterAndWorkers, Step::LostServer]),
];

const WIDTH: u32 = 860;
const MARGIN: u32 = 20;
const BARS_AT: u32 = 420;
const BAR_WIDTH: u32 = 260;
const LINE: u32 = 24;
const OURS: &str = "#1f6feb";
const THEIRS: &str = "#d0d7de";

impl Report {
    pub(crate) fn chart(&self) -> Result<String> {
        let (mut body, mut y) = (String::new(), 34);
        for (heading, measure, steps) in SECTIONS {
            // Rows are in order, so the last of a step is the largest, on the most real cloud.
            let compared = |step: &Step| {
                let mut rows = self.rows.iter().rev().filter(|row| row.case.step == *step);
                rows.find_map(|row| Some((row, row.ratio(measure)?)))
            };
            for (at, (row, ratio)) in steps.iter().filter_map(compared).enumerate() {
                if at == 0 {
                    y += LINE + 10;
                    writeln!(
                        body,
                        r#"<text x="{MARGIN}" y="{y}" font-weight="bold">{heading}</text>"#
                    )?;
                }
                y += LINE;
                bar(&mut body, y, row, measure, ratio)?;
            }
        }
        ensure!(!body.is_empty(), "the chart needs figures of CAPO's too; pass --capo");

        let (height, key) = (y + MARGIN, BARS_AT + 110);
        let title = "Plimsoll beside CAPO, on the same work";
        Ok(format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>{title}</title>
<rect width="{WIDTH}" height="{height}" fill="#ffffff"/>
<text x="{MARGIN}" y="34" font-size="16" font-weight="bold">{title}</text>
<rect x="{BARS_AT}" y="22" width="14" height="14" fill="{OURS}"/><text x="{}" y="34">Plimsoll</text>
<rect x="{key}" y="22" width="14" height="14" fill="{THEIRS}"/><text x="{}" y="34">CAPO</text>
{body}</svg>
"##,
            BARS_AT + 20,
            key + 20,
        ))
    }
}

/// The larger figure fills the width, and the smaller lies over it.
fn bar(svg: &mut String, y: u32, row: &Row, measure: Measure, ratio: f64) -> std::fmt::Result {
    let (full, top) = (f64::from(BAR_WIDTH), y - 12);
    let bars = match ratio <= 1.0 {
        true => [(THEIRS, full), (OURS, full * ratio)],
        false => [(OURS, full), (THEIRS, full / ratio)],
    };
    writeln!(svg, r#"<text x="{MARGIN}" y="{y}">{}</text>"#, row.case)?;
    for (colour, width) in bars {
        writeln!(
            svg,
            r#"<rect x="{BARS_AT}" y="{top}" width="{width:.1}" height="15" fill="{colour}"/>"#
        )?;
    }
    let [ours, theirs] = [Some(&row.plimsoll), row.capo.as_ref()]
        .map(|figures| figures.and_then(|it| measure.of(it)).map(|it| measure.show(it)));
    let (ours, theirs) = (ours.unwrap_or_default(), theirs.unwrap_or_default());
    writeln!(svg, r#"<text x="{}" y="{y}">{ours} vs {theirs}</text>"#, BARS_AT + BAR_WIDTH + 10)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Case, Cloud, Contender, Figures};

    #[test]
    fn a_bar_is_as_long_as_its_share_whoever_is_ahead() {
        let case = Case { step: Step::Restart, size: 24, cloud: Cloud::Real };
        for (ours, theirs, shorter) in [(10, 40, OURS), (40, 10, THEIRS)] {
            let mut report = Report::default();
            for (contender, calls) in [(Contender::Plimsoll, ours), (Contender::Capo, theirs)] {
                assert!(report.chart().is_err());
                let mut figures = Figures::default();
                figures.calls.all = calls;
                report.record(case, contender, figures);
            }
            let chart = report.chart().unwrap();
            assert!(chart.contains(&format!(r#"width="65.0" height="15" fill="{shorter}""#)));
            assert!(chart.contains(&format!(">{ours} vs {theirs}<")), "{chart}");
        }
    }
}
