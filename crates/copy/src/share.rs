//! Which objects a copy keeps, from public facts alone.

use tacit_epoch::Layout;
use tacit_log::PIECES;
use tacit_oram::Geometry;

/// As many whole levels as fit, from the top. Then the checkpoint if that fits, and then the first
/// buckets of the next level.
#[derive(Clone, PartialEq, Eq)]
pub struct Share {
    geometry: Geometry,
    /// How many buckets it keeps of each level, leaves first.
    kept: Vec<u32>,
    /// Whether it keeps the pieces of the checkpoint.
    pub has_pieces: bool,
    /// The most that all this takes, with the objects that are on their way in or out.
    pub bytes: u64,
}

impl Share {
    /// That of a copy with this much room.
    pub fn new(layout: &Layout, room: u64) -> Self {
        let (geometry, spare) = (&layout.geometry, layout.spare_paths());
        let (mut kept, mut left) = (vec![0; geometry.levels.len()], room);
        let mut levels = geometry.levels.iter().zip(&mut kept).rev().map(|(&level, kept)| {
            (u64::from(geometry.width(level)), geometry.bucket_bytes(level) as u64, kept)
        });
        let mut take = |bytes: u64| left.checked_sub(bytes).map(|rest| left = rest).is_some();
        let partial = levels.find_map(|(width, bytes, kept)| {
            if take((width + spare) * bytes) {
                *kept = width as u32;
                return None;
            }
            Some((bytes, kept))
        });
        let has_pieces = take(layout.stored_pieces_bytes());
        if let Some((bytes, kept)) = partial {
            // No bucket has more old and new versions at once than there are paths, nor more than two.
            let fitting = left / bytes;
            *kept = fitting.saturating_sub(spare).max(fitting / 3) as u32;
            left -= (u64::from(*kept) + spare.min(2 * u64::from(*kept))) * bytes;
        }
        Self { geometry: geometry.clone(), kept, has_pieces, bytes: room - left }
    }

    /// Whether it keeps the bucket or piece of this name.
    pub fn keeps(&self, name: &str) -> bool {
        match self.geometry.place_of(name) {
            Some((height, place)) => {
                self.kept.get(usize::from(height)).is_some_and(|&it| place < it)
            }
            None => self.has_pieces && name.starts_with(PIECES),
        }
    }

    /// How many buckets it keeps.
    pub fn buckets(&self) -> u64 {
        self.kept.iter().copied().map(u64::from).sum()
    }

    /// Whether that is all of them.
    pub fn is_whole(&self) -> bool {
        self.buckets() == self.geometry.buckets()
    }

    /// The fraction of each level that it keeps, leaves first.
    pub fn fractions(&self) -> Vec<f64> {
        let levels = self.geometry.levels.iter().zip(&self.kept);
        levels
            .map(|(&level, &kept)| f64::from(kept) / f64::from(self.geometry.width(level)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use tacit_epoch::Settings;

    use super::*;

    #[test]
    fn a_share_fits_its_room_and_takes_the_top_levels_first() {
        let layout =
            Layout::new(&Settings { capacity: Some(10 << 30), ..Settings::default() }).unwrap();
        let all = Share::new(&layout, u64::MAX);
        assert!(all.is_whole() && all.has_pieces && all.bytes < layout.footprint());
        assert!(Share::new(&layout, all.bytes) == all);
        assert_eq!(Share::new(&layout, 0).bytes, 0);
        for room in (0..400).map(|step| all.bytes / 400 * step) {
            let share = Share::new(&layout, room);
            let fractions = share.fractions();
            assert!(share.bytes <= room && (room - share.bytes < 64 << 20 || share.is_whole()));
            assert!(
                fractions.windows(2).all(|pair| pair[0] == 0.0 || pair[1] == 1.0),
                "{fractions:?}"
            );
        }
    }
}
