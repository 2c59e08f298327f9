//! Finds a table's header and separator, among the titles and notes that may come first.

use std::cmp::Reverse;
use std::io::Read;

use anyhow::{Result, anyhow, bail, ensure};

use super::cells::{Dialect, Row, is_blank};
use super::lines::{Line, Lines};
use super::{Rules, excerpt, fold, list, tidy};

/// How far down the header may be, unless `--header-line` says where it is.
const SEARCHED_LINES: usize = 100;

/// The row of column names, and the dialect of the rows below it.
pub struct Header {
    pub row: Row,
    pub dialect: Dialect,
    /// Whether text above it was passed over on Tacit's own judgement.
    pub has_title: bool,
}

/// Reads up to and including the header. Without a key column, this lists the choices and fails.
pub fn find(lines: &mut Lines<impl Read>, tabs_first: bool, rules: &Rules) -> Result<Header> {
    let separators = match declared_separator(lines)? {
        Some(separator) => vec![separator],
        None if tabs_first => vec!['\t', ',', ';', '|'],
        None => vec![',', ';', '\t', '|'],
    };
    if let Some(number) = rules.header_line {
        lines.drop_while(|line| line.number < number)?;
        let found = lines.peek(1)?.first().is_some_and(|line| line.number == number);
        ensure!(found, "--header-line is {number}, but the file has no header there");
    }
    let is_bare = |c: char| c.is_whitespace() || separators.contains(&c);
    lines.drop_while(|line| line.text().chars().all(is_bare))?;
    let top = lines.peek(SEARCHED_LINES)?;
    let starts = if rules.header_line.is_some() { top.len().min(1) } else { top.len() };
    let readings: Vec<Reading> = separators
        .into_iter()
        .map(|separator| Dialect { separator, quotes: !rules.no_quotes, padded: true })
        .map(|dialect| Reading::new(dialect, top, starts))
        .collect();

    let key = rules.key_column.as_deref().map(fold);
    let candidates = readings.iter().filter_map(|reading| {
        let row = reading.header_naming(key.as_deref()?)?;
        Some((reading, row))
    });
    // With the wrong separator a row is one cell, so a lone cell is the last resort.
    let rank = |row: &Row| (row.width() == 1, row.line, Reverse(row.width()));
    let Some((reading, row)) = candidates.min_by_key(|(_, row)| rank(row)) else {
        return Err(refusal(&readings, top, rules));
    };
    let (dialect, number) = (reading.dialect, row.line);
    let has_title = reading.rows.iter().any(|above| above.line < number && above.filled() > 0);

    lines.drop_while(|line| line.number < number)?;
    let padded = lines.peek(1)?.first().is_some_and(|line| is_padded(line, dialect.separator));
    let Some(row) = dialect.row(lines)? else { bail!("the file has no header") };
    Ok(Header { row, dialect: Dialect { padded, ..dialect }, has_title })
}

/// Takes the `sep=;` line with which a file can name its separator to a spreadsheet.
fn declared_separator(lines: &mut Lines<impl Read>) -> Result<Option<char>> {
    let declared = lines.peek(1)?.first().and_then(|line| {
        let (word, rest) = line.text().trim_matches('"').split_once('=')?;
        let separator = rest.chars().next().filter(|c| !c.is_alphanumeric() && *c != ' ')?;
        let alone = rest.chars().all(|c| c == separator || c == ' ');
        (word.eq_ignore_ascii_case("sep") && alone).then_some(separator)
    });
    if declared.is_some() {
        lines.next().transpose()?;
    }
    Ok(declared)
}

/// Whether the header has a space after each of its separators, as in `a, b, c`.
fn is_padded(header: &Line, separator: char) -> bool {
    let unquoted = header.text().split('"').step_by(2).collect::<Vec<_>>().join("\"");
    let later: Vec<&str> = unquoted.split(separator).skip(1).filter(|c| !c.is_empty()).collect();
    later.iter().all(|cell| cell.starts_with(' ')) && later.iter().any(|cell| !is_blank(cell))
}

/// The top of the file, as it reads with one separator.
struct Reading {
    dialect: Dialect,
    rows: Vec<Row>,
}

