//! The stages of a burst: how wide and how long each is, and the one choice at its end.
//!
//! A stage's length follows from counts alone, so a slow store cannot shorten it.

/// The batches of the first stage, and the fewest of any.
const SHORTEST: u64 = 8;
/// The width doubles after a stage with this many eighths of its places used, and halves below that many.
const MOSTLY_FULL: u64 = 6;
const MOSTLY_EMPTY: u64 = 3;
/// It halves below this many if that saves a quarter of a batch's time. The store's delays decide which
/// applies, so there are only two. With a sliding scale, it could search for the exact rate of the work.
const PARTLY_EMPTY: u64 = 5;
/// How often the executor's turn may be made half as long again.
const MOST_STRETCHES: u32 = 3;
/// The end of a run of stages of one width is rounded up by an eighth, and by no more stages than this.
const MOST_ROUNDING: u64 = 64;

/// The public sizes of a burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ladder {
    /// The width of the first stage. Each rung of the ladder is twice as wide as the one below.
    pub narrowest: u32,
    /// The number of the widest rung, counted from 0.
    pub top: u8,
    /// The most batches in a stage below that rung. Heavy work may wait so long for the width to rise.
    pub longest: u32,
    /// The most places in any stage of more than eight batches.
    pub largest: u64,
}

impl Ladder {
    /// The places in a batch on a rung.
    pub fn width(&self, rung: u8) -> usize {
        (self.narrowest as usize) << rung
    }
}

/// What a burst may know of a batch that has been answered.
#[derive(Clone, Copy, Default)]
pub struct Fill {
    /// The places that work took, or all if work was left over. `None` if it came too late to take any.
    pub used: Option<usize>,
    /// The places that work took, if it would have taken more with more time.
    pub rushed: Option<usize>,
    /// About how long it took, going by its public delay and the store's own.
    pub time: u64,
    /// How long one of half its width would take.
    pub time_if_halved: u64,
    /// Whether wider batches would gain little on this store.
    pub is_wide_enough: bool,
    /// Whether more work waits, or a transaction is open.
    pub has_work: bool,
    /// The least width that the work under way can go on with.
    pub least_width: usize,
    /// How its width suited the store.
    pub strain: Strain,
}

/// How a batch's width suited the store, going by the store's own delays alone.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strain {
    /// Twice the width would not keep clients waiting.
    #[default]
    None,
    /// It would.
    Full,
    /// This width does.
    TooWide,
}

/// A burst that is under way.
#[derive(Clone, Debug)]
pub struct Stages {
    ladder: Ladder,
    rung: u8,
    /// This stage's batches, and how many of them have been answered.
    length: u64,
    passed: u64,
    /// The places that work could have taken of those, and did.
    offered: u64,
    used: u64,
    /// How long they took, and how long they would have at half the width. Neither is ever zero.
    time: u64,
    time_if_halved: u64,
    /// How many of them were rushed, and the places that this left empty.
    rushed: u64,
    missed: u64,
    /// How many of them had at least [`Strain::Full`], and how many were too wide.
    strained: u64,
    too_wide: u64,
    /// How often the turn has been made longer, in place of a greater width.
    stretches: u32,
    /// The highest rung so far. Below it a late batch may force the width up, so the turn may not
    /// stretch there, or a stage could end in five ways.
    highest: u8,
    /// Whether this stage is wider than the last.
    has_risen: bool,
    /// The places of all earlier stages, and how many stages in a row have had this width.
    before: u64,
    run: u64,
    /// Up to this many places, stages end as if they were full. A store that kept a full burst narrow by
    /// being slow would otherwise get many short stages, and see closely where the work ends.
    blind_until: u64,
}

impl Stages {
    /// One at its first batch.
    pub fn new(ladder: Ladder) -> Self {
        let (passed, offered, used, rushed, missed, stretches, before) = Default::default();
        let (rung, highest, length, run) = (0, 0, SHORTEST, 1);
        Self {
            ladder,
            rung,
            length,
            passed,
            offered,
            used,
            time: 1,
            time_if_halved: 1,
            rushed,
            missed,
            strained: 0,
            too_wide: 0,
            stretches,
            highest,
            has_risen: false,
            before,
            run,
            blind_until: 0,
        }
    }

