//! Getting a report through the kernel's configfs-tsm interface (Linux 6.7 and later).

use std::fs;
use std::path::{Path, PathBuf};

use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::Evidence;
use crate::{Error, Result, because, require};

/// The GUIDs of a VCEK and a VLEK in the host's table of certificates.
const SIGNERS: [u128; 2] =
    [0x63da758d_e664_4564_adc5_f4b93be8accd, 0xa8074bc2_a25a_483e_aae6_39c045a0b8a1];

/// Where reports come from.
pub struct Tsm {
    /// The kernel's folder, in which each subfolder is one request.
    pub folder: PathBuf,
    /// The processor's VCEK in PEM, for hosts that do not supply it.
    pub signer: Option<String>,
}

impl Default for Tsm {
    fn default() -> Self {
        Self { folder: "/sys/kernel/config/tsm/report".into(), signer: None }
    }
}

impl Tsm {
    /// Gets a report that holds `data`.
    pub fn attest(&self, data: &[u8; 64]) -> Result<Evidence> {
        require!(
            self.folder.is_dir(),
            "this cluster needs attestation, but there is no {}. Run the node in an AMD SEV-SNP \
             guest with Linux 6.7 or later, the sev-guest module and configfs",
            self.folder.display()
        );
        let entry = self.folder.join(format!("tacit-{}", hex::encode(&data[..8])));
        fs::create_dir_all(&entry)
            .map_err(because(format!("cannot create {}", entry.display())))?;
        let evidence = self.request(&entry, data);
        // The kernel removes the entry's files with it. One that stays behind does no harm.
        fs::remove_dir(&entry).ok();
        evidence
    }

    fn request(&self, entry: &Path, data: &[u8; 64]) -> Result<Evidence> {
        let failed = |name: &str| because(format!("cannot use {}", entry.join(name).display()));
        let read = |name: &str| fs::read(entry.join(name)).map_err(failed(name));
        let provider = String::from_utf8_lossy(&read("provider")?).trim().to_owned();
        require!(provider == "sev_guest", "this VM's reports come from {provider:?}, not SEV-SNP");
        fs::write(entry.join("inblob"), data).map_err(failed("inblob"))?;
        let report = read("outblob")?;
        let signer = match &self.signer {
            Some(text) => CertificateDer::from_pem_slice(text.as_bytes())
                .map_err(because("the VCEK is not a certificate in PEM form"))?
                .to_vec(),
            None => signer(&read("auxblob")?).map(<[u8]>::to_vec).ok_or_else(|| {
                Error(
                    "the host supplies no VCEK. Fetch it from AMD, and name it with --vcek".into(),
                )
            })?,
        };
        Ok(Evidence { report, signer })
    }
}

/// Finds the signer in the host's table: entries of a GUID, an offset and a length, up to a zero one.
///
/// The host writes this table, and the `sev` crate's reader follows its offsets unchecked.
fn signer(table: &[u8]) -> Option<&[u8]> {
    let mut entries = table.as_chunks::<24>().0.iter().take_while(|entry| **entry != [0; 24]);
    let entry =
        entries.find(|entry| SIGNERS.iter().any(|guid| entry.starts_with(&guid.to_be_bytes())))?;
    let [offset, len] = [4, 5].map(|word| u32::from_le_bytes(entry.as_chunks().0[word]) as usize);
    table.get(offset..)?.get(..len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_table_gives_no_signer_or_one_that_it_names() {
        let guid = SIGNERS[0].to_be_bytes();
        let table = [&guid[..], &[48, 0, 0, 0, 4, 0, 0, 0], &[0; 24], b"vcek"].concat();
        assert_eq!(signer(&table), Some(&b"vcek"[..]));
        tacit_harness::fuzz(&[table], 50_000, |bytes| {
            assert!(signer(bytes).is_none() || bytes.chunks(24).any(|it| it.starts_with(&guid)));
        });
    }
}
