//! A picture of where reads fall, and when.

use std::fmt::{self, Display, Formatter};

/// The most rows and columns. Beyond them, neighbours are merged.
const ROWS: u64 = 200;
const COLUMNS: usize = 140;

pub struct HeatMap {
    places: u64,
    /// The moments in each column, and the reads in each of its rows.
    moments: u64,
    columns: Vec<Vec<u64>>,
}

impl HeatMap {
    pub fn new(places: u64) -> Self {
        Self { places: places.max(1), moments: 1, columns: Vec::new() }
    }

    fn rows(&self) -> u64 {
        self.places.min(ROWS)
    }

    /// Makes the map last until this moment.
    pub fn reach(&mut self, moment: u64) {
        while moment / self.moments >= COLUMNS as u64 {
            let merge = |pair: &[Vec<u64>]| {
                (0..pair[0].len()).map(|row| pair.iter().map(|one| one[row]).sum()).collect()
            };
            (self.columns, self.moments) =
                (self.columns.chunks(2).map(merge).collect(), 2 * self.moments);
        }
        let columns = self.columns.len().max((moment / self.moments) as usize + 1);
        self.columns.resize(columns, vec![0; self.rows() as usize]);
    }

    pub fn add(&mut self, moment: u64, place: u64, reads: u64) {
        self.reach(moment);
        let row = place.min(self.places - 1) * self.rows() / self.places;
        self.columns[(moment / self.moments) as usize][row as usize] += reads;
    }

    /// The reads in the darkest cell.
    pub fn most(&self) -> u64 {
        self.columns.iter().flatten().copied().max().unwrap_or(0)
    }
}

/// As an SVG image, without the last column if that may be part of one.
impl Display for HeatMap {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (width, height) =
            (self.columns.len().saturating_sub(usize::from(self.moments > 1)).max(1), self.rows());
        write!(
            f,
            r#"<svg role="img" aria-label="Reads by time and place" viewBox="0 0 {width} {height}" preserveAspectRatio="none" shape-rendering="crispEdges">"#
        )?;
        let most = self.most() as f64;
        for (x, column) in self.columns.iter().enumerate().take(width) {
            for (y, &reads) in column.iter().enumerate().filter(|(_, reads)| **reads > 0) {
                let shade = reads as f64 / most;
                write!(f, r#"<rect x="{x}" y="{y}" width="1" height="1" opacity="{shade:.2}"/>"#)?;
            }
        }
        f.write_str("</svg>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_trace_of_a_large_store_keeps_every_read_in_a_small_picture() {
        let mut map = HeatMap::new(100_000);
        (0..50_000).for_each(|moment| map.add(moment, moment * 2, 3));
        assert_eq!(map.columns.iter().flatten().sum::<u64>(), 150_000);
        assert_eq!((map.columns.len(), map.columns[0].len(), map.columns[0][0]), (98, 200, 750));
    }
}