    /// The rung of the next batch.
    pub fn rung(&self) -> u8 {
        self.rung
    }

    /// Its places.
    pub fn width(&self) -> usize {
        self.ladder.width(self.rung)
    }

    /// The places that work may take of it. The last batch of a mostly empty stage offers only half, since
    /// the width may fall only if a narrower batch could commit that work.
    pub fn room(&self) -> usize {
        let is_last = self.passed + 1 == self.length;
        let is_falling = self.rung > 0 && self.stretches == 0 && self.may_fall() && self.is_empty();
        self.width() >> u32::from(is_last && is_falling)
    }

    /// Whether the burst may stop or halve at the end of this stage.
    fn may_fall(&self) -> bool {
        self.run.is_multiple_of(rounding(self.run))
    }

    /// Whether half the width would have served this stage's work better.
    fn is_empty(&self) -> bool {
        let saves_time = 4 * self.time_if_halved <= 3 * self.time;
        8 * self.used < if saves_time { PARTLY_EMPTY } else { MOSTLY_EMPTY } * self.offered
    }

    /// The time that its executor has, given the usual time.
    pub fn stretch(&self, turn: u64) -> u64 {
        (turn * 3u64.pow(self.stretches)) >> self.stretches
    }

    /// Whether it is the first of a stage.
    pub fn starts_stage(&self) -> bool {
        self.passed == 0
    }

    /// Moves past a batch. Returns `None` if the burst stops with it.
    #[must_use]
    pub fn after(mut self, fill: Fill) -> Option<Self> {
        let Fill { used, rushed, is_wide_enough, has_work, least_width, strain, .. } = fill;
        let width = self.width();
        self.passed += 1;
        self.offered += used.map_or(0, |_| width as u64);
        self.used += used.unwrap_or(0).min(width) as u64;
        self.time += fill.time;
        self.time_if_halved += fill.time_if_halved;
        self.rushed += u64::from(rushed.is_some());
        self.missed += rushed.map_or(0, |taken| width.saturating_sub(taken)) as u64;
        self.strained += u64::from(strain >= Strain::Full);
        self.too_wide += u64::from(strain == Strain::TooWide);
        if self.passed < self.length {
            return Some(self);
        }
        let (places, mut rung) = (self.before + self.length * width as u64, self.rung);
        let is_blind = places < self.blind_until;
        let may_fall = self.may_fall();
        if may_fall && !is_blind && !has_work && used.unwrap_or(0) == 0 {
            return None;
        }
        // Most of a stage must agree, since any store answers some requests late.
        let [is_strained, is_too_wide] =
            [self.strained, self.too_wide].map(|it| 2 * it > self.length);
        let is_full = is_blind || self.offered > 0 && 8 * self.used >= MOSTLY_FULL * self.offered;
        if is_full && is_strained && !is_blind {
            self.blind_until = places + places.min(self.ladder.largest);
        }
        let may_widen = self.rung < self.highest
            || self.rung < self.ladder.top && !is_wide_enough && self.stretches == 0;
        if is_full && !is_strained && may_widen || least_width > width {
            rung = self.ladder.top.min(rung + 1);
        } else if may_fall && is_too_wide && (used.is_some() || 2 * least_width <= width) {
            (rung, self.stretches) = (rung.saturating_sub(1), 0);
        } else if places < self.blind_until {
            // Nothing else may depend on the work.
        } else if is_full && 8 * self.missed > (8 - MOSTLY_FULL) * self.length * width as u64 {
            self.stretches = MOST_STRETCHES.min(self.stretches + 1);
        } else if may_fall && self.stretches > 0 {
            self.stretches -= u32::from(8 * self.rushed <= self.length);
        } else if may_fall && self.is_empty() && 2 * least_width <= width {
            rung = rung.saturating_sub(1);
        }
        Some(self.next_stage(rung))
    }

