//! The fixed networks, and the walk over them. Everything here depends on lengths alone.
//!
//! There are two. A *butterfly* joins items half the length apart, and then does the same within
//! each half: forwards it is Batcher's bitonic merge, and backwards it is ORCompact (Sasy, Johnson
//! and Goldberg, "Fast Fully Oblivious Compaction and Shuffling", CCS 2022). A *sorter* is two
//! sorters and a butterfly. A length that is no power of two splits into the largest power below
//! it and the rest, with the rest first.
//!
//! Two levels of a butterfly are taken together where they can be, so that a row is loaded and
//! stored once for both. One byte holds the switches of such a group of four.

/// A network this short fits the first-level cache, and is walked level by level.
const LEAF: usize = 64;
/// Halves shorter than this gain nothing from a second thread.
const THREADED: usize = 1024;

/// One pass over some items, which are cut into blocks of `radix × stride`.
///
/// With radix 2, bit 0 of a switch joins items `i` and `i + stride`, and the block may be short.
/// With radix 4 the items `i + k × stride` are a group. Bits 0 and 1 join its members (0, 2) and
/// (1, 3), and then bits 2 and 3 join (0, 1) and (2, 3).
#[derive(Clone, Copy)]
pub(crate) struct Level {
    pub radix: usize,
    pub stride: usize,
    descending: bool,
    /// Blocks whose start has this bit set are sorted the other way.
    turn: usize,
}

impl Level {
    /// One of this radix and stride, for a pass that has no direction.
    #[cfg(target_arch = "x86_64")]
    pub fn new((radix, stride): (usize, usize)) -> Self {
        Self { radix, stride, descending: false, turn: 0 }
    }

    pub fn descends(self, block: usize) -> bool {
        self.descending != ((block * self.radix * self.stride) & self.turn != 0)
    }
}

/// What is done at each level of a network.
pub(crate) trait Pass: Sync {
    type Item: Send;

    /// The items that make up one position.
    fn width(&self) -> usize {
        1
    }

    /// Whether to walk the network from its outputs to its inputs.
    fn is_backward(&self) -> bool {
        false
    }

    fn level(&self, level: Level, items: &mut [Self::Item], switches: &mut [u8]);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Butterfly,
    Sorter,
}

#[derive(Clone, Copy)]
pub(crate) struct Network {
    pub kind: Kind,
    pub len: usize,
    pub descending: bool,
}

impl Network {
    /// The bytes that its switches take.
    pub fn switches(self) -> usize {
        if self.len < 2 {
            return 0;
        }
        if self.len.is_power_of_two() {
            let butterfly = |levels: usize| self.len * (levels / 2 + levels % 2 * 2) / 4;
            let levels = self.len.ilog2() as usize;
            return match self.kind {
                Kind::Butterfly => butterfly(levels),
                Kind::Sorter => (1..=levels).map(butterfly).sum(),
            };
        }
        let [first, second] = self.halves();
        let own = match self.kind {
            Kind::Butterfly => first.len,
            Kind::Sorter => self.butterfly().switches(),
        };
        own + first.switches() + second.switches()
    }

    fn butterfly(self) -> Self {
        Self { kind: Kind::Butterfly, ..self }
    }

    fn halves(self) -> [Self; 2] {
        let second = self.len.next_power_of_two() / 2;
        let descending = self.descending != (self.kind == Kind::Sorter);
        [Self { len: self.len - second, ..self }, Self { len: second, descending, ..self }]
    }

    pub fn walk<P: Pass>(self, pass: &P, items: &mut [P::Item], switches: &mut [u8]) {
        if self.len < 2 {
            return;
        }
        if self.len <= LEAF && self.len.is_power_of_two() {
            return self.walk_leaf(pass, items, switches);
        }
        let ([first, second], descending) = (self.halves(), self.descending);
        let is_quartered = self.kind == Kind::Butterfly && first.len == second.len;
        let own = match self.kind {
            Kind::Sorter => self.butterfly().switches(),
            Kind::Butterfly if is_quartered => self.len / 4,
            Kind::Butterfly => first.len,
        };
        let (own, rest) = switches.split_at_mut(own);
        let mut join = |items: &mut [P::Item]| {
            let (radix, stride) = if is_quartered { (4, self.len / 4) } else { (2, second.len) };
            match self.kind {
                Kind::Sorter => self.butterfly().walk(pass, items, own),
                _ => pass.level(Level { radix, stride, descending, turn: 0 }, items, own),
            }
        };
        let joins_first = (self.kind == Kind::Butterfly) != pass.is_backward();
        if joins_first {
            join(items);
        }
        if is_quartered {
            let quarters = |half: Self, items: &mut [P::Item], switches: &mut [u8]| {
                let [quarter, _] = half.halves();
                let walk = |quarter: Self, items: &mut [P::Item], switches: &mut [u8]| {
                    quarter.walk(pass, items, switches);
                };
                both([quarter; 2], pass.width(), items, switches, walk);
            };
            both([first, second], pass.width(), items, rest, quarters);
        } else {
            both([first, second], pass.width(), items, rest, |half, items, switches| {
                half.walk(pass, items, switches);
            });
        }
        if !joins_first {
            join(items);
        }
    }

    fn walk_leaf<P: Pass>(self, pass: &P, items: &mut [P::Item], mut switches: &mut [u8]) {
        let all = self.len.ilog2();
        let merges = if self.kind == Kind::Sorter { 1..=all } else { all..=all };
        let levels = merges.flat_map(|merge| {
            (0..merge.div_ceil(2)).map(move |done| {
                let (radix, block) =
                    (if merge - 2 * done > 1 { 4 } else { 2 }, 1 << (merge - 2 * done));
                Level {
                    radix,
                    stride: block / radix,
                    descending: self.descending,
                    turn: 1 << merge,
                }
            })
        });
        let step = |level: Level| {
            let (own, rest);
            let (all, count) = (std::mem::take(&mut switches), self.len / level.radix);
            if pass.is_backward() {
                (rest, own) = all.split_at_mut(all.len() - count);
            } else {
                (own, rest) = all.split_at_mut(count);
            }
            switches = rest;
            pass.level(level, items, own);
        };
        if pass.is_backward() { levels.rev().for_each(step) } else { levels.for_each(step) }
    }
}

/// Gives each of two networks its share of the items and switches, on two threads if they are long.
fn both<T: Send>(
    [first, second]: [Network; 2],
    width: usize,
    items: &mut [T],
    switches: &mut [u8],
    act: impl Fn(Network, &mut [T], &mut [u8]) + Sync,
) {
    let share = if first.len == second.len { switches.len() / 2 } else { first.switches() };
    let (items, switches) = (items.split_at_mut(first.len * width), switches.split_at_mut(share));
    if first.len >= THREADED {
        rayon::join(|| act(first, items.0, switches.0), || act(second, items.1, switches.1));
    } else {
        act(first, items.0, switches.0);
        act(second, items.1, switches.1);
    }
}
