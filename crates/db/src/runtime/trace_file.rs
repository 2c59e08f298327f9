//! The file of a trace.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tacit_audit::Line;
use tacit_epoch::{Clock, Recorder};
use tacit_home::FileLock;

/// How every line starts.
const START: &[u8] = br#"{"at":"#;

/// The right to write to a trace. Dropping it silences the recorder, which threads may keep for a
/// while after a database has closed, and then frees the file.
pub struct TraceLock {
    file: Arc<Mutex<Option<File>>>,
    _lock: FileLock,
}

impl Drop for TraceLock {
    fn drop(&mut self) {
        *self.file.lock() = None;
    }
}

/// Records to the end of a file. Each line is written before its request leaves, so a crash of the
/// process loses none.
pub fn record_to(path: &Path) -> io::Result<(Recorder, TraceLock)> {
    let file = File::options().read(true).append(true).create(true).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let _lock = FileLock::take(file.try_clone()?)
        .map_err(|_| io::Error::other("another server is writing to it"))?;
    let mut first = Vec::new();
    (&file).take(START.len() as u64).read_to_end(&mut first)?;
    if !START.starts_with(&first) {
        return Err(io::Error::other("it holds something other than a trace"));
    }
    // A line that a crash or a full disk cut short would make the rest unreadable.
    let (mut end, mut last) = (file.metadata()?.len(), [0]);
    while end > 0 && file.read_exact_at(&mut last, end - 1).map(|()| last != *b"\n")? {
        end -= 1;
    }
    file.set_len(end)?;
    let file = Arc::new(Mutex::new(Some(file)));
    let lock = TraceLock { file: Arc::clone(&file), _lock };
    let recorder = Recorder::new(move |event| {
        let mut file = file.lock();
        let mut line = serde_json::to_vec(&Line { at: Clock::now().micros, event })
            .expect("a line is plain data");
        line.push(b'\n');
        if let Some(Err(error)) = file.as_mut().map(|file| file.write_all(&line)) {
            tracing::error!("the trace ends here, because it cannot be written: {error}");
            *file = None;
        }
    });
    Ok((recorder, lock))
}

#[cfg(test)]
mod tests {
    use tacit_audit::Event;

    use super::*;

    #[test]
    fn a_recorder_that_outlives_its_lock_writes_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (recorder, lock) = record_to(file.path()).unwrap();
        recorder.record(|| Event::Failed);
        drop(lock);
        recorder.record(|| Event::Failed);
        assert_eq!(std::fs::read_to_string(&file).unwrap().lines().count(), 1);
    }
}
