//! A report as people read it: Markdown that lines up in a terminal.

use std::fmt::{self, Display, Formatter};

use super::{Baseline, Check, Comparison, Fixed, OnDemand, Report, Sweep, Verdict, latency_ratio};
use crate::Scale;
use crate::fixed::Paced;
use crate::measure::Sample;

fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

impl Sample {
    fn rate(&self) -> String {
        format!("{:.0}{}", self.commits_per_second, if self.steady { "" } else { "?" })
    }

    fn median(&self) -> String {
        figure(self.median_ms, 2)
    }

    fn aborts(&self) -> String {
        self.abort_rate.map_or("-".into(), |rate| format!("{:.1}%", 100.0 * rate))
    }
}

impl Display for Sample {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (clients, rate, median) = (self.clients, self.rate(), self.median());
        write!(
            f,
            "{clients} clients, {rate} a second, median {median} ms, {} aborts",
            self.aborts()
        )?;
        if self.refused > 0 { write!(f, ", {} tries refused", self.refused) } else { Ok(()) }
    }
}

impl Display for Paced {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { rate, interval_ms, late_share, saturated, light } = self;
        let late = 100.0 * late_share;
        write!(
            f,
            "{rate:.0} accesses a second every {interval_ms:.0} ms, {late:.0}% late: {saturated}; {light}"
        )
    }
}

impl Display for Check {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}: ", self.suite, self.system)?;
        if self.broken.is_empty() {
            return f.write_str("consistent");
        }
        write!(
            f,
            "INCONSISTENT. These do not hold: {}",
            Vec::from_iter(self.broken.clone()).join("; ")
        )
    }
}

impl Display for Baseline {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotMeasured { reason } => write!(
                f,
                "NoPriv was not held against durable Redis, because {reason}. So this run does not \
                 show that it is a fair baseline."
            ),
            Self::Measured { ratio, target, met, nopriv, redis } => write!(
                f,
                "On YCSB A with no delay, NoPriv reaches {} a second and durable Redis {}. That is \
                 {} of Redis's rate, and it needs {target}, so it {} as a baseline.",
                nopriv.peak.rate(),
                redis.peak.rate(),
                figure(*ratio, 2),
                if *met { "counts" } else { "does not count" },
            ),
        }
    }
}

impl Verdict {
    fn cells(&self) -> [String; 3] {
        let met = self.met.map_or("-", |met| if met { "pass" } else { "FAIL" });
        [figure(self.ratio, 2), figure(self.target, 1), met.into()]
    }
}

impl Sweep {
    fn peak_cell(&self) -> String {
        let mark = if self.peaks_at_the_end() { "+" } else { "" };
        format!("{} ({}{mark})", self.peak.rate(), self.peak.clients)
    }
}

impl Comparison {
    fn row(&self, cells: impl IntoIterator<Item = String>) -> Vec<String> {
        [self.workload.to_string(), self.delay_ms.to_string()].into_iter().chain(cells).collect()
    }

    fn throughput_row(&self) -> Vec<String> {
        let Self { tacit, nopriv, .. } = self;
        let costs =
            [tacit.peak.aborts(), nopriv.peak.aborts(), figure(tacit.peak.accesses_per_commit, 1)];
        let peaks = [tacit.peak_cell(), nopriv.peak_cell()];
        self.row(peaks.into_iter().chain(self.throughput.cells()).chain(costs))
    }

