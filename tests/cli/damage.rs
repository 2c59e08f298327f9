//! Keys, pins and stores that are not as they were left.

use super::*;

/// Checks that every command that opens the store refuses it, and leaves it as it is.
#[track_caller]
fn all_refuse(tacit: &Tacit, cause: &str) {
    let store = || Path::new(tacit.store()).exists().then(|| files_in(tacit.store()));
    let before = store();
    fails(&mut serve(tacit), cause);
    fails(&mut tacit.command("info"), cause);
    fails(&mut tacit.command("export"), cause);
    fails(tacit.command("import").arg(sample("parts.tsv")).arg("--key-column=part"), cause);
    assert!(store() == before, "the store was changed");
}

fn flip(path: &Path, offsets: impl IntoIterator<Item = usize>) {
    let mut bytes = fs::read(path).unwrap();
    offsets.into_iter().for_each(|at| bytes[at] ^= 1);
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_wrong_damaged_or_missing_key_is_named_and_harms_nothing() {
    let tacit = with_elements();
    let path = trusted(&tacit, "key");
    let key = fs::read(&path).unwrap();

    fs::copy(trusted(&with_store(), "key"), &path).unwrap();
    all_refuse(&tacit, "wrong key");
    fs::write(&path, &key[..key.len() / 2]).unwrap();
    all_refuse(&tacit, "is damaged");
    fs::remove_file(&path).unwrap();
    all_refuse(&tacit, "the key to this store is missing");
    fails(serve(&tacit).arg("--create"), path.to_str().unwrap());

    fs::write(&path, key).unwrap();
    assert_eq!(contents(&tacit).len(), 5);
}

#[test]
fn a_store_that_never_existed_is_not_made_unasked() {
    all_refuse(&machine(), "there is no store at");
}

#[test]
fn only_init_starts_anew_where_a_store_vanished() {
    let tacit = with_elements();
    fs::remove_dir_all(tacit.store()).unwrap();
    all_refuse(&tacit, "which is now missing");
    fails(serve(&tacit).arg("--create"), "which is now missing");

    fs::create_dir(tacit.store()).unwrap();
    all_refuse(&tacit, "which is now missing");
    fails(serve(&tacit).arg("--create"), "tacit init");

    succeeds(tacit.command("init").args(SMALL));
    assert!(contents(&tacit).is_empty());
}

#[test]
fn a_swapped_store_is_refused_even_if_its_key_is_here() {
    let tacit = with_elements();
    let other = machine();
    succeeds(other.command("init").args(SMALL).env("TACIT_HOME", tacit.home()));
    fs::remove_dir_all(tacit.store()).unwrap();
    fs::rename(other.store(), tacit.store()).unwrap();
    all_refuse(&tacit, "now holds a different store");
    fails(serve(&tacit).arg("--create"), "now holds a different store");
}

#[test]
fn a_tampered_header_is_refused() {
    let tacit = with_elements();
    let header = Path::new(tacit.store()).join("store");
    flip(&header, [fs::read(&header).unwrap().len() - 1]);
    all_refuse(&tacit, "tampered with");
}

#[test]
fn a_tampered_log_is_refused_until_it_is_put_back() {
    let tacit = with_elements();
    let whole = files_in(tacit.store());
    let segments = files_in(Path::new(tacit.store()).join("log"));
    let (last, _) = segments.iter().rfind(|(_, bytes)| !bytes.is_empty()).unwrap();
    flip(last, [40]);
    all_refuse(&tacit, "tampered with");
    restore(&tacit, &whole);
    assert_eq!(contents(&tacit).len(), 5);
}

#[test]
fn tampered_or_missing_buckets_export_no_wrong_data() {
    let tacit = with_store();
    let rows: String = (0..3000).map(|n| format!("{n},{}\n", "x".repeat(900))).collect();
    let csv = file(&tacit, "charts.csv", format!("chart,text\n{rows}"));
    succeeds(tacit.command("import").arg(csv).arg("--key-column=chart"));
    let whole = files_in(tacit.store());
    let buckets = files_in(Path::new(tacit.store()).join("bucket"));
    assert!(!buckets.is_empty());

    buckets.iter().for_each(|(path, bytes)| flip(path, [bytes.len() / 2]));
    fails(&mut tacit.command("export"), "tampered with");
    buckets.keys().for_each(|path| fs::remove_file(path).unwrap());
    fails(&mut tacit.command("export"), "is missing");
    restore(&tacit, &whole);
    assert_eq!(contents(&tacit).len(), 3000);
}

#[test]
fn a_rolled_back_store_is_refused() {
    let tacit = with_store();
    let server = tacit.serve(&[]);
    set(&server, "chart:1", "old");
    server.stop();
    let old = files_in(tacit.store());
    let server = tacit.serve(&[]);
    set(&server, "chart:1", "new");
    server.stop();
    let new = files_in(tacit.store());

    restore(&tacit, &old);
    all_refuse(&tacit, "rolled back");
    restore(&tacit, &new);
    assert_eq!(contents(&tacit)["chart:1"], "new");
}

#[test]
fn with_no_pin_each_command_says_that_it_cannot_rule_out_a_rollback() {
    const WARNING: &str = "cannot rule out a rollback";
    let tacit = with_elements();
    let unpin = || fs::remove_file(trusted(&tacit, "pin")).unwrap();
    unpin();
    assert_has(&succeeds(&mut tacit.command("info")).err, WARNING);
    assert_has(&succeeds(&mut tacit.command("export")).err, WARNING);
    let mut import = tacit.command("import");
    assert_has(&succeeds(import.arg(sample("parts.tsv")).arg("--key-column=part")).err, WARNING);
    unpin();
    assert_has(&tacit.serve(&[]).log(), WARNING);
    assert!(!tacit.serve(&[]).log().contains(WARNING));
}
