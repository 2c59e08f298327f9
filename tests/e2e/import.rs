//! A real CSV file goes in and comes back.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use tacit_harness::{Client, redis_tool, run};

use crate::site::Site;

/// The IEEE's register of medium blocks of MAC addresses, from Debian's `ieee-data`. It has
/// thousands of rows, CRLF, quoted commas and line breaks, and text in several scripts.
const REGISTER: &str = "/usr/share/ieee-data/mam.csv";
const KEY_COLUMN: &str = "Assignment";
const SIZE: [&str; 2] = ["--capacity", "8MiB"];

type Row = BTreeMap<String, String>;

on_each_store!(a_real_csv_file_comes_back);

fn parse_row(json: &str) -> Row {
    serde_json::from_str(json).expect("a JSON object of texts")
}

fn parse_export(line: &str) -> (String, Row) {
    let record: Value = serde_json::from_str(line).expect("a line of JSON");
    let text = |field: &str| record[field].as_str().expect("a text");
    (text("key").to_owned(), parse_row(text("value")))
}

fn a_real_csv_file_comes_back(site: Site) {
    let mut file = csv::Reader::from_path(REGISTER).expect("the file from the package ieee-data");
    let rows = file.deserialize::<Row>().map(|row| row.expect("a row"));
    let rows: BTreeMap<_, _> = rows.map(|row| (row[KEY_COLUMN].clone(), row)).collect();
    assert!(rows.len() > 4_000);

    run(site.tacit.command("init").args(SIZE));
    run(site.tacit.command("import").args([REGISTER, "--keep-case", "--key-column", KEY_COLUMN]));

    let server = site.tacit.serve(&[]);
    let mut client = Client::connect(server.port());
    assert_eq!(client.call(&["DBSIZE"]), format!(":{}\r\n", rows.len()).as_bytes());
    assert!(client.info().number("tacit_evictions") > 0);
    for (key, row) in rows.iter().step_by(400) {
        let found = run(redis_tool("redis-cli", server.port()).args(["GET", key]));
        assert_eq!(&parse_row(&found), row);
    }

    // The export runs beside the server.
    let export = run(&mut site.tacit.command("export"));
    assert_eq!(export.lines().count(), rows.len());
    for (found, row) in export.lines().map(parse_export).zip(rows) {
        assert_eq!(found, row);
    }
    server.stop();

    let copy = Site::directory().tacit;
    let file = copy.folder().join("export.jsonl");
    fs::write(&file, &export).expect("a file for the export");
    run(copy.command("init").args(SIZE));
    run(copy.command("import").arg(&file));
    assert!(run(&mut copy.command("export")) == export, "the copy differs");
}
