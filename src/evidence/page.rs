//! An audit as one page, which needs no other file and runs no script.

use std::fmt::{self, Display, Formatter};

use html_escape::encode_text;
use tacit_audit::{Finding, Report, Verdict};

use super::clinic::{FREQUENT, PATIENTS};
use super::heat::HeatMap;

const STYLE: &str = include_str!("page.css");
const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
/// How many of the frequent patients a guess at random finds on average.
pub const CHANCE: f64 = (FREQUENT * FREQUENT) as f64 / PATIENTS as f64;

/// The most that it finds in 99 runs of 100.
fn luck() -> usize {
    let ways = |all: usize, some: usize| {
        (0..some).map(|at| (all - at) as f64 / (at + 1) as f64).product::<f64>()
    };
    let chance = |found| {
        ways(FREQUENT, found) * ways(PATIENTS - FREQUENT, FREQUENT - found)
            / ways(PATIENTS, FREQUENT)
    };
    (0..FREQUENT).find(|&most| (0..=most).map(chance).sum::<f64>() >= 0.99).unwrap_or(FREQUENT)
}

/// What one store saw.
pub struct Panel {
    pub title: &'static str,
    pub map: HeatMap,
    /// In the clinic, how many of the frequent patients the attack picked out.
    pub found: Option<usize>,
}

pub struct Page<'a> {
    pub introduction: &'a str,
    pub panels: &'a [Panel],
    pub report: &'a Report,
}

impl Display for Panel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "<figure><h2>{}</h2>{}<div class=axis>", self.title, self.map)?;
        let labels = if self.found.is_some() { &DAYS[..] } else { &["First batch to last"] };
        labels.iter().try_for_each(|label| write!(f, "<span>{label}</span>"))?;
        write!(
            f,
            "</div><figcaption>A row is a place in the store. The darkest cell has {} reads.",
            self.map.most()
        )?;
        if let Some(found) = self.found {
            let percent = |count: f64| 100.0 * count / FREQUENT as f64;
            write!(
                f,
                "<p class=score>The attack picks out <b>{found} of the {FREQUENT}</b> frequently seen \
                 patients.</p><div class=bar><div style='width:{:.0}%'></div><i style='left:{:.1}%'></i>\
                 </div>The mark is chance: guessing finds {CHANCE:.1} on average, and up to {} in 99 runs of 100.",
                percent(found as f64),
                percent(CHANCE),
                luck(),
            )?;
        }
        f.write_str("</figcaption></figure>")
    }
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "<!doctype html>\n<html lang=en><meta charset=utf-8>\
             <meta name=viewport content='width=device-width, initial-scale=1'>\
             <title>Tacit audit</title><style>{STYLE}</style>\
             <main><h1>What the storage provider sees</h1><p>{}</p><div class=panels>",
            encode_text(self.introduction)
        )?;
        self.panels.iter().try_for_each(|panel| panel.fmt(f))?;
        let verdict = if self.report.failures().is_empty() { "passes" } else { "fails" };
        write!(f, "</div><h2>Tacit’s trace {verdict} the audit</h2><table>")?;
        for Finding { check, verdict, detail } in &self.report.findings {
            let (class, word) = match verdict {
                Verdict::Pass => ("pass", "Pass"),
                Verdict::Fail => ("fail", "Fail"),
                Verdict::Skip => ("skip", "Skipped"),
            };
            let (title, meaning, detail) = (check.title(), check.meaning(), encode_text(detail));
            write!(
                f,
                "<tr><td class={class}>{word}<th scope=row>{title}<td>{meaning}<small>{detail}</small>"
            )?;
        }
        writeln!(
            f,
            "</table><p>{}</p><p><small>{} Tacit has had no outside audit.</small></p></main></html>",
            self.report.declared,
            Report::false_alarms()
        )
    }
}

#[cfg(test)]
mod tests {
    use tacit_audit::Check;

    use super::*;

    #[test]
    fn text_from_a_trace_stays_text() {
        let finding =
            Finding { check: Check::Shape, verdict: Verdict::Fail, detail: "<script>".into() };
        let report =
            Report { findings: vec![finding], declared: String::new(), bursts: Vec::new() };
        let page = Page { introduction: "<script>", panels: &[], report: &report }.to_string();
        assert_eq!((page.matches("&lt;script&gt;").count(), page.contains("<script")), (2, false));
    }
}
