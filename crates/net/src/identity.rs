//! Certificates: who a peer is, and how it gets one.

use std::sync::Arc;

use aws_lc_rs::signature::Ed25519KeyPair;
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DistinguishedName, DnType, IsCa, Issuer,
    KeyPair, PublicKeyData,
};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::CertifiedKey;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::{CN, OU};
use zeroize::Zeroizing;

use crate::attest::{self, Evidence};
use crate::{Error, Result, because};

const NODE: &str = "node";

/// What a certificate says about its holder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// The common name.
    pub name: String,
    /// The organisational unit: `node`, or the rights of a client.
    pub role: String,
}

impl Peer {
    /// The node with this name.
    pub fn node(name: impl Into<String>) -> Self {
        Self { name: name.into(), role: NODE.to_owned() }
    }

    /// Whether it is a node, and not a client.
    pub fn is_node(&self) -> bool {
        self.role == NODE
    }

    pub(crate) fn read(der: &[u8]) -> Result<(Self, Certificate)> {
        let certificate =
            Certificate::from_der(der).map_err(because("the certificate is malformed"))?;
        let field = |id| {
            let mut fields =
                certificate.tbs_certificate.subject.0.iter().flat_map(|set| set.0.iter());
            let field = fields.find(|field| field.oid == id)?;
            Some(str::from_utf8(field.value.value()).ok()?.to_owned())
        };
        match field(CN).zip(field(OU)) {
            Some((name, role)) => Ok((Self { name, role }, certificate)),
            None => Err(Error("the certificate is not one that Tacit made".to_owned())),
        }
    }

    fn params(&self) -> CertificateParams {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, &*self.name);
        params.distinguished_name.push(DnType::OrganizationalUnitName, &*self.role);
        params
    }
}

fn new_key() -> Result<KeyPair> {
    KeyPair::generate().map_err(because("cannot make a TLS key"))
}

const CANNOT_SIGN: &str = "cannot make a certificate";

/// The issuer of a deployment's certificates. It follows from a seed, so it needs no file.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    /// The authority with this secret seed and public name.
    pub fn new(seed: &[u8; 32], name: &str) -> Result<Self> {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).map_err(because(CANNOT_SIGN))?;
        let document = pair.to_pkcs8v1().map_err(because(CANNOT_SIGN))?;
        let key = KeyPair::try_from(document.as_ref()).map_err(because(CANNOT_SIGN))?;
        let mut params = Peer { name: name.to_owned(), role: "authority".to_owned() }.params();
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let certificate = params.self_signed(&key).map_err(because(CANNOT_SIGN))?.pem();
        Ok(Self { issuer: Issuer::new(params, key), certificate })
    }

    /// Its own certificate, in PEM.
    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// A new certificate for `peer` and then its private key, in PEM.
    pub fn issue(&self, peer: &Peer) -> Result<Zeroizing<String>> {
        let key = new_key()?;
        let certificate =
            peer.params().signed_by(&key, &self.issuer).map_err(because(CANNOT_SIGN))?;
        Ok(Zeroizing::new(certificate.pem() + &Zeroizing::new(key.serialize_pem())))
    }
}

/// A certificate and its private key.
#[derive(Clone)]
pub struct Identity {
    peer: Peer,
    pub(crate) key: Arc<CertifiedKey>,
}

impl Identity {
    /// Reads what [`Authority::issue`] made.
    pub fn from_pem(text: &str) -> Result<Self> {
        let certificate = CertificateDer::from_pem_slice(text.as_bytes());
        let key = PrivateKeyDer::from_pem_slice(text.as_bytes());
        Self::new(
            certificate.map_err(because("it holds no certificate in PEM form"))?,
            key.map_err(because("it holds no private key in PEM form"))?,
        )
    }

    /// Makes a key that never leaves this process, and a certificate with evidence of that.
    ///
    /// `attest` asks the processor for a report on 64 bytes, which bind the key and the name to
    /// `context`.
    pub fn attested(
        name: &str,
        context: &[u8; 32],
        attest: impl FnOnce(&[u8; 64]) -> Result<Evidence>,
    ) -> Result<Self> {
        let key = new_key()?;
        let evidence = attest(&attest::binding(context, name, key.der_bytes()))?;
        let mut params = Peer::node(name).params();
        let arcs: Vec<u64> = attest::EXTENSION.arcs().map(u64::from).collect();
        let content = borsh::to_vec(&evidence).map_err(because(CANNOT_SIGN))?;
        params.custom_extensions.push(CustomExtension::from_oid_content(&arcs, content));
        let certificate = params.self_signed(&key).map_err(because(CANNOT_SIGN))?;
        Self::new(certificate.into(), PrivateKeyDer::Pkcs8(key.serialize_der().into()))
    }

    fn new(certificate: CertificateDer<'static>, key: PrivateKeyDer<'static>) -> Result<Self> {
        let (peer, _) = Peer::read(&certificate)?;
        let key = CertifiedKey::from_der(vec![certificate], key, &default_provider());
        let key = key.map_err(because("the key does not go with the certificate"))?;
        Ok(Self { peer, key: key.into() })
    }

    /// Who it says that its holder is.
    pub fn peer(&self) -> &Peer {
        &self.peer
    }
}
