//! The CRC-64 that ends a snapshot or a payload.

use std::io::{self, Read, Write};

use crc_fast::CrcAlgorithm::Crc64Redis;
use crc_fast::Digest;

pub fn checksum(bytes: &[u8]) -> u64 {
    crc_fast::checksum(Crc64Redis, bytes)
}

/// Keeps the checksum of all that passes through it.
pub struct Summed<T> {
    pub inner: T,
    digest: Digest,
}

impl<T> Summed<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, digest: Digest::new(Crc64Redis) }
    }

    pub fn sum(&self) -> u64 {
        self.digest.finalize()
    }
}

impl<T: Read> Read for Summed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(buffer)?;
        self.digest.update(&buffer[..len]);
        Ok(len)
    }
}

impl<T: Write> Write for Summed<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.inner.write(bytes)?;
        self.digest.update(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
