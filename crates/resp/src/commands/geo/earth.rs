//! Places, distances and geohashes, with the constants and the rounding of Redis.

use std::ops::Range;

use tacit_db::Score;

const RADIUS_METRES: f64 = 6_372_797.560_856;
/// Where the square map of Web Mercator ends.
const MAX_LATITUDE: f64 = 85.051_128_78;
const MAX_LONGITUDE: f64 = 180.0;
/// The bits that a score has for each coordinate.
const BITS: u32 = 26;
const CELLS: f64 = (1u64 << BITS) as f64;

/// In degrees.
#[derive(Clone, Copy)]
pub struct Place {
    pub longitude: f64,
    pub latitude: f64,
}

/// What a search covers around its centre, in metres.
#[derive(Clone, Copy)]
pub enum Shape {
    Circle(f64),
    Box { width: f64, height: f64 },
}

/// The number of the cell that has a coordinate, between `-limit` and `limit`.
fn cell(degrees: f64, limit: f64) -> i64 {
    ((degrees + limit) / (2.0 * limit) * CELLS).floor() as i64
}

/// The bits of the two cells in turn, those of the longitude first.
fn interleave(longitude: i64, latitude: i64) -> u64 {
    let pair = |at: u32| ((longitude >> at & 1) << 1 | latitude >> at & 1) << (2 * at);
    (0..=BITS).map(pair).sum::<i64>().cast_unsigned()
}

impl Place {
    pub fn is_on_the_map(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    fn hash(self, max_latitude: f64) -> u64 {
        interleave(cell(self.longitude, MAX_LONGITUDE), cell(self.latitude, max_latitude))
    }

    pub fn score(self) -> u64 {
        self.hash(MAX_LATITUDE)
    }

    /// The middle of the cell that a score names.
    pub fn of(score: Score) -> Place {
        let middle = |first: u32, limit: f64| {
            let cell: u64 =
                (0..32).map(|at| (score.get() as u64 >> (2 * at + first) & 1) << at).sum();
            let edge = |cell: u64| -limit + cell as f64 / CELLS * (2.0 * limit);
            ((edge(cell) + edge(cell + 1)) / 2.0).clamp(-limit, limit)
        };
        Place { longitude: middle(1, MAX_LONGITUDE), latitude: middle(0, MAX_LATITUDE) }
    }

    /// The standard geohash. Its last letter has no bits behind it.
    pub fn geohash(self) -> Vec<u8> {
        const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let hash = self.hash(90.0);
        (1..=10)
            .map(|at| LETTERS[(hash >> (2 * BITS - 5 * at)) as usize % 32])
            .chain(*b"0")
            .collect()
    }

    /// In metres, along the surface.
    pub fn distance(self, other: Place) -> f64 {
        let [own, others] = [self, other].map(|place| place.latitude.to_radians());
        let across = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        if across == 0.0 {
            return RADIUS_METRES * (others - own).abs();
        }
        let along = ((others - own) / 2.0).sin();
        let square = along * along + own.cos() * others.cos() * across * across;
        2.0 * RADIUS_METRES * square.sqrt().min(1.0).asin()
    }
}

impl Shape {
    /// How far a place is from the centre, if it is within the shape.
    pub fn distance(self, centre: Place, place: Place) -> Option<f64> {
        let (distance, corner) =
            (centre.distance(place), Place { latitude: place.latitude, ..centre });
        let is_within = match self {
            Shape::Circle(radius) => distance <= radius,
            Shape::Box { width, height } => {
                centre.distance(corner) <= height / 2.0 && place.distance(corner) <= width / 2.0
            }
        };
        is_within.then_some(distance)
    }

    /// Ranges of scores, in order and apart, that have every place within the shape.
    pub fn scores(self, centre: Place) -> Vec<Range<u64>> {
        let (across, along) = match self {
            Shape::Circle(radius) => (radius, radius),
            Shape::Box { width, height } => (width / 2.0, height / 2.0),
        };
        let along = (along / RADIUS_METRES).to_degrees().min(180.0);
        // A degree of longitude is shortest on the side that is nearest to a pole.
        let narrowest = (centre.latitude.abs() + along).min(MAX_LATITUDE).to_radians().cos();
        let sine = (across / RADIUS_METRES / 2.0).min(1.5).sin() / narrowest;
        let across = 2.0 * sine.min(1.0).asin().to_degrees();
        let cells = |degrees: f64, reach: f64, limit| {
            [cell(degrees - reach, limit) - 1, cell(degrees + reach, limit) + 1]
        };
        let [west, east] = cells(centre.longitude, across, MAX_LONGITUDE);
        let [south, north] =
            cells(centre.latitude, along, MAX_LATITUDE).map(|it| it.clamp(0, (1 << BITS) - 1));
        // A few squares of about a quarter of its size cover it.
        let shift = (east - west).max(north - south).max(4).ilog2().min(BITS + 2) - 2;
        let mut ranges = Vec::new();
        for column in west >> shift..=east >> shift {
            for row in south >> shift..=north >> shift {
                let start = interleave((column << shift).rem_euclid(1 << BITS), row << shift);
                ranges.push(start..start + (1 << (2 * shift)));
            }
        }
        // The east and the north edge of the map are one cell past the last.
        ranges.push(1 << (2 * BITS)..1 << (2 * BITS + 2));
        ranges.sort_by_key(|range| range.start);
        ranges.dedup();
        ranges
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn the_scores_of_a_shape_have_every_place_within_it() {
        let (mut rng, mut within) = (ChaCha8Rng::seed_from_u64(1), 0);
        for _ in 0..5000 {
            let (degrees, mut random) =
                (10f64.powi(rng.random_range(-4..3)), || rng.random_range(-1.0..1.0));
            let centre = Place { longitude: 180.0 * random(), latitude: MAX_LATITUDE * random() };
            let longitude =
                (centre.longitude + degrees * random() + 180.0).rem_euclid(360.0) - 180.0;
            let latitude =
                (centre.latitude + degrees * random()).clamp(-MAX_LATITUDE, MAX_LATITUDE);
            let score = Place { longitude, latitude }.score();
            let place = Place::of(Score::new(score as f64).unwrap());
            let reach = centre.distance(place) * 1.001;
            for shape in
                [Shape::Circle(reach), Shape::Box { width: 2.0 * reach, height: 2.0 * reach }]
            {
                if shape.distance(centre, place).is_some() {
                    assert!(shape.scores(centre).iter().any(|range| range.contains(&score)));
                    within += 1;
                }
            }
        }
        assert!(within > 8000);
    }
}
