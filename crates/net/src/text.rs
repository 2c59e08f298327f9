//! The text that configures a connection: addresses, and files of settings, keys and certificates.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use zeroize::Zeroizing;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A text file's contents, without a byte-order mark. The error names the file.
pub fn read_text(path: &Path) -> Result<Zeroizing<String>, String> {
    let refuse = |cause: &dyn Display| format!("cannot read {}: {cause}", path.display());
    let mut bytes = Zeroizing::new(Vec::new());
    let read = File::open(path).and_then(|it| it.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| refuse(&error))? as u64 > MAX_FILE_BYTES {
        return Err(refuse(&"it is longer than the limit of 16 MiB"));
    }
    let text = str::from_utf8(&bytes).map_err(|_| refuse(&"it is not UTF-8 text"))?;
    Ok(Zeroizing::new(text.trim_start_matches('\u{feff}').to_owned()))
}

/// Whether this is a `host:port` that could be dialled.
pub fn is_address(text: &str) -> bool {
    text.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty()
            && !host.contains(['/', ' ', '{'])
            && port.parse::<u16>().is_ok_and(|port| port > 0)
    })
}
