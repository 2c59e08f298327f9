//! `cluster.toml`: all that is public about a cluster, and the same on every machine.

mod folder;

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tacit_batch::MAX_VALUE_BYTES;
use tacit_log::{StoreId, encode};
use tacit_net::attest::{Evidence, Policy};
use tacit_net::{Endpoint, Identity, Trust};
use zeroize::Zeroizing;

pub use self::folder::Folder;
use crate::error::require;
use crate::layout::MOST_NODES;
use crate::{NodeKey, Result};

const MOST_PATIENCE_MS: u64 = 3_600_000;

/// The two kinds of node in the cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It turns frames into batches.
    Balancer,
    /// It holds records.
    Shard,
}

impl Role {
    /// The name in a node's certificate.
    pub fn name(self, index: usize) -> String {
        format!("{self}-{index}")
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Shard { "shard" } else { "balancer" })
    }
}

/// A cluster's config.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(with = "hex")]
    pub(crate) id: [u8; 16],
    /// The store, as the shards reach it.
    pub store: String,
    /// The longest value.
    pub value_size: usize,
    /// Each balancer's `host:port`.
    pub balancers: Vec<String>,
    /// Each shard's.
    pub shards: Vec<String>,
    /// How long a balancer waits for its shards. A gateway waits a quarter longer.
    pub patience_ms: u64,
    /// Clients whose certificates are no longer accepted.
    #[serde(default)]
    pub banned: Vec<String>,
    /// The fingerprint of the nodes' key.
    pub(crate) key: String,
    /// The certificate of the cluster's authority.
    pub(crate) authority: String,
    /// What nodes must prove. With none, their hosts are trusted.
    pub attestation: Option<Policy>,
}

impl Config {
    /// The patience for epochs that may wait for passes over this many bytes of rows. It starts
    /// low, so that a read fails before a Redis client's time-out.
    pub fn patience_for(bytes: u64) -> u64 {
        (3000 + 1000 * (bytes >> 26)).min(MOST_PATIENCE_MS)
    }

    /// Refuses addresses that no cluster could have.
    pub fn check_addresses(balancers: &[String], shards: &[String]) -> Result<()> {
        let mut seen = HashSet::new();
        for (role, addresses) in [(Role::Balancer, balancers), (Role::Shard, shards)] {
            require!(
                (1..=MOST_NODES).contains(&addresses.len()),
                "a cluster has from 1 to {MOST_NODES} {role}s"
            );
            for address in addresses {
                require!(
                    tacit_net::is_address(address),
                    "{address:?} is not an address of the form host:port"
                );
                require!(seen.insert(address), "two nodes have the address {address}");
            }
        }
        Ok(())
    }

    /// Refuses what no cluster could run with.
    pub fn check(&self) -> Result<()> {
        Self::check_addresses(&self.balancers, &self.shards)?;
        require!(
            (1..=MAX_VALUE_BYTES).contains(&self.value_size),
            "value_size is from 1 to {MAX_VALUE_BYTES}"
        );
        require!(
            (100..=MOST_PATIENCE_MS).contains(&self.patience_ms),
            "patience_ms is from 100 to {MOST_PATIENCE_MS}"
        );
        self.trust().map(drop)
    }

    /// The addresses of the nodes of one kind.
    pub fn addresses(&self, role: Role) -> &[String] {
        if role == Role::Shard { &self.shards } else { &self.balancers }
    }

    /// The address of one node.
    pub fn address(&self, role: Role, index: usize) -> Result<&str> {
        let all = self.addresses(role);
        require!(
            index < all.len(),
            "there is no {role} {index}: they are numbered from 0 to {}",
            all.len().saturating_sub(1)
        );
        Ok(&all[index])
    }

    /// The store's id, under which a [`Home`](crate::Home) keeps its files.
    pub fn id(&self) -> StoreId {
        StoreId(self.id)
    }

    pub(crate) fn patience(&self) -> Duration {
        Duration::from_millis(self.patience_ms)
    }

    /// A digest of all that decides whom a node serves and how it reads a frame. Peers must agree
    /// on it, and a report is bound to it.
    pub(crate) fn context(&self) -> [u8; 32] {
        let Self { id, value_size, key, authority, attestation, banned, .. } = self;
        // A checkout or an editor may change the line ends in a certificate.
        let plain = |text: &String| text.split_whitespace().collect::<String>();
        let policy = attestation
            .clone()
            .map(|policy| Policy { chain: policy.chain.as_ref().map(plain), ..policy });
        // A host that is not trusted must not be able to lift a ban.
        let banned = attestation.as_ref().map(|_| banned);
        let text = encode(&(id, value_size, key, plain(authority), policy, banned));
        digest(&SHA256, &text).as_ref().as_chunks().0[0]
    }

    /// `secret`, if it is the nodes' key.
    pub(crate) fn recognise(&self, secret: &[u8]) -> Option<NodeKey> {
        let key = NodeKey::new(self.id(), Zeroizing::new(secret.try_into().ok()?));
        (key.fingerprint() == self.key).then_some(key)
    }

    fn trust(&self) -> Result<Trust> {
        let trust = Trust::new(&self.authority)?;
        match &self.attestation {
            Some(policy) => Ok(trust.with_attestation(policy, self.context())?),
            None => Ok(trust),
        }
    }

    /// The side of a connection that has `identity`, which its peers must be able to accept.
    pub fn endpoint(&self, identity: Identity) -> Result<Endpoint> {
        let trust = self.trust()?;
        trust.check(&identity)?;
        Ok(Endpoint { identity, trust, patience: self.patience() })
    }

    /// The endpoint of a node in a confidential VM, whose processor `attest` asks.
    pub fn attested(
        &self,
        name: &str,
        attest: impl FnOnce(&[u8; 64]) -> tacit_net::Result<Evidence>,
    ) -> Result<Endpoint> {
        self.endpoint(Identity::attested(name, &self.context(), attest)?)
    }
}
