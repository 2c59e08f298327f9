//! Hashes. A field names an element, and its value is the element's, after the field if that is long.

use bytes::Bytes;

use super::member::{self, Index};
use super::sample::{Draw, sample};
use crate::records::{ALL, Elements};
use crate::{Error, Kind, Result, Txn, gather};

/// The hash at one key, which is empty if the key is missing. Its fields are in byte order, but
/// for a field of over 4,000 bytes among others that share its first 212.
///
/// The key costs what any key does. A call costs the same whether or not it finds its field: one
/// access to read a value, and one to write or remove it (more if the field is over 56 bytes).
/// Whatever needs no value costs nothing more.
pub struct Hash<'t, 'a>(Elements<'t, 'a>);

impl<'a> Txn<'a> {
    /// Opens the hash at `key`. Fails with [`Error::WrongType`] if the key holds something else.
    pub fn hash(&mut self, key: &[u8]) -> Result<Hash<'_, 'a>> {
        self.elements(key, Kind::Hash).map(Hash)
    }
}

impl Hash<'_, '_> {
    /// The number of fields.
    pub fn len(&mut self) -> usize {
        self.0.count(ALL)
    }

    /// Whether there is no field, and so no key.
    pub fn is_empty(&self) -> bool {
        !self.0.exists()
    }

    /// The length of a field's value, if there is such a field.
    pub fn value_len(&mut self, field: &[u8]) -> Result<Option<usize>> {
        member::check(field)?;
        let name = member::name(field);
        let own = member::long_len(&name).unwrap_or(0);
        Ok(self.0.peek(&name).map(|meta| meta.len.saturating_sub(own)))
    }

    /// A field's value.
    pub fn get(&mut self, field: &[u8]) -> Result<Option<Bytes>> {
        member::check(field)?;
        self.0.charge_reads(1);
        self.read(field)
    }

    /// Gives a field a value, and returns whether the field is new.
    pub fn set(&mut self, field: &[u8], value: Bytes) -> Result<bool> {
        Ok(self.set_all([(field, value)])? == 1)
    }

    /// The same for several fields, or for none if one is too long. Returns how many are new.
    pub fn set_all<'f>(
        &mut self,
        pairs: impl IntoIterator<Item = (&'f [u8], Bytes)> + Clone,
    ) -> Result<usize> {
        pairs.clone().into_iter().try_for_each(|(field, _)| self.charge_write(field))?;
        let mut added = 0;
        for (field, value) in pairs {
            let name = member::name(field);
            added += usize::from(self.0.peek(&name).is_none());
            self.0.put(&name, member::value(field, value))?;
        }
        Ok(added)
    }

    /// Gives a field a value unless it has one, and returns whether it did.
    pub fn set_if_new(&mut self, field: &[u8], value: Bytes) -> Result<bool> {
        self.charge_write(field)?;
        self.0.put_if_new(&member::name(field), member::value(field, value))
    }

    /// Replaces a field's value with what `change` makes of it, and returns that.
    ///
    /// Room for up to `new_len` bytes is planned with the read, so that both share an epoch.
    pub fn update<E: From<Error>>(
        &mut self,
        field: &[u8],
        new_len: usize,
        change: impl FnOnce(Option<Bytes>) -> std::result::Result<Bytes, E>,
    ) -> std::result::Result<Bytes, E> {
        self.charge_write(field)?;
        self.0.charge_reads(1);
        let name = member::name(field);
        let old = self.0.get_for_update(&name, member::long_len(&name).unwrap_or(0) + new_len)?;
        let value = change(old.map(|old| without_field(&name, old)))?;
        self.0.put(&name, member::value(field, value.clone()))?;
        Ok(value)
    }

    /// Removes fields, or none if one is too long, and returns how many existed.
    pub fn remove(&mut self, fields: &[impl AsRef<[u8]>]) -> Result<usize> {
        fields.iter().try_for_each(|field| self.charge_write(field.as_ref()))?;
        Ok(self.0.remove_all(&Vec::from_iter(fields.iter().map(|it| member::name(it.as_ref())))))
    }

    /// Visits the fields after `after`, or all of them, until `visit` returns false.
    pub fn scan(&mut self, after: Option<&[u8]>, mut visit: impl FnMut(&[u8]) -> bool) {
        Index::PLAIN.scan(&mut self.0, after, |field, _| visit(field));
    }

    /// Every field.
    pub fn fields(&mut self) -> Vec<Bytes> {
        let mut fields = Vec::new();
        self.scan(None, |field| {
            fields.push(Bytes::copy_from_slice(field));
            true
        });
        fields
    }

    /// Fields picked at random. The same seed picks the same ones from the same hash.
    #[doc(hidden)]
    pub fn random(&mut self, draw: Draw, seed: u64) -> Vec<Bytes> {
        let picked = sample(&mut self.0, ALL, draw, seed).into_iter();
        picked.map(|(name, _)| member::read(&mut self.0, name, <[u8]>::to_vec)).collect()
    }

    /// Fields that a scan found, with their values. Their number is rounded up to a power of two.
    #[doc(hidden)]
    pub fn with_values(&mut self, fields: Vec<Bytes>) -> Result<Vec<(Bytes, Bytes)>> {
        self.0.charge_reads(fields.len().next_power_of_two());
        let read = |field: Bytes| Ok(self.read(&field)?.map(|value| (field, value)));
        Ok(gather(fields.into_iter().map(read))?.into_iter().flatten().collect())
    }

    /// Every field with its value, at the cost of [`Hash::with_values`].
    pub fn entries(&mut self) -> Result<Vec<(Bytes, Bytes)>> {
        let fields = self.fields();
        self.with_values(fields)
    }

    fn read(&mut self, field: &[u8]) -> Result<Option<Bytes>> {
        let name = member::name_in(&self.0, field);
        Ok(self.0.get(&name)?.map(|value| without_field(&name, value)))
    }

    fn charge_write(&mut self, field: &[u8]) -> Result<()> {
        member::check(field)?;
        self.0.charge_writes(Elements::write_cost(member::name_len(field)));
        Ok(())
    }
}

fn without_field(name: &[u8], value: Bytes) -> Bytes {
    if member::long_len(name).is_some() { member::split(name, value).1 } else { value }
}
