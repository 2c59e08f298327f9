//! A picture of points, with both scales logarithmic.

use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;

pub struct Scatter {
    pub points: Vec<(f64, f64)>,
    pub across: RangeInclusive<f64>,
    pub up: RangeInclusive<f64>,
}

/// How far along a range a value is, as a percentage that leaves a margin.
fn place(value: f64, range: &RangeInclusive<f64>) -> f64 {
    let share = (value / range.start()).ln() / (range.end() / range.start()).ln();
    4.0 + 92.0 * share.clamp(0.0, 1.0)
}

/// As an SVG image.
impl Display for Scatter {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(
            r#"<svg role="img" aria-label="What each read asked for, by the size of its file">"#,
        )?;
        for &(x, y) in &self.points {
            let (x, y) = (place(x, &self.across), 100.0 - place(y, &self.up));
            write!(f, r#"<circle cx="{x:.1}%" cy="{y:.1}%" r="3" opacity="0.35"/>"#)?;
        }
        f.write_str("</svg>")
    }
}
