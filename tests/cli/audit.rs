//! `serve --trace` and `tacit audit`. No test depends on the check of timing, which a busy machine can fail.

use tacit_harness::{Signal, assert_sound, command, eventually};

use super::*;

fn audit(tacit: &Tacit) -> Command {
    let mut audit = command(env!("CARGO_BIN_EXE_tacit"));
    audit.arg("audit").current_dir(tacit.folder()).env("TMPDIR", tacit.folder());
    audit
}

/// What an audit prints. Its status must agree with that.
pub fn findings(tacit: &Tacit, args: &[&str]) -> String {
    let output = audit(tacit).args(args).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(out.contains("FAIL").into()), "{out}{err}");
    out
}

/// A store, and a trace of some writes and a crash at each of these paces.
fn traced(paces: &[&str]) -> Tacit {
    let tacit = with_store();
    let trace = tacit.folder().join("trace");
    for pace in paces {
        let mut server = tacit.serve(&["--pace", pace, "--trace", trace.to_str().unwrap()]);
        let mut client = Client::connect(server.port());
        let evictions = client.info().number("tacit_evictions");
        eventually("evictions", || {
            assert_eq!(
                client.call(&["SET", "private-key", &"private-value".repeat(500)]),
                b"+OK\r\n"
            );
            (client.info().number("tacit_evictions") > evictions + 12).then_some(())
        });
        server.signal(Signal::KILL);
        server.wait();
    }
    tacit
}

#[test]
fn a_trace_of_crashes_at_every_pace_passes_and_holds_no_secret() {
    let tacit = traced(&["fixed", "on-demand", "stepped", "fixed"]);
    let findings = findings(&tacit, &["trace", "--html", "page.html"]);
    assert_sound(&findings);
    assert_has(&findings, "pass  Replay after a crash");
    assert!(!fs::read_to_string(tacit.folder().join("trace")).unwrap().contains("private"));
    assert_has(&fs::read_to_string(tacit.folder().join("page.html")).unwrap(), "<rect");
}

#[test]
fn the_bits_of_a_traces_bursts_are_reported() {
    let tacit = traced(&["burst"]);
    let (_, report) = json(audit(&tacit).arg("trace"));
    let [count, stages, bits] =
        ["count", "stages", "bits"].map(|field| report["bursts"][field].as_f64().unwrap());
    assert!(count >= 1.0 && stages >= count && bits > 0.0 && bits <= 2.0 * stages, "{report}");
    assert_has(&findings(&tacit, &["trace"]), &format!("at most {} bits", bits.ceil()));
}

#[test]
fn a_changed_trace_fails_and_a_damaged_one_is_refused() {
    let tacit = traced(&["fixed"]);
    let trace = fs::read_to_string(tacit.folder().join("trace")).unwrap();
    let (before, after) = trace.rsplit_once(r#"{"append":["#).unwrap();
    file(&tacit, "changed", format!(r#"{before}{{"append":[1{after}"#));
    assert_has(&findings(&tacit, &["changed"]), "FAIL  Shape: at line");

    fails(audit(&tacit).arg(file(&tacit, "cut", &trace[..trace.len() - 9])), "is cut short");
    tacit.serve(&["--trace", tacit.folder().join("cut").to_str().unwrap()]).stop();
    assert_has(&findings(&tacit, &["cut"]), "pass  Shape");
    fails(audit(&tacit).arg(file(&tacit, "empty", "")), "it is empty");
    fails(audit(&tacit).arg(sample("elements.csv")), "line 1 is not JSON");
    fails(audit(&tacit).arg("absent"), "cannot audit absent");
    fails(audit(&tacit).args(["trace", "--html", "./trace"]), "would replace the trace");
    fails(audit(&tacit).args(["--html", "absent/page.html"]), "a folder that exists");
}

#[test]
fn a_trace_goes_into_no_other_file_and_not_into_the_store() {
    let tacit = with_store();
    let notes = file(&tacit, "notes", "keep this");
    fails(serve(&tacit).arg("--trace").arg(&notes), "something other than a trace");
    assert_eq!(fs::read(notes).unwrap(), b"keep this");
    fails(
        serve(&tacit).arg("--trace").arg(Path::new(tacit.store()).join("trace")),
        "inside the store",
    );
}

#[test]
fn the_attacks_find_the_frequent_patients_and_the_files_only_without_the_default_pace() {
    let tacit = machine();
    let findings = findings(&tacit, &["--html", "page.html"]);
    assert_sound(&findings);
    let found = |title: &str, things: &str| -> f64 {
        let start = format!("{title}: the attack picks out ");
        let mut scores = findings.lines().filter_map(|line| line.strip_prefix(&start));
        let score = scores.find(|score| score.contains(things)).unwrap();
        score.split(' ').next().unwrap().parse().unwrap()
    };
    let (encrypted, default) = ("Encryption only", "Tacit by default");
    // Guessing finds ten or more patients with a chance below 10^-8.
    assert!(
        found(encrypted, "patients") == 15.0 && found(default, "patients") < 10.0,
        "{findings}"
    );
    assert!(
        found(encrypted, "files") >= 36.0 && found("Tacit on demand", "files") > 20.0,
        "{findings}"
    );
    assert!(found(default, "files") <= 10.0, "{findings}");
    let page = fs::read_to_string(tacit.folder().join("page.html")).unwrap();
    assert_eq!((page.matches("<svg").count(), page.matches("<tr>").count()), (5, 6));
    for output in [&findings, &page] {
        assert_has(output, "bits from the ends of their stages");
    }
    assert!(
        !["<script", "<link", "src=", "url(", "http"].iter().any(|outside| page.contains(outside))
    );
    assert_eq!(fs::read_dir(tacit.folder()).unwrap().count(), 1, "its stores are left behind");
}
