//! Passwords, and checking them in a time that does not show which users exist.

use std::io;
use std::sync::{Arc, LazyLock, OnceLock};

use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use argon2::{Algorithm, Argon2, Params, Version};
use aws_lc_rs::hmac;
use bytes::Bytes;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

/// The longest password.
pub const MAX_PASSWORD_BYTES: usize = 4096;
/// The most memory that a hash may ask for.
const MAX_MEMORY_KIB: u32 = 1 << 20;
const MAX_PASSES: u32 = 64;
/// How hashes of other kinds start. Taken for a password, one would let in whoever has read it.
const OTHER_HASHES: [&str; 9] =
    ["$2a$", "$2b$", "$2y$", "$1$", "$5$", "$6$", "$y$", "$scrypt$", "$pbkdf2"];
/// How many passwords are hashed at once, which bounds the cores and memory that guests can take.
const HASHING_THREADS: usize = 2;

/// Makes the Argon2id hash that a config file takes in place of a password.
///
/// # Errors
///
/// The system gave no random salt.
pub fn hash_password(password: &[u8]) -> io::Result<String> {
    let hash = Argon2::default().hash_password(password);
    hash.map(|hash| hash.to_string()).map_err(|error| io::Error::other(error.to_string()))
}

pub(crate) struct Password {
    hash: Option<PasswordHash>,
    /// Set from the start, or by the first login, so that a pool of connections pays for one hash.
    known: OnceLock<hmac::Tag>,
}

impl Password {
    /// Reads a password, or an Argon2 hash in the PHC format. The error repeats none of it.
    pub fn parse(text: &str) -> Result<Password, &'static str> {
        if text.is_empty() || text.len() > MAX_PASSWORD_BYTES {
            return Err("a password has from 1 to 4,096 bytes");
        }
        if OTHER_HASHES.iter().any(|prefix| text.starts_with(prefix)) {
            return Err("this hash is not Argon2; make one with `tacit hash-password`");
        }
        if !text.trim_start().starts_with("$argon2") {
            return Ok(Password { hash: None, known: fingerprint(text.as_bytes()).into() });
        }
        let hash = PasswordHash::new(text.trim()).ok().filter(is_usable).ok_or(
            "this is not a whole Argon2 hash that needs at most 1 GiB and 64 passes; make one with `tacit \
             hash-password`",
        )?;
        Ok(Password { hash: Some(hash), known: OnceLock::new() })
    }
}

fn is_usable(hash: &PasswordHash) -> bool {
    hash.hash.is_some()
        && Algorithm::try_from(hash.algorithm.as_str()).is_ok()
        && hash.version.is_none_or(|version| Version::try_from(version).is_ok())
        && Params::try_from(hash)
            .is_ok_and(|it| it.m_cost() <= MAX_MEMORY_KIB && it.t_cost() <= MAX_PASSES)
}

/// A digest under a key of this process, which can be compared without showing a length.
fn fingerprint(password: &[u8]) -> hmac::Tag {
    static KEY: LazyLock<hmac::Key> =
        LazyLock::new(|| hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()));
    hmac::sign(&KEY, password)
}

fn costs_the_same(a: &PasswordHash, b: &PasswordHash) -> bool {
    (a.algorithm, a.version, &a.params) == (b.algorithm, b.version, &b.params)
}

/// Does the same work for every wrong guess: one hash at each cost that any user's password has.
pub(crate) struct Verifier {
    decoys: Vec<PasswordHash>,
    threads: Arc<Semaphore>,
}

impl Verifier {
    pub fn new<'a>(passwords: impl Iterator<Item = &'a Password>) -> Verifier {
        let mut decoys: Vec<PasswordHash> = Vec::new();
        for hash in passwords.filter_map(|password| password.hash.as_ref()) {
            if !decoys.iter().any(|decoy| costs_the_same(decoy, hash)) {
                decoys.push(hash.clone());
            }
        }
        Verifier { decoys, threads: Arc::new(Semaphore::new(HASHING_THREADS)) }
    }

    /// Whether `guess` is the password, which is `None` for a user that does not exist.
    pub async fn verify(&self, password: Option<&Password>, guess: Bytes) -> bool {
        let print = fingerprint(&guess);
        let known = password.and_then(|password| password.known.get());
        let is_equal = known.unwrap_or(&print).as_ref().ct_eq(print.as_ref());
        if bool::from(is_equal) && known.is_some() {
            return true;
        }
        let work = self.work(password);
        let thread = self.threads.clone().acquire_owned().await;
        let hashing = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            work.iter().fold(false, |found, (hash, is_own)| {
                found | (Argon2::default().verify_password(&guess, hash).is_ok() & is_own)
            })
        });
        let matched = hashing.await.unwrap_or(false);
        if let Some(password) = password.filter(|_| matched) {
            password.known.get_or_init(|| print);
        }
        matched
    }

    /// The hashes to try, each with whether it is the user's own.
    fn work(&self, password: Option<&Password>) -> Vec<(PasswordHash, bool)> {
        let own = password.and_then(|password| password.hash.as_ref());
        let pick = |decoy| match own.filter(|own| costs_the_same(own, decoy)) {
            Some(own) => (own.clone(), true),
            None => (PasswordHash::clone(decoy), false),
        };
        self.decoys.iter().map(pick).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hashed(password: &str, memory: u32) -> Password {
        let argon2 = Argon2::from(Params::new(memory, 1, 1, None).unwrap());
        Password::parse(&argon2.hash_password(password.as_bytes()).unwrap().to_string()).unwrap()
    }

    fn passwords() -> [Password; 4] {
        [hashed("0", 8), hashed("1", 8), hashed("2", 16), Password::parse("3").unwrap()]
    }

    #[test]
    fn a_wrong_guess_costs_the_same_for_every_user_and_for_none() {
        let passwords = passwords();
        let verifier = Verifier::new(passwords.iter());
        for password in passwords.iter().map(Some).chain([None]) {
            let work = verifier.work(password);
            let costs: Vec<_> = work.iter().map(|(hash, _)| hash.params.to_string()).collect();
            assert_eq!(costs, ["m=8,t=1,p=1", "m=16,t=1,p=1"]);
        }
    }

    #[tokio::test]
    async fn only_a_users_own_password_passes_before_and_after_it_is_known() {
        let passwords = passwords();
        let verifier = Verifier::new(passwords.iter());
        for guess in (0..5).cycle().take(10) {
            for user in 0..5 {
                let passed = verifier.verify(passwords.get(user), guess.to_string().into()).await;
                assert_eq!(passed, user == guess && user < passwords.len(), "{user} {guess}");
            }
        }
    }
}
