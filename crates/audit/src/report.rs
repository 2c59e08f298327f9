//! What an audit found.

use std::fmt;

use crate::Burst;
use crate::uniformity::FALSE_ALARM;

/// One thing that an audit checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// Every request is the simulator's.
    Shape,
    /// No slot is read twice.
    NoRepeats,
    /// A crash's open intent is repeated.
    Replay,
    /// The leaves are uniform and independent.
    Leaves,
    /// So are the slots.
    Slots,
    /// Requests leave on their deadlines.
    Timing,
}

impl Check {
    /// Its short name.
    pub fn title(self) -> &'static str {
        match self {
            Self::Shape => "Shape",
            Self::NoRepeats => "No slot twice",
            Self::Replay => "Replay after a crash",
            Self::Leaves => "Leaves",
            Self::Slots => "Slots",
            Self::Timing => "Timing",
        }
    }

    /// What passing it means.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Shape => {
                "Every name, size and count is what a simulator gives that knows no key, value or command."
            }
            Self::NoRepeats => "No piece of storage is read twice, so no two reads can be linked.",
            Self::Replay => {
                "Reads that a crash cut short are repeated exactly, and never drawn anew."
            }
            Self::Leaves => {
                "Reads fall evenly on the store, and earlier ones give no hint of where the next will fall."
            }
            Self::Slots => {
                "The same holds inside each file, so real data cannot be told from padding."
            }
            Self::Timing => "Requests leave on public deadlines, however much work a batch has.",
        }
    }
}

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It holds.
    Pass,
    /// It does not.
    Fail,
    /// The trace has nothing for it to look at.
    Skip,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Fail => "FAIL",
            Self::Skip => "skip",
        })
    }
}

/// One check's result.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The check.
    pub check: Check,
    /// How it came out.
    pub verdict: Verdict,
    /// What it looked at, or its first failure.
    pub detail: String,
}

/// The results of all checks.
#[derive(Clone, Debug)]
pub struct Report {
    /// Each check, in order.
    pub findings: Vec<Finding>,
    /// What the trace's paces let the store learn even so.
    pub declared: String,
    /// Its bursts, in order.
    pub bursts: Vec<Burst>,
}

impl Report {
    /// The checks that failed.
    pub fn failures(&self) -> Vec<Check> {
        let failed = self.findings.iter().filter(|finding| finding.verdict == Verdict::Fail);
        failed.map(|finding| finding.check).collect()
    }

    /// How often a sound trace fails, in words.
    pub fn false_alarms() -> String {
        format!(
            "False-alarm rate: a trace with no leak fails Leaves or Slots with a chance of at most \
             {FALSE_ALARM:e}. The other checks are exact, but a machine that stalls can fail Timing."
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { check, verdict, detail } in &self.findings {
            writeln!(f, "{verdict}  {}: {detail}", check.title())?;
        }
        writeln!(f, "\n{}\n{}", self.declared, Self::false_alarms())
    }
}
