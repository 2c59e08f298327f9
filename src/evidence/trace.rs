//! Auditing a trace's file, and drawing its reads.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result};
use tacit_audit::{Audit, Event, Report, Request, Shape, read_lines};

use super::heat::HeatMap;
use super::page::{Exhibit, Panel};

/// Some slots of one leaf that a batch reads.
pub struct LeafRead {
    /// The leaves in all.
    pub leaves: u64,
    /// The batch's record, and the microseconds at which its reads left.
    pub record: u64,
    pub at: u64,
    pub leaf: u64,
    pub slots: u64,
}

/// Audits a trace, and shows `see` each read of a leaf.
pub fn audit(path: &Path, mut see: impl FnMut(LeafRead)) -> Result<Report> {
    let mut check = || {
        let (mut audit, mut shape, mut record) = (Audit::default(), None::<Shape>, 0);
        read_lines(BufReader::new(File::open(path)?), |number, line| {
            audit.take(number, line.clone())?;
            match (line.event, &shape) {
                (Event::Start(start), _) => shape = Some(start.shape),
                (Event::Request(Request::Append(number, _)), _) => record = number,
                (Event::Request(Request::Ranges(batch)), Some(shape)) => {
                    let (leaves, at) = (shape.leaves(), line.at);
                    for ranges in &batch {
                        if let Some(leaf) = shape.leaf_of(&ranges.name) {
                            see(LeafRead {
                                leaves,
                                record,
                                at,
                                leaf,
                                slots: ranges.offsets.len() as u64,
                            });
                        }
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        audit.report()
    };
    check().with_context(|| format!("cannot audit {}", path.display()))
}

/// The most that the stages of a trace's bursts gave away.
pub fn bits(report: &Report) -> f64 {
    report.bursts.iter().fold(0.0, |bits, burst| bits + burst.bits)
}

pub fn exhibit(path: &Path) -> Result<(Exhibit, Report)> {
    let mut drawn = None;
    let report = audit(path, |LeafRead { leaves, record, leaf, slots, .. }| {
        let (first, map) = drawn.get_or_insert_with(|| (record, HeatMap::new(leaves)));
        map.add(record.saturating_sub(*first), leaf, slots);
    })?;
    let panel = drawn.map(|(_, map)| Panel::of_reads("Tacit", &map, &["First batch to last"]));
    let introduction = format!("The trace in {}.", path.display());
    Ok((
        Exhibit { title: "Where the reads fell", introduction, panels: Vec::from_iter(panel) },
        report,
    ))
}
