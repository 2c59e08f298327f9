//! The fields of JSON output, the metrics and `INFO`.
//!
//! `bench.rs` holds the benchmark's results, `golden.rs` the export format, and the server's own tests
//! the audit log.

use tacit_harness::eventually;

use super::{assert_keeps, fields};
use crate::*;

/// A line for each field of `value`, with its type.
fn describe(name: &str, value: &Value) -> Vec<String> {
    let fields = fields(&format!("{name}: "), value).into_iter();
    fields.map(|(path, kind)| format!("{} is {kind}", path.trim())).collect()
}

#[track_caller]
fn printed(name: &str, status: i32, command: &mut Command) -> Vec<String> {
    let (found, value) = json(command);
    assert_eq!(found, status, "{name}: {value}");
    describe(name, &value)
}

#[test]
fn the_commands_on_a_store_keep_their_fields() {
    let tacit = with_elements();
    let backups = tacit.folder().join("backups");
    let lines = [
        printed("info", 0, &mut tacit.command("info")),
        printed("head", 0, &mut tacit.command("head")),
        printed("stores", 0, &mut tacit.command("stores")),
        printed("check", 0, &mut tacit.command("check")),
        printed("backup", 0, tacit.command("backup").arg(&backups).arg("--keep=1")),
        printed("info of backups", 0, tacit.bare("info").arg(&backups)),
    ];
    assert_keeps("store", lines.concat());
}

#[test]
fn check_and_salvage_keep_the_fields_of_a_loss() {
    let lines = ["records", "files"].map(|name| {
        let mut tacit = golden::copy_of(name);
        if name == "files" {
            let passphrase = golden::golden("files/passphrase");
            tacit = tacit.with_variables([("TACIT_PASSPHRASE_FILE", passphrase)]);
        }
        fs::remove_dir_all(Path::new(tacit.store()).join("bucket")).unwrap();
        let new = tacit.folder().join("new");
        let checked = printed("check", 4, &mut tacit.command("check"));
        [checked, printed("salvage", 9, tacit.command("salvage").arg(new))].concat()
    });
    assert_keeps("loss", lines.concat());
}

#[test]
fn a_plan_keeps_its_fields_at_each_pace() {
    let lines = ["on-demand", "fixed", "stepped"].map(|pace| {
        let name = format!("plan --pace {pace}");
        printed(&name, 0, machine().bare(&name).arg("--data=1GiB"))
    });
    assert_keeps("plan", lines.concat());
}

#[test]
#[ignore = "slow"]
fn slow_a_plan_of_a_cluster_keeps_its_fields() {
    let tacit = machine();
    let mut plan = tacit.bare("plan cluster --records=1000 --load=10 --latency=1min --threads=1");
    assert_keeps("plan-cluster", printed("plan cluster", 0, &mut plan));
}

#[test]
fn an_audit_and_a_log_in_json_keep_their_fields() {
    let tacit = with_store();
    let trace = tacit.folder().join("trace");
    let mut server =
        Process::spawn(serve(&tacit).arg("--log-format=json").arg("--trace").arg(&trace));
    server.wait_for_line("Ready for Redis clients").unwrap();
    let log = server.log();
    server.stop();

    let first_line = |text: &str| serde_json::from_str(text.lines().next().unwrap()).unwrap();
    let (status, audit) = json(tacit.bare("audit").arg(&trace));
    assert_eq!(status, 0, "{audit}");
    let finding = |it: &Value| format!("audit: {} is {}", it["check"], it["verdict"]);
    let lines = [
        describe("audit", &audit),
        audit["findings"].as_array().unwrap().iter().map(finding).collect(),
        describe("log", &first_line(&log)),
        describe("trace", &first_line(&fs::read_to_string(trace).unwrap())),
    ];
    assert_keeps("audit", lines.concat());
}

#[test]
fn the_metrics_and_info_keep_their_names() {
    let tacit = with_store();
    let (server, ask) = metrics::with_metrics(&tacit, &[]);
    set(&server, "key", "value");
    let metrics = eventually("the count", || {
        Some(ask("GET /metrics")).filter(|it| it.contains("\ntacit_keys 1\n"))
    });
    let metrics = metrics.lines().filter_map(|line| match line.strip_prefix("# TYPE ") {
        Some(name_and_type) => Some(name_and_type),
        // A histogram's bounds are not documented.
        None if line.starts_with("tacit_") => line.split(' ').next()?.split("{le=").next(),
        None => None,
    });
    let info = String::from_utf8(Client::connect(server.port()).call(&["INFO"])).unwrap();
    let info = info.lines().skip(1).filter_map(|line| line.split(':').next());
    let info = info.filter(|name| !name.is_empty()).map(|name| format!("INFO: {name}"));
    assert_keeps("monitoring", metrics.map(|name| format!("metrics: {name}")).chain(info));
}
