//! Moves stock between two shelves in one transaction.
//!
//! Run it with `cargo run -p tacit-db --example transfer -- STORE`. Each run moves five more boxes.

use std::error::Error;

use tacit_db::{Bytes, Home, Settings, Vault};

fn count(value: Option<Bytes>) -> i64 {
    value.and_then(|bytes| bytes[..].try_into().ok()).map_or(0, i64::from_le_bytes)
}

fn main() -> Result<(), Box<dyn Error>> {
    let store = std::env::args().nth(1).ok_or("name a store: a directory or s3://bucket/prefix")?;
    let vault = Vault::new(store.parse()?, Home::from_env()?)?;
    vault.create_if_new(&Settings { capacity: Some(16 << 20), ..Settings::default() })?;
    let db = vault.open()?;

    let (back, front) = db.transact(|txn| {
        // Asking for both before the first `?` lets them share an epoch.
        let (back, front) = (txn.get_for_update(b"back", 8), txn.get_for_update(b"front", 8));
        let (back, front) = (count(back?) - 5, count(front?) + 5);
        txn.set(b"back", back.to_le_bytes().to_vec().into(), None)?;
        txn.set(b"front", front.to_le_bytes().to_vec().into(), None)?;
        Ok((back, front))
    })?;
    println!("back shelf: {back}, front shelf: {front}");
    println!("the key is in {}", db.info().key_path.display());
    Ok(db.close()?)
}
