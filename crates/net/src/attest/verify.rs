//! Checking a report: its chain, what it is bound to, its measurement and its policy.

use sev::certs::snp::builtin::{genoa, milan, turin};
use sev::certs::snp::{Certificate, Verifiable, ca};
use sev::firmware::guest::AttestationReport;
use sev::parser::ByteParser;
use x509_cert::der::Decode;
use x509_cert::der::oid::ObjectIdentifier;

use super::{Evidence, Policy, SIGNED_BYTES, Tcb, extension};
use crate::{Error, Result, because, require};

/// Under this are the extensions that say which firmware a signer's key belongs to.
const VERSIONS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3");

/// A [`Policy`], ready for use.
pub(crate) struct Verifier {
    /// The certificates that may have signed a processor's own. Each was checked against its root.
    issuers: Vec<Certificate>,
    measurements: Vec<[u8; 48]>,
    min_tcb: Tcb,
    allow_visible_ciphertext: bool,
}

impl Verifier {
    pub fn new(policy: &Policy) -> Result<Self> {
        require!(!policy.measurements.is_empty(), "attestation needs at least one measurement");
        let measurement = |text: &String| {
            let mut bytes = [0; 48];
            let decoded = hex::decode_to_slice(text.trim(), &mut bytes);
            decoded.map(|()| bytes).map_err(because("a measurement is 96 hexadecimal digits"))
        };
        let usual = [[milan::ASK, milan::ARK], [genoa::ASK, genoa::ARK], [turin::ASK, turin::ARK]];
        let issuers = match &policy.chain {
            Some(chain) => vec![issuer(chain.as_bytes())?],
            None => usual.iter().map(|pair| issuer(&pair.join(&b'\n'))).collect::<Result<_>>()?,
        };
        Ok(Self {
            issuers,
            measurements: policy.measurements.iter().map(measurement).collect::<Result<_>>()?,
            min_tcb: policy.min_tcb,
            allow_visible_ciphertext: policy.allow_visible_ciphertext,
        })
    }

    /// `now` is in Unix seconds.
    pub fn verify(&self, evidence: &Evidence, binding: &[u8; 64], now: u64) -> Result<()> {
        let report = AttestationReport::from_bytes(&evidence.report)
            .map_err(because("the report is malformed"))?;
        // `sev` checks the signature over what it parsed, which leaves out some reserved bytes.
        let encoded = report.to_bytes().map_err(because("the report is malformed"))?;
        require!(
            evidence.report.get(..SIGNED_BYTES) == encoded.get(..SIGNED_BYTES),
            "the report has bytes set that are reserved"
        );
        let signer = x509_cert::Certificate::from_der(&evidence.signer)
            .map_err(because("the VCEK is malformed"))?;
        // Nor does it look at these, which no signature covers.
        require!(
            signer.signature_algorithm == signer.tbs_certificate.signature
                && !signer.signature.has_unused_bits(),
            "the VCEK's signature is malformed"
        );
        let (fields, signer) = (signer.tbs_certificate.clone(), Certificate::from(signer));
        let is_endorsed = self.issuers.iter().any(|issuer| (issuer, &signer).verify().is_ok());
        require!(is_endorsed, "the report's key is not signed by a trusted chain");
        let [from, until] = [fields.validity.not_before, fields.validity.not_after]
            .map(|time| time.to_unix_duration().as_secs());
        require!((from..=until).contains(&now), "the VCEK has expired, or is not yet valid");
        require!((&signer, &report).verify().is_ok(), "the report's signature is wrong");

        let (tcb, least) = (report.reported_tcb, self.min_tcb);
        let versions = [
            ("bootloader", 1, Some(tcb.bootloader), least.bootloader),
            ("tee", 2, Some(tcb.tee), least.tee),
            ("snp", 3, Some(tcb.snp), least.snp),
            ("microcode", 8, Some(tcb.microcode), least.microcode),
            ("fmc", 9, tcb.fmc, least.fmc),
        ];
        for (name, arc, reported, least) in versions {
            // Whoever broke old firmware has its key, and could claim any version with it, or to be
            // a processor that has no FMC.
            let id = VERSIONS.push_arc(arc).ok();
            let certified = id.and_then(|id| u8::from_der(extension(&fields, id)?).ok());
            require!(
                certified == reported,
                "the VCEK is for another {name} version than the report"
            );
            let Some(reported) = reported else { continue };
            require!(
                reported >= least,
                "the {name} version is {reported}, below the minimum of {least}"
            );
        }
        require!(
            self.measurements.contains(&report.measurement),
            "the measurement {} is not one of those accepted",
            hex::encode(report.measurement)
        );
        let policy = report.policy;
        require!(!policy.debug_allowed(), "the VM's policy lets its host debug it");
        require!(!policy.migrate_ma_allowed(), "the VM's policy allows a migration agent");
        require!(report.vmpl == 0, "the report is from privilege level {}, not 0", report.vmpl);
        require!(
            policy.ciphertext_hiding() || self.allow_visible_ciphertext,
            "the VM's policy does not hide its encrypted memory from the host"
        );
        require!(report.report_data == *binding, "the report is for another key, name or config");
        Ok(())
    }
}

/// Reads a signing certificate and then its root, and returns the first.
fn issuer(chain: &[u8]) -> Result<Certificate> {
    use tokio_rustls::rustls::pki_types::CertificateDer;
    use tokio_rustls::rustls::pki_types::pem::PemObject;

    let read =
        CertificateDer::pem_slice_iter(chain).map(|der| Certificate::from_der(&der.ok()?).ok());
    let pair = read.collect::<Option<Vec<_>>>().and_then(|all| <[_; 2]>::try_from(all).ok());
    let chain =
        pair.map(|[ask, ark]| ca::Chain { ark, ask }).filter(|chain| chain.verify().is_ok());
    let refusal = "a chain is a signing certificate and then the root that signed it, in PEM";
    chain.map(|chain| chain.ask).ok_or_else(|| Error(refusal.to_owned()))
}
