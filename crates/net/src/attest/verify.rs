//! Checking a report: its chain, what it is bound to, its measurement and its policy.

use sev::certs::snp::builtin::{genoa, milan, turin};
use sev::certs::snp::{Certificate, Verifiable, ca};
use sev::firmware::guest::AttestationReport;
use sev::firmware::host::TcbVersion;
use sev::parser::ByteParser;
use x509_cert::TbsCertificate;
use x509_cert::der::Decode;
use x509_cert::der::asn1::Ia5StringRef;
use x509_cert::der::oid::ObjectIdentifier;

use super::{Evidence, Policy, Product, SIGNED_BYTES, Tcb, extension};
use crate::{Error, Result, because, require};

/// Under this are the extensions that say which firmware a signer's key belongs to.
const VERSIONS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3");
/// The extension that says which processor it belongs to.
const PRODUCT: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.2");

/// A [`Policy`], ready for use.
pub(crate) struct Verifier {
    /// The certificates that may have signed a processor's own. Each was checked against its root.
    issuers: Vec<Certificate>,
    measurements: Vec<[u8; 48]>,
    policy: Policy,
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
            policy: policy.clone(),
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

        self.check_platform(&report, &fields)?;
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
            policy.ciphertext_hiding() || self.policy.allow_visible_ciphertext,
            "the VM's policy does not hide its encrypted memory from the host"
        );
        require!(report.report_data == *binding, "the report is for another key, name or config");
        Ok(())
    }

    /// Checks the processor and its firmware, of which `signer` is AMD's word.
    fn check_platform(&self, report: &AttestationReport, signer: &TbsCertificate) -> Result<()> {
        let name = extension(signer, PRODUCT).and_then(|name| Ia5StringRef::from_der(name).ok());
        let name = name.ok_or_else(|| Error("the VCEK names no processor".to_owned()))?;
        let product = Product::of(name.as_str(), report)?;
        require!(
            !product.is_milan() || self.policy.allow_milan,
            "the processor is a Milan, whose reports can be forged. To accept that, give \
             --allow-milan to `tacit cluster init`"
        );
        for ((name, arc), reported) in COMPONENTS.into_iter().zip(versions(report.reported_tcb)) {
            // Whoever broke old firmware has its key, and could claim any version with it, or to be
            // a processor that has no FMC.
            let id = VERSIONS.push_arc(arc).ok();
            let certified = id.and_then(|id| u8::from_der(extension(signer, id)?).ok());
            require!(
                certified == reported,
                "the VCEK is for another {name} version than the report"
            );
        }
        let given = self.policy.products.get(&product).copied().unwrap_or_default();
        let listed = |tcb: Tcb| [tcb.bootloader, tcb.tee, tcb.snp, tcb.microcode, tcb.fmc];
        let (own, common) = (listed(product.min_tcb(given)), listed(self.policy.min_tcb));
        // Older firmware may have had the VM since its launch, and the host can go back as far as
        // the committed version.
        for (which, tcb) in [
            ("reported", report.reported_tcb),
            ("launch", report.launch_tcb),
            ("committed", report.committed_tcb),
            ("current", report.current_tcb),
        ] {
            for (at, found) in versions(tcb).into_iter().enumerate() {
                let ((name, _), least) = (COMPONENTS[at], own[at].max(common[at]));
                let Some(found) = found else { continue };
                require!(
                    found >= least,
                    "the {which} {name} version is {found}, below the minimum of {least} for {product}"
                );
            }
        }
        require!(
            report.plat_info.alias_check_complete() || given.alias_check == Some(false),
            "the firmware has not checked the memory for aliases, through which a host can change it"
        );
        Ok(())
    }
}

/// The parts of the firmware, each with its extension's number under [`VERSIONS`].
const COMPONENTS: [(&str, u32); 5] =
    [("bootloader", 1), ("tee", 2), ("snp", 3), ("microcode", 8), ("fmc", 9)];

/// The version of each of the [`COMPONENTS`] that the processor has.
fn versions(tcb: TcbVersion) -> [Option<u8>; 5] {
    [Some(tcb.bootloader), Some(tcb.tee), Some(tcb.snp), Some(tcb.microcode), tcb.fmc]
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
