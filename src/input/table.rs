//! CSV and TSV: each row becomes a JSON object of text.

use std::collections::HashMap;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use serde::Serializer;
use tacit_db::{Bytes, Record};

use super::cells::{Row, is_blank};
use super::lines::Lines;
use super::{Rules, excerpt, fold, header, position_of, tidy};
use crate::terminal::count;

/// Visits the rows below the header, and returns notes for the user.
pub fn read(
    mut lines: Lines<impl Read>,
    tabs_first: bool,
    rules: &Rules,
    mut visit: impl FnMut(u64, Record) -> Result<()>,
) -> Result<Vec<String>> {
    let header = header::find(&mut lines, tabs_first, rules)?;
    let line = header.row.line;
    let mut table = Table::new(header.row, rules).with_context(|| format!("line {line}"))?;
    let mut last = None;
    while let Some(row) = header.dialect.row(&mut lines)? {
        if row.width() > 0 {
            table.check_shape(&row)?;
            visit(row.line, table.record(&row)?)?;
            last = Some(row);
        }
    }

    let mut notes = Vec::new();
    if header.has_title {
        notes.push(format!("the header is on line {line}; the text above it is not imported"));
    }
    match last {
        None => notes.push("the file has a header, but no rows".into()),
        Some(row) if is_totals(&row) => notes.push(format!(
            "line {} looks like a row of totals, and is imported like any other row",
            row.line
        )),
        Some(_) => {}
    }
    Ok(notes)
}

fn is_totals(row: &Row) -> bool {
    let label = row.cells.iter().find(|cell| !is_blank(cell)).map(|cell| fold(cell));
    let label = label.as_deref().unwrap_or_default().trim_end_matches(':');
    matches!(label, "total" | "totals" | "grand total" | "sum")
}

struct Table {
    header: Row,
    /// The field name of each column, up to the last one that the header names.
    fields: Vec<String>,
    key: usize,
    /// The line of the first row, and its number of cells.
    first: Option<(u64, usize)>,
}

impl Table {
    fn new(header: Row, rules: &Rules) -> Result<Self> {
        let names: Vec<String> = header.cells[..header.width()].iter().map(|c| tidy(c)).collect();
        let field = |(name, number): (&String, usize)| match name.as_str() {
            "" => format!("column {number}"),
            name if rules.keep_case => name.to_owned(),
            name => name.to_lowercase(),
        };
        let fields: Vec<String> = names.iter().zip(1..).map(field).collect();

        let mut seen = HashMap::new();
        for (index, field) in fields.iter().enumerate() {
            let Some(earlier) = seen.insert(field, index) else { continue };
            let (one, other) = (&names[earlier], &names[index]);
            let by_case = one != other && fold(one) == fold(other);
            bail!(
                "columns {} and {} are both named {}. Rename one{}",
                earlier + 1,
                index + 1,
                excerpt(field),
                if by_case { ", or pass --keep-case" } else { "" },
            );
        }
        let wanted = tidy(rules.key_column.as_deref().unwrap_or_default());
        let key = position_of(&wanted, &names)?.context("the header lacks the key column")?;
        Ok(Self { header, fields, key, first: None })
    }

    /// Refuses a row whose cells do not line up with the header.
    fn check_shape(&mut self, row: &Row) -> Result<()> {
        let (named, written) = (self.fields.len(), self.header.cells.len());
        let cells = row.cells.len();
        let (first_line, first_cells) = *self.first.get_or_insert((row.line, cells));
        // Empty cells past the header's end are harmless if every row has them. In one row alone,
        // they mean that a stray separator has moved its cells along.
        let uneven = cells != first_cells;
        let (line, cells) = if cells < named || row.width() > named || uneven && cells > written {
            (row.line, cells)
        } else if uneven && first_cells > written {
            (first_line, first_cells)
        } else {
            return Ok(());
        };
        let advice = if cells < named {
            let start = excerpt(&row.cells[0]);
            format!("It starts with {start}. Add the missing cells, or delete it if it is no row")
        } else {
            "Put quotes around a cell that holds the separator, or name the column".into()
        };
        bail!(
            "line {line} has {}, but the header on line {} names {}. {advice}",
            count(cells as u64, "cell"),
            self.header.line,
            count(named as u64, "column"),
        )
    }

    /// The record for a row that has the right shape.
    fn record(&self, row: &Row) -> Result<Record> {
        let (line, key) = (row.line, row.cells[self.key].trim());
        ensure!(
            !key.is_empty(),
            "line {line}: the key is empty in column {}. Fill it in, or delete the row",
            excerpt(&self.fields[self.key])
        );
        let names = || self.header.cells.iter();
        // A second file that was joined on brings its byte-order mark along.
        let repeats = |(cell, name): (&String, &String)| {
            cell.trim_start_matches('\u{feff}').trim().eq_ignore_ascii_case(name.trim())
        };
        ensure!(
            self.fields.len() == 1 || !row.cells.iter().zip(names()).all(repeats),
            "line {line} repeats the header. Delete it"
        );

        // A column with no name is often only a margin, so its empty cells are left out.
        let cells = self.fields.iter().zip(&row.cells).zip(names());
        let kept = cells.filter(|((_, cell), name)| !(is_blank(name) && is_blank(cell)));
        let mut value = Vec::new();
        serde_json::Serializer::new(&mut value).collect_map(kept.map(|(field, _)| field))?;
        Ok(Record {
            key: Bytes::copy_from_slice(key.as_bytes()),
            value: value.into(),
            expiry: None,
        })
    }
}
