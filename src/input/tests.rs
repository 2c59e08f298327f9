use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use tacit_db::{Contents, Part, Record, Score};

use super::*;
use crate::portable;

const CLEAN: &str = "part,unit name,note\n007,bolt,\"zinc, 1/4\"\"\"\nØ8,washer,\n";
const RECORDS: [(&str, &str); 2] = [
    ("007", r#"{"part":"007","unit name":"bolt","note":"zinc, 1/4\""}"#),
    ("Ø8", r#"{"part":"Ø8","unit name":"washer","note":""}"#),
];

fn by(key: &str) -> Rules {
    Rules { key_column: Some(key.into()), ..Rules::default() }
}

fn records(bytes: impl AsRef<[u8]>, name: &str, rules: &Rules) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    read(bytes.as_ref(), Path::new(name), rules, |_, row| {
        records.extend(if let Row::Record(Portable::Record(record)) = row {
            Some(record)
        } else {
            None
        });
        Ok(())
    })?;
    Ok(records)
}

#[track_caller]
fn assert_reads(bytes: impl AsRef<[u8]>, rules: &Rules, expected: &[(&str, &str)]) {
    let input = String::from_utf8_lossy(bytes.as_ref());
    let found = records(&bytes, "-", rules).unwrap_or_else(|error| panic!("{input:?}: {error:#}"));
    let text = |bytes| str::from_utf8(bytes).unwrap();
    let found: Vec<_> = found.iter().map(|r| (text(&r.key), text(&r.value))).collect();
    assert_eq!(found, expected, "{input:?}");
}

#[track_caller]
fn assert_refuses(bytes: impl AsRef<[u8]>, rules: &Rules, expected: &str) {
    let Err(error) = records(bytes, "-", rules) else { panic!("accepted, but {expected}") };
    let message = format!("{error:#}");
    assert!(message.contains(expected) && !message.contains('\n'), "{message}");
}

fn notes(text: &str, key: &str) -> Vec<String> {
    read(text.as_bytes(), Path::new("-"), &by(key), |_, _| Ok(())).unwrap()
}

#[test]
fn files_as_people_save_them_read_as_the_clean_one() {
    let separated = |by: &str| CLEAN.replace(',', by).replace(&format!("zinc{by}"), "zinc,");
    for text in [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replacen('\n', ",,\n", 1),
        CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1),
        CLEAN.replace("part,unit name", " PART ,\"Unit\r\n\u{a0}Name\""),
        separated(";"),
        separated("\t"),
        separated("|"),
        separated(", "),
        separated("  ;  "),
        format!("sep=^\n{}", separated("^")),
        format!("\u{feff}{CLEAN}"),
        format!("\n\n{CLEAN}"),
        format!("Stock report\n{CLEAN}"),
        format!("Part,,\n{CLEAN}"),
        format!("\"Spare\" parts, as counted\n{CLEAN}"),
        format!("Stock, by shelf, in March\n\n{}", separated(";")),
        format!("# from, the, stock, room\n{CLEAN}"),
        format!("Identity,,Remarks\n{CLEAN}"),
        format!("Exported,2024,by,script\n,,,\n{CLEAN}"),
    ] {
        assert_reads(text, &by("part"), &RECORDS);
    }
    assert_reads(CLEAN, &by(" Part "), &RECORDS);
}

#[test]
fn a_byte_order_mark_or_a_flag_names_the_encoding() {
    let marked = format!("\u{feff}{CLEAN}");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = marked.encode_utf16().flat_map(order).collect();
        assert_reads(bytes, &by("part"), &RECORDS);
    }
    let (western, ..) = encoding_rs::WINDOWS_1252.encode(CLEAN);
    assert_refuses(&western, &by("part"), "line 3 is not valid UTF-8 text. Save the file as");
    let rules = Rules { encoding: Some(encoding_rs::WINDOWS_1252), ..by("part") };
    assert_reads(&western, &rules, &RECORDS);
}

