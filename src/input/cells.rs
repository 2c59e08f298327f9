//! Splits lines into cells, strictly.
//!
//! The `csv` crate accepts any quoting by design, so there a stray quote silently swallows the
//! rows after it. Here it is an error that names its line.

use anyhow::{Result, bail, ensure};
use tacit_db::MAX_VALUE_BYTES;

use super::lines::Line;

/// Four times what a spreadsheet can hold.
const MAX_CELLS: usize = 1 << 16;
const QUOTE_ADVICE: &str = "Put the cell in quotes and double each quote inside it, or pass \
                            --no-quotes if quotes are ordinary text in this file";

/// How a file writes its cells.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: char,
    /// Whether a cell may be quoted, as in RFC 4180.
    pub quotes: bool,
    /// Whether spaces around a cell are layout, not content.
    pub padded: bool,
}

/// The cells of one row.
pub struct Row {
    /// The line on which it starts.
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    /// The number of cells up to the last that holds something.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1)
    }

    /// The number of cells that hold something.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !is_blank(cell)).count()
    }
}

pub fn is_blank(cell: &str) -> bool {
    cell.trim_start().is_empty()
}

impl Dialect {
    /// Reads the next row, which takes more than one line if a quoted cell has a line break.
    pub fn row(self, lines: &mut impl Iterator<Item = Result<Line>>) -> Result<Option<Row>> {
        let Some(line) = lines.next().transpose()? else { return Ok(None) };
        let mut row = Row { line: line.number, cells: Vec::new() };
        let mut cursor = Cursor { line, at: 0 };
        let mut bytes = 0;
        loop {
            let cell = self.cell(&mut cursor, lines)?;
            bytes += cell.len();
            row.cells.push(cell);
            let line = row.line;
            ensure!(bytes <= MAX_VALUE_BYTES, "line {line}: the row is over the 64 MiB limit");
            ensure!(row.cells.len() <= MAX_CELLS, "line {line} has more than {MAX_CELLS} cells");
            if !cursor.take(self.separator) {
                return Ok(Some(row));
            }
        }
    }

    /// Reads a cell, and stops at a separator or the end of a line.
    fn cell(
        self,
        cursor: &mut Cursor,
        lines: &mut impl Iterator<Item = Result<Line>>,
    ) -> Result<String> {
        if self.padded {
            cursor.take_spaces();
        }
        if !(self.quotes && cursor.take('"')) {
            let text = cursor.take_until(self.separator);
            return Ok(if self.padded { text.trim_end_matches(' ') } else { text }.to_owned());
        }
        let opened = cursor.line.number;
        let cell = quoted(cursor, lines)?;
        cursor.take_spaces();
        let closed = cursor.line.number;
        if cursor.take_until(self.separator).is_empty() {
            Ok(cell)
        } else if closed == opened {
            bail!("line {opened}: a cell has text after its closing quote. {QUOTE_ADVICE}")
        } else {
            bail!(
                "line {opened}: a quote is not closed, and would swallow the rows up to line \
                 {closed}. {QUOTE_ADVICE}"
            )
        }
    }
}

/// Reads from after an opening quote to after its closing one.
fn quoted(cursor: &mut Cursor, lines: &mut impl Iterator<Item = Result<Line>>) -> Result<String> {
    let opened = cursor.line.number;
    let mut cell = String::new();
    loop {
        cell.push_str(cursor.take_until('"'));
        if cursor.take('"') {
            if !cursor.take('"') {
                return Ok(cell);
            }
            cell.push('"');
            continue;
        }
        cell.push_str(cursor.line.end());
        ensure!(
            cell.len() <= MAX_VALUE_BYTES,
            "line {opened}: a quote is not closed within the 64 MiB limit. {QUOTE_ADVICE}"
        );
        let Some(line) = lines.next().transpose()? else {
            bail!("line {opened}: a quote is not closed before the file ends. {QUOTE_ADVICE}");
        };
        *cursor = Cursor { line, at: 0 };
    }
}

/// A place in a line.
struct Cursor {
    line: Line,
    at: usize,
}

impl Cursor {
    fn take(&mut self, wanted: char) -> bool {
        let found = self.line.text()[self.at..].starts_with(wanted);
        self.at += if found { wanted.len_utf8() } else { 0 };
        found
    }

    fn take_spaces(&mut self) {
        while self.take(' ') {}
    }

    fn take_until(&mut self, stop: char) -> &str {
        let rest = &self.line.text()[self.at..];
        let taken = &rest[..rest.find(stop).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }
}
