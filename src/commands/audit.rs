//! `tacit audit`.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tacit_audit::{Audit, Event, Report, Request, Shape, read_lines};

use crate::evidence::clinic::{self, FREQUENT, PATIENTS, Week};
use crate::evidence::heat::HeatMap;
use crate::evidence::page::{CHANCE, Page, Panel};
use crate::terminal;

/// The columns of the clinic's heat maps.
const STEPS: u64 = 70;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `tacit serve --trace` wrote [default: run a clinic's week on a temporary store].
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
    let (introduction, panels, report) =
        args.trace.as_deref().map_or_else(show_clinic, show_trace)?;
    if let Some(path) = &args.html {
        let page = Page { introduction: &introduction, panels: &panels, report: &report };
        fs::write(path, page.to_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
        crate::terminal::say(format_args!("Wrote {}.", path.display()));
    }
    let mut text = String::new();
    for (title, found) in panels.iter().filter_map(|panel| Some((panel.title, panel.found?))) {
        text += &format!(
            "{title}: the attack picks out {found} of the {FREQUENT} frequently seen patients. \
             Chance is {CHANCE:.1}.\n"
        );
    }
    let finding = |it: &tacit_audit::Finding| {
        let verdict = it.verdict.to_string().to_lowercase();
        serde_json::json!({ "check": it.check.title(), "verdict": verdict, "detail": it.detail })
    };
    let findings: Vec<_> = report.findings.iter().map(finding).collect();
    let printed = args.output.print(
        format_args!("{introduction}\n{text}\n{}\n", report.to_string().trim_end()),
        &serde_json::json!({ "passed": report.failures().is_empty(), "findings": findings, "declared": report.declared }),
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

/// Audits a trace, and shows `see` each read of a leaf: the leaves in all, the record, the leaf and
/// the number of slots.
fn audit(path: &Path, mut see: impl FnMut(u64, u64, u64, u64)) -> Result<Report> {
    let mut check = || {
        let (mut audit, mut shape, mut record) = (Audit::default(), None::<Shape>, 0);
        read_lines(BufReader::new(File::open(path)?), |number, line| {
            audit.take(number, line.clone())?;
            match (line.event, &shape) {
                (Event::Start(start), _) => shape = Some(start.shape),
                (Event::Request(Request::Append(number, _)), _) => record = number,
                (Event::Request(Request::Ranges(batch)), Some(shape)) => {
                    let leaves = batch
                        .iter()
                        .filter_map(|one| Some((shape.leaf_of(&one.name)?, one.offsets.len())));
                    leaves
                        .for_each(|(leaf, slots)| see(shape.leaves(), record, leaf, slots as u64));
                }
                _ => {}
            }
            Ok(())
        })?;
        audit.report()
    };
    check().with_context(|| format!("cannot audit {}", path.display()))
}

fn show_trace(path: &Path) -> Result<(String, Vec<Panel>, Report)> {
    let mut drawn = None;
    let report = audit(path, |leaves, record, leaf, slots| {
        let (first, map) = drawn.get_or_insert_with(|| (record, HeatMap::new(leaves)));
        map.add(record.saturating_sub(*first), leaf, slots);
    })?;
    let panel = drawn.map(|(_, map)| Panel { title: "Tacit", map, found: None });
    Ok((format!("The trace in {}.", path.display()), panel.into_iter().collect(), report))
}

fn show_clinic() -> Result<(String, Vec<Panel>, Report)> {
    terminal::say("Playing a clinic's week on two temporary stores. This takes about 10 seconds.");
    let folder = tempfile::Builder::new()
        .prefix("tacit-audit-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    let (week, trace) = (Week::draw(), folder.path().join("trace"));
    let vault = clinic::make_store(folder.path())?;
    let (encrypted, hidden) = std::thread::scope(|scope| {
        let encrypted = std::thread::Builder::new()
            .spawn_scoped(scope, || week.play_encrypted(folder.path()))?;
        let hidden = week.play(vault, &trace)?;
        anyhow::Ok((encrypted.join().ok().context("a visit failed")??, hidden))
    })?;
    let (mut seen, moments) = hidden;
    let report = audit(&trace, |leaves, record, leaf, slots| {
        seen.places = leaves;
        seen.reads.entry(record).or_default().extend((0..slots).map(|_| leaf));
    })?;
    let panels = [("Encryption only", encrypted), ("Tacit", (seen, moments))].map(
        |(title, (seen, moments))| {
            let found =
                seen.suspects(FREQUENT).iter().filter(|one| week.frequent.contains(one)).count();
            Panel { title, map: seen.heat_map(moments, STEPS), found: Some(found) }
        },
    );
    let introduction = format!(
        "A made-up clinic opens the charts of {PATIENTS} patients {} times in a week. {FREQUENT} of \
         them are seen often, on regular days. The provider knows the time of one routine check-up of \
         each patient, and counts how often the places that were read then are read again. Tacit runs \
         at a fixed pace of {} accesses a second.",
        week.openings(),
        clinic::RATE,
    );
    Ok((introduction, panels.into(), report))
}
