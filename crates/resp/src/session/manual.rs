//! Writes the tables of `docs/reference/commands.md` from the table of commands.

use std::fs;
use std::path::Path;

use super::dispatch::{Command, Handler};
use super::table::GROUPS;

/// What lies between these two lines is generated. The rest of the page is not.
const START: &str = "<!-- Generated from crates/resp/src/session/table.rs by: TACIT_WRITE_DOCS=1 cargo test --workspace --lib manual -->\n";
const END: &str = "<!-- End of the generated part -->\n";

fn title(group: &str) -> String {
    match group {
        "generic" => "Keys".to_owned(),
        "hash" => "Hashes".to_owned(),
        "hyperloglog" => "HyperLogLog".to_owned(),
        "pubsub" => "Pub/sub".to_owned(),
        "bitmap" | "stream" | "string" | "list" | "set" | "sorted-set" => {
            title_case(&format!("{}s", group.replace('-', " ")))
        }
        _ => title_case(group),
    }
}

fn title_case(words: &str) -> String {
    words[..1].to_uppercase() + &words[1..]
}

/// One group's table. It has a column of differences only if there are any.
fn section(group: &str, rows: &[Command]) -> String {
    let columns = if rows.iter().all(|row| row.spec.difference.is_empty()) { 2 } else { 3 };
    let line = |cells: [&str; 3]| {
        let cells = cells.map(|cell| cell.replace('|', r"\|"));
        format!("| {} |\n", cells[..columns].join(" | "))
    };
    let mut text = format!("\n### {}\n\n", title(group));
    text += &line(["Command", "What it does", "Difference from Redis"]);
    text += &format!("|{}\n", "---|".repeat(columns));
    for Command { spec, handler, .. } in rows {
        // Its subcommands speak for a container.
        if !matches!(handler, Handler::Container) || !spec.difference.is_empty() {
            let name = spec.name.replace('|', " ").to_uppercase();
            text += &line([&name, spec.summary, spec.difference]);
        }
    }
    text
}

#[test]
fn the_page_matches_the_table() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/commands.md");
    let page = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let (before, rest) = page.split_once(START).expect("the start of the generated part");
    let (_, after) = rest.split_once(END).expect("the end of the generated part");
    let tables: String = GROUPS.iter().map(|(group, rows)| section(group, rows)).collect();
    let fresh = format!("{before}{START}{tables}\n{END}{after}");
    if std::env::var_os("TACIT_WRITE_DOCS").is_some() {
        fs::write(&path, fresh).unwrap();
    } else {
        assert!(
            page == fresh,
            "docs/reference/commands.md is stale. Run again with TACIT_WRITE_DOCS=1"
        );
    }
}
