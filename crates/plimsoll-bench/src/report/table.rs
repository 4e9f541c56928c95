//! The report as text.

use std::fmt;

use super::targets::Verdict;
use super::{Contender, Measure, Report};

fn line(
    f: &mut fmt::Formatter<'_>,
    label: &str,
    cell: impl Fn(Measure) -> Option<String>,
    load: &str,
) -> fmt::Result {
    let cells = Measure::ALL.map(|it| format!("{:>11}", cell(it).unwrap_or_else(|| "-".into())));
    writeln!(f, "{}", format!("  {label:8}{}{load:>7}", cells.concat()).trim_end())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.hardware)?;
        line(f, "", |measure| Some(measure.key().into()), "load")?;
        for row in &self.rows {
            writeln!(f, "{}", row.case)?;
            let capo = row.capo.as_ref().map(|figures| (Contender::Capo, figures));
            for (who, figures) in [(Contender::Plimsoll, &row.plimsoll)].into_iter().chain(capo) {
                let load = format!("{:.1}", figures.load);
                line(f, who.name(), |it| it.of(figures).map(|value| it.show(value)), &load)?;
            }
            if capo.is_some() {
                line(f, "ratio", |it| row.ratio(it).map(|ratio| format!("{ratio:.2}")), "")?;
            }
        }
        writeln!(f, "\nTargets")?;
        for judgement in self.judgements() {
            let verdict = match judgement.verdict {
                Verdict::Holds => "holds",
                Verdict::Unmeasured => "unmeasured",
                Verdict::Missed => "MISSED",
            };
            let findings = judgement.findings.join("; ");
            let colon = if findings.is_empty() { "" } else { ": " };
            writeln!(f, "  {verdict:11}{}{colon}{findings}", judgement.work)?;
        }
        Ok(())
    }
}
