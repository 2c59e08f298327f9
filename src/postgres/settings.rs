//! PostgreSQL's settings: those that suit a store, those that a user gives, and those that nobody may.

use std::net::SocketAddr;
use std::str::FromStr;

/// The data directory's `tacit.conf`, which `ALTER SYSTEM` and `--setting` override.
pub const DEFAULTS: &str = "\
# Tacit writes this file at each start. Use ALTER SYSTEM or --setting to override it.

# A store writes nothing in place, so filling or reusing a WAL file only costs traffic.
wal_init_zero = off
wal_recycle = off
# A bulk load is then stored once, and no timer writes WAL of its own.
wal_level = minimal
max_wal_senders = 0
# A query that tidies a page writes WAL. That should go with the next commit, and not start a burst.
wal_writer_delay = 10s
# Any fsync makes all earlier writes durable, so recovery need not sync each file.
recovery_init_sync_method = syncfs

# One log for each day of the week.
log_filename = '%a.log'
log_rotation_size = 0
log_truncate_on_rotation = on
";

/// A commit takes one round trip while its WAL fits the open batch. The first is the smaller and the
/// faster, but a build may lack it.
pub const COMPRESSION: [&str; 2] = ["wal_compression=zstd", "wal_compression=pglz"];

/// The data directory's first `pg_hba.conf`.
pub const CLIENT_AUTHENTICATION: &str = "\
# Every client needs a password, and one on another machine needs TLS too.
host     all,replication  all  127.0.0.0/8  scram-sha-256
host     all,replication  all  ::1/128      scram-sha-256
hostssl  all,replication  all  all          scram-sha-256
";

const DURABLE: &str = "an acknowledged commit must survive a crash";
const IN_STORE: &str = "all of PostgreSQL's files stay in the store";
const LISTEN: &str = "--listen says where clients connect";

/// Each setting that Tacit keeps to itself, the value that it gives, and why.
const FIXED: [(&str, Option<&str>, &str); 12] = [
    ("fsync", Some("on"), DURABLE),
    ("full_page_writes", Some("on"), DURABLE),
    ("synchronous_commit", Some("on"), DURABLE),
    ("logging_collector", Some("on"), IN_STORE),
    ("log_destination", Some("stderr"), IN_STORE),
    ("log_directory", Some("log"), IN_STORE),
    ("data_directory", None, IN_STORE),
    ("config_file", None, IN_STORE),
    ("hba_file", None, IN_STORE),
    ("unix_socket_directories", Some(""), LISTEN),
    ("listen_addresses", None, LISTEN),
    ("port", None, LISTEN),
];

/// One that a user gives. It has no `Debug`, since a value may be a secret.
#[derive(Clone)]
pub struct Setting {
    name: String,
    value: String,
}

impl FromStr for Setting {
    type Err = String;

    /// Reads `work_mem=16MB`, or a line of `postgresql.conf` such as `work_mem = '16MB'`.
    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) =
            text.split_once('=').ok_or("write NAME=VALUE, such as work_mem=16MB")?;
        // PostgreSQL reads a name in the same way.
        let (name, value) = (name.trim().to_ascii_lowercase().replace('-', "_"), value.trim());
        let quoted = value.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
        let value = quoted.map_or(value.to_owned(), |it| it.replace("''", "'"));
        match FIXED.iter().find(|(fixed, ..)| *fixed == name) {
            Some((_, own, why)) if *own != Some(&value) => {
                Err(format!("{name} cannot be changed: {why}"))
            }
            _ => Ok(Self { name, value }),
        }
    }
}

/// Whether these turn TLS on.
pub fn has_tls(given: &[Setting]) -> bool {
    let is_on = |it: &Setting| ["on", "true", "yes", "1"].contains(&&*it.value.to_lowercase());
    given.iter().rfind(|it| it.name == "ssl").is_some_and(is_on)
}

/// The arguments of `postgres`, which override all of its files.
pub fn arguments(given: &[Setting], address: SocketAddr) -> Vec<String> {
    let given = given.iter().map(|Setting { name, value }| format!("{name}={value}"));
    let fixed = FIXED.iter().filter_map(|(name, value, _)| Some(format!("{name}={}", (*value)?)));
    let listen = [format!("listen_addresses={}", address.ip()), format!("port={}", address.port())];
    given.chain(fixed).chain(listen).flat_map(|it| ["-c".to_owned(), it]).collect()
}

/// Whether a `pg_hba.conf` admits clients with no proof of who they are, or has rules elsewhere.
pub fn may_trust_clients(file: &str) -> bool {
    let file = file.replace("\r\n", "\n").replace("\\\n", "").replace('"', "");
    file.lines().filter_map(|line| line.split('#').next()).any(|rule| {
        // The method follows the type, the database and the user.
        rule.trim_start().starts_with("include")
            || rule.split_whitespace().skip(3).any(|it| it == "trust")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_read_as_people_type_it() {
        for text in ["work_mem=16MB", " Work-Mem = '16MB' "] {
            let given = arguments(&[text.parse().unwrap()], ([127, 0, 0, 1], 1).into());
            assert_eq!(given[..2], ["-c", "work_mem=16MB"]);
        }
        assert!("work_mem".parse::<Setting>().is_err());
    }

    #[test]
    fn no_spelling_changes_a_fixed_setting() {
        for text in ["fsync=off", "FSYNC = 0", "log-directory=/var/log", "port=1"] {
            assert!(text.parse::<Setting>().err().unwrap().contains("cannot be changed"), "{text}");
        }
        assert!("fsync=on".parse::<Setting>().is_ok());
    }

    #[test]
    fn the_method_trust_is_found_however_it_is_written() {
        assert!(may_trust_clients("# none\r\nhost all all 127.0.0.1 255.0.0.0 trust # tests\r\n"));
        assert!(may_trust_clients("host all all all \\\n \"trust\""));
        assert!(may_trust_clients(" include_dir more"));
        assert!(!may_trust_clients("host trust trust all scram-sha-256 # not trust"));
        assert!(!may_trust_clients(CLIENT_AUTHENTICATION));
    }
}
