//! TCP, TLS and HTTP/2, set up for large messages and for noticing a dead peer.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio::io::AsyncBufReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::sign::SingleCertAndKey;
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{self, ClientConfig, ServerConfig};
use tokio_rustls::server::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_stream::Stream;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::{InspectReader, InspectWriter};
use tonic::transport::server::Connected;
use tonic::transport::{Channel, Server};
use tonic::{Request, Status};

use crate::trust::PeerVerifier;
use crate::{Error, Identity, Peer, Trust};

const WINDOW_BYTES: u32 = 64 << 20;
const FRAME_BYTES: u32 = 1 << 20;
const PROTOCOL: &[u8] = b"h2";
/// The handshakes that may be under way at once.
const HANDSHAKES: usize = 1024;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const HAS_TLS13: &str = "the provider has TLS 1.3";

/// One side of any number of connections.
#[derive(Clone)]
pub struct Endpoint {
    /// What it shows to others.
    pub identity: Identity,
    /// How it judges them.
    pub trust: Trust,
    /// How long a handshake or a ping may take.
    pub patience: Duration,
}

impl Endpoint {
    /// A channel to the node `name` at `address`. It connects when it is used, and again if need be.
    pub fn channel(&self, name: &str, address: &str) -> Channel {
        self.counted_channel(name, address, |_| ())
    }

    /// The same, and `count` is told the length of each read and write of its socket.
    pub fn counted_channel(
        &self,
        name: &str,
        address: &str,
        count: impl Fn(usize) + Clone + Send + Unpin + 'static,
    ) -> Channel {
        let verifier = PeerVerifier { trust: self.trust.clone(), expected: Some(Peer::node(name)) };
        let mut config = ClientConfig::builder_with_provider(default_provider().into())
            .with_protocol_versions(&[&TLS13])
            .expect(HAS_TLS13)
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(self.identity.key.clone())));
        (config.alpn_protocols, config.resumption) =
            (vec![PROTOCOL.into()], Resumption::disabled());
        let (tls, address, patience) =
            (TlsConnector::from(Arc::new(config)), address.to_owned(), self.patience);
        let connect = move |_| {
            let (tls, address, count) = (tls.clone(), address.clone(), count.clone());
            let connect = async move {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                let name = ServerName::from(stream.peer_addr()?.ip());
                let stream = InspectWriter::new(stream, {
                    let count = count.clone();
                    move |bytes: &[u8]| count(bytes.len())
                });
                let stream = InspectReader::new(stream, move |bytes: &[u8]| count(bytes.len()));
                let mut stream = tls.connect(name, stream).await?;
                // The server speaks first, so its verdict on this side's certificate arrives here.
                stream.fill_buf().await?;
                Ok(TokioIo::new(stream))
            };
            async move { within(patience, connect).await }
        };
        Channel::from_static("http://tacit")
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .http2_keep_alive_interval(patience / 2)
            .keep_alive_timeout(patience)
            .connect_with_connector_lazy(tower::service_fn(connect))
    }

    /// A server for what [`Endpoint::accept`] yields.
    pub fn server(&self) -> Server {
        Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .max_concurrent_streams(16)
            .http2_keepalive_interval(Some(self.patience * 4))
            .http2_keepalive_timeout(Some(self.patience * 4))
    }

    /// The connections whose peers are believed. Others are closed, and the cause is logged.
    pub fn accept(
        &self,
        listener: TcpListener,
    ) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> + use<> {
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_protocol_versions(&[&TLS13])
            .expect(HAS_TLS13)
            .with_client_cert_verifier(Arc::new(PeerVerifier {
                trust: self.trust.clone(),
                expected: None,
            }))
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(self.identity.key.clone())));
        (config.alpn_protocols, config.send_tls13_tickets) = (vec![PROTOCOL.into()], 0);
        let (sender, receiver) = mpsc::channel(1);
        tokio::spawn(accept_loop(listener, Arc::new(config).into(), self.patience, sender));
        ReceiverStream::new(receiver)
    }
}

async fn accept_loop(
    listener: TcpListener,
    tls: TlsAcceptor,
    patience: Duration,
    sender: mpsc::Sender<io::Result<TlsStream<TcpStream>>>,
) {
    let (mut handshakes, mut last_refusal) = (JoinSet::new(), String::new());
    loop {
        tokio::select! {
            () = sender.closed() => return,
            accepted = listener.accept(), if handshakes.len() < HANDSHAKES => {
                // Usually too many open files, which passes when a connection closes.
                let Ok((stream, from)) = accepted else {
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                stream.set_nodelay(true).ok();
                let handshake = within(patience, tls.accept(stream));
                handshakes.spawn(async move { (from.ip(), handshake.await) });
            }
            Some(Ok((from, shaken))) = handshakes.join_next() => match shaken {
                Ok(stream) => drop(sender.send(Ok(stream)).await),
                // A peer tries again and again, and one line is enough.
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    let refusal = format!("a connection from {from} failed: {error}");
                    if std::mem::replace(&mut last_refusal, refusal) != last_refusal {
                        tracing::warn!("{last_refusal}");
                    }
                }
                Err(_) => {}
            },
        }
    }
}

/// Bounds a handshake, and puts its failure in plain words.
async fn within<T>(
    patience: Duration,
    handshake: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let shaken = timeout(patience, handshake).await.unwrap_or(Err(ErrorKind::TimedOut.into()));
    shaken.map_err(|error| {
        let text = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::Other(verdict)) => verdict.to_string(),
            Some(rustls::Error::AlertReceived(_)) => {
                "it does not accept this side's certificate, and its log says why".to_owned()
            }
            _ => return error,
        };
        io::Error::new(ErrorKind::InvalidData, Error(text))
    })
}

/// Who sent a request that came through [`Endpoint::accept`].
pub fn peer_of<T>(request: &Request<T>) -> Result<Peer, Status> {
    let connection = request.extensions().get::<<TlsStream<TcpStream> as Connected>::ConnectInfo>();
    let chain = connection.and_then(|connection| connection.peer_certs()).unwrap_or_default();
    let peer = chain.first().and_then(|der| Peer::read(der).ok());
    peer.map(|(peer, _)| peer)
        .ok_or_else(|| Status::unauthenticated("the caller has no certificate"))
}

/// The first cause of a failed call.
pub fn cause(status: &Status) -> String {
    let sources = std::iter::successors(std::error::Error::source(status), |error| error.source());
    sources.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}
