use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::*;
use crate::{DirectoryStore, Error, Ranges, Store};

/// A daemon on loopback, and a client's folder with one access file.
struct Site {
    folder: TempDir,
    address: String,
    runtime: Runtime,
}

impl Site {
    fn new() -> Self {
        let (folder, runtime) = (tempfile::tempdir().unwrap(), Runtime::new().unwrap());
        let file = AccessControl::admit(&folder.path().join("daemon"), "clinic").unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let access = AccessControl::open(&folder.path().join("daemon")).unwrap();
        runtime.spawn(Daemon::new(access).unwrap().serve(listener));
        let site = Self { folder, address, runtime };
        fs::write(site.access_file(), &*file).unwrap();
        site.connect("a/b").unwrap().prepare().unwrap();
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn access_file(&self) -> PathBuf {
        self.path(&format!("{}.pem", self.address.replace(':', "-")))
    }

    fn connect(&self, path: &str) -> crate::Result<RemoteStore> {
        RemoteStore::connect(&self.address, path, self.folder.path())
    }

    /// Why a new client cannot list its store.
    fn refusal(&self) -> String {
        self.connect("a/b").and_then(|store| store.list("x")).unwrap_err().to_string()
    }
}

#[test]
fn the_daemon_conforms() {
    let site = Site::new();
    assert_eq!(crate::conformance::check(&|| Arc::new(site.connect("a/b").unwrap())), Ok(()));
}

#[test]
fn only_its_own_clients_get_in_and_only_until_they_are_revoked() {
    let site = Site::new();
    let (store, own) =
        (site.connect("a/b").unwrap(), fs::read_to_string(site.access_file()).unwrap());
    let foreign = AccessControl::admit(&site.path("other"), "clinic").unwrap();
    fs::write(site.access_file(), &*foreign).unwrap();
    assert!(site.refusal().contains("another authority"), "{}", site.refusal());

    // A stranger that believes this daemon, and shows its own certificate.
    let authority = |file: &str| file.rfind("-----BEGIN CERTIFICATE").unwrap();
    let identity = tacit_net::Identity::from_pem(&foreign).unwrap();
    let trust = tacit_net::Trust::new(&own[authority(&own)..]).unwrap();
    let stranger = tacit_net::Endpoint { identity, trust, patience: TIME_LIMIT };
    let asked = site.runtime.block_on(async {
        let channel = stranger.channel(DAEMON, &site.address);
        wire::store_client::StoreClient::new(channel).ask(wire::StoreRequest::default()).await
    });
    assert!(tacit_net::cause(&asked.unwrap_err()).contains("does not accept this side's"));

    // As an editor on Windows saves it.
    fs::write(site.access_file(), format!("\u{feff}{}", own.replace('\n', "\r\n"))).unwrap();
    assert_eq!(site.connect("a/b").unwrap().list("x"), store.list("x"));
    fs::remove_dir_all(site.path("daemon/clients")).unwrap();
    AccessControl::admit(&site.path("daemon"), "clinic").unwrap();
    assert!(
        matches!(store.list("x"), Err(Error::Refused(why)) if why.contains("no longer admits"))
    );

    fs::write(site.access_file(), &own[..authority(&own)]).unwrap();
    assert!(site.refusal().contains("cannot use the access file"));
    fs::remove_file(site.access_file()).unwrap();
    assert!(site.refusal().contains("--admit NAME"));
}

#[test]
fn no_name_leads_out_of_a_store_and_no_batch_is_unbounded() {
    let site = Site::new();
    let store = site.connect("a/b").unwrap();
    let is_refused = |result: crate::Result<()>| matches!(result, Err(Error::Refused(_)));
    let ranges = |name: &str, len| [Ranges { name: name.into(), len, offsets: vec![0, 0] }];
    let seed = site.path("daemon/authority").display().to_string();
    for name in ["../../../authority", &seed, "", "x//y", "x/.", "x\0"] {
        assert!(is_refused(store.get(name).map(drop)), "{name:?}");
        assert!(is_refused(store.list(name).map(drop)));
        assert!(is_refused(store.read_ranges(&ranges(name, 1)).map(drop)));
        assert!(is_refused(store.create(name, Bytes::new())));
        assert!(is_refused(store.delete(&[name.to_owned()])));
        assert!(is_refused(site.connect(name).unwrap().prepare()));
    }
    for len in [1 << 30, usize::MAX] {
        assert!(is_refused(store.read_ranges(&ranges("x", len)).map(drop)));
    }
    assert!(store.append(u64::MAX, Bytes::new()).is_err());
    assert_eq!(store.records(u64::MAX, usize::MAX), Ok(Vec::new()));
}

#[test]
fn no_record_follows_one_that_has_been_replaced_since_it_was_read() {
    let site = Site::new();
    let (store, root) = (site.connect("a/b").unwrap(), site.path("daemon/stores/a/b"));
    DirectoryStore::new(&root).append(1, "read in passing".into()).unwrap();
    store.records(1, 1).unwrap();
    fs::remove_dir_all(root.join("log")).unwrap();
    DirectoryStore::new(&root).append(1, "the one that stands".into()).unwrap();
    // The daemon forgets the session, as it does in a restart.
    let other = site.connect("a/b").unwrap();
    (0..300).for_each(|number| drop(site.connect(&format!("c{number}")).map(|it| it.get("x"))));
    assert!(matches!(store.append(2, "next".into()), Err(Error::Failed(_))));
    assert_eq!(other.records(1, 9), Ok(vec!["the one that stands".into()]));
}
