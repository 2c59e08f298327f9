//! The bar charts in `docs/internals/plots`, each drawn from a table of the page.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::page::{self, Table};

/// They stay apart for the colour-blind.
const COLOURS: [RGBColor; 3] =
    [RGBColor(0, 114, 178), RGBColor(230, 159, 0), RGBColor(153, 153, 153)];
const BAR_PIXELS: usize = 18;

/// A label, and each bar's figure as it is written and as a number.
type Row<'a> = (String, Vec<(&'a str, f64)>);

struct Plot {
    part: &'static str,
    title: &'static str,
    /// How many columns name a row, and the headers of those that become bars.
    labels: usize,
    bars: &'static [&'static str],
}

#[rustfmt::skip]
const PLOTS: [Plot; 6] = [
    Plot { part: "commands", title: "Requests a second", labels: 2, bars: &["Tacit", "Redis SET"] },
    Plot { part: "size", title: "Microseconds for each pipelined request", labels: 2, bars: &["GET, µs", "SET, µs"] },
    Plot { part: "workloads", title: "Times fewer commits than with no privacy, by workload and delay in ms", labels: 2, bars: &["Ratio"] },
    Plot { part: "sequential", title: "MB a second, for 1 GiB in order", labels: 1, bars: &["Tacit", "gocryptfs", "Bare disk, synced write"] },
    Plot { part: "locality", title: "Times the speed with no prefetch, by the share that is read in order", labels: 1, bars: &["Static: speed", "Settled: speed"] },
    Plot { part: "cluster", title: "Requests a second", labels: 1, bars: &["Tacit", "rostl's map"] },
];

/// Draws the plot of each part that has figures.
pub fn draw(docs: &Path, page: &str) -> Result<()> {
    std::fs::create_dir_all(docs.join("plots"))?;
    for plot in &PLOTS {
        if let Some(table) = page::table(page, plot.part)? {
            std::fs::write(docs.join(format!("plots/{}.svg", plot.part)), plot.draw(&table)?)?;
        }
    }
    Ok(())
}

impl Plot {
    /// The rows that have every bar.
    fn rows<'a>(&self, table: &Table<'a>) -> Result<Vec<Row<'a>>> {
        let column = |name: &&str| {
            let found = table[0].iter().position(|header| header == name);
            found.with_context(|| format!("{} has no column {name}", self.part))
        };
        let columns = self.bars.iter().map(column).collect::<Result<Vec<_>>>()?;
        let rows = table[1..].iter().filter_map(|row| {
            let bars = columns.iter().map(|&at| Some((row[at], row[at].parse().ok()?)));
            Some((row[..self.labels].join(", "), bars.collect::<Option<_>>()?))
        });
        Ok(rows.collect())
    }

    fn draw(&self, table: &Table<'_>) -> Result<String> {
        let (rows, group, mut svg) = (self.rows(table)?, self.bars.len() + 1, String::new());
        let longest = rows.iter().flat_map(|(_, bars)| bars).fold(0.0, |most, bar| bar.1.max(most));
        // The legend has the room of one more row.
        let lines = (rows.len() + usize::from(self.bars.len() > 1)) * group;
        let (height, size) = (lines as f64, (760, (60 + BAR_PIXELS * lines) as u32));
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(self.title, ("sans-serif", 18))
            .margin(10)
            .margin_left(240)
            .build_cartesian_2d(0.0..longest * 1.15, height..0.0)?;
        let font = |side| TextStyle::from(("sans-serif", 15)).pos(Pos::new(side, VPos::Center));
        for (index, (name, colour)) in self.bars.iter().zip(COLOURS).enumerate() {
            let bars = || {
                let tops = (0..).step_by(group).map(move |top: usize| (top + index) as f64);
                tops.zip(rows.iter().map(move |(_, bars)| bars[index]))
            };
            let bar =
                |(top, (_, len))| Rectangle::new([(0.0, top), (len, top + 0.9)], colour.filled());
            let key = move |(x, y)| Rectangle::new([(x, y - 5), (x + 14, y + 5)], colour.filled());
            chart.draw_series(bars().map(bar))?.label(*name).legend(key);
            chart.draw_series(bars().map(|(top, (text, len))| {
                EmptyElement::at((len, top + 0.45))
                    + Text::new(text.to_owned(), (4, 0), font(HPos::Left))
            }))?;
        }
        for (row, (label, _)) in rows.iter().enumerate() {
            let (x, y) =
                chart.backend_coord(&(0.0, (row * group) as f64 + self.bars.len() as f64 / 2.0));
            area.draw_text(label, &font(HPos::Right), (x - 8, y))?;
        }
        if self.bars.len() > 1 {
            let mut legend = chart.configure_series_labels();
            legend
                .position(SeriesLabelPosition::LowerRight)
                .label_font(("sans-serif", 15))
                .draw()?;
        }
        area.present()?;
        drop((chart, area));
        Ok(svg)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_committed_plot_is_that_of_the_pages_figures() {
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/internals");
        let page = std::fs::read_to_string(docs.join("performance.md")).unwrap();
        for plot in &PLOTS {
            let table = page::table(&page, plot.part).unwrap().unwrap();
            assert!(plot.rows(&table).unwrap().len() > 1, "{}", plot.part);
            let committed = std::fs::read_to_string(docs.join(format!("plots/{}.svg", plot.part)));
            assert!(plot.draw(&table).unwrap() == committed.unwrap(), "{}", plot.part);
        }
    }
}
