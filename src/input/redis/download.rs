//! A copy of a running server's data, made with commands that hosted services allow.
//!
//! An import reads its source twice, and a server would not answer the same again. So the payloads
//! wait on a tape, which is sealed wherever it leaves memory.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use bytes::Buf;
use indicatif::ProgressBar;
use redis::{Connection, FromRedisValue, RedisResult, Value, cmd};
use tacit_db::{Bytes, DATABASES, Portable};
use tacit_pager::{Pager, Spill, Tape};
use tacit_rdb::Error;

use super::address::{Address, explain};
use super::refusal;
use crate::input::library;
use crate::terminal;

/// About this many keys are asked for at a time. The server holds all their payloads until they are read.
const BATCH_KEYS: usize = 256;
const MEMORY: u64 = 16 << 20;
const NO_EXPIRY: u64 = u64::MAX;

pub struct Download {
    libraries: Vec<Bytes>,
    /// For each key: its database, its expiry, the lengths of it and its payload, and those two.
    tape: Tape,
    pager: Pager,
    /// What the user should know of it.
    pub notes: Vec<String>,
}

impl Download {
    pub fn from(address: &Address, spill: &Spill) -> Result<Self> {
        let mut server = address.connect()?;
        let (libraries, tape, notes) = Default::default();
        let mut this = Self { libraries, tape, pager: Pager::new(spill, MEMORY), notes };
        let databases = match address.database {
            Some(only) => BTreeSet::from([only]),
            None => databases_in_use(&mut server)?,
        };
        if let Some(&beyond) = databases.range(u64::from(DATABASES)..).next() {
            return Err(
                refusal(&Error::Database(beyond), None).context(format!("database {beyond}"))
            );
        }
        let info: RedisResult<String> = cmd("INFO").arg("cluster").query(&mut server);
        if info.is_ok_and(|info| info.contains("cluster_enabled:1")) {
            let note = "the server is a node of a Redis Cluster, and has given only its own keys. \
                        Import from each primary in turn";
            this.notes.push(note.into());
        }
        this.fetch_libraries(&mut server)?;
        for database in databases {
            // A connection starts in the database of its address, and some services have no SELECT.
            if database != address.database.unwrap_or(0) {
                cmd("SELECT").arg(database).exec(&mut server).map_err(explain)?;
            }
            this.fetch_keys(&mut server, database as u8)?;
        }
        Ok(this)
    }

    fn fetch_libraries(&mut self, server: &mut Connection) -> Result<()> {
        match cmd("FUNCTION").arg("DUMP").query::<Vec<u8>>(server) {
            Ok(payload) => {
                let libraries = tacit_rdb::restore_libraries(&payload);
                self.libraries = libraries.map_err(|error| refusal(&error, None))?;
            }
            Err(error) if error.code().is_none() => return Err(explain(error)),
            // Redis 6 has no functions.
            Err(error) if error.detail().is_some_and(|it| it.starts_with("unknown command")) => {}
            Err(error) => self.notes.push(format!(
                "the server refused FUNCTION DUMP, so any functions are left out: {}",
                explain(error)
            )),
        }
        Ok(())
    }

    fn fetch_keys(&mut self, server: &mut Connection, database: u8) -> Result<()> {
        let total = cmd("DBSIZE").query(server).unwrap_or(0);
        let bar = terminal::progress("Downloading", total);
        // SCAN may give a key twice. Two keyed hashes tell keys apart, in less room than they take.
        let (hashers, mut seen) = ([RandomState::new(), RandomState::new()], HashSet::new());
        let mut cursor = "0".to_owned();
        loop {
            let scanned = cmd("SCAN").arg(&cursor).arg("COUNT").arg(BATCH_KEYS).query(server);
            let mut keys: Vec<Vec<u8>>;
            (cursor, keys) = scanned.map_err(explain)?;
            keys.retain(|key| seen.insert(hashers.each_ref().map(|hasher| hasher.hash_one(key))));
            keys.chunks(BATCH_KEYS).try_for_each(|keys| self.fetch(server, database, keys))?;
            bar.inc(keys.len() as u64);
            if cursor == "0" {
                return Ok(());
            }
        }
    }

