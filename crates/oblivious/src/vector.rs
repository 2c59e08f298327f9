//! Moving whole rows under a mask, with the widest vectors that the processor has.

use std::fmt;

use bytemuck::{Pod, cast_slice_mut};

use crate::network::{Level, Pass};
use crate::plan::{blocks, quarters};
use crate::{Choice, Lane, x86};

/// The instructions that move rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Instructions {
    /// Those that any processor has.
    Portable,
    /// AVX2.
    Avx2,
    /// AVX-512 for rows of an even number of lanes, and AVX2 for the rest.
    Avx512,
}

impl fmt::Display for Instructions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Portable => "portable",
            Self::Avx2 => "AVX2",
            Self::Avx512 => "AVX-512",
        })
    }
}

/// One lane or more in a register.
pub(crate) trait Vector: Pod {
    /// All ones if this bit of a switch is set, and otherwise zeros.
    fn mask(switch: &u8, bit: u8) -> Self;

    /// The bits of `yes` where this mask has ones, and elsewhere those of `no`.
    fn select(self, yes: Self, no: Self) -> Self;

    /// Exchanges two where this mask has ones.
    #[inline(always)]
    fn cross(self, a: &mut Self, b: &mut Self) {
        (*a, *b) = (self.select(*b, *a), self.select(*a, *b));
    }
}

impl Vector for Lane {
    #[inline(always)]
    fn mask(switch: &u8, bit: u8) -> Self {
        Lane([Choice::from_bit((switch >> bit).into()).0; 4])
    }

    #[inline(always)]
    fn select(self, yes: Self, no: Self) -> Self {
        Lane(std::array::from_fn(|word| Choice(self.0[word]).select(yes.0[word], no.0[word])))
    }
}

/// Gives `a` the old `b` if `into_a`, and `b` the old `a` if `into_b`. Both make a swap.
#[inline]
pub fn mix(a: &mut [Lane], b: &mut [Lane], into_a: Choice, into_b: Choice) {
    if x86::mix(a, b, into_a, into_b).is_none() {
        mix_with(a, b, Lane([into_a.0; 4]), Lane([into_b.0; 4]));
    }
}

#[inline(always)]
pub(crate) fn mix_with<V: Vector>(a: &mut [Lane], b: &mut [Lane], into_a: V, into_b: V) {
    for (a, b) in cast_slice_mut::<_, V>(a).iter_mut().zip(cast_slice_mut::<_, V>(b)) {
        (*a, *b) = (into_a.select(*b, *a), into_b.select(*a, *b));
    }
}

/// Moves rows along the switches.
#[derive(Clone, Copy)]
pub(crate) struct MoveRows {
    pub width: usize,
    pub backward: bool,
}

impl MoveRows {
    /// A row must be a whole number of `V`.
    #[inline(always)]
    pub fn level_with<V: Vector>(self, level: Level, rows: &mut [Lane], switches: &mut [u8]) {
        let width = self.width * size_of::<Lane>() / size_of::<V>();
        // With a known width, the loops over a row unroll.
        match (width, self.backward) {
            (3, false) => Self::cross_all::<V>(3, false, level, rows, switches),
            (3, true) => Self::cross_all::<V>(3, true, level, rows, switches),
            (_, backward) => Self::cross_all::<V>(width, backward, level, rows, switches),
        }
    }

    #[inline(always)]
    fn cross_all<V: Vector>(
        width: usize,
        backward: bool,
        level: Level,
        rows: &mut [Lane],
        switches: &mut [u8],
    ) {
        let rows = cast_slice_mut::<_, V>(rows);
        for (block, switches) in blocks(level, width, rows, switches) {
            if level.radix == 2 {
                let (low, high) = block.split_at_mut(level.stride * width);
                for (i, switch) in switches.iter().enumerate() {
                    let (on, row) = (V::mask(switch, 0), i * width..(i + 1) * width);
                    let (low, high) = (&mut low[row.clone()], &mut high[row]);
                    low.iter_mut().zip(high).for_each(|(a, b)| on.cross(a, b));
                }
                continue;
            }
            let [a, b, c, d] = quarters(block, level.stride * width);
            for (i, switch) in switches.iter().enumerate() {
                let on = [
                    V::mask(switch, 0),
                    V::mask(switch, 1),
                    V::mask(switch, 2),
                    V::mask(switch, 3),
                ];
                let row = i * width..(i + 1) * width;
                let (a, b) = (&mut a[row.clone()], &mut b[row.clone()]);
                let (c, d) = (&mut c[row.clone()], &mut d[row]);
                for lane in 0..a.len() {
                    let (mut w, mut x, mut y, mut z) = (a[lane], b[lane], c[lane], d[lane]);
                    if backward {
                        on[2].cross(&mut w, &mut x);
                        on[3].cross(&mut y, &mut z);
                    }
                    on[0].cross(&mut w, &mut y);
                    on[1].cross(&mut x, &mut z);
                    if !backward {
                        on[2].cross(&mut w, &mut x);
                        on[3].cross(&mut y, &mut z);
                    }
                    (a[lane], b[lane], c[lane], d[lane]) = (w, x, y, z);
                }
            }
        }
    }
}

impl Pass for MoveRows {
    type Item = Lane;

    fn width(&self) -> usize {
        self.width
    }

    fn is_backward(&self) -> bool {
        self.backward
    }

    fn level(&self, level: Level, rows: &mut [Lane], switches: &mut [u8]) {
        if x86::level(*self, level, rows, switches).is_none() {
            self.level_with::<Lane>(level, rows, switches);
        }
    }
}
