//! Attestation for AMD SEV-SNP.
//!
//! [`Tsm`] gets a report from the kernel. The report names the node's TLS key, and travels in the
//! certificate for that key. A peer checks it against a [`Policy`] during the handshake.

#[cfg(any(test, feature = "mock"))]
pub mod mock;
mod product;
#[cfg(test)]
mod tests;
mod tsm;
mod verify;

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA512, digest};
use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};
use x509_cert::TbsCertificate;
use x509_cert::der::oid::ObjectIdentifier;

pub use self::product::{Minimums, Product};
pub use self::tsm::Tsm;
pub(crate) use self::verify::Verifier;

/// The certificate extension that holds [`Evidence`]. Only Tacit's own nodes read it, so it lies
/// under the enterprise number that RFC 5612 keeps unassigned.
pub(crate) const EXTENSION: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.32473.1");
/// A report's signature follows this many bytes, and covers them.
const SIGNED_BYTES: usize = 0x2a0;

/// What a node shows.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Evidence {
    /// The processor's signed report.
    pub report: Vec<u8>,
    /// AMD's certificate for the key that signed it, in DER: a VCEK or a VLEK.
    pub signer: Vec<u8>,
}

/// What a node must prove.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, BorshSerialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The launch measurements that are accepted, each as 96 hexadecimal digits.
    pub measurements: Vec<String>,
    /// What is asked of a product in place of its usual minimums.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub products: BTreeMap<Product, Minimums>,
    /// Versions that every product must have as well as its own minimums.
    #[serde(default, skip_serializing_if = "Tcb::is_zero")]
    pub min_tcb: Tcb,
    /// Accepts Milan processors, whose reports can be forged for any firmware.
    #[serde(default)]
    pub allow_milan: bool,
    /// Accepts a VM whose host can read its encrypted memory, and so see which rows a swap changed.
    #[serde(default)]
    pub allow_visible_ciphertext: bool,
    /// A signing certificate and then its root, in PEM, to trust in place of AMD's usual ones.
    pub chain: Option<String>,
}

impl Policy {
    /// Checks that a node could meet it.
    pub fn check(&self) -> crate::Result<()> {
        Verifier::new(self).map(drop)
    }
}

/// The security versions of a platform's firmware.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, BorshSerialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the fields have AMD's names")]
pub struct Tcb {
    /// Processors before Turin have none, and are not held to it.
    pub fmc: u8,
    pub bootloader: u8,
    pub tee: u8,
    pub snp: u8,
    pub microcode: u8,
}

impl Tcb {
    fn is_zero(&self) -> bool {
        *self == Self::default()
    }
}

/// The 64 bytes that a node puts in its report. Anyone can launch a measured image, so the context
/// must cover each setting that decides whom the node serves.
pub(crate) fn binding(context: &[u8; 32], name: &str, key: &[u8]) -> [u8; 64] {
    let text = borsh::to_vec(&("tacit node 1", context, name, key))
        .expect("writing to memory cannot fail");
    let mut binding = [0; 64];
    binding.copy_from_slice(digest(&SHA512, &text).as_ref());
    binding
}

pub(crate) fn extension(certificate: &TbsCertificate, id: ObjectIdentifier) -> Option<&[u8]> {
    let found = certificate.extensions.as_ref()?.iter().find(|extension| extension.extn_id == id);
    Some(found?.extn_value.as_bytes())
}
