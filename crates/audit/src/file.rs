//! Reading a trace's file.

use std::io::{BufRead, Read};

use crate::{Error, Line};

/// Far more than the names of all buckets of the largest store.
const MAX_LINE_BYTES: u64 = 256 << 20;

/// Gives each line of a trace to `take`, with its number.
pub fn read_lines(
    mut file: impl BufRead,
    mut take: impl FnMut(u64, Line) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let len = file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let cause = match serde_json::from_slice(text) {
            _ if len == 0 => break,
            Ok(line) => {
                take(number, line)?;
                continue;
            }
            Err(_) if len as u64 == MAX_LINE_BYTES => "is longer than the limit of 256 MiB".into(),
            Err(_) if text.is_empty() => continue,
            Err(error) if error.is_eof() => {
                "is cut short. The lines before it can be audited".into()
            }
            Err(error) => {
                let what = if error.is_syntax() { "is not JSON" } else { "is not an event" };
                format!(
                    "{what}, from column {} on. A trace is what `tacit serve --trace` writes",
                    error.column()
                )
            }
        };
        return Err(Error::Damaged(number, cause));
    }
    Ok(())
}
