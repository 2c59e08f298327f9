//! TLS with client certificates, which are all the authentication that NBD has.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

/// The server's certificate, and the authority of its clients.
#[derive(Clone)]
pub struct Tls(pub(crate) TlsAcceptor);

fn at(path: &Path, cause: impl Display) -> io::Error {
    io::Error::other(format!("{}: {cause}", path.display()))
}

fn read<T: PemObject>(path: &Path) -> io::Result<Vec<T>> {
    let text = tacit_net::read_text(path).map_err(io::Error::other)?;
    let items = T::pem_slice_iter(text.as_bytes());
    let items: Vec<T> = items.collect::<Result<_, _>>().map_err(|error| at(path, error))?;
    Some(items)
        .filter(|items| !items.is_empty())
        .ok_or_else(|| at(path, "it does not hold that in PEM form"))
}

impl Tls {
    /// Reads `ca-cert.pem`, `server-cert.pem` and `server-key.pem`, as QEMU and nbdkit name them.
    pub fn load(folder: &Path) -> io::Result<Self> {
        let [authority, chain, key] =
            ["ca-cert.pem", "server-cert.pem", "server-key.pem"].map(|name| folder.join(name));
        let (mut roots, provider) = (RootCertStore::empty(), Arc::new(default_provider()));
        for certificate in read::<CertificateDer<'_>>(&authority)? {
            roots.add(certificate).map_err(|error| at(&authority, error))?;
        }
        let clients =
            WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_client_cert_verifier(clients.build().map_err(|error| at(&authority, error))?)
            .with_single_cert(read(&chain)?, read::<PrivateKeyDer<'_>>(&key)?.swap_remove(0))
            .map_err(|error| at(&key, error))?;
        Ok(Self(Arc::new(config).into()))
    }
}
