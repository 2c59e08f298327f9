//! Clients' names and rights, as their certificates spell them.

use tacit_batch::{Client, Rights, clear};
use tacit_net::Peer;

use crate::Result;
use crate::error::require;

const WORDS: [&str; 4] = ["read", "write", "admin", "granted"];
const LONGEST_NAME: usize = 64;

/// Reads a list such as `read,granted`. `admin` includes `read` and `write`.
pub fn parse_rights(text: &str) -> Result<Rights> {
    let text = text.to_ascii_lowercase();
    let words: Vec<&str> = text.split([',', '+', ' ']).filter(|word| !word.is_empty()).collect();
    require!(
        !words.is_empty() && words.iter().all(|word| WORDS.contains(word)),
        "rights are one or more of read, write, granted and admin, such as read,write"
    );
    let [read, write, administers, granted] = WORDS.map(|word| words.contains(&word));
    let (reads, writes) = (read || administers, write || administers);
    Ok(Rights { reads, writes, administers, has_grants: granted && !(reads && writes) })
}

/// Refuses a name that no client can have.
pub fn check_client_name(name: &[u8]) -> Result<()> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.@".contains(byte);
    require!(
        name.first().is_some_and(u8::is_ascii_alphanumeric)
            && name.len() <= LONGEST_NAME
            && name.iter().all(is_plain),
        "a client's name has up to {LONGEST_NAME} letters, digits and any of -_.@, and starts with \
         a letter or digit"
    );
    Ok(())
}

/// What a client's certificate says.
pub(crate) fn peer(name: &str, rights: Rights) -> Result<Peer> {
    check_client_name(name.as_bytes())?;
    let held = [rights.reads, rights.writes, rights.administers, rights.has_grants];
    let words: Vec<&str> =
        WORDS.into_iter().zip(held).filter(|(_, held)| *held).map(|(word, _)| word).collect();
    Ok(Peer { name: name.to_owned(), role: words.join(",") })
}

/// The client that a certificate names, unless it is a node's.
pub(crate) fn client(peer: &Peer) -> Option<Client> {
    Some(Client { tag: clear::tag(peer.name.as_bytes()), rights: parse_rights(&peer.role).ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_rights_are_refused_or_survive_a_certificate() {
        tacit_harness::fuzz_text(&["read,write", "admin, granted"], 20_000, |text| {
            if let Ok(peer) = parse_rights(text).and_then(|rights| peer("app", rights)) {
                assert!(client(&peer).map(|client| client.rights) == parse_rights(text).ok());
            }
        });
    }
}
