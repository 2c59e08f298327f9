//! The names under which members and fields are stored.
//!
//! A short member is its own name. A long one is named by its start, its length and its hash, and is
//! itself the start of an element's value, so it takes room in blocks and not in the directory. Long
//! names sort as their members do, but for those that share their first [`PREFIX_BYTES`].

use std::borrow::Cow;
use std::ops::Bound::{self, Excluded};

use aws_lc_rs::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use bytes::Bytes;

use crate::records::Elements;
use crate::{Error, MAX_MEMBER_BYTES, Order, Result};

/// The longest member that is its own name.
pub const SHORT_BYTES: usize = 4000;
/// How much of a long member its name keeps.
pub const PREFIX_BYTES: usize = 212;
/// What follows that. No text has it, and it keeps the long names of one prefix together.
pub const MARK: [u8; 8] = *b"\xff\x00long\xfe\xc0";
/// The length of a long name.
pub const NAME_BYTES: usize = PREFIX_BYTES + MARK.len() + size_of::<u32>() + SHA256_OUTPUT_LEN;

pub fn check(member: &[u8]) -> Result<()> {
    if member.len() > MAX_MEMBER_BYTES { Err(Error::MemberTooLong) } else { Ok(()) }
}

/// The length of the member, if this name is a long one's.
pub fn long_len(name: &[u8]) -> Option<usize> {
    let rest = name.get(PREFIX_BYTES..).filter(|_| name.len() == NAME_BYTES)?;
    Some(u32::from_be_bytes(*rest.strip_prefix(&MARK)?.first_chunk()?) as usize)
}

/// A member that looks like a long name counts as long, so that no two have the same name.
fn is_long(member: &[u8]) -> bool {
    member.len() > SHORT_BYTES || long_len(member).is_some()
}

pub fn name_len(member: &[u8]) -> usize {
    if is_long(member) { NAME_BYTES } else { member.len() }
}

pub fn name(member: &[u8]) -> Cow<'_, [u8]> {
    if !is_long(member) {
        return member.into();
    }
    let (len, hash) = ((member.len() as u32).to_be_bytes(), digest(&SHA256, member));
    [&member[..PREFIX_BYTES], &MARK, &len, hash.as_ref()].concat().into()
}

/// The same for a member that may be a stand-in from [`read`], so that a dry run plans the right writes.
pub fn name_in<'m>(elements: &Elements<'_, '_>, member: &'m [u8]) -> Cow<'m, [u8]> {
    if elements.is_stalled() { position(member) } else { name(member) }
}

fn position(member: &[u8]) -> Cow<'_, [u8]> {
    if long_len(member).is_some() { member.into() } else { name(member) }
}

/// What resumes a scan after a member or a field, and is never long.
#[doc(hidden)]
pub fn scan_position(member: &[u8]) -> Bytes {
    position(member).into_owned().into()
}

/// The value of a member's element: the member if it is long, and then `rest`.
pub fn value(member: &[u8], rest: Bytes) -> Bytes {
    if is_long(member) { [member, &rest].concat().into() } else { rest }
}

/// The member and the rest, from its name and its element's value.
pub fn split(name: &[u8], mut value: Bytes) -> (Bytes, Bytes) {
    match long_len(name) {
        Some(len) => (value.split_to(len.min(value.len())), value),
        None => (Bytes::copy_from_slice(name), value),
    }
}

/// The member that has this name. A long one is read from the element `holder`, and until it is fetched
/// its name stands in for it.
pub fn read(
    elements: &mut Elements<'_, '_>,
    name: Bytes,
    holder: impl FnOnce(&[u8]) -> Vec<u8>,
) -> Bytes {
    if long_len(&name).is_none() {
        return name;
    }
    elements.charge_reads(1);
    elements.get_or_note(&holder(&name)).map_or(name.clone(), |value| split(&name, value).0)
}

/// Elements that are named by `head` and then a member's name.
pub struct Index<'h> {
    pub head: &'h [u8],
    /// Where their names end.
    pub end: Bound<&'h [u8]>,
    /// The element whose value has the member, from its name and its number.
    pub holder: fn(&[u8], u64) -> Vec<u8>,
}

impl Index<'static> {
    /// That of a set or a hash.
    pub const PLAIN: Self =
        Self { head: &[], end: Bound::Unbounded, holder: |name, _| name.to_vec() };
}

impl Index<'_> {
    /// Visits the names after `after` with their numbers, until `visit` returns false.
    pub fn scan_names(
        &self,
        elements: &mut Elements<'_, '_>,
        after: Option<&[u8]>,
        mut visit: impl FnMut(&[u8], u64) -> bool,
    ) {
        let after = after.map(|name| [self.head, name].concat());
        let start = after.as_deref().map_or(Bound::Included(self.head), Excluded);
        elements.visit((start, self.end), Order::Ascending, 0, |name, meta| {
            visit(&name[self.head.len()..], meta.word)
        });
    }

    /// The same with the members in place of their names.
    pub fn scan(
        &self,
        elements: &mut Elements<'_, '_>,
        after: Option<&[u8]>,
        mut visit: impl FnMut(&[u8], u64) -> bool,
    ) {
        let mut after = after.map(scan_position);
        loop {
            let mut long = None;
            self.scan_names(elements, after.as_deref(), |name, word| {
                long = long_len(name).map(|_| (Bytes::copy_from_slice(name), word));
                long.is_none() && visit(name, word)
            });
            let Some((name, word)) = long else { return };
            if !visit(&read(elements, name.clone(), |name| (self.holder)(name, word)), word) {
                return;
            }
            after = Some(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_comes_back_from_its_name_and_value_and_shares_the_name_with_none() {
        let long = vec![7; SHORT_BYTES + 1];
        let lookalike = name(&long).into_owned();
        let members = [&b""[..], &long[1..], &long, &lookalike];
        for member in members {
            let stored = value(member, "rest".into());
            assert_eq!(split(&name(member), stored), (member.to_vec().into(), "rest".into()));
            assert_eq!(name(member).len(), name_len(member));
            assert_eq!(members.iter().filter(|other| name(other) == name(member)).count(), 1);
        }
    }
}
