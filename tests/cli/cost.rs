//! What `tacit info` says that a store has cost.

use tacit_harness::eventually;

use super::*;

fn cost(tacit: &Tacit, args: &[&str]) -> Value {
    json(tacit.command("info").args(args)).1["cost"].clone()
}

fn count(cost: &Value, kind: &str) -> f64 {
    cost["providers"]["directory"][kind].as_f64().unwrap()
}

#[test]
fn the_totals_outlast_a_restart_and_are_priced() {
    let tacit = with_store();
    assert!(cost(&tacit, &[]).is_null());
    assert_has(&succeeds(&mut tacit.command("info")).out, "no server on this machine");
    let [first, both] = [(); 2].map(|()| {
        let server = tacit.serve(&["--pace=on-demand"]);
        (0..50).for_each(|number| set(&server, &format!("key-{number}"), "value"));
        server.stop();
        cost(&tacit, &[])
    });
    let writes = count(&both, "writes");
    assert!(count(&first, "writes") >= 50.0 && writes >= count(&first, "writes") + 50.0);
    assert!(both["served_seconds"].as_f64() > first["served_seconds"].as_f64());
    assert!(both["since"] == first["since"] && both["so_far"].is_null());
    assert_has(&succeeds(&mut tacit.command("info")).out, "no provider bills it");

    let prices = tacit.folder().join("prices.toml");
    let table = "currency = 'EUR'\nstorage = 1024\negress = 1\nreads = 0\nlists = 0\ndeletes = 0";
    fs::write(&prices, format!("[directory]\n{table}\nwrites = 1e6")).unwrap();
    let flag = format!("--prices={}", prices.display());
    let priced = cost(&tacit, &[&flag]);
    let is_near = |value: &Value, to: f64| (value.as_f64().unwrap() / to - 1.0).abs() < 1e-9;
    let months = both["served_seconds"].as_f64().unwrap() / (730.0 * 3600.0);
    assert!(is_near(&priced["so_far"]["requests"], writes), "{priced}");
    assert!(is_near(&priced["so_far"]["egress"], count(&both, "bytes_read") / 2f64.powi(30)));
    assert!(is_near(&priced["monthly"]["requests"], writes / months), "{priced}");
    let stored = both["stored_bytes"].as_f64().unwrap();
    assert!(is_near(&priced["monthly"]["storage"], stored / 2f64.powi(20)), "{priced}");
    assert_eq!(cost(&tacit, &[&flag, "--in-region"])["so_far"]["egress"], 0.0);
    let text = succeeds(tacit.command("info").arg(&flag)).out;
    assert_has(&text, &format!("(requests {writes}.00 EUR"));
}

#[test]
fn the_polls_of_an_idle_server_show_while_it_runs_and_after_a_kill() {
    let tacit = with_store();
    let mut server = tacit.serve(&["--metrics=127.0.0.1:0"]);
    let name = "tacit_billed_requests_total{provider=\"directory\",kind=\"read\"} ";
    let reads = || server.metric(name);
    let at_first = reads();
    let file = Path::new(json(&mut tacit.command("info")).1["key_file"].as_str().unwrap())
        .with_file_name("spending");
    eventually("a save", || file.metadata().ok().filter(|it| it.len() > 0));
    let running = count(&cost(&tacit, &[]), "reads");
    assert!(running > at_first && running <= reads(), "{running} after {at_first}");
    server.kill();
    assert!(count(&cost(&tacit, &[]), "reads") >= running);
}