    fn fetch(&mut self, server: &mut Connection, database: u8, keys: &[Vec<u8>]) -> Result<()> {
        let mut pipeline = redis::pipe();
        for key in keys {
            pipeline.cmd("DUMP").arg(key).cmd("PTTL").arg(key);
        }
        #[expect(clippy::disallowed_methods, reason = "an expiry is a time on the wall clock")]
        let now =
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        server.send_packed_command(&pipeline.get_packed_pipeline()).map_err(explain)?;
        for key in keys {
            let payload: Option<Vec<u8>> = reply(server).context("DUMP failed")?;
            let (payload, expiry) = match (payload, reply::<i64>(server).context("PTTL failed")?) {
                (Some(payload), -1) => (payload, NO_EXPIRY),
                (Some(payload), left @ 0..) => (payload, now.saturating_add_signed(left)),
                // It has expired or been deleted since the scan.
                _ => continue,
            };
            let numbers = [expiry, key.len() as u64, payload.len() as u64].map(u64::to_le_bytes);
            self.tape.push(&self.pager, &[&[database], numbers.as_flattened(), key, &payload]);
        }
        Ok(())
    }

    /// How far [`Download::read`] moves its bar.
    pub fn bytes(&self) -> u64 {
        self.tape.bytes()
    }

    /// Visits all that the server gave.
    pub fn read(
        &self,
        bar: &ProgressBar,
        mut visit: impl FnMut(Portable) -> Result<()>,
    ) -> Result<()> {
        self.libraries.iter().try_for_each(|code| visit(library::compile(code.clone())?))?;
        let (mut reader, mut current) = (self.tape.clone().into_reader(), 0);
        while !reader.ahead().is_empty() {
            let mut rest = reader.ahead();
            let (database, expiry) = (rest.get_u8(), rest.get_u64_le());
            let (key_len, payload_len) = (rest.get_u64_le() as usize, rest.get_u64_le() as usize);
            let (key, (payload, rest)) = (rest.copy_to_bytes(key_len), rest.split_at(payload_len));
            if std::mem::replace(&mut current, database) != database {
                visit(Portable::Database(database))?;
            }
            let refuse = |error| refusal(&error, Some((database.into(), &key)));
            let expiry = Some(expiry).filter(|&at| at != NO_EXPIRY);
            for part in tacit_rdb::restore_in_parts(payload, key.clone(), expiry).map_err(refuse)? {
                visit(part.map_err(refuse)?)?;
            }
            let len = reader.ahead().len() - rest.len();
            reader.advance(len);
            bar.inc(len as u64);
        }
        Ok(())
    }
}

/// Database 0, and the others that have keys.
fn databases_in_use(server: &mut Connection) -> Result<BTreeSet<u64>> {
    let info: String = match cmd("INFO").arg("keyspace").query(server) {
        Ok(info) => info,
        Err(error) if matches!(error.code(), None | Some("NOAUTH")) => return Err(explain(error)),
        Err(error) => bail!(
            "INFO failed, so the databases are not known: {}. Name one at the end of the address, \
             as in /0",
            explain(error)
        ),
    };
    let number = |line: &str| line.strip_prefix("db")?.split_once(':')?.0.parse().ok();
    Ok(info.lines().filter_map(number).chain([0]).collect())
}

/// The next reply to a pipeline. The client's own error for an odd one would show the value.
fn reply<T: FromRedisValue>(server: &mut Connection) -> Result<T> {
    let value = server.recv_response().and_then(Value::extract_error).map_err(explain)?;
    T::from_redis_value(value).ok().context("the server's reply has the wrong type")
}
