//! Moving whole rows under a mask, with AVX2 where the processor has it.

#![cfg_attr(target_arch = "x86_64", expect(unsafe_code))]

use std::sync::LazyLock;

use bytemuck::{Pod, cast_slice_mut};

use crate::network::{Level, Pass};
use crate::plan::{blocks, quarters};
use crate::{Choice, Lane};

/// Whether rows move with AVX2. Setting `TACIT_NO_AVX2` chooses the portable code instead.
pub fn uses_avx2() -> bool {
    static CHOSEN: LazyLock<bool> =
        LazyLock::new(|| avx2::is_present() && std::env::var_os("TACIT_NO_AVX2").is_none());
    *CHOSEN
}

/// A lane in a register.
pub(crate) trait Vector: Pod {
    fn splat(choice: Choice) -> Self;
    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
}

impl Vector for Lane {
    #[inline(always)]
    fn splat(choice: Choice) -> Self {
        Lane([choice.0; 4])
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Lane(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Lane(std::array::from_fn(|word| self.0[word] ^ other.0[word]))
    }
}

/// Gives `a` the old `b` if `into_a`, and `b` the old `a` if `into_b`. Both make a swap.
#[inline]
pub fn mix(a: &mut [Lane], b: &mut [Lane], into_a: Choice, into_b: Choice) {
    if avx2::mix(a, b, into_a, into_b).is_none() {
        mix_with::<Lane>(a, b, into_a, into_b);
    }
}

#[inline(always)]
fn mix_with<V: Vector>(a: &mut [Lane], b: &mut [Lane], into_a: Choice, into_b: Choice) {
    let (into_a, into_b) = (V::splat(into_a), V::splat(into_b));
    for (a, b) in cast_slice_mut::<_, V>(a).iter_mut().zip(cast_slice_mut::<_, V>(b)) {
        let change = a.xor(*b);
        (*a, *b) = (a.xor(change.and(into_a)), b.xor(change.and(into_b)));
    }
}

#[inline(always)]
fn cross<V: Vector>(a: &mut V, b: &mut V, mask: V) {
    let change = a.xor(*b).and(mask);
    (*a, *b) = (a.xor(change), b.xor(change));
}

/// Moves rows along the switches.
#[derive(Clone, Copy)]
pub(crate) struct MoveRows {
    pub width: usize,
    pub backward: bool,
}

impl MoveRows {
    #[inline(always)]
    pub fn level_with<V: Vector>(self, level: Level, rows: &mut [Lane], switches: &mut [u8]) {
        let (width, rows) = (self.width, cast_slice_mut::<_, V>(rows));
        let mask = |switch: u8, bit: u8| V::splat(Choice::from_bit((switch >> bit).into()));
        for (block, switches) in blocks(level, width, rows, switches) {
            if level.radix == 2 {
                let (low, high) = block.split_at_mut(level.stride * width);
                for (i, &switch) in switches.iter().enumerate() {
                    let (on, row) = (mask(switch, 0), i * width..(i + 1) * width);
                    let (low, high) = (&mut low[row.clone()], &mut high[row]);
                    low.iter_mut().zip(high).for_each(|(a, b)| cross(a, b, on));
                }
                continue;
            }
            let [a, b, c, d] = quarters(block, level.stride * width);
            for (i, &switch) in switches.iter().enumerate() {
                let on = [mask(switch, 0), mask(switch, 1), mask(switch, 2), mask(switch, 3)];
                let row = i * width..(i + 1) * width;
                let (a, b) = (&mut a[row.clone()], &mut b[row.clone()]);
                let (c, d) = (&mut c[row.clone()], &mut d[row]);
                for lane in 0..a.len() {
                    let (mut w, mut x, mut y, mut z) = (a[lane], b[lane], c[lane], d[lane]);
                    if self.backward {
                        cross(&mut w, &mut x, on[2]);
                        cross(&mut y, &mut z, on[3]);
                    }
                    cross(&mut w, &mut y, on[0]);
                    cross(&mut x, &mut z, on[1]);
                    if !self.backward {
                        cross(&mut w, &mut x, on[2]);
                        cross(&mut y, &mut z, on[3]);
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
        if avx2::level(*self, level, rows, switches).is_none() {
            self.level_with::<Lane>(level, rows, switches);
        }
    }
}

/// Each function returns `None`, and does nothing, unless AVX2 is in use.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{__m256i, _mm256_and_si256, _mm256_set1_epi64x, _mm256_xor_si256};

    use bytemuck::{Pod, Zeroable};

    use super::{Choice, Lane, Level, MoveRows, Vector, mix_with, uses_avx2};

    /// Only the two functions below that enable AVX2 name this type.
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(transparent)]
    struct Wide(__m256i);

    impl Vector for Wide {
        #[inline(always)]
        fn splat(choice: Choice) -> Self {
            // SAFETY: a `Wide` is used only where AVX2 is present.
            Wide(unsafe { _mm256_set1_epi64x(choice.0.cast_signed()) })
        }

        #[inline(always)]
        fn and(self, other: Self) -> Self {
            // SAFETY: a `Wide` is used only where AVX2 is present.
            Wide(unsafe { _mm256_and_si256(self.0, other.0) })
        }

        #[inline(always)]
        fn xor(self, other: Self) -> Self {
            // SAFETY: a `Wide` is used only where AVX2 is present.
            Wide(unsafe { _mm256_xor_si256(self.0, other.0) })
        }
    }

    pub fn is_present() -> bool {
        is_x86_feature_detected!("avx2")
    }

    #[inline]
    pub fn mix(a: &mut [Lane], b: &mut [Lane], into_a: Choice, into_b: Choice) -> Option<()> {
        #[target_feature(enable = "avx2")]
        fn wide(a: &mut [Lane], b: &mut [Lane], into_a: Choice, into_b: Choice) {
            mix_with::<Wide>(a, b, into_a, into_b);
        }
        // SAFETY: `uses_avx2` has found the feature.
        uses_avx2().then(|| unsafe { wide(a, b, into_a, into_b) })
    }

    pub fn level(pass: MoveRows, level: Level, rows: &mut [Lane], on: &mut [u8]) -> Option<()> {
        #[target_feature(enable = "avx2")]
        fn wide(pass: MoveRows, level: Level, rows: &mut [Lane], switches: &mut [u8]) {
            pass.level_with::<Wide>(level, rows, switches);
        }
        // SAFETY: `uses_avx2` has found the feature.
        uses_avx2().then(|| unsafe { wide(pass, level, rows, on) })
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod avx2 {
    use super::{Choice, Lane, Level, MoveRows};

    pub fn is_present() -> bool {
        false
    }

    pub fn mix(_: &mut [Lane], _: &mut [Lane], _: Choice, _: Choice) -> Option<()> {
        None
    }

    pub fn level(_: MoveRows, _: Level, _: &mut [Lane], _: &mut [u8]) -> Option<()> {
        None
    }
}
