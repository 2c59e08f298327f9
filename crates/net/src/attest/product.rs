//! The processors that can attest, and the oldest firmware that each is trusted with.

use std::fmt;

use borsh::BorshSerialize;
use serde::{Deserialize, Serialize};
use sev::firmware::guest::AttestationReport;

use super::Tcb;
use crate::{Error, Result};

/// A kind of EPYC processor. Version numbers of one say nothing about another.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, BorshSerialize,
)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "they have AMD's names")]
pub enum Product {
    Milan,
    MilanX,
    Genoa,
    GenoaX,
    /// Siena too.
    Bergamo,
    Turin,
    TurinDense,
}

/// What a config asks of one product, in place of the usual minimums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, BorshSerialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the versions have AMD's names")]
pub struct Minimums {
    pub fmc: Option<u8>,
    pub bootloader: Option<u8>,
    pub tee: Option<u8>,
    pub snp: Option<u8>,
    pub microcode: Option<u8>,
    /// Whether the firmware must have found that no two addresses lead to the same memory.
    pub alias_check: Option<bool>,
}

impl Product {
    /// The product that made a report. `certified` is the name in AMD's certificate for its key,
    /// such as `Milan-B0`. That decides the family, since whoever has a key can sign any CPUID.
    pub(super) fn of(certified: &str, report: &AttestationReport) -> Result<Self> {
        let family = certified.split('-').next().unwrap_or_default();
        let cpuid = report.cpuid_fam_id.zip(report.cpuid_mod_id);
        let has_stacked_cache = report.cpuid_step == Some(2);
        Ok(match (family, cpuid) {
            ("Milan", Some((0x19, 0x00..=0x0f))) if has_stacked_cache => Self::MilanX,
            ("Milan", Some((0x19, 0x00..=0x0f)) | None) => Self::Milan,
            ("Genoa", Some((0x19, 0x10..=0x1f))) if has_stacked_cache => Self::GenoaX,
            ("Genoa", Some((0x19, 0x10..=0x1f)) | None) => Self::Genoa,
            ("Genoa" | "Bergamo" | "Siena", Some((0x19, 0xa0..=0xaf))) => Self::Bergamo,
            ("Turin", Some((0x1a, 0x00..=0x0f)) | None) => Self::Turin,
            ("Turin", Some((0x1a, 0x10..=0x1f))) => Self::TurinDense,
            _ => {
                return Err(Error(format!(
                    "the VCEK is for {certified:?}, which is not the report's processor or not a known one"
                )));
            }
        })
    }

    pub(super) fn is_milan(self) -> bool {
        matches!(self, Self::Milan | Self::MilanX)
    }

    /// The oldest versions that are accepted, unless `given` says otherwise. They have the fixes for
    /// RMPocalypse, in the SNP firmware, and for StackWarp, in the microcode.
    pub(super) fn min_tcb(self, given: Minimums) -> Tcb {
        let (snp, microcode) = match self {
            Self::Milan => (0x1b, 0xde),
            Self::MilanX => (0x1b, 0x47),
            Self::Genoa => (0x1b, 0x56),
            Self::GenoaX => (0x1b, 0x51),
            Self::Bergamo => (0x1b, 0x1b),
            Self::Turin => (0x04, 0x51),
            Self::TurinDense => (0x04, 0x4e),
        };
        Tcb {
            fmc: given.fmc.unwrap_or(0),
            bootloader: given.bootloader.unwrap_or(0),
            tee: given.tee.unwrap_or(0),
            snp: given.snp.unwrap_or(snp),
            microcode: given.microcode.unwrap_or(microcode),
        }
    }
}

/// Its name in a config.
impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Serialize::serialize(self, f)
    }
}
