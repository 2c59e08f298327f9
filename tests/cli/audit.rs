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
fn the_attack_finds_the_clinics_frequent_patients_only_without_tacit() {
    let tacit = machine();
    let findings = findings(&tacit, &["--html", "page.html"]);
    assert_sound(&findings);
    let found = |title: &str| -> u32 {
        let (_, rest) = findings.split_once(&format!("{title}: the attack picks out ")).unwrap();
        rest.split(' ').next().unwrap().parse().unwrap()
    };
    // Guessing finds ten or more with a chance below 10^-8.
    assert!(found("Encryption only") == 15 && found("Tacit") < 10, "{findings}");
    let page = fs::read_to_string(tacit.folder().join("page.html")).unwrap();
    assert_eq!((page.matches("<svg").count(), page.matches("<tr>").count()), (2, 6));
    assert!(
        !["<script", "<link", "src=", "url(", "http"].iter().any(|outside| page.contains(outside))
    );
    assert_eq!(fs::read_dir(tacit.folder()).unwrap().count(), 1, "its stores are left behind");
}
