//! The large objects that the log names: buckets, and the pieces of the checkpoint.

use std::sync::Arc;

use tacit_log::Keys;
use tacit_oram::BucketFile;

use crate::{PieceNote, StorageEngine};

/// One of them, with the means to verify it.
#[derive(Clone)]
pub enum Object {
    /// A bucket.
    Bucket(Arc<BucketFile>),
    /// A piece.
    Piece(PieceNote, Arc<Keys>),
}

impl Object {
    /// Its name in the store.
    pub fn name(&self) -> String {
        match self {
            Self::Bucket(file) => file.name.to_string(),
            Self::Piece(note, _) => note.name(),
        }
    }

    /// Whether these are its bytes, all of them.
    pub fn is_sound(&self, bytes: &[u8]) -> bool {
        match self {
            Self::Bucket(file) => file.open(&mut bytes.to_vec()).is_ok(),
            Self::Piece(note, keys) => note.open(keys, &mut bytes.to_vec()).is_ok(),
        }
    }
}

impl StorageEngine {
    /// The current ones in a public order: the buckets from the leaves up, after the pieces.
    pub fn objects(&self) -> Vec<Object> {
        let piece = |note: &PieceNote| Object::Piece(*note, Arc::clone(self.forest.keys()));
        let buckets = self.forest.buckets().cloned().map(Object::Bucket);
        self.pieces.notes.iter().map(piece).chain(buckets).collect()
    }

    /// Whether a name is that of a current one.
    pub fn has_object(&self, name: &str) -> bool {
        self.forest.has_bucket(name) || self.pieces.notes.iter().any(|note| note.name() == name)
    }
}
