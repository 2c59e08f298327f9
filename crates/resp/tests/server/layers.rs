//! The layers that the crate's documentation lists.

use std::fs;
use std::path::Path;

const LAYERS: [&str; 7] =
    ["protocol", "spec", "access", "commands", "session", "backend", "server"];

#[test]
fn no_layer_imports_a_later_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (rank, layer) in LAYERS.into_iter().enumerate() {
        let folder = source.join(layer);
        let mut paths = vec![if folder.is_dir() { folder } else { folder.with_extension("rs") }];
        while let Some(path) = paths.pop() {
            if let Ok(entries) = path.read_dir() {
                paths.extend(entries.map(|entry| entry.unwrap().path()));
                continue;
            }
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            for import in code.flat_map(|line| line.split("crate::").skip(1)) {
                let is_allowed = LAYERS[..=rank].iter().any(|layer| import.starts_with(layer));
                assert!(is_allowed, "{} imports crate::{import}", path.display());
            }
        }
    }
}