#[test]
fn bad_bytes_are_never_replaced() {
    let lone_surrogate = "\u{feff}id\n1\n".encode_utf16().chain([0xd800, 0x0a]);
    let bytes: Vec<u8> = lone_surrogate.flat_map(u16::to_le_bytes).collect();
    assert_refuses(bytes, &by("id"), "line 3 is not valid UTF-16LE");
    assert_refuses(b"\xef\xbb\xbfid\r1\r\xc3", &by("id"), "line 3 is not valid UTF-8");
    let long = ["id\r\n".as_bytes(), "é\r\n".repeat(70_000).as_bytes(), b"\xff\r\n"].concat();
    assert_refuses(long, &by("id"), "line 70002 is not valid");
    assert_reads("id\n\u{fffd}", &by("id"), &[("\u{fffd}", "{\"id\":\"\u{fffd}\"}")]);
}

#[test]
fn cells_are_kept_as_written_and_only_keys_are_trimmed() {
    let value = r#"{"id":" 1 ","a":" 1,50 ","b":"x\r\n\r\ny"}"#;
    assert_reads("id;a;b\n 1 ; 1,50 ;\"x\r\n\r\ny\"\n", &by("id"), &[("1", value)]);
    assert_reads("id, a\n1, \" x \"\n", &by("id"), &[("1", r#"{"id":"1","a":" x "}"#)]);
}

#[test]
fn a_column_with_no_name_keeps_what_it_holds() {
    let expected = [("a", r#"{"column 1":"0","id":"a"}"#)];
    assert_reads(",,id\n0,,a\n", &by("id"), &expected);
}

#[test]
fn flags_settle_what_the_file_leaves_open() {
    let cased = || Rules { keep_case: true, ..by("id") };
    assert_refuses("ID,id\n1,2\n", &by("id"), "Rename one, or pass --keep-case");
    assert_reads("ID,id\n1,2\n", &cased(), &[("2", r#"{"ID":"1","id":"2"}"#)]);
    assert_refuses("ID,Id\n1,2\n", &cased(), r#"could mean "ID" or "Id""#);

    let text = "id\ta\n1\t\"big\" pipe\n";
    assert_refuses(text, &by("id"), "--no-quotes");
    let expected = [("1", r#"{"id":"1","a":"\"big\" pipe"}"#)];
    assert_reads(text, &Rules { no_quotes: true, ..by("id") }, &expected);

    let text = "Parts, counted\nid,a\n1,2\n";
    let on = |line| Rules { header_line: Some(line), ..by("id") };
    assert_refuses(text, &by("id"), "--header-line");
    assert_refuses("Report, 2024\nid,name\n1,a\n", &by("id"), "add --header-line 2");
    assert_reads(text, &on(2), &[("1", r#"{"id":"1","a":"2"}"#)]);
    assert_refuses(text, &on(9), "no header there");
}

#[test]
fn a_bad_table_is_refused_by_line() {
    for (text, expected) in [
        ("", "the file is empty"),
        (",,\n", "the file has no header"),
        ("id,a\n1,x\n2\n", "line 3 has 1 cell, but the header on line 1 names 2 columns"),
        ("id,a\r1,\"x\ry\"\r\r2,x,y\r", "line 5 has 3 cells"),
        ("```csv\nid,a\n1,x\n```\n", r#"It starts with "```""#),
        ("id,a,\n1,x,y\n", "line 2 has 3 cells"),
        ("id,a,b\n1,x,\n2,x,y,\n", "line 3 has 4 cells"),
        ("id,a,b\n1,x,y,\n2,x,\n", "line 2 has 4 cells"),
        ("id,a\n ,x\n", "line 2: the key is empty"),
        ("id,a,a\n1,2,3\n", r#"line 1: columns 2 and 3 are both named "a""#),
        ("id,a\n1,x\n\u{feff}id,a\n", "line 3 repeats the header"),
        ("id,a\n1,\"x\n2,y\n", "line 2: a quote is not closed before the file ends"),
        ("id,a\n1,\"x\n2,y\n3,\"z\"\n", "line 2: a quote is not closed, and would swallow"),
        ("id,\"a\n1,x\n", "line 1: a quote is not closed"),
        ("key;a\n1;x,y,z\n2;x\n", r#"no column "id". Line 1 has the columns "key", "a""#),
        ("key,a\nid,x\n1,y\n", r#"no column "id". Line 1"#),
        (",a,b\n0,id,x\n1,y,z\n", r#"no column "id". Line 1"#),
    ] {
        assert_refuses(text, &by("id"), expected);
    }
}

#[test]
fn a_table_with_no_key_column_is_refused_with_its_columns() {
    let expected = r#"holds the keys. Line 3 has the columns "part", "unit name", "note""#;
    assert_refuses(format!("Stock\n\n{CLEAN}"), &Rules::default(), expected);
}

#[test]
fn what_is_passed_over_or_doubtful_is_pointed_out() {
    assert_eq!(notes(CLEAN, "part"), [""; 0]);
    assert!(notes(&format!("Stock\n{CLEAN}"), "part")[0].contains("header is on line 2"));
    assert!(notes(&format!("{CLEAN}Total,,\n"), "part")[0].contains("line 4 looks like"));
    assert!(notes("id,a\n", "id")[0].contains("no rows"));
}

#[test]
fn the_limits_on_keys_and_values_are_exact() {
    let line = |key, value| {
        format!("\n{{\"key\":\"{}\",\"value\":\"{}\"}}", "k".repeat(key), "v".repeat(value))
    };
    let plain = Rules::default();
    assert_eq!(records(line(MAX_KEY_BYTES, MAX_VALUE_BYTES), "-", &plain).unwrap().len(), 1);
    assert_refuses(line(MAX_KEY_BYTES + 1, 0), &plain, "line 2: the key has 4097 bytes");
    assert_refuses(line(1, MAX_VALUE_BYTES + 1), &plain, "line 2: the value has 67108865 bytes");
}

#[test]
fn json_rows_are_stored_as_written() {
    let rows = [
        ("1.50", r#"{"id": 1.50, "big": 123456789012345678901234567890, "e": 1E400}"#),
        ("é", r#"{"b":[0.10],"ID":"\u00e9"}"#),
        ("x", r#"{"ID":"y","id":"x"}"#),
    ];
    let text = rows.map(|(_, row)| format!(" {row}\r\n\r\n")).concat();
    assert_reads(format!("\u{feff}{text}"), &by("id"), &rows);
}

#[test]
fn a_bad_json_row_is_refused_by_line() {
    for (row, expected) in [
        (r#"{"id":2,}"#, "invalid JSON at column 9: trailing comma"),
        (r#"{"id":2}{"id":3}"#, "invalid JSON at column 9: trailing characters"),
        (r#"{"é":NaN}"#, r#"invalid JSON at column 7: expected value, at "NaN}""#),
        (r#"{"id":2,"#, "the JSON object is cut short"),
        (r#"[{"id":2}]"#, "this is a JSON array"),
        ("// note", r#""// note" is not a JSON object"#),
        (r#"{"a":2,"b":3}"#, r#"there is no field "id". The fields are "a", "b""#),
        (r#"{"id":null}"#, r#"the key in field "id" must be a string or a number"#),
        (r#"{"id":""}"#, "the key is empty"),
        (r#"{"id":"\ud800"}"#, "the key is not valid text"),
        (r#"{"id":2,"id":3}"#, r#"the field "id" appears twice"#),
        (r#"{"ID":2,"Id":3}"#, "--key-column could mean"),
    ] {
        assert_refuses(format!("{{\"id\":1}}\n{row}\n"), &by("id"), &format!("line 2: {expected}"));
    }
}

#[test]
fn a_bad_export_is_refused_by_line() {
    for (row, expected) in [
        (r#"{"id":1,"a":2}"#, r#"with --key-column. The fields are "id", "a""#),
        (r#"{"key":"a","value":1}"#, "line 1: this is not a record as `tacit export` writes it"),
        (r#"{"key":"a","value":"","expires_at_ms":-1}"#, "line 1: this is not a record"),
        (r#"{"key":"a","value":"","expires_at_ms":9223372036854775808}"#, "is too large"),
        (r#"{"key":"a"}"#, "line 1: the record has neither value nor value_base64"),
        (r#"{"key":"a","key_base64":"YQ==","value":""}"#, "both key and key_base64"),
        (r#"{"key":"a","value_base64":"*"}"#, "value_base64 is not standard base64"),
        (r#"{"key":"a","value":"","part":2}"#, "only a collection has parts"),
        (r#"{"key":"a","value":"","set":["a"]}"#, "more than one of value, hash, list, set"),
        (r#"{"key":"a","list":["a"],"set":["a"]}"#, "more than one of value, hash, list, set"),
        (r#"{"key":"a","list":["a"],"part":0}"#, "parts are numbered from 1"),
        (r#"{"key":"a","list":[]}"#, "the collection is empty"),
        (r#"{"key":"a","list":[1]}"#, "an element is not a string or a base64 object"),
        (r#"{"key":"a","list":[{"base64":"*"}]}"#, "an element is not standard base64"),
        (r#"{"key":"a","hash":[["f"]]}"#, "line 1: this is not a record"),
        (r#"{"key":"a","sorted_set":[["m","nan"]]}"#, "a score is not a number"),
        (r#"{"key":"a","sorted_set":[["m",1e999]]}"#, "a score is not a number"),
        (r#"{"key":"a","db":16,"value":""}"#, "line 1: db must be from 0 to 15"),
        (r#"{"key":"a","stream":[]}"#, "the collection is empty"),
        (r#"{"key":"a","stream":[{"entry":{"id":"1","fields":[["a","b"]]}}]}"#, "not two numbers"),
        (r#"{"key":"a","stream":[{"entry":{"id":"0-0","fields":[["a","b"]]}}]}"#, "the id 0-0"),
        (r#"{"key":"a","stream":[{"entry":{"id":"1-0","fields":[]}}]}"#, "must have fields"),
        (r#"{"library":"a"}"#, "missing field `code`"),
        (r#"{"library":"a","code":"return 1"}"#, r#"starts with "return 1" does not load"#),
        (
            r##"{"library":"a","code":"#!lua name=b\nredis.register_function('f', function() end)"}"##,
            r#"line 1: the code of the library "a" gives it another name"#,
        ),
    ] {
        assert_refuses(row, &Rules::default(), expected);
    }
}

#[test]
fn any_record_survives_the_export_format() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut bytes = || -> Vec<u8> {
        let highest = if rng.random() { 0x7f } else { 0xff };
        (0..rng.random_range(0..12)).map(|_| rng.random_range(0..=highest)).collect()
    };
    let expiries = [None, Some(0), Some(i64::MAX as u64)].into_iter().cycle().take(900);
    let written: Vec<_> = expiries.map(|at| (bytes().into(), bytes().into(), at)).collect();
    let mut file = Vec::new();
    for (key, value, expiry) in written.iter().cloned() {
        portable::write(&mut file, 0, &Record { key, value, expiry }.into()).unwrap();
    }
    let found = records(file, "-", &Rules::default()).unwrap();
    assert!(found.into_iter().map(|r| (r.key, r.value, r.expiry)).eq(written));
}

#[test]
fn any_score_survives_the_export_format() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let scores = (0..5000).filter_map(|_| Score::new(f64::from_bits(rng.random())));
    let contents = Contents::SortedSet(scores.map(|score| ("m".into(), score)).collect());
    let part = Part { key: "z".into(), number: 7, contents, expiry: None }.into();
    let mut line = Vec::new();
    portable::write(&mut line, 15, &part).unwrap();
    assert!(
        portable::read(str::from_utf8(&line).unwrap()).unwrap().unwrap() == (15, Row::Record(part))
    );
}

fn awkward_text(rng: &mut ChaCha8Rng, most: usize) -> String {
    const PIECES: [&str; 14] =
        ["id", "é", "1", " ", ",", ";", "\t", "|", "\"", "\n", "\r", "{", "sep=", "\0"];
    (0..rng.random_range(0..most)).map(|_| PIECES[rng.random_range(0..PIECES.len())]).collect()
}

#[test]
fn whatever_the_csv_crate_writes_is_read_back() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for round in 0..600 {
        let mut writer = csv::WriterBuilder::new();
        let mut writer = writer.delimiter(b",;\t"[round % 3]).from_writer(Vec::new());
        writer.write_record(["a", "id", "b"]).unwrap();
        let mut expected = Vec::new();
        for id in 0..5 {
            let row = [awkward_text(&mut rng, 8), id.to_string(), awkward_text(&mut rng, 8)];
            writer.write_record(&row).unwrap();
            expected.push(json!({"a": row[0], "id": row[1], "b": row[2]}));
        }
        let file = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        let found = records(&file, "a.csv", &by("id")).unwrap_or_else(|e| panic!("{file:?}: {e}"));
        let found = found.iter().map(|r| serde_json::from_slice::<Value>(&r.value).unwrap());
        assert_eq!(found.collect::<Vec<_>>(), expected, "{file:?}");
    }
}

#[test]
fn noise_gives_whole_records_or_a_one_line_error() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for _ in 0..10_000 {
        let text = awkward_text(&mut rng, 24);
        match records(&text, "-", &by("id")) {
            Err(error) => assert!(!format!("{error:#}").contains(['\r', '\n']), "{text:?}"),
            Ok(records) => records.iter().for_each(|record| {
                let value: Value = serde_json::from_slice(&record.value).unwrap();
                assert_eq!(value["id"].as_str().unwrap().trim().as_bytes(), record.key);
            }),
        }
    }
}

#[test]
fn fuzzed_files_give_what_an_export_can_carry_or_a_one_line_error() {
    let wide: Vec<u8> =
        "\u{feff}part\tnote\r\n1\t\"a\"\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let exported = br#"{"key":"a","value_base64":"/w==","expires_at_ms":1900000000000}
{"key":"s","db":3,"stream":[{"entry":{"id":"1-2","fields":[["f","v"]]}},{"group":{"name":"g","last_id":"1-2"}}]}
{"key":"h","hash":[["f","v"]]}
{"key":"z","sorted_set":[["m",1.5],["n","inf"]]}
{"key":"z","part":2,"sorted_set":[["o",2]]}"#;
    let files = br#"{"file":"/","type":"directory","mode":"0755","uid":0,"gid":0,"accessed_ns":"1","modified_ns":"2","changed_ns":"-3","names":2}
{"file":"/a","type":"regular","mode":"0644","uid":0,"gid":0,"accessed_ns":"1","modified_ns":"2","changed_ns":"3","size":5000,"stored":2,"lost":[[1,9]],"xattrs":[["user.a","b"]]}
{"file":"/a","offset":4095,"data_base64":"/wA="}
{"file":"/b","link_to":"/a"}
{"disk":true,"size":512,"stored":0}"#;
    let samples =
        [CLEAN.as_bytes(), &wide, br#"{"part":7,"note":[1,{"a":null}]}"#, exported, files];
    tacit_harness::fuzz(&samples, 20_000, |bytes| {
        for rules in [by("part"), Rules::default()] {
            let mut files = tacit_files::Importer::new(tacit_files::Destination::empty(4096));
            let read = read(bytes, Path::new("-"), &rules, |_, taken| {
                let mut line = Vec::new();
                match &taken {
                    Row::Record(Portable::Database(_)) => return Ok(()),
                    Row::Record(portable) => portable::write(&mut line, 0, portable).unwrap(),
                    Row::Item(item) => {
                        portable::write_item(&mut line, item).unwrap();
                        files.add(1, item.clone()).ok();
                    }
                }
                assert!(
                    portable::read(str::from_utf8(&line).unwrap()).unwrap().unwrap() == (0, taken)
                );
                Ok(())
            });
            assert!(read.err().is_none_or(|error| !format!("{error:#}").contains(['\r', '\n'])));
        }
    });
}
