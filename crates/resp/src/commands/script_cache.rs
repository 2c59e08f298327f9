//! The Lua interpreter, and the compiled scripts that were used last.

use std::sync::Arc;

use foldhash::HashMap;
use lru::LruCache;
use parking_lot::Mutex;
use tacit_lua::{Library, Limits, Sandbox, Script, sha1_hex};

use crate::protocol::{Failure, Outcome};

const MAX_SCRIPTS: usize = 4096;
const MAX_BYTES: usize = 32 << 20;

/// The interpreter, and the scripts that clients have sent.
pub(crate) struct Scripts {
    pub sandbox: Mutex<Sandbox>,
    pub cache: Mutex<Cache>,
    /// The store's libraries of functions, by the numbers that change with their code.
    pub libraries: Mutex<HashMap<u64, Arc<Library>>>,
}

impl Default for Scripts {
    fn default() -> Scripts {
        let sandbox = Mutex::new(Sandbox::new(Limits::default()));
        Scripts { sandbox, cache: Mutex::default(), libraries: Mutex::default() }
    }
}

impl Scripts {
    /// Compiles and remembers a script, unless that has been done.
    pub fn load(&self, source: &[u8]) -> Outcome<Arc<Script>> {
        if let Some(script) = self.cache.lock().get(sha1_hex(source).as_bytes()) {
            return Ok(script);
        }
        let script = Arc::new(self.sandbox.lock().compile(source).map_err(Failure::Command)?);
        self.cache.lock().insert(script.clone());
        Ok(script)
    }
}

pub(crate) struct Cache {
    /// By SHA-1.
    scripts: LruCache<Vec<u8>, Arc<Script>>,
    bytes: usize,
}

impl Default for Cache {
    fn default() -> Cache {
        Cache { scripts: LruCache::unbounded(), bytes: 0 }
    }
}

impl Cache {
    pub fn get(&mut self, sha: &[u8]) -> Option<Arc<Script>> {
        self.scripts.get(sha).cloned()
    }

    pub fn insert(&mut self, script: Arc<Script>) {
        self.bytes += script.footprint();
        let replaced = self.scripts.put(script.sha().as_bytes().to_vec(), script);
        self.bytes -= replaced.map_or(0, |script| script.footprint());
        while (self.scripts.len() > MAX_SCRIPTS || self.bytes > MAX_BYTES)
            && let Some((_, oldest)) = self.scripts.pop_lru()
        {
            self.bytes -= oldest.footprint();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_script_goes_at_either_bound() {
        let mut sandbox = Sandbox::new(Limits::default());
        for padding in [String::new(), "x".repeat(60_000)] {
            let mut compile = |number: usize| {
                let source = format!("return '{number:05}{padding}'");
                Arc::new(sandbox.compile(source.as_bytes()).unwrap())
            };
            let room = MAX_SCRIPTS.min(MAX_BYTES / compile(0).footprint());
            let scripts: Vec<_> = (0..=room).map(compile).collect();
            let mut cache = Cache::default();
            scripts[..room].iter().for_each(|script| cache.insert(script.clone()));
            assert!(cache.get(scripts[0].sha().as_bytes()).is_some());
            cache.insert(scripts[room].clone());
            let gone = (0..=room).filter(|&n| cache.get(scripts[n].sha().as_bytes()).is_none());
            assert_eq!(gone.collect::<Vec<_>>(), [1]);
        }
    }
}