impl Reading {
    /// Reads the rows that begin in the first `starts` lines, passing over any that are malformed.
    fn new(dialect: Dialect, top: &[Line], starts: usize) -> Self {
        let (mut rows, mut start) = (Vec::new(), 0);
        while start < starts {
            let mut rest = top[start..].iter().cloned().map(Ok);
            match dialect.row(&mut rest) {
                Ok(Some(row)) => {
                    rows.push(row);
                    start = top.len() - rest.len();
                }
                _ => start += 1,
            }
        }
        Self { dialect, rows }
    }

    /// The first row that has the name `key` and can be the header.
    fn header_naming(&self, key: &str) -> Option<&Row> {
        let named = |row: &&Row| row.cells.iter().any(|cell| fold(cell) == key);
        let mut rows = self.rows.iter().filter(named).filter(|row| !self.is_data(row));
        let first = rows.next()?;
        // A title may be the very word that names the key column.
        Some(rows.find(|row| row.filled() >= 2 * first.filled()).unwrap_or(first))
    }

    /// Whether a row that is as full stands above this one, with no blank row between them.
    fn is_data(&self, row: &Row) -> bool {
        let above = self.rows.iter().rev().filter(|above| above.line < row.line);
        let is_comment = |row: &Row| row.cells.first().is_some_and(|cell| cell.starts_with("# "));
        let mut block = above.take_while(|above| above.filled() > 0);
        block.any(|above| {
            // A header often has no name for a first column of row numbers.
            let corner = above.filled() > 1 && is_blank(&above.cells[0]);
            above.filled() + usize::from(corner) >= row.filled() && !is_comment(above)
        })
    }

    /// The first row of the commonest width, and how well that width fits the file.
    fn likely_header(&self) -> Option<(&Row, (bool, usize, usize))> {
        let widths: Vec<usize> = self.rows.iter().map(Row::width).filter(|w| *w > 0).collect();
        let fit = |width: usize| (width > 1, widths.iter().filter(|w| **w == width).count(), width);
        let best = widths.iter().copied().map(fit).max()?;
        Some((self.rows.iter().find(|row| row.width() >= best.2)?, best))
    }
}

/// Explains why no header was found, with the columns that the file seems to have.
fn refusal(readings: &[Reading], top: &[Line], rules: &Rules) -> anyhow::Error {
    // A header with broken quoting is in no reading, and is the real cause.
    if let (Some(key), Some(reading)) = (&rules.key_column, readings.first()) {
        let start = top.iter().position(|line| fold(line.text()).contains(&fold(key)));
        let is_unread = |start: &usize| {
            let mut rows = readings.iter().flat_map(|reading| &reading.rows);
            !rows.any(|row| row.line == top[*start].number && row.width() > 1)
        };
        if let Some(start) = start.filter(is_unread)
            && let Err(error) = reading.dialect.row(&mut top[start..].iter().cloned().map(Ok))
        {
            return error;
        }
    }
    let likely = readings.iter().filter_map(Reading::likely_header);
    let Some((row, _)) = likely.min_by_key(|(_, fit)| Reverse(*fit)) else {
        return anyhow!("the file has no header");
    };
    let names: Vec<String> = row.cells.iter().map(|c| tidy(c)).filter(|c| !c.is_empty()).collect();
    let (line, names) = (row.line, list(&names));
    match &rules.key_column {
        None => anyhow!(
            "a CSV or TSV file needs --key-column, to name the column that holds the keys. Line \
             {line} has the columns {names}"
        ),
        Some(key) => {
            // Under a row that is as full, the name could be a header's or a value.
            let mut rows = readings.iter().flat_map(|reading| &reading.rows);
            let advice = match rows.find(|row| row.cells.iter().any(|cell| fold(cell) == fold(key)))
            {
                Some(Row { line, .. }) => {
                    format!(
                        "Line {line} has that name: if it is the header, add --header-line {line}"
                    )
                }
                None => "If the header is on another line, name it with --header-line".to_owned(),
            };
            anyhow!(
                "there is no column {}. Line {line} has the columns {names}. {advice}",
                excerpt(key)
            )
        }
    }
}
