//! The export format: one JSON object for each record, which loses no byte.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::{Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tacit_db::{Bytes, Record};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at_ms: Option<u64>,
}

/// Writes a record as one line.
pub fn write(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let (key, key_base64) = spell(&record.key);
    let (value, value_base64) = spell(&record.value);
    let fields = Fields { key, key_base64, value, value_base64, expires_at_ms: record.expiry };
    serde_json::to_writer(&mut *out, &fields)?;
    out.write_all(b"\n")
}

/// Reads a line that [`write`] wrote. The outer error is for JSON of another shape.
pub fn read(line: &str) -> serde_json::Result<Result<Record>> {
    serde_json::from_str(line).map(|fields: Fields<'_>| {
        // Redis clients read times as signed numbers.
        let expiry = fields.expires_at_ms;
        ensure!(expiry.is_none_or(|at| i64::try_from(at).is_ok()), "expires_at_ms is too large");
        let key = unspell("key", fields.key, fields.key_base64)?;
        let value = unspell("value", fields.value, fields.value_base64)?;
        Ok(Record { key, value, expiry })
    })
}

/// Bytes as text if they are UTF-8, or else as base64.
fn spell(bytes: &[u8]) -> (Option<Cow<'_, str>>, Option<String>) {
    match str::from_utf8(bytes) {
        Ok(text) => (Some(text.into()), None),
        Err(_) => (None, Some(BASE64_STANDARD.encode(bytes))),
    }
}

fn unspell(name: &str, text: Option<Cow<'_, str>>, base64: Option<String>) -> Result<Bytes> {
    match (text, base64) {
        (Some(text), None) => Ok(text.into_owned().into()),
        (None, Some(base64)) => match BASE64_STANDARD.decode(base64) {
            Ok(bytes) => Ok(bytes.into()),
            Err(_) => Err(anyhow!("{name}_base64 is not standard base64 with padding")),
        },
        (None, None) => bail!("the record has neither {name} nor {name}_base64"),
        (Some(_), Some(_)) => bail!("the record has both {name} and {name}_base64. Keep one"),
    }
}
