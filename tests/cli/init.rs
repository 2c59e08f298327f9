//! `init`, `info` and `--create`.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn init_names_the_key_and_info_shows_the_sizes() {
    let tacit = machine();
    let sizes = ["--capacity=8M", "--block-size=192", "--memory=64 MiB", "--directory-size=2MiB"];
    let made = succeeds(tacit.command("init").args(sizes));
    let key = trusted(&tacit, "key");
    assert_has(&made.err, key.to_str().unwrap());
    assert_has(&made.err, "losing the key loses the data");
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let info = succeeds(&mut tacit.command("info"));
    assert_eq!(info.err, "");
    for row in [
        "keys         0 ",
        "capacity     8.0 MiB",
        "directory    2.0 MiB",
        "block size   192 bytes",
        "memory       64.0 MiB",
    ] {
        assert_has(&info.out, row);
    }
}

#[test]
fn sizes_that_cannot_work_make_no_store() {
    let tacit = machine();
    assert_eq!(fails(tacit.command("init").args(["--block-size", "100"]), "block size"), 2);
    fails(tacit.command("init").args(["--capacity", "0"]), "capacity");
    fails(tacit.command("init").args(["--memory", "1K"]), "memory");
    assert_eq!(fails(serve(&tacit).args(SMALL), "Add --create"), 2);
    assert!(!Path::new(tacit.store()).exists());
}

#[test]
fn arguments_that_mean_nothing_are_usage_errors() {
    for (command, flag, advice) in
        [("init", "--capacity=lots", "384MiB"), ("serve", "--pace=brisk", "on-demand")]
    {
        let output = machine().command(command).arg(flag).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_has(&String::from_utf8_lossy(&output.stderr), advice);
    }
}

#[test]
fn init_never_replaces_a_store() {
    let tacit = with_elements();
    let before = files_in(tacit.folder());
    fails(tacit.command("init").args(SMALL), "already a store");
    assert!(files_in(tacit.folder()) == before);
}

#[test]
fn create_never_replaces_a_store_and_names_the_sizes_that_it_ignores() {
    let tacit = machine();
    let sizes = ["--create", "--capacity", "4MiB", "--block-size", "192"];
    let server = tacit.serve(&sizes);
    set(&server, "chart:1", "kept");
    server.stop();

    let same = tacit.serve(&sizes);
    assert!(!same.log().contains("warning"));
    same.stop();

    let other = tacit.serve(&["--create", "--capacity", "8MiB", "--block-size", "192"]);
    assert_has(&other.log(), "--capacity is ignored: the store already exists, and keeps its 4.0");
    assert!(!other.log().contains("--block-size"));
    assert_eq!(contents(&tacit)["chart:1"], "kept");
}

#[test]
fn the_key_is_never_put_inside_the_store() {
    let tacit = machine();
    let home = Path::new(tacit.store()).join("home");
    fails(tacit.command("init").args(SMALL).env("TACIT_HOME", &home), "inside");
    assert!(!home.exists());
}
