//! `--metrics`.

use std::io::{Read, Write};
use std::net::TcpStream;

use tacit_harness::eventually;

use super::*;

pub fn with_metrics(tacit: &Tacit, args: &[&str]) -> (Process, impl Fn(&str) -> String + use<>) {
    let server = tacit.serve(&[&["--metrics=127.0.0.1:0"], args].concat());
    let address = server
        .log()
        .lines()
        .find_map(|it| it.strip_prefix("Metrics and health on "))
        .unwrap()
        .to_owned();
    (server, move |request: &str| {
        let (mut stream, mut answer) = (TcpStream::connect(&address).unwrap(), String::new());
        stream.write_all(format!("{request} HTTP/1.1\r\nhost: x\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    })
}

#[test]
fn metrics_follow_the_work_and_hold_no_key() {
    let tacit = with_store();
    let (server, ask) = with_metrics(&tacit, &["--pace=on-demand"]);
    (0..300).for_each(|number| set(&server, &format!("private-{number}"), "private"));
    let metrics = eventually("the count", || {
        Some(ask("GET /metrics")).filter(|it| it.contains("\ntacit_keys 300\n"))
    });
    let value = |name: &str| {
        metrics
            .lines()
            .find_map(|it| it.strip_prefix(name)?.strip_prefix(' '))
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    assert_eq!(
        ["latency_seconds_count", "transactions_total", "accesses_total"]
            .map(|it| value(&format!("tacit_{it}"))),
        [300.0; 3]
    );
    assert_eq!(
        [value("tacit_used_bytes"), value("tacit_aborts_total"), value("tacit_ready")],
        [3300.0, 0.0, 1.0]
    );
    assert!(
        value("tacit_store_requests_total{kind=\"append\"}") >= 300.0
            && value("tacit_eviction_lag") < 5.0
    );
    assert!(value("tacit_store_written_bytes_total") > 300e3 && !metrics.contains("private"));
    for (request, status) in [
        ("GET /other", "404"),
        ("POST /metrics", "405"),
        ("\0 \0", "400"),
        ("GET /healthz?x", "200"),
    ] {
        assert!(ask(request).starts_with(&format!("HTTP/1.1 {status}")), "{request:?}");
    }
}

#[test]
fn a_standby_is_healthy_and_is_ready_once_it_has_taken_over() {
    let tacit = with_store();
    let (mut writer, ask) = with_metrics(&tacit, &[]);
    assert_has(&ask("GET /readyz"), "200 OK");
    let other = tacit.on_another_machine();
    let (_standby, ask) = with_metrics(&other, &["--standby"]);
    assert_has(&ask("GET /healthz"), "200 OK");
    assert_has(&ask("GET /readyz"), "503");
    writer.kill();
    eventually("readiness", || ask("GET /readyz").contains("200 OK").then_some(()));
}