    /// A stage of another width is short, so that work soon has the width that it needs. Any other is as
    /// large as all before it, so that the end of the burst shows the work only to within a factor of two.
    /// So is one that undoes a rise, or a width that swings would make every stage short.
    fn next_stage(self, rung: u8) -> Self {
        let Ladder { top, longest, largest, .. } = self.ladder;
        let before = self.before + self.length * self.width() as u64;
        let as_large = before.min(largest).div_ceil(self.ladder.width(rung) as u64);
        let length = match rung {
            _ if rung > self.rung || rung < self.rung && !self.has_risen => SHORTEST,
            _ if rung == top => as_large,
            _ => as_large.min(longest.into()),
        };
        let run = if rung == self.rung { self.run + 1 } else { 1 };
        let (length, stretches) = (length.max(SHORTEST), self.stretches);
        let (highest, blind_until) = (self.highest.max(rung), self.blind_until);
        Self {
            rung,
            length,
            stretches,
            highest,
            has_risen: rung > self.rung,
            before,
            run,
            blind_until,
            ..Self::new(self.ladder)
        }
    }
}

/// The greatest power of two that is at most an eighth of a run, within the limits.
fn rounding(run: u64) -> u64 {
    1 << (run / 8).clamp(1, MOST_ROUNDING).ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LADDER: Ladder = Ladder { narrowest: 4, top: 4, longest: 16, largest: 2048 };

    /// The width and the length of each stage, for work that takes up to `rate` places of each batch.
    fn burst(mut work: usize, rate: usize) -> Vec<(usize, usize)> {
        let (mut stages, mut seen) = (Some(Stages::new(LADDER)), Vec::new());
        while let Some(now) = stages {
            seen.extend(now.starts_stage().then_some((now.width(), 0)));
            seen.last_mut().unwrap().1 += 1;
            let used = work.min(rate).min(now.width());
            work -= used;
            stages = now.after(Fill { used: Some(used), has_work: work > 0, ..Fill::default() });
        }
        seen
    }

    #[test]
    fn short_work_takes_one_stage_and_heavy_work_doubles_the_width() {
        assert!((0..=28).all(|work| burst(work, 99) == [(4, 8)]));
        assert!((29..=88).all(|work| burst(work, 99) == [(4, 8), (8, 8)]));
        let all = [(4, 8), (8, 8), (16, 8), (32, 8), (64, 8), (64, 16), (64, 32), (64, 32)];
        assert_eq!(burst(5000, 99), all);
    }

    #[test]
    fn light_work_keeps_its_width_in_stages_that_lengthen_to_the_limit() {
        assert_eq!(burst(50, 1), [(4, 8), (4, 8), (4, 16), (4, 16), (4, 16)]);
    }

    #[test]
    fn the_width_halves_when_the_work_thins_out_unless_it_needs_the_room() {
        let after = |least_width| {
            let wide = Stages::new(LADDER).next_stage(3);
            let fill = Fill { used: Some(1), has_work: true, least_width, ..Fill::default() };
            (0..8).try_fold(wide, |stages, _| stages.after(fill)).unwrap().width()
        };
        assert_eq!([1, 16, 17, 32, 33].map(after), [16, 16, 32, 32, 64]);
    }

    #[test]
    fn work_that_comes_in_waves_cannot_keep_a_mostly_empty_stage_wide() {
        let (mut stages, mut rooms) = (Stages::new(LADDER).next_stage(4), Vec::new());
        for wave in [0, 0, 0, 60, 0, 0, 0, 60] {
            rooms.push(stages.room());
            let used = stages.room().min(wave);
            let fill = Fill { used: Some(used), least_width: used, ..Fill::default() };
            stages = stages.after(Fill { has_work: true, ..fill }).unwrap();
        }
        assert_eq!((rooms, stages.width()), (vec![64, 64, 64, 64, 64, 64, 64, 32], 32));
    }

    #[test]
    fn the_stores_delays_choose_between_only_two_points_at_which_the_width_halves() {
        let after = |(used, time_if_halved)| {
            let wide = Stages::new(LADDER).next_stage(4);
            let fill = Fill {
                used: Some(used),
                time: 1000,
                time_if_halved,
                has_work: true,
                ..Fill::default()
            };
            (0..8).try_fold(wide, |stages, _| stages.after(fill)).unwrap().width()
        };
        for time_if_halved in (500..=1000).step_by(20) {
            let least_kept = (0..64).find(|&used| after((used, time_if_halved)) == 64);
            assert_eq!(least_kept, Some(if time_if_halved < 750 { 40 } else { 24 }));
        }
    }

    #[test]
    fn the_width_falls_in_short_stages_but_a_swing_has_a_long_one() {
        let mut stages = Stages { before: 2048, ..Stages::new(LADDER) }.next_stage(4);
        let lengths = [4, 3, 2, 3, 2, 1, 1].map(|rung| {
            stages = stages.clone().next_stage(rung);
            stages.length
        });
        assert_eq!(lengths, [32, 8, 8, 8, 16, 8, 16]);
    }

    #[test]
    fn work_that_runs_out_of_time_gets_wider_batches_and_then_longer_turns() {
        let (mut stages, mut seen) = (Stages::new(LADDER), Vec::new());
        // The executor gets through two fifths of a batch in the usual turn, until the work thins out.
        for batch in 0..400 {
            let (width, turn) = (stages.width(), stages.stretch(100));
            seen.push((width, turn));
            let rushed = Some(width * turn as usize / 250).filter(|&it| it < width && batch < 200);
            let (used, is_wide_enough) = (Some(if batch < 200 { width } else { 1 }), width >= 16);
            let fill = Fill { used, rushed, is_wide_enough, has_work: true, ..Fill::default() };
            stages = stages.after(fill).unwrap();
        }
        seen.dedup();
        let rise = [(4, 100), (8, 100), (16, 100), (16, 150), (16, 225)];
        assert!(seen[..5] == rise && seen[4..].iter().rev().eq(&rise), "{seen:?}");
    }

    #[test]
    fn there_is_one_way_up_from_a_width_that_late_work_may_not_fit() {
        let fallen = Stages::new(LADDER).next_stage(3).next_stage(2);
        let usual = Fill { is_wide_enough: true, has_work: true, ..Fill::default() };
        let late = Fill { rushed: Some(0), least_width: 32, ..usual };
        let rushed = Fill { used: Some(16), rushed: Some(1), ..usual };
        for fill in [late, rushed] {
            let next = (0..fallen.length).try_fold(fallen.clone(), |it, _| it.after(fill)).unwrap();
            assert_eq!((next.width(), next.stretch(100)), (32, 100));
        }
    }

    #[test]
    fn a_strained_store_stops_the_rise_and_then_halves_the_width_however_full_it_is() {
        let after = |strain, batches| {
            let fill = |at| Fill {
                used: Some(32),
                has_work: true,
                least_width: 32,
                strain: if at < batches { strain } else { Strain::None },
                ..Fill::default()
            };
            let wide = Stages::new(LADDER).next_stage(3);
            (0..8).try_fold(wide, |stages, at| stages.after(fill(at))).unwrap().width()
        };
        let widths = [after(Strain::TooWide, 4), after(Strain::Full, 5), after(Strain::TooWide, 5)];
        assert_eq!(widths, [64, 32, 16]);
    }

    #[test]
    fn a_store_that_keeps_a_burst_narrow_learns_the_size_of_its_work_no_more_closely() {
        let ladder = Ladder { largest: 1 << 20, ..LADDER };
        let stores: [fn(usize) -> Strain; 3] = [
            |_| Strain::Full,
            |width| if width > 8 { Strain::TooWide } else { Strain::None },
            |width| if width > 4 { Strain::Full } else { Strain::None },
        ];
        for strain_at in stores {
            let widths = |mut work: usize| {
                let (mut stages, mut seen) = (Some(Stages::new(ladder)), Vec::new());
                while let Some(now) = stages {
                    let (used, strain) = (work.min(now.width()), strain_at(now.width()));
                    seen.push(now.width());
                    work -= used;
                    stages = now.after(Fill {
                        used: Some(used),
                        has_work: work > 0,
                        strain,
                        ..Fill::default()
                    });
                }
                seen
            };
            // Five doublings of the size. The work may end within the last stage of a class, or before it.
            let classes: std::collections::BTreeSet<_> =
                (256..8192).step_by(8).map(widths).collect();
            assert!((5..=16).contains(&classes.len()), "{}", classes.len());
        }
    }

    #[test]
    fn a_very_long_burst_is_rounded_up_by_at_most_an_eighth() {
        let lengths: Vec<_> = (40..80).map(|stages| burst(16 * stages, 1).len()).collect();
        assert!((40..).zip(&lengths).all(|(least, &is)| is > least && 8 * is <= 9 * (least + 2)));
        let mut classes = lengths;
        classes.dedup();
        assert_eq!(classes, [44, 48, 52, 56, 60, 64, 72, 80, 88]);
    }
}
