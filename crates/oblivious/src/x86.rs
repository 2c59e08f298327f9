//! The vector instructions of x86-64. A function here that returns `None` has done nothing, since the
//! processor lacks them.

#![expect(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::{
    __m256i, __m512i, _mm256_and_si256, _mm256_set1_epi64x, _mm256_xor_si256, _mm512_set1_epi32,
    _mm512_sllv_epi32, _mm512_ternarylogic_epi64,
};
use std::mem::transmute;
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

use crate::network::Level;
use crate::vector::{MoveRows, Vector, mix_with};
use crate::{Choice, Instructions, Lane};

/// The widest that the processor has, unless `TACIT_NO_AVX512` or `TACIT_NO_AVX2` rules them out.
pub fn instructions() -> Instructions {
    static CHOSEN: LazyLock<Instructions> = LazyLock::new(|| {
        let allows = |variable| std::env::var_os(variable).is_none();
        if !(is_x86_feature_detected!("avx2") && allows("TACIT_NO_AVX2")) {
            Instructions::Portable
        } else if is_x86_feature_detected!("avx512bw") && allows("TACIT_NO_AVX512") {
            Instructions::Avx512
        } else {
            Instructions::Avx2
        }
    });
    *CHOSEN
}

/// A lane. Only functions that enable AVX2 name this type.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Avx2(__m256i);

impl Vector for Avx2 {
    #[inline(always)]
    fn mask(switch: &u8, bit: u8) -> Self {
        let choice = Choice::from_bit((switch >> bit).into());
        // SAFETY: this type is used only where AVX2 is present.
        Self(unsafe { _mm256_set1_epi64x(choice.0.cast_signed()) })
    }

    #[inline(always)]
    fn select(self, yes: Self, no: Self) -> Self {
        // SAFETY: this type is used only where AVX2 is present.
        Self(unsafe {
            _mm256_xor_si256(no.0, _mm256_and_si256(self.0, _mm256_xor_si256(yes.0, no.0)))
        })
    }
}

/// Two lanes, which are aligned only as one is. Only functions that enable AVX-512 name this type.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Avx512([Lane; 2]);

/// Valgrind cannot run AVX-512. So a switch goes straight from memory to a vector register, and a check
/// of the machine code can show that no secret is anywhere else.
#[inline]
#[target_feature(enable = "avx512bw")]
fn mask_512(switch: &u8, bit: u8) -> __m512i {
    let (all, mask): (__m512i, __m512i);
    // SAFETY: the first reads that one byte, and the second only hides from the optimiser that a mask
    // has two values.
    unsafe {
        asm!(
            "vpbroadcastb {}, byte ptr [{}]", out(zmm_reg) all, in(reg) switch,
            options(pure, readonly, nostack, preserves_flags),
        );
        asm!(
            "vpsrad {0}, {0}, 31",
            inout(zmm_reg) _mm512_sllv_epi32(all, _mm512_set1_epi32(31 - i32::from(bit))) => mask,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    mask
}

impl Vector for Avx512 {
    #[inline(always)]
    fn mask(switch: &u8, bit: u8) -> Self {
        // SAFETY: both types are any 64 bytes, and this one is used only where AVX-512 is present.
        unsafe { transmute::<__m512i, Self>(mask_512(switch, bit)) }
    }

    #[inline(always)]
    fn select(self, yes: Self, no: Self) -> Self {
        /// The truth table of "if the first, then the second, else the third".
        const SELECT: i32 = 0xca;
        // SAFETY: both types are any 64 bytes, and this one is used only where AVX-512 is present.
        unsafe {
            let [mask, yes, no] = transmute::<[Self; 3], [__m512i; 3]>([self, yes, no]);
            transmute::<__m512i, Self>(_mm512_ternarylogic_epi64::<SELECT>(mask, yes, no))
        }
    }
}

#[inline]
pub fn mix(a: &mut [Lane], b: &mut [Lane], into_a: Choice, into_b: Choice) -> Option<()> {
    #[target_feature(enable = "avx2")]
    fn with_avx2(a: &mut [Lane], b: &mut [Lane], into_a: Choice, into_b: Choice) {
        let splat = |choice: Choice| Avx2(_mm256_set1_epi64x(choice.0.cast_signed()));
        mix_with(a, b, splat(into_a), splat(into_b));
    }
    // SAFETY: `instructions` has found the feature.
    (instructions() != Instructions::Portable).then(|| unsafe { with_avx2(a, b, into_a, into_b) })
}

#[target_feature(enable = "avx2")]
fn level_with_avx2(pass: MoveRows, shape: (usize, usize), rows: &mut [Lane], switches: &mut [u8]) {
    pass.level_with::<Avx2>(Level::new(shape), rows, switches);
}

/// `.ci/constant-time` reads its machine code. A `Level` would come by address, and the check could not
/// tell reading that from reading a row.
#[inline(never)]
#[target_feature(enable = "avx512bw")]
fn level_with_avx512(
    pass: MoveRows,
    shape: (usize, usize),
    rows: &mut [Lane],
    switches: &mut [u8],
) {
    pass.level_with::<Avx512>(Level::new(shape), rows, switches);
}

pub fn level(pass: MoveRows, level: Level, rows: &mut [Lane], switches: &mut [u8]) -> Option<()> {
    let with = match instructions() {
        Instructions::Portable => return None,
        Instructions::Avx512 if pass.width.is_multiple_of(2) => level_with_avx512,
        _ => level_with_avx2,
    };
    // SAFETY: `instructions` has found the feature.
    unsafe { with(pass, (level.radix, level.stride), rows, switches) };
    Some(())
}
