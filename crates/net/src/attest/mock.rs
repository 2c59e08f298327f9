//! A stand-in for an SEV-SNP processor of the Turin family, whose key is in `tests/data`.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair};
use sev::firmware::guest::AttestationReport;
use sev::parser::ByteParser;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use super::{Evidence, Policy, SIGNED_BYTES};

const MEASUREMENT: [u8; 48] = [7; 48];

/// The policy that this processor's reports meet.
pub fn policy() -> Policy {
    let chain = Some(include_str!("../../tests/data/chain.pem").to_owned());
    Policy { measurements: vec![hex::encode(MEASUREMENT)], chain, ..Policy::default() }
}

/// A report on `data`, which `change` may alter before it is signed.
pub fn attest(data: &[u8; 64], change: impl FnOnce(&mut AttestationReport)) -> Evidence {
    let mut report = AttestationReport { version: 3, chip_id: [1; 64], ..Default::default() };
    (report.cpuid_fam_id, report.cpuid_mod_id) = (Some(0x1a), Some(2));
    (report.report_data, report.measurement) = (*data, MEASUREMENT);
    let tcb = &mut report.reported_tcb;
    (tcb.bootloader, tcb.snp, tcb.microcode, tcb.fmc) = (3, 20, 200, Some(4));
    report.policy.set_ciphertext_hiding(true);
    change(&mut report);

    let mut report = report.to_bytes().expect("a report").to_vec();
    let key = PrivatePkcs8KeyDer::from_pem_slice(include_bytes!("../../tests/data/vcek.key"));
    let key = EcdsaKeyPair::from_pkcs8(
        &ECDSA_P384_SHA384_FIXED_SIGNING,
        key.expect("PEM").secret_pkcs8_der(),
    );
    let signature = key.expect("a key").sign(&SystemRandom::new(), &report[..SIGNED_BYTES]);
    // A report holds it as two little-endian numbers of 72 bytes.
    for (number, at) in signature.expect("a signature").as_ref().chunks(48).zip([0, 72]) {
        let place = &mut report[SIGNED_BYTES + at..][..48];
        place.copy_from_slice(number);
        place.reverse();
    }
    let signer = CertificateDer::from_pem_slice(include_bytes!("../../tests/data/vcek.pem"));
    Evidence { report, signer: signer.expect("a certificate").to_vec() }
}
