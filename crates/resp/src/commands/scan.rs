//! What SCAN, HSCAN, SSCAN and ZSCAN share: cursors, options and the reply.
//!
//! A cursor resumes after a name, so a name that is there throughout is returned.

use bytes::Bytes;
use tacit_db::{Kind, Txn, scan_position};

use super::Context;
use crate::protocol::{Failure, Glob, Outcome, Reply, WHOLE_PATTERN_BYTES, integer, is};

/// Members can be far longer than keys, so one call has only this many steps to match them, and
/// some more for each of their bytes.
const MATCH_STEPS: usize = 1 << 24;
const MATCH_STEPS_PER_BYTE: usize = 4;
const LONG_PATTERN: Failure = Failure::new("ERR the pattern is longer than the limit of 8 KiB");
const SLOW_PATTERN: Failure = Failure::new(
    "ERR the pattern takes too long to match. Shorten what follows its stars, or lower COUNT",
);

/// One call's stretch of names, and an item for each of those that match.
pub struct Page<'a, T> {
    pub items: Vec<T>,
    /// SCAN's TYPE option.
    pub type_name: Option<&'a [u8]>,
    after: Option<Bytes>,
    /// Whether its names are keys, and not members that may be too long to keep.
    has_keys: bool,
    glob: Glob,
    /// The steps that are left for matching, and whether they have run out.
    steps: usize,
    is_too_slow: bool,
    /// How many more names it looks at.
    room: i64,
    /// The name that used up the room, and whether another came after it.
    last: Option<Bytes>,
    has_more: bool,
}

impl<'a, T> Page<'a, T> {
    pub fn parse(cx: &Context, cursor: u64, options: &'a [Bytes], has_keys: bool) -> Outcome<Self> {
        let (mut pattern, mut room, mut type_name) = (&b"*"[..], 10, None);
        for option in options.chunks(2) {
            match option {
                [name, value] if is(name, "match") => pattern = value,
                [name, value] if is(name, "count") => room = integer(value)?,
                [name, value] if has_keys && is(name, "type") => type_name = Some(&value[..]),
                _ => return Err(Failure::SYNTAX),
            }
            if room < 1 {
                return Err(Failure::SYNTAX);
            }
        }
        if !has_keys && pattern.len() > WHOLE_PATTERN_BYTES {
            return Err(LONG_PATTERN);
        }
        // A forgotten cursor starts again: a scan may repeat names, but may not miss one.
        let after = cx.cursors.lock().last_key(cursor);
        let glob = Glob::new(pattern);
        Ok(Page {
            items: Vec::new(),
            type_name,
            after,
            has_keys,
            glob,
            // A refusal of SCAN would tell of keys that the user may not list.
            steps: if has_keys { usize::MAX } else { MATCH_STEPS },
            is_too_slow: false,
            room,
            last: None,
            has_more: false,
        })
    }

    /// The name that the page starts after, or `None` for the first page.
    pub fn after(&self) -> Option<Bytes> {
        self.after.clone()
    }

    /// Takes the next name in order, with its item if it matches. Returns whether to go on.
    pub fn offer(&mut self, name: &[u8], item: impl FnOnce() -> Option<T>) -> bool {
        if self.room == 0 {
            self.has_more = true;
            return false;
        }
        self.steps = self.steps.saturating_add(MATCH_STEPS_PER_BYTE * name.len());
        let Some(is_match) = self.glob.matches_within(name, &mut self.steps) else {
            self.is_too_slow = true;
            return false;
        };
        if is_match {
            self.items.extend(item());
        }
        self.room -= 1;
        let position = if self.has_keys { Bytes::copy_from_slice } else { scan_position };
        self.last = (self.room == 0).then(|| position(name));
        true
    }

    /// The next cursor. If this run is discarded, it is never used and ages out.
    pub fn next_cursor(&mut self, cx: &Context) -> u64 {
        let resume = self.last.take().filter(|_| self.has_more);
        resume.map_or(0, |name| cx.cursors.lock().issue(name))
    }
}

pub fn cursor(word: &[u8]) -> Outcome<u64> {
    let cursor = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
    cursor.ok_or(Failure::new("ERR invalid cursor"))
}

pub fn reply(cursor: u64, found: Vec<Reply>) -> Reply {
    Reply::Array(vec![Reply::bulk(cursor.to_string()), Reply::Array(found)])
}

/// Runs `COMMAND key cursor [MATCH pattern] [COUNT count]` on a collection of this kind.
///
/// `fill` offers the page the names after [`Page::after`], and turns its items into the reply's
/// flat list. It is called for a missing key too, so that it can charge the same.
pub fn collection<T>(
    cx: &mut Context,
    args: &[Bytes],
    kind: Kind,
    fill: impl FnOnce(&mut Txn<'_>, &mut Page<T>) -> tacit_db::Result<Vec<Reply>>,
) -> Outcome {
    let cursor = cursor(&args[2])?;
    let options = match cx.txn.meta(&args[1])? {
        Some(meta) if meta.kind != kind => return Err(Failure::WRONG_TYPE),
        Some(_) => &args[3..],
        // Redis does not look at the options then.
        None => &[],
    };
    let mut page = Page::parse(cx, cursor, options, false)?;
    let found = fill(cx.txn, &mut page)?;
    if page.is_too_slow {
        return Err(SLOW_PATTERN);
    }
    Ok(reply(page.next_cursor(cx), found))
}