    fn latency_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.pairs().filter(|(tacit, _)| tacit.clients == self.latency_clients).map(|pair| {
            let medians = [pair.0.clients.to_string(), pair.0.median(), pair.1.median()];
            self.row(medians.into_iter().chain(self.latency.cells()))
        })
    }

    fn on_demand_row(&self) -> Option<Vec<String>> {
        let OnDemand { sweep, share_in_bursts, reaches_share } = self.on_demand.as_ref()?;
        let peaks = [&self.tacit.peak, &sweep.peak];
        let accesses = peaks.map(|peak| figure(peak.accesses_per_commit, 1));
        let share = [figure(*share_in_bursts, 2), word(*reaches_share)];
        Some(self.row(peaks.map(|peak| peak.rate()).into_iter().chain(share).chain(accesses)))
    }

    fn fixed_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.fixed.iter().map(|fixed @ Fixed { pace, .. }| {
            self.row([
                format!("{:.0}", pace.rate),
                format!("{:.0}", pace.interval_ms),
                format!("{:.0}%", 100.0 * pace.late_share),
                pace.saturated.rate(),
                pace.saturated.aborts(),
                figure(fixed.slowdown, 2),
                pace.light.median(),
                figure(fixed.latency_ratio, 1),
                word(fixed.beats_obladi),
                figure(fixed.share_of_on_demand, 2),
                word(fixed.reaches_share),
            ])
        })
    }

    fn sample_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.pairs().map(|pair @ (tacit, nopriv)| {
            self.row([
                tacit.clients.to_string(),
                tacit.rate(),
                nopriv.rate(),
                tacit.median(),
                nopriv.median(),
                figure(latency_ratio(pair), 2),
                tacit.aborts(),
                nopriv.aborts(),
            ])
        })
    }
}

/// Writes a table whose rows start with a workload and a delay. `columns` names the rest.
fn table(
    f: &mut Formatter<'_>,
    title: &str,
    columns: &str,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let header = ["Workload", "Delay, ms"].into_iter().chain(columns.split('|'));
    let mut rows: Vec<_> = [header.map(String::from).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let mut rule: Vec<_> = widths.iter().map(|width| "-".repeat(width - 1) + ":").collect();
    rule[0] = "-".repeat(widths[0]);
    rows.insert(1, rule);
    writeln!(f, "{title}\n")?;
    for row in rows {
        write!(f, "| {:1$} |", row[0], widths[0])?;
        row.iter()
            .zip(&widths)
            .skip(1)
            .try_for_each(|(cell, width)| write!(f, " {cell:>width$} |"))?;
        writeln!(f)?;
    }
    writeln!(f)
}

fn word(holds: bool) -> String {
    if holds { "yes" } else { "no" }.to_owned()
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = || self.comparisons.iter();
        table(
            f,
            "Commits a second, and median latency. ? marks a system that never warmed up.",
            "Clients|Tacit|NoPriv|Tacit, ms|NoPriv, ms|Latency ratio|Tacit aborts|NoPriv aborts",
            all().flat_map(Comparison::sample_rows),
        )?;
        table(
            f,
            "Peak commits a second, with the clients in brackets. + marks the most that were tried.",
            "Tacit|NoPriv|Ratio|At most|Result|Tacit aborts|NoPriv aborts|Accesses a commit",
            all().map(Comparison::throughput_row),
        )?;
        table(
            f,
            "Median latency at equal clients.",
            "Clients|Tacit, ms|NoPriv, ms|Ratio|At most|Result",
            all().flat_map(Comparison::latency_rows),
        )?;
        if all().any(|comparison| comparison.on_demand.is_some()) {
            table(
                f,
                "Tacit's peak at its default pace, and on demand.",
                "In bursts|On demand|Ratio|At least 0.8|Accesses in bursts|Accesses on demand",
                all().filter_map(Comparison::on_demand_row),
            )?;
            table(
                f,
                "At fixed paces. One with over 10% of its batches late meets no target.",
                "Rate|Interval, ms|Late|Commits|Aborts|Ratio|Median, ms|Ratio|Beats Obladi|Of on demand|At least 0.8",
                all().flat_map(Comparison::fixed_rows),
            )?;
        }
        if self.scale == Scale::Small {
            writeln!(f, "The targets are set for the full scale, and this run was small.\n")?;
        }
        writeln!(f, "{}\n", self.baseline)?;
        self.checks.iter().try_for_each(|check| writeln!(f, "- {check}"))?;
        self.errors.iter().try_for_each(|error| writeln!(f, "- {error}"))
    }
}
