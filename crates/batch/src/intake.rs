//! Frames on their way in: secret ids, and clients' rights.
//!
//! A grant is an ordinary record, whose id comes from the client and the key. The frames of clients
//! that may have grants cost one more round, which reads those records. A frame that is not allowed
//! then becomes padding with the rest of its command, so nothing shows which were refused.

use std::ops::Range;

use aws_lc_rs::cipher::{AES_256, EncryptingKey, UnboundCipherKey};
use tacit_oblivious::{Choice, Rows};

use crate::Head;
use crate::head::keep_or_pad;

/// In the third word of a grant's value: the client may read the key, or write it.
pub(crate) const MAY_READ: u64 = 1;
pub(crate) const MAY_WRITE: u64 = 2;

/// The secret permutations that turn digests into ids. Clients never learn where a key lives.
pub struct Router {
    records: EncryptingKey,
    grants: EncryptingKey,
}

impl Router {
    /// Takes two independent keys.
    pub fn new(records: &[u8; 32], grants: &[u8; 32]) -> Self {
        let cipher = |key: &[u8; 32]| {
            let key = UnboundCipherKey::new(&AES_256, key).and_then(EncryptingKey::ecb);
            key.expect("AES-256 takes 32 bytes")
        };
        Self { records: cipher(records), grants: cipher(grants) }
    }

    /// The id of each digest.
    pub fn ids(&self, digests: impl Iterator<Item = [u64; 2]>) -> Vec<[u64; 2]> {
        permute(&self.records, digests)
    }

    /// The id of each client's grant on a record.
    fn grant_ids(&self, ids: &[[u64; 2]], tags: impl Iterator<Item = [u64; 2]>) -> Vec<[u64; 2]> {
        let pairs = ids.iter().zip(tags).map(|(id, tag)| [id[0] ^ tag[0], id[1] ^ tag[1]]);
        permute(&self.grants, pairs)
    }
}

/// AES serves as a keyed hash of single blocks, so the mode is ECB.
fn permute(cipher: &EncryptingKey, blocks: impl Iterator<Item = [u64; 2]>) -> Vec<[u64; 2]> {
    let join = |[high, low]: [u64; 2]| (u128::from(low) << 64 | u128::from(high)).to_le_bytes();
    let mut blocks: Vec<[u8; 16]> = blocks.map(join).collect();
    cipher.encrypt(blocks.as_flattened_mut()).expect("the input is whole blocks");
    let split = |block: u128| [block as u64, (block >> 64) as u64 & !1];
    blocks.into_iter().map(u128::from_le_bytes).map(split).collect()
}

/// What a client may do with every key. It is public.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rights {
    /// Read them.
    pub reads: bool,
    /// Set and delete them.
    pub writes: bool,
    /// Give and take other clients' grants.
    pub administers: bool,
    /// Do more with the keys on which it has a grant.
    pub has_grants: bool,
}

/// The sender of some frames.
#[derive(Clone, Copy)]
pub struct Client {
    /// The digest of its name.
    pub tag: [u64; 2],
    /// What it may do.
    pub rights: Rights,
}

/// The frames of one epoch, in order of arrival.
pub struct Intake {
    frames: Rows,
    senders: Vec<(Client, Range<usize>)>,
}

impl Intake {
    /// No frames yet, and room for `room`.
    pub fn new(width: usize, room: usize) -> Self {
        Self { frames: Rows::with_room(width, room), senders: Vec::new() }
    }

    /// Adds a client's frames, whatever they hold. `None` if they are not whole frames.
    #[must_use]
    pub fn add(&mut self, router: &Router, client: Client, bytes: &[u8]) -> Option<()> {
        let start = self.frames.len();
        let own = start..start + self.frames.classify(bytes)?;
        let rows = || own.clone().map(|at| self.frames.row(at));
        let ids = router.ids(rows().map(|row| Head::of(row).id));
        let grants = router.grant_ids(&ids, rows().map(|row| [row[1].0[0], row[1].0[1]]));
        for ((at, mut id), mut grant) in own.clone().zip(ids).zip(grants) {
            let row = self.frames.row_mut(at);
            let head = Head::of(row);
            head.has(Head::GRANT).swap(&mut id, &mut grant);
            let write = head.has(Head::SET).select(Head::SET, head.control & Head::DELETE);
            // No client's frames can be tied to those of the client before it.
            let ties = if at == start { 0 } else { Head::SAME_COMMAND | Head::SAME_GROUP };
            let kept = Head::GRANT | ties | head.has(Head::SET).keep(Head::RESERVES);
            row[0] = Head { id, control: write | head.control & kept, ..head }.lane();
        }
        self.senders.push((client, own));
        Some(())
    }

    /// Frames that read the grants on which [`Intake::authorize`] depends. There may be none.
    pub fn lookups(&self, router: &Router) -> Rows {
        let mut grants = Vec::new();
        for (client, own) in self.senders.iter().filter(|(client, _)| client.rights.has_grants) {
            let ids: Vec<_> = own.clone().map(|at| Head::of(self.frames.row(at)).id).collect();
            grants.extend(router.grant_ids(&ids, std::iter::repeat(client.tag)));
        }
        let mut lookups = Rows::zeroed(self.frames.width(), grants.len());
        for (row, id) in lookups.iter_mut().zip(grants) {
            row[0] = Head { id, ..Head::default() }.lane();
        }
        lookups
    }

    /// The frames, with padding in place of each command that is not allowed in full. `grants`
    /// answers the lookups.
    pub fn authorize(mut self, grants: &Rows) -> Rows {
        let mut grants = grants.iter().map(|row| row[1].0[2]);
        // Whether each frame is allowed, and all before it in its command.
        let (mut so_far, mut allowed) = (Vec::with_capacity(self.frames.len()), Choice::YES);
        for (Client { rights, .. }, own) in self.senders {
            let always =
                (u64::from(rights.reads) * MAY_READ) | (u64::from(rights.writes) * MAY_WRITE);
            let administers = Choice::from_bit(rights.administers.into());
            for head in own.map(|at| Head::of(self.frames.row(at))) {
                let granted = rights.has_grants.then(|| grants.next()).flatten().unwrap_or(0);
                let needed = head.has(Head::WRITE).select(MAY_WRITE, MAY_READ);
                let (may, is_grant) =
                    (!Choice::equal([(always | granted) & needed], [0]), head.has(Head::GRANT));
                allowed = (allowed | !head.has(Head::SAME_COMMAND))
                    & (is_grant & administers | !is_grant & may);
                so_far.push(allowed);
            }
        }
        let mut rest_is_allowed = Choice::YES;
        for (row, so_far) in self.frames.iter_mut().zip(so_far).rev() {
            let (head, allowed) = (Head::of(row), so_far & rest_is_allowed);
            rest_is_allowed = allowed | !head.has(Head::SAME_COMMAND);
            row[0].0[3] &= Head::WRITE | Head::RESERVES;
            keep_or_pad(row, allowed);
            row[0].0[3] |= head.control & Head::SAME_GROUP;
        }
        self.frames
    }
}
