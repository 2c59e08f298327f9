//! A gateway's commands as frames, tied so that one which is refused changes nothing.
//!
//! A gateway does not know which keys are new. So a command that stores several first reserves room
//! for all of them, which only a cluster that is nearly full lacks. There the balancer
//! [defers](crate::Admission) it, and the gateway learns enough to reserve exactly, or to refuse.
//! This code branches on secrets.

use std::collections::HashSet;
use std::ops::Range;

use tacit_oblivious::{LANE_BYTES, Lane};

use crate::Head;
use crate::clear::{self, Action, Response, read_head};

/// What becomes of a command that is deferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deferral {
    /// All the commands are deferred with it, to keep their order, and go again after
    /// [`Pipeline::revise`].
    Resend,
    /// It alone is, and counts as refused.
    Refuse,
}

/// Commands that go in one epoch, in order.
pub struct Pipeline {
    width: usize,
    deferral: Deferral,
    frames: Vec<u8>,
    /// Whether the frames are one group.
    is_group: bool,
    /// The frames of the commands that have been refused, and now only read.
    refused: Vec<(Range<usize>, Response<()>)>,
}

fn change_flags(frame: &mut [u8], change: impl FnOnce(u64) -> u64) {
    let head = read_head(frame);
    let lane = [Head { control: change(head.control), ..head }.lane()];
    frame[..LANE_BYTES].copy_from_slice(Lane::bytes(&lane));
}

/// Makes the frames one group, which reserves room for every value that it sets.
fn group(frames: &mut [u8], row: usize) {
    for (at, frame) in frames.chunks_mut(row).enumerate() {
        let tie = if at == 0 { 0 } else { Head::SAME_GROUP };
        let room = |flags| if flags & Head::SET == 0 { 0 } else { Head::RESERVES };
        change_flags(frame, |flags| flags | tie | room(flags));
    }
}

impl Pipeline {
    /// No commands yet, for rows of `width` lanes, with room for this many frames.
    pub fn new(width: usize, deferral: Deferral, room: usize) -> Self {
        let frames = Vec::with_capacity(room * width * LANE_BYTES);
        Self { width, deferral, frames, is_group: false, refused: Vec::new() }
    }

    fn row(&self) -> usize {
        self.width * LANE_BYTES
    }

    /// Adds a command. Its values must fit.
    pub fn add<'a>(&mut self, calls: impl IntoIterator<Item = (&'a [u8], Action<'a>)>) {
        let (start, row, mut sets) = (self.frames.len(), self.row(), false);
        for (key, action) in calls {
            let at = self.frames.len();
            clear::write_frame(&mut self.frames, self.width, key, action);
            sets |= read_head(&self.frames[at..]).control & Head::SET != 0;
            if at > start {
                change_flags(&mut self.frames[at..], |flags| flags | Head::SAME_COMMAND);
            }
        }
        if sets && self.frames.len() > start + row {
            match self.deferral {
                Deferral::Resend => self.is_group = true,
                Deferral::Refuse => group(&mut self.frames[start..], row),
            }
        }
    }

    /// The frames to send first.
    pub fn start(&mut self) -> Vec<u8> {
        if !self.is_group {
            return std::mem::take(&mut self.frames);
        }
        let row = self.row();
        group(&mut self.frames, row);
        self.frames.clone()
    }

    /// The frames to send next, if these replies deferred the last. They are as many as before.
    pub fn revise(&mut self, replies: &[u8]) -> Option<Vec<u8>> {
        let row = self.row();
        let told = self.is_group.then(|| Vec::from_iter(replies.chunks(row).map(read_head)))?;
        let mut room = told.iter().find(|head| head.control & Head::DEFERRED != 0)?.len as usize;
        let asked: Vec<Head> = self.frames.chunks(row).map(read_head).collect();
        let (mut stored, mut start) = (HashSet::new(), 0);
        for command in asked.chunk_by(|_, next| next.control & Head::SAME_COMMAND != 0) {
            let own = start..start + command.len();
            start = own.end;
            let frames = &mut self.frames[own.start * row..own.end * row];
            // A grant's record is not its key's, so its place in the pipeline stands for it.
            let record =
                |at: usize| (asked[at].id, (asked[at].control & Head::GRANT != 0).then_some(at));
            let mut added = HashSet::new();
            for (at, frame) in own.clone().zip(frames.chunks_mut(row)) {
                let is_new = asked[at].control & Head::SET != 0
                    && told[at].control & Head::FOUND == 0
                    && !stored.contains(&record(at))
                    && added.insert(record(at));
                let reserves = if is_new { Head::RESERVES } else { 0 };
                change_flags(frame, |flags| flags & !Head::RESERVES | reserves);
            }
            let refusal = if told[own.start].control == Head::DENIED {
                Response::Denied
            } else if added.len() <= room {
                room -= added.len();
                stored.extend(added);
                continue;
            } else if own.len() == 1 {
                // One key needs no promise, and its shard may have room in its margin.
                change_flags(frames, |flags| flags & !Head::RESERVES);
                continue;
            } else {
                Response::Full
            };
            let read = |frame| change_flags(frame, |flags| flags & Head::SAME_GROUP);
            frames.chunks_mut(row).for_each(read);
            self.refused.push((own, refusal));
        }
        Some(self.frames.clone())
    }

    /// What each frame was told, given the replies to the last that were sent.
    pub fn responses<'a>(&self, replies: &'a [u8]) -> Vec<Response<&'a [u8]>> {
        let mut responses: Vec<_> = replies.chunks(self.row()).map(clear::read_reply).collect();
        // The first refusal is the true one. The reads that took its place may be denied in turn.
        for (own, refusal) in self.refused.iter().rev() {
            responses[own.clone()].fill(refusal.map(|()| &[][..]));
        }
        responses
    }
}
