//! `tacit stores`.

use std::fs;

use tacit_harness::{Client, eventually};

use crate::{assert_has, contents, fails, files_in, serve, succeeds, with_elements, with_store};

#[test]
fn a_store_is_added_and_drained_beside_a_server() {
    let tacit = with_elements();
    let (before, other) = (contents(&tacit), tacit.folder().join("other"));
    let server = tacit.serve(&[]);
    for _ in 0..2 {
        succeeds(tacit.command("stores").args(["--add", "other"]).current_dir(tacit.folder()));
    }
    assert_eq!(
        succeeds(&mut tacit.command("stores")).out,
        format!("{}\n{}\n", tacit.store(), other.display())
    );
    let mut client = Client::connect(server.port());
    eventually("every bucket", || {
        client.call(&[&["MGET"][..], &["absent"; 100]].concat());
        (client.info().number("tacit_unwritten_buckets") == 0).then_some(())
    });
    server.stop();
    assert!(files_in(other.join("bucket")).len() > 2);
    assert_eq!(contents(&tacit), before);

    let away = tacit.folder().join("away");
    fs::rename(&other, &away).unwrap();
    fails(
        &mut serve(&tacit),
        "other is one of this database's stores, and its objects are not there",
    );
    fails(tacit.command("stores").arg("--drain").arg(&other), "its objects are not there");
    fs::rename(&away, &other).unwrap();

    let server = tacit.serve(&[]);
    assert_has(&succeeds(tacit.command("stores").arg("--drain").arg(&other)).err, "may be deleted");
    fs::remove_dir_all(&other).unwrap();
    server.stop();
    tacit.serve(&[]).stop();
    assert_eq!(succeeds(&mut tacit.command("stores")).out.lines().count(), 1);
    assert_eq!(contents(&tacit), before);
}

#[test]
fn a_place_that_belongs_to_something_else_is_refused() {
    let (tacit, neighbour) = (with_store(), with_store());
    let (part, home) = (neighbour.folder().join("part"), tacit.folder().to_str().unwrap());
    succeeds(neighbour.command("stores").arg("--add").arg(&part));
    for (flag, place, cause) in [
        ("--add", tacit.store(), "overlaps"),
        ("--add", &format!("{}/inner", tacit.store()), "overlaps"),
        ("--add", neighbour.store(), "holds a database"),
        ("--add", part.to_str().unwrap(), "holds a database"),
        ("--add", home, "is inside the store"),
        ("--drain", tacit.store(), "it is the first store"),
        ("--drain", neighbour.store(), "not one of this database's stores"),
    ] {
        fails(tacit.command("stores").args([flag, place]), cause);
    }
    for command in ["init", "info"] {
        fails(tacit.bare(command).arg(&part), "holds a part of a database");
    }
    fails(neighbour.command("stores").arg("--add").arg(part.join("inner")), "overlaps");
}

#[test]
fn a_store_is_not_added_twice_under_two_names() {
    let (tacit, host) = (with_store(), crate::machine());
    let (first, daemon) = (tacit.store().to_owned(), host.daemon());
    let relay = tacit_harness::Relay::to(daemon.port());
    let tacit = tacit
        .admitted_by(host.folder(), daemon.port())
        .admitted_by(host.folder(), relay.port())
        .with_store(first);
    let [one, other] =
        [daemon.port(), relay.port()].map(|port| format!("tacit://127.0.0.1:{port}/vault"));
    succeeds(tacit.command("stores").args(["--add", &one]));
    fails(tacit.command("stores").args(["--add", &other]), "is another name for");
}
