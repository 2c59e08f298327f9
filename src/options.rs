//! Arguments that several commands share.

use std::net::ToSocketAddrs;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use tacit_db::{Info, Location, Rebuild, Settings, Vault};

use crate::exit::usage;
use crate::{globals, terminal};

/// The store that a command works on.
#[derive(clap::Args)]
pub struct Store {
    /// A directory, s3://bucket/prefix, gs://bucket/prefix, az://container/prefix or
    /// tacit://host:port/name.
    #[arg(value_name = "STORE")]
    pub location: Location,
}

impl Store {
    /// The store together with this machine's trusted folder.
    pub fn vault(&self) -> Result<Vault> {
        vault_at(&self.location)
    }
}

pub fn vault_at(location: &Location) -> Result<Vault> {
    let vault = Vault::new(location.clone(), globals::home()?)?;
    Ok(globals::cache_size().into_iter().fold(vault, Vault::with_cache_size))
}

/// What a rebuilt store has in place of the old one's.
#[derive(clap::Args)]
#[command(next_help_heading = "What to change")]
pub struct Changes {
    /// Room for values, in bytes of blocks. The store then no longer doubles by itself.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    capacity: Option<u64>,
    /// What one access moves: a multiple of 64, from 128 bytes to 1MiB.
    #[arg(long, value_name = "SIZE", value_parser = parse_block_size)]
    block_size: Option<u32>,
    /// Memory for the stash, buffers and the index.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Room for keys [default: derived from --capacity, if that is given].
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    directory_size: Option<u64>,
    /// Give the new store a key of its own, and so another recovery key.
    #[arg(long)]
    pub new_key: bool,
}

impl Changes {
    pub fn rebuild(&self) -> Rebuild {
        let Self { capacity, block_size, memory, directory_size: directory, new_key } = *self;
        Rebuild { capacity, block_size, memory, directory, new_key }
    }
}

/// The sizes that a store is made with.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Sizes of a new store")]
pub struct Sizes {
    /// Room for values, in bytes of blocks [default: it starts small and doubles as it fills; for nbd, the disk's size].
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    capacity: Option<u64>,
    /// What one access moves: a multiple of 64, from 128 bytes to 1MiB [default: 1024; 4KiB for mount and nbd].
    #[arg(long, value_name = "SIZE", value_parser = parse_block_size)]
    block_size: Option<u32>,
    /// Memory for the stash, buffers and the index. More of the index goes to the cache folder [default: 256MiB].
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Room for keys [default: derived from the capacity].
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    directory_size: Option<u64>,
}

impl Sizes {
    /// These sizes, and those of `usual` for the rest.
    pub fn or(&self, usual: &Settings) -> Settings {
        Settings {
            capacity: self.capacity.or(usual.capacity),
            block_size: self.block_size.unwrap_or(usual.block_size),
            memory: self.memory.unwrap_or(usual.memory),
            directory: self.directory_size.or(usual.directory),
        }
    }
}

/// The request to make the store if there is none.
#[derive(clap::Args)]
pub struct Create {
    /// Make the store if it is new. A store that exists is never replaced.
    #[arg(long)]
    pub create: bool,
    #[command(flatten)]
    pub sizes: Sizes,
}

impl Create {
    /// Refuses sizes that nothing would use.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.create || self.sizes == Sizes::default(),
            usage(
                "--capacity, --block-size, --memory and --directory-size describe a new store. Add \
             --create, or leave them out"
            )
        );
        Ok(())
    }

    /// Makes the store if that was asked for and it is new, and returns whether it did.
    pub fn apply(&self, vault: &Vault, usual: &Settings) -> Result<bool> {
        Ok(self.create && vault.create_if_new(&self.sizes.or(usual))?)
    }

    /// Names each size that was given, but that a store made earlier does not have.
    pub fn warn_of_other_sizes(&self, info: &Info) {
        let Sizes { capacity, block_size, memory, directory_size } = self.sizes;
        let block = u64::from(info.block_size);
        // A capacity is rounded to whole blocks.
        let capacity = capacity.filter(|given| given.abs_diff(info.capacity) >= block);
        for (flag, given, actual) in [
            ("--capacity", capacity, info.capacity),
            ("--block-size", block_size.map(u64::from), block),
            ("--memory", memory, info.memory),
            ("--directory-size", directory_size, info.directory_budget),
        ] {
            if given.is_some_and(|given| given != actual) {
                terminal::warn(format_args!(
                    "{flag} is ignored: the store already exists, and keeps its {}",
                    terminal::size(actual)
                ));
            }
        }
    }
}

