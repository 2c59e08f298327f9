//! `tacit plan`.

use super::*;

#[test]
fn a_plan_has_the_geometry_that_init_makes_and_a_bill_from_the_given_prices() {
    let tacit = machine().with_variables([("TACIT_CACHE_SIZE", "0")]);
    let plan = |args: &[&str]| json(tacit.bare("plan").arg("--data=3GiB").args(args)).1;
    succeeds(tacit.command("init").arg("--capacity=4GiB"));
    assert_eq!(plan(&[])["geometry"], json(&mut tacit.command("info")).1["geometry"]);

    let text = succeeds(&mut tacit.bare("plan prices"))
        .out
        .replace("[s3]", "[Own]")
        .replace("reads = 0.4", "reads = 2");
    let prices =
        format!("--prices={}", file(&tacit, "prices.toml", format!("\u{feff}{text}")).display());
    let number = |plan: &Value, path| plan.pointer(path).unwrap().as_f64().unwrap();
    let own = plan(&[&prices, "--provider=own", "--load=5", "--in-region"]);
    // Three looks a second for 730 hours, at 2 for a million.
    assert!((number(&own, "/idle/monthly/requests") - 15.768).abs() < 1e-9);
    assert_eq!(number(&own, "/under_load/monthly/egress"), 0.0);
    assert!(number(&own, "/under_load/monthly/total") > 100.0);
    let (fixed, stepped) = (
        plan(&["--pace=fixed", "--rate=500"]),
        plan(&["--pace=stepped", "--rate=500", "--load=400"]),
    );
    assert_eq!(
        (&fixed["idle"], &fixed["under_load"]),
        (&stepped["under_load"], &stepped["under_load"])
    );
    assert!(number(&stepped, "/idle/monthly/total") < number(&fixed, "/idle/monthly/total") / 4.0);

    assert_eq!(fails(&mut tacit.bare("plan"), "--data"), 2);
    fails(
        tacit.bare("plan").args(["--data=1G", &prices]),
        "no prices for s3, only for Own, az, gs",
    );
    file(&tacit, "prices.toml", text.replace("egress = 0.09", "egres = 0.09"));
    fails(tacit.bare("plan").args(["--data=1G", &prices]), "unknown field `egres`");
}

#[test]
fn the_default_plan_pays_for_the_padding_of_bursts() {
    let tacit = machine().with_variables([("TACIT_CACHE_SIZE", "0")]);
    let plan = |args: &str| json(&mut tacit.bare(&format!("plan --data=3GiB {args}"))).1;
    let padded = |args| plan(args)["padded_accesses_per_second"].as_f64().unwrap();
    let (default, on_demand) = (plan("--load=1"), plan("--load=1 --pace=on-demand"));
    assert_eq!(default, plan("--load=1 --pace=burst"));
    assert_eq!(default["idle"], on_demand["idle"]);
    let total = |plan: &Value| plan["under_load"]["monthly"]["total"].as_f64().unwrap();
    assert!(total(&default) > 3.0 * total(&on_demand));

    // A lone access takes a first stage, as do a few together. Steady work has little padding.
    let stage = 8.0 * default["bursts"]["narrowest_batch"].as_f64().unwrap();
    assert!((padded("--load=0.001") / 0.001 / stage - 1.0).abs() < 0.01);
    assert!((padded("--load=0.008 --together=8") / 0.001 / stage - 1.0).abs() < 0.01);
    assert!((500.0..1500.0).contains(&padded("--load=500")));
    assert_eq!(padded("--load=0"), 0.0);
    for extreme in
        ["--load=1e-320", "--together=1000000000000", "--load=999999999 --round-trip=1ms"]
    {
        assert!(total(&plan(extreme)) > 0.0, "{extreme}");
    }
    assert_has(&succeeds(&mut tacit.bare("plan --data=3GiB --load=1000000")).err, "serves at most");
}

#[test]
fn a_plan_knows_of_the_copy_of_working_hours_and_of_the_share_of_writes() {
    let tacit = machine();
    let plan = |args: &str| {
        json(&mut tacit.bare(format!("plan --data=10GiB --load=5 {args}").trim_end())).1
    };
    let total = |args: &str| plan(args)["under_load"]["monthly"]["total"].as_f64().unwrap();
    let office = "--hours=10 --days=5 --writes=20%";
    assert!(total(office) <= 60.0 && plan(office)["local_copy"]["whole"] == true);
    for share in ["0.2", "1/5"] {
        assert_eq!(plan(&format!("--hours=10 --days=5 --writes={share}")), plan(office));
    }
    let [none, part] = ["0", "10GiB"].map(|size| format!("{office} --cache-size={size}"));
    assert!(total(&none) > total(&part) && total(&part) > total(office));
    assert_eq!(plan(&none)["under_load"], plan(office)["under_load_with_no_copy"]);
    assert!(
        total("--writes=20%") > 2.0 * total(office)
            && total("--hours=10 --days=5") > 2.0 * total(office)
    );
    assert_eq!(plan("--writes=0")["under_load"]["per_second"], plan("")["idle"]["per_second"]);
    for wrong in ["--writes=20", "--writes=1/0", "--hours=25", "--days=8"] {
        assert_eq!(
            tacit.bare("plan --data=1G").arg(wrong).output().unwrap().status.code(),
            Some(2)
        );
    }
}
