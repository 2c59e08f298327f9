//! The lines of the export format for files and the disk.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tacit_files::{Contents, Description, Item, Time};

use super::{Text, decode, each};

/// Each type of file, and its bits in a mode.
const TYPES: [(&str, u32); 7] = [
    ("fifo", 0o01_0000),
    ("character_device", 0o02_0000),
    ("directory", DIRECTORY),
    ("block_device", 0o06_0000),
    ("regular", REGULAR),
    ("symlink", 0o12_0000),
    ("socket", 0o14_0000),
];
const DIRECTORY: u32 = 0o04_0000;
const REGULAR: u32 = 0o10_0000;
const PERMISSIONS: u32 = 0o7777;

#[derive(Serialize, Deserialize, Default, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Fields<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disk: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link_to: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none", rename = "type")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gid: Option<u32>,
    /// Times are strings, since many JSON tools round a number that is so long.
    #[serde(skip_serializing_if = "Option::is_none")]
    accessed_ns: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modified_ns: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changed_ns: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stored: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lost: Option<Vec<(u64, u64)>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    xattrs: Option<Vec<(Text<'a>, Text<'a>)>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data_base64: Option<String>,
}

fn unless_empty<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

fn needed<T>(field: &mut Option<T>, name: &str) -> Result<T> {
    field.take().with_context(|| format!("the field {name} is missing"))
}

fn time(field: &mut Option<String>, name: &str) -> Result<Time> {
    let nanoseconds = needed(field, name)?.parse::<i128>().ok();
    let in_range = |it: &i128| i64::try_from(it / 1_000_000_000).is_ok();
    nanoseconds
        .filter(in_range)
        .map(Time)
        .with_context(|| format!("{name} is not a whole number in range"))
}

impl<'a> Fields<'a> {
    pub fn of(item: &'a Item) -> Self {
        let none = Self::default();
        match item {
            Item::File(path, file) => Self { file: Some(Text::of(path)), ..Self::describing(file) },
            Item::Link(path, first) => {
                Self { file: Some(Text::of(path)), link_to: Some(Text::of(first)), ..none }
            }
            Item::Volume(size, contents) => {
                Self { disk: Some(true), size: *size, ..Self::holding(contents) }
            }
            Item::Data(path, start, data) => Self {
                file: path.as_ref().map(Text::of),
                disk: path.is_none().then_some(true),
                offset: Some(*start),
                data_base64: Some(BASE64_STANDARD.encode(data)),
                ..none
            },
        }
    }

    fn holding(Contents { stored, lost }: &Contents) -> Self {
        let lost = unless_empty(lost.iter().map(|range| (range.start, range.end)));
        Self { stored: Some(*stored), lost, ..Self::default() }
    }

    fn describing(file: &'a Description) -> Self {
        let (bits, [accessed_ns, modified_ns, changed_ns]) =
            (file.mode & !PERMISSIONS, file.times.map(|Time(time)| Some(time.to_string())));
        Self {
            kind: TYPES.iter().find(|kind| kind.1 == bits).map(|kind| kind.0.to_owned()),
            mode: Some(format!("{:04o}", file.mode & PERMISSIONS)),
            uid: Some(file.uid),
            gid: Some(file.gid),
            accessed_ns,
            modified_ns,
            changed_ns,
            device: Some(file.device).filter(|&device| device != 0),
            names: (bits == DIRECTORY).then_some(file.names),
            target: (!file.target.is_empty()).then(|| Text::of(&file.target)),
            size: (bits == REGULAR).then_some(file.size),
            xattrs: unless_empty(
                file.xattrs.iter().map(|(name, value)| (Text::of(name), Text::of(value))),
            ),
            ..if bits == REGULAR { Self::holding(&file.contents) } else { Self::default() }
        }
    }

    /// Whether it has what tells these lines from any other JSON.
    pub fn is_item(&self) -> bool {
        let says_more = self.kind.is_some() || self.link_to.is_some() || self.offset.is_some();
        self.disk == Some(true) || self.file.is_some() && says_more
    }

    pub fn into_item(mut self) -> Result<Item> {
        let path = self.file.take().map(Text::into_bytes).transpose()?;
        ensure!(
            path.is_some() != self.disk.take().is_some(),
            "the line has both file and disk. Keep one"
        );
        let item = match (path, self.offset.take(), self.link_to.take()) {
            (path, Some(start), None) => {
                let data = needed(&mut self.data_base64, "data_base64")?;
                Item::Data(path, start, decode("data_base64", &data)?)
            }
            (Some(path), None, Some(first)) => Item::Link(path, first.into_bytes()?),
            (Some(path), None, None) => Item::File(path, self.take_description()?),
            (None, None, None) => Item::Volume(self.size.take(), self.take_contents()?),
            (_, _, Some(_)) => bail!("only the name of a file has link_to"),
        };
        ensure!(
            self == Self::default(),
            "the line has a field that belongs on another kind of line"
        );
        Ok(item)
    }

    fn take_contents(&mut self) -> Result<Contents> {
        let lost = self.lost.take().into_iter().flatten().map(|(start, end)| start..end).collect();
        Ok(Contents { stored: needed(&mut self.stored, "stored")?, lost })
    }

    fn take_description(&mut self) -> Result<Description> {
        let (name, names) =
            (needed(&mut self.kind, "type")?, || TYPES.map(|kind| kind.0).join(", "));
        let found = TYPES.iter().find(|kind| kind.0 == name);
        let &(_, bits) = found.with_context(|| format!("the type is none of {}", names()))?;
        let permissions = u32::from_str_radix(&needed(&mut self.mode, "mode")?, 8).ok();
        let permissions = permissions
            .filter(|&it| it <= PERMISSIONS)
            .context("the mode is not octal, from 0 to 7777")?;
        let xattrs = self.xattrs.take().unwrap_or_default();
        Ok(Description {
            mode: bits | permissions,
            uid: needed(&mut self.uid, "uid")?,
            gid: needed(&mut self.gid, "gid")?,
            device: self.device.take().unwrap_or(0),
            times: [
                time(&mut self.accessed_ns, "accessed_ns")?,
                time(&mut self.modified_ns, "modified_ns")?,
                time(&mut self.changed_ns, "changed_ns")?,
            ],
            size: if bits == REGULAR { needed(&mut self.size, "size")? } else { 0 },
            names: if bits == DIRECTORY { needed(&mut self.names, "names")? } else { 0 },
            target: self.target.take().map(Text::into_bytes).transpose()?.unwrap_or_default(),
            xattrs: each(xattrs, |(name, value)| Ok((name.into_bytes()?, value.into_bytes()?)))?,
            contents: if bits == REGULAR { self.take_contents()? } else { Contents::default() },
        })
    }
}