/// Whether other machines could reach a listener at this address. One that means nothing fails later.
pub fn is_beyond_loopback(address: &str) -> bool {
    address.to_socket_addrs().is_ok_and(|mut all| all.any(|it| !it.ip().is_loopback()))
}

/// Reads `1024`, `384MiB`, `1.5 GB` or `512M`. A bare letter counts in powers of two, as for `dd`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let rest = if text.ends_with(['k', 'm', 'g', 't', 'p']) { "ib" } else { "" };
    match format!("{text}{rest}").parse() {
        Ok(ByteSize(u64::MAX)) => Err("it is too large".into()),
        Ok(ByteSize(bytes)) => Ok(bytes),
        Err(_) => Err("write a size such as 1024, 512M, 384MiB or 1GiB".into()),
    }
}

/// Reads `2000000`, `2,000,000`, `2_000_000`, `500k` or `2.5M`. Letters count in powers of ten.
pub fn parse_count(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let groups: Vec<&str> = text.split([',', '_']).collect();
    let is_grouped = groups[1..].iter().all(|group| group.len() == 3);
    let (text, units) =
        (groups.concat(), [("k", 1e3), ("m", 1e6), ("g", 1e9), ("b", 1e9), ("", 1.0)]);
    let scaled = units.iter().find_map(|(unit, scale)| {
        let number: f64 = text.strip_suffix(unit)?.trim().parse().ok()?;
        // Some write a thousand as 1.000.
        (*scale > 1.0 || !text.contains('.')).then_some((number * scale).round())
    });
    let count = scaled.filter(|count| is_grouped && (1.0..1e15).contains(count));
    count
        .map(|count| count as u64)
        .ok_or_else(|| "write a number from 1 up, such as 5000, 500k or 2M".into())
}

fn parse_block_size(text: &str) -> Result<u32, String> {
    parse_size(text)?.try_into().map_err(|_| "a block is at most 1MiB".into())
}

/// Reads a time from a millisecond to a day.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    parse_time(text, Duration::from_millis(1)..=Duration::from_secs(24 * 60 * 60))
}

/// Reads `500ms`, `30s` or `2 min`. A plain number is seconds.
pub fn parse_time(text: &str, range: RangeInclusive<Duration>) -> Result<Duration, String> {
    let text = text.trim().to_ascii_lowercase();
    let unit = if text.ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
    // The parser panics on a sum of exactly 2^64 seconds, which takes more digits than this.
    let is_short = text.bytes().filter(u8::is_ascii_digit).count() <= 11;
    let time = is_short.then(|| humantime::parse_duration(&format!("{text}{unit}")).ok());
    time.flatten().filter(|time| range.contains(time)).ok_or_else(|| {
        let [least, most] = [range.start(), range.end()].map(|&it| humantime::format_duration(it));
        format!("write a time from {least} to {most}, with a unit such as ms, s or min")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for (text, bytes) in [
            ("1024", 1024),
            ("192B", 192),
            ("4k", 4096),
            ("512M", 512 << 20),
            ("384MiB", 384 << 20),
            (" 1 gib ", 1 << 30),
            ("1.5Gi", 3 << 29),
            ("2GB", 2_000_000_000),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "M", "-1", "1,5G", "lots", "1 parsec", "99999999999T"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
        assert!(parse_block_size("4GiB").is_err());
    }

    #[test]
    fn counts_are_read_as_people_type_them() {
        for text in ["2500000", " 2,500,000 ", "2_500_000", "2500k", "2.5 M", "25e5"] {
            assert_eq!(parse_count(text), Ok(2_500_000), "{text}");
        }
        for text in ["", "0", "-1", "1,5", "2,5M", "100.000", "nan", "inf", "many", "1e30"] {
            assert!(parse_count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for (text, ms) in [("30", 30_000), ("0.5", 500), ("250ms", 250), (" 2 Min ", 120_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(ms)), "{text}");
        }
        for text in ["", "0", "-1", "1,5s", "soon", "25h", "18446744073709551615s 1000ms"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
