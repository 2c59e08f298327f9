//! An audit as one page, which needs no other file and runs no script.

use std::fmt::{self, Display, Formatter};

use html_escape::encode_text;
use tacit_audit::{Finding, Report, Verdict};

use super::heat::HeatMap;

const STYLE: &str = include_str!("page.css");

/// How an attack did.
pub struct Score {
    pub found: f64,
    pub of: usize,
    pub things: &'static str,
    /// What a guess at random finds on average, and at most in 99 runs of 100.
    pub chance: f64,
    pub luck: Option<usize>,
}

/// What one store saw.
pub struct Panel {
    pub title: &'static str,
    /// An SVG image, and the labels below it.
    pub picture: String,
    pub axis: &'static [&'static str],
    pub caption: String,
    pub score: Option<Score>,
}

/// One workload, on one store or several.
pub struct Exhibit {
    pub title: &'static str,
    pub introduction: String,
    pub panels: Vec<Panel>,
}

pub struct Page<'a> {
    pub exhibits: &'a [Exhibit],
    /// The trace that the report is of.
    pub subject: &'static str,
    pub report: &'a Report,
}

impl Panel {
    pub fn of_reads(title: &'static str, map: &HeatMap, axis: &'static [&'static str]) -> Self {
        let caption =
            format!("A row is a place in the store. The darkest cell has {} reads.", map.most());
        Self { title, picture: map.to_string(), axis, caption, score: None }
    }
}

impl Display for Score {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} of the {}", (10.0 * self.found).round() / 10.0, self.of)
    }
}

impl Display for Panel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "<figure><h3>{}</h3>{}<div class=axis>", self.title, self.picture)?;
        self.axis.iter().try_for_each(|label| write!(f, "<span>{label}</span>"))?;
        f.write_str("</div><figcaption>")?;
        if let Some(score @ Score { found, of, things, chance, luck }) = &self.score {
            let [found, mark] = [found, chance].map(|count| 100.0 * count / *of as f64);
            write!(
                f,
                "<p class=score>The attack picks out <b>{score}</b> {things}.</p><div class=bar>\
                 <div style='width:{found:.0}%'></div><i style='left:{mark:.1}%'></i></div>\
                 The mark is chance: {chance:.1} on average",
            )?;
            luck.iter().try_for_each(|most| write!(f, ", and up to {most} in 99 runs of 100"))?;
            f.write_str(".<br>")?;
        }
        write!(f, "{}</figcaption></figure>", encode_text(&self.caption))
    }
}

impl Display for Exhibit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let introduction = encode_text(&self.introduction);
        write!(f, "<h2>{}</h2><p>{introduction}</p><div class=panels>", self.title)?;
        self.panels.iter().try_for_each(|panel| panel.fmt(f))?;
        f.write_str("</div>")
    }
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "<!doctype html>\n<html lang=en><meta charset=utf-8>\
             <meta name=viewport content='width=device-width, initial-scale=1'>\
             <title>Tacit audit</title><style>{STYLE}</style>\
             <main><h1>What the storage provider sees</h1>"
        )?;
        self.exhibits.iter().try_for_each(|exhibit| exhibit.fmt(f))?;
        let verdict = if self.report.failures().is_empty() { "passes" } else { "fails" };
        write!(f, "<h2>{} {verdict} the audit</h2><table>", self.subject)?;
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
        let exhibits =
            &[Exhibit { title: "", introduction: "<script>".into(), panels: Vec::new() }];
        let page = Page { exhibits, subject: "", report: &report }.to_string();
        assert_eq!((page.matches("&lt;script&gt;").count(), page.contains("<script")), (2, false));
    }
}
