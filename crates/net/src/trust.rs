//! Judging a peer's certificate. This runs inside the handshake, so before any secret moves.

use std::fmt;
use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::{
    self, DigitallySignedStruct, DistinguishedName, RootCertStore, SignatureScheme,
};

use crate::attest::{self, Verifier};
use crate::{Error, Identity, Peer, Result, because, require};

/// Whom to believe.
#[derive(Clone)]
pub struct Trust {
    authority: Arc<dyn ClientCertVerifier>,
    /// What nodes must prove, and the context that their reports must be bound to.
    attestation: Option<(Arc<Verifier>, [u8; 32])>,
}

impl Trust {
    /// Believes the authority with this certificate, in PEM, about everyone.
    pub fn new(authority: &str) -> Result<Self> {
        const UNUSABLE: &str = "the authority's certificate cannot be used";
        let certificate =
            CertificateDer::from_pem_slice(authority.as_bytes()).map_err(because(UNUSABLE))?;
        let mut roots = RootCertStore::empty();
        roots.add(certificate).map_err(because(UNUSABLE))?;
        let authority =
            WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into());
        Ok(Self { authority: authority.build().map_err(because(UNUSABLE))?, attestation: None })
    }

    /// The same about clients, but a node needs a report that meets `policy` and names `context`.
    pub fn with_attestation(self, policy: &attest::Policy, context: [u8; 32]) -> Result<Self> {
        Ok(Self { attestation: Some((Verifier::new(policy)?.into(), context)), ..self })
    }

    /// Checks an identity as others will, so that its holder can be told at once.
    pub fn check(&self, identity: &Identity) -> Result<()> {
        self.verify(&identity.key.cert[0], UnixTime::now()).map(drop)
    }

    fn verify(&self, der: &CertificateDer<'_>, now: UnixTime) -> Result<Peer> {
        let (peer, certificate) = Peer::read(der)?;
        match &self.attestation {
            Some((verifier, context)) if peer.is_node() => {
                let certificate = certificate.tbs_certificate;
                let evidence = attest::extension(&certificate, attest::EXTENSION);
                let Some(Ok(evidence)) = evidence.map(borsh::from_slice) else {
                    return Err(Error("the certificate has no attestation report".to_owned()));
                };
                let key = certificate.subject_public_key_info.subject_public_key.raw_bytes();
                let binding = attest::binding(context, &peer.name, key);
                verifier.verify(&evidence, &binding, now.as_secs())?;
            }
            _ => {
                let verified = self.authority.verify_client_cert(der, &[], now);
                verified.map_err(because("the certificate is from another authority"))?;
            }
        }
        Ok(peer)
    }
}

/// A [`Trust`] as rustls calls it.
pub(crate) struct PeerVerifier {
    pub trust: Trust,
    /// The only node that will do, if this side chose whom to call.
    pub expected: Option<Peer>,
}

impl PeerVerifier {
    fn verify(&self, der: &CertificateDer<'_>, now: UnixTime) -> Result<(), rustls::Error> {
        let verdict = self.trust.verify(der, now).and_then(|peer| {
            let expected = self.expected.as_ref().unwrap_or(&peer);
            let (name, wanted) = (&peer.name, &expected.name);
            require!(peer == *expected, "the certificate is for {name:?}, not {wanted}");
            Ok(())
        });
        verdict.map_err(|error| rustls::Error::Other(rustls::OtherError(Arc::new(error))))
    }
}

impl fmt::Debug for PeerVerifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PeerVerifier").finish_non_exhaustive()
    }
}

/// The handshake's signatures are checked in the usual way, whoever vouches for the key.
macro_rules! usual_signatures {
    () => {
        usual_signatures!(verify_tls12_signature);
        usual_signatures!(verify_tls13_signature);

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.trust.authority.supported_verify_schemes()
        }
    };
    ($method:ident) => {
        fn $method(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            self.trust.authority.$method(message, certificate, signature)
        }
    };
}

impl ServerCertVerifier for PeerVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.verify(certificate, now).map(|()| ServerCertVerified::assertion())
    }

    usual_signatures!();
}

impl ClientCertVerifier for PeerVerifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.verify(certificate, now).map(|()| ClientCertVerified::assertion())
    }

    usual_signatures!();
}
