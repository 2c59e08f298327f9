//! `tacit audit`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tacit_audit::{Finding, Report};

use crate::evidence::page::{Exhibit, Page, Score};
use crate::evidence::{clinic, files, trace};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `tacit serve --trace` wrote. With none, it also attacks a set of files [default: run a clinic's week on a temporary store].
    trace: Option<PathBuf>,
    /// Also write the results as one self-contained web page.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: crate::report::Output,
}

pub fn run(args: &Args) -> Result<()> {
    if let Some(page) = &args.html {
        check_page(page, args.trace.as_deref())?;
    }
    let (subject, (exhibits, report)) = match &args.trace {
        Some(path) => {
            ("Tacit’s trace", trace::exhibit(path).map(|(one, report)| (vec![one], report))?)
        }
        None => ("Tacit’s trace of the clinic", run_attacks()?),
    };
    if let Some(path) = &args.html {
        let page = Page { exhibits: &exhibits, subject, report: &report };
        fs::write(path, page.to_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
        terminal::say(format_args!("Wrote {}.", path.display()));
    }
    let (mut text, mut attacks) = (String::new(), Vec::new());
    for Exhibit { introduction, panels, .. } in &exhibits {
        text += &format!("{introduction}\n");
        for (panel, score) in panels.iter().filter_map(|it| Some((it, it.score.as_ref()?))) {
            let (store, Score { found, of, things, chance, .. }) = (panel.title, score);
            text += &format!(
                "{store}: the attack picks out {score} {things}. Chance is {chance:.1}.\n"
            );
            attacks.push(json!({ "target": things, "store": store, "found": found, "of": of, "chance": chance }));
        }
        text += "\n";
    }
    text.extend(args.trace.is_none().then(|| format!("{subject}:\n")));
    let finding = |it: &Finding| {
        let verdict = it.verdict.to_string().to_lowercase();
        json!({ "check": it.check.title(), "verdict": verdict, "detail": it.detail })
    };
    let findings: Vec<_> = report.findings.iter().map(finding).collect();
    let stages: usize = report.bursts.iter().map(|burst| burst.rungs.len()).sum();
    let bursts =
        json!({ "count": report.bursts.len(), "stages": stages, "bits": trace::bits(&report) });
    let printed = args.output.print(
        format_args!("{text}{}\n", report.to_string().trim_end()),
        &json!({
            "passed": report.failures().is_empty(), "findings": findings, "declared": report.declared,
            "bursts": bursts, "attacks": attacks,
        }),
    );
    ensure!(report.failures().is_empty(), "the trace fails the audit");
    printed
}

/// Finds what would keep the page from being written, before the work.
fn check_page(page: &Path, trace: Option<&Path>) -> Result<()> {
    let is_trace = |trace: &Path| {
        trace.canonicalize().ok().zip(page.canonicalize().ok()).is_some_and(|(a, b)| a == b)
    };
    ensure!(!trace.is_some_and(is_trace), "the page would replace the trace. Give it another name");
    let folder = std::path::absolute(page)?;
    ensure!(
        !page.is_dir() && folder.parent().is_some_and(Path::is_dir),
        "cannot write {}: it must name a file in a folder that exists",
        page.display()
    );
    Ok(())
}

/// Both exhibits, and the audit of the clinic's trace.
fn run_attacks() -> Result<(Vec<Exhibit>, Report)> {
    terminal::say(
        "Playing a clinic's week and reading files, on temporary stores. This takes about 20 seconds.",
    );
    let folder = tempfile::Builder::new()
        .prefix("tacit-audit-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    // The week passes while the files are read on demand, where the attack has no need of quiet.
    std::thread::scope(|scope| {
        let clinic =
            std::thread::Builder::new().spawn_scoped(scope, || clinic::exhibit(folder.path()))?;
        let files = files::exhibit(folder.path());
        let (clinic, report) = clinic.join().ok().context("a visit failed")??;
        Ok((vec![clinic, files?], report))
    })
}
