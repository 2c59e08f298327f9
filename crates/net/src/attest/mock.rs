//! A stand-in for an SEV-SNP processor, whose key is in `tests/data`.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair};
use sev::firmware::guest::AttestationReport;
use sev::parser::ByteParser;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use super::{Evidence, Policy, Product, SIGNED_BYTES};

const MEASUREMENT: [u8; 48] = [7; 48];
const ALIAS_CHECK_COMPLETE: u64 = 1 << 5;
const MILAN: &str = include_str!("../../tests/data/vcek-milan.pem");
const GENOA: &str = include_str!("../../tests/data/vcek-genoa.pem");
const TURIN: &str = include_str!("../../tests/data/vcek-turin.pem");

/// The policy that this processor's reports meet.
pub fn policy() -> Policy {
    let chain = Some(include_str!("../../tests/data/chain.pem").to_owned());
    Policy { measurements: vec![hex::encode(MEASUREMENT)], chain, ..Policy::default() }
}

/// A Turin's report on `data`, which `change` may alter before it is signed.
pub fn attest(data: &[u8; 64], change: impl FnOnce(&mut AttestationReport)) -> Evidence {
    attest_as(Product::Turin, data, change)
}

/// The same from any product.
pub fn attest_as(
    product: Product,
    data: &[u8; 64],
    change: impl FnOnce(&mut AttestationReport),
) -> Evidence {
    let (family, model, step, signer) = match product {
        Product::Milan => (0x19, 0x01, 1, MILAN),
        Product::MilanX => (0x19, 0x01, 2, MILAN),
        Product::Genoa => (0x19, 0x11, 1, GENOA),
        Product::GenoaX => (0x19, 0x11, 2, GENOA),
        Product::Bergamo => (0x19, 0xa0, 2, GENOA),
        Product::Turin => (0x1a, 0x02, 1, TURIN),
        Product::TurinDense => (0x1a, 0x11, 0, TURIN),
    };
    let mut report = AttestationReport { version: 3, chip_id: [1; 64], ..Default::default() };
    (report.cpuid_fam_id, report.cpuid_mod_id) = (Some(family), Some(model));
    (report.cpuid_step, report.plat_info) = (Some(step), ALIAS_CHECK_COMPLETE.into());
    (report.report_data, report.measurement) = (*data, MEASUREMENT);
    let mut tcb = report.reported_tcb;
    (tcb.bootloader, tcb.snp, tcb.microcode, tcb.fmc) = (3, 30, 230, (family == 0x1a).then_some(4));
    [report.reported_tcb, report.launch_tcb, report.committed_tcb, report.current_tcb] = [tcb; 4];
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
    let signer = CertificateDer::from_pem_slice(signer.as_bytes());
    Evidence { report, signer: signer.expect("a certificate").to_vec() }
}
