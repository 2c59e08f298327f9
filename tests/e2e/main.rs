//! End-to-end tests: the `tacit` binary with real clients and real stores, all on loopback.
//!
//! `.ci/e2e` installs the tools that they need, and runs them.

/// Makes two tests of each scenario: one on a directory, and one on MinIO.
macro_rules! on_each_store {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[test]
            fn directory() {
                super::$scenario($crate::site::Site::directory());
            }

            #[test]
            fn minio() {
                super::$scenario($crate::site::Site::minio());
            }
        }
    )+};
}

mod azurite;
mod chart;
mod clients;
mod cluster;
mod conformance;
mod crash;
mod disk;
mod files;
mod frameworks;
mod full_disk;
mod histories;
mod import;
mod ledger;
mod libraries;
mod minio;
mod outage;
mod pace;
mod parity;
mod postgres;
mod refusals;
mod retention;
mod scaling;
mod shared;
mod site;
mod slowness;
mod standby;
mod tls;
mod upkeep;
