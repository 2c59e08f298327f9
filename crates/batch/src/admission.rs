//! Room for commands that store several keys, which must store all of them or none.
//!
//! Each shard admits inserts by itself, so the balancer decides for such a command before any shard
//! sees it. The room is the number of records that are sure to fit, less those that the shards last
//! reported. A group of frames that reserves more is deferred: its frames become reads, whose replies
//! say which keys exist and how much room there is. The batches have the same sizes either way.

use tacit_oblivious::{Choice, Rows};

use crate::Head;
use crate::head::answer;
use crate::shape::ARRIVAL_BITS;

/// A secret number of records.
#[derive(Clone, Copy, Default)]
pub struct Count(pub(crate) u64);

impl Count {
    /// The bytes that a message carries, which are as many for any count.
    pub fn to_bytes(self) -> Vec<u8> {
        let (mut row, mut bytes) = (Rows::zeroed(1, 1), Vec::new());
        row.row_mut(0)[0].0[0] = self.0;
        row.declassify(0..1, &mut bytes);
        bytes
    }

    /// Reads what [`Count::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut row = Rows::with_room(1, 1);
        (row.classify(bytes)? == 1).then(|| Self(row.row(0)[0].0[0]))
    }

    /// What is left of `records`, once these are taken from it.
    pub fn room(records: u64, used: impl IntoIterator<Item = Self>) -> Self {
        let used = used.into_iter().fold(0, |sum: u64, count| sum.wrapping_add(count.0));
        Self(Choice::less([used], [records]).keep(records.wrapping_sub(used)))
    }
}

/// Which frames of an epoch were deferred.
pub struct Admission {
    /// For each frame: whether it was, and whether it sets a value.
    frames: Vec<(Choice, Choice)>,
}

impl Admission {
    /// Admits groups in their order, while `room` lasts. The frames have been authorized.
    pub fn new(frames: &mut Rows, Count(mut room): Count) -> Self {
        // What each frame reserves, together with the rest of its group.
        let (mut needs, mut rest) = (vec![0; frames.len()], 0_u64);
        for (head, need) in frames.iter().map(Head::of).zip(&mut needs).rev() {
            *need = rest.wrapping_add(head.has(Head::RESERVES).bit());
            rest = head.has(Head::SAME_GROUP).keep(*need);
        }
        let mut is_deferred = Choice::NO;
        let admit = |(row, need): (&mut [_], u64)| {
            let head = Head::of(row);
            let is_first = !head.has(Head::SAME_GROUP);
            is_deferred = is_first & Choice::less([room], [need]) | !is_first & is_deferred;
            room = room.wrapping_sub((is_first & !is_deferred).keep(need));
            let control = (!is_deferred).keep(head.control & !Head::SAME_GROUP);
            row[0] = Head { control, ..head }.lane();
            (is_deferred & head.is_real(), head.has(Head::SET))
        };
        Self { frames: frames.iter_mut().zip(needs).map(admit).collect() }
    }

    /// Replaces the replies of the deferred frames. `room` is what is left after the epoch.
    ///
    /// They tell no value, since the client may have no right to read, and no more of the room than
    /// an epoch could use.
    pub fn finish(self, replies: &mut Rows, Count(room): Count) {
        let room = Choice::less([room], [1 << ARRIVAL_BITS]).select(room, 1 << ARRIVAL_BITS);
        for (row, (is_deferred, is_set)) in replies.iter_mut().zip(self.frames) {
            let control = Head::of(row).control;
            let told = Head::DEFERRED | is_set.keep(control & Head::FOUND);
            answer(row, !is_deferred, is_deferred.select(told, control));
            row[0].0[2] |= is_deferred.keep(room);
        }
    }
}
