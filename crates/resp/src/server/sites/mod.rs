//! Redis clients of a shared store.
//!
//! A site ends TLS, and passes each connection's bytes on to the holder, which treats the client as
//! its own. A stream starts with the site's policy, the client's address and the site's reply limit, and
//! the holder's `+OK`.

pub mod forward;
mod pipeline;
mod replies;
mod tracker;

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tacit_db::Db;
use tacit_sites::{FarEnd, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;

use super::connection;
use crate::access::config::Config;
use crate::session::{client::Client, remote::Remote, shared::Shared};

const OTHER_POLICY: &[u8] =
    b"-ERR the site that holds the store has other users than this one, or \
    only one of them has an audit log. Give every site the same config file\r\n";

fn preamble(config: &Config, peer: SocketAddr) -> Vec<u8> {
    let ip = match peer.ip() {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    };
    let limit = u32::try_from(config.reply_limit.as_millis()).unwrap_or(u32::MAX);
    [&config.policy[..], &ip.octets(), &peer.port().to_be_bytes(), &limit.to_be_bytes()].concat()
}

/// The holder's side, for as long as it holds the store. Clones share it.
#[derive(Clone)]
pub struct Host(Arc<Shared>);

impl Host {
    /// INFO names `address` as the server's.
    pub fn new(db: Db, address: SocketAddr, config: Config) -> Host {
        Host(Shared::new(db.into(), address, config))
    }

    /// Serves one client of any site. An error concerns that client alone.
    pub async fn serve(self, Stream { mut io, lost, far_end }: Stream) -> io::Result<()> {
        let mut policy = [0; 32];
        io.read_exact(&mut policy).await?;
        let peer = SocketAddr::new(
            Ipv6Addr::from(io.read_u128().await?).to_canonical(),
            io.read_u16().await?,
        );
        let reply_limit = Duration::from_millis(io.read_u32().await?.into());
        io.write_all(b"+OK\r\n").await?;
        let ((reader, mut writer), (_running, stop)) = (tokio::io::split(io), watch::channel(()));
        // Otherwise a site's port would be guarded by the holder's users, who may be none.
        if policy != self.0.config.policy {
            writer.write_all(OTHER_POLICY).await?;
            return connection::linger(reader, writer).await;
        }
        let mut client = Client::new(self.0, peer);
        (client.reply_limit, client.is_forwarded) = (reply_limit, true);
        if let FarEnd::Guest(site) = far_end {
            client.remote = Some(Remote::new(site, reply_limit));
        }
        let remote = client.remote.clone();
        let served = connection::serve_stream(reader, writer, client, stop);
        let served = lost.run_until_cancelled(served).await.unwrap_or(Ok(()));
        remote.inspect(|remote| remote.abandon());
        served
    }
}
