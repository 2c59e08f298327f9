//! Damaged command lines and config files.

use clap::{CommandFactory, Parser};
use tacit_harness::{fuzz, fuzz_text};

use crate::{Line, config};

#[test]
fn fuzzed_values_of_flags_are_taken_or_refused_as_bad_arguments() {
    for (line, samples) in [
        ("init vault --capacity", ["1.5 GiB", "512M"]),
        ("nbd vault --socket s --size", ["1GiB", "4096"]),
        ("serve vault --interval", ["2 min 250ms", "0.5"]),
        ("serve vault --rate", ["2.5k", "1,000"]),
        ("plan --load", ["0.5", "2k"]),
        ("plan cluster --load 1 --records", ["2,500,000", "2.5M"]),
        ("plan cluster --load 1 --records 1 --shard-price", ["$1.50", "2"]),
        ("worker vault --server", ["host:7380", "[::1]:1"]),
    ] {
        let mut command = Line::command();
        fuzz_text(&samples, 500, |value| {
            let line = format!("tacit {line}={}", value.replace(' ', "\0"));
            let words = line.split(' ').map(|word| word.replace('\0', " "));
            let parsed = command.try_get_matches_from_mut(words);
            assert!(parsed.err().is_none_or(|error| error.exit_code() == 2), "{value:?}");
        });
    }
}

#[test]
fn a_fuzzed_config_file_is_taken_or_refused_in_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let (path, store) = (folder.path().join("tacit.toml"), "vault".parse().unwrap());
    let sample = r#"store = "vault"
[serve]
pace = "fixed"
rate = 2000
create = true
[mount]
[users.app]
password = "$argon2id$v=19$m=8,t=1,p=1$c2FsdHNhbHQ$aGFzaGhhc2hoYXNoaGFzaA"
keys = ["chart:[0-9]*"]
"#;
    let read = |bytes: &[u8]| -> anyhow::Result<()> {
        std::fs::write(&path, bytes)?;
        let line = ["tacit".into(), "serve".into(), "--config".into(), path.clone().into()];
        let (words, file) = config::complete(Line::command(), line.into())?;
        tacit_resp::Config::load(&file.unwrap(), &store)?;
        Line::try_parse_from(words).map(drop).map_err(|error| anyhow::anyhow!(error.kind()))
    };
    read(sample.as_bytes()).unwrap();
    fuzz(&[sample], 1000, |bytes| {
        let error = read(bytes).err().map(|error| format!("{error:#}")).unwrap_or_default();
        assert!(!error.contains(['\r', '\n']), "{error:?}");
    });
}
