//! `docs/internals/performance.md`, in which each part's figures stand between two comments.

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};

const NAME: &str = "performance.md";

/// A Markdown table's rows, the header first.
pub type Table<'a> = Vec<Vec<&'a str>>;

fn place(page: &str, part: &str) -> Result<Range<usize>> {
    let opening = format!("<!-- {part} -->\n");
    let start = page.find(&opening).map(|at| at + opening.len());
    let place = start.and_then(|start| Some(start..start + page[start..].find("<!-- end -->")?));
    place.with_context(|| format!("{NAME} has no place for {part}"))
}

/// Replaces a part's figures, and returns the whole page.
pub fn update(docs: &Path, part: &str, figures: &str) -> Result<String> {
    let mut page = fs::read_to_string(docs.join(NAME))?;
    page.replace_range(place(&page, part)?, &format!("\n{}\n\n", figures.trim()));
    fs::write(docs.join(NAME), &page)?;
    Ok(page)
}

/// A part's first table, unless it has no figures.
pub fn table<'a>(page: &'a str, part: &str) -> Result<Option<Table<'a>>> {
    let lines = page[place(page, part)?].lines().skip_while(|line| !line.starts_with('|'));
    let rows = lines.map_while(|line| line.strip_prefix('|')?.strip_suffix('|'));
    let rows = rows.filter(|row| !row.trim_start().starts_with('-'));
    let table: Table<'_> = rows.map(|row| row.split('|').map(str::trim).collect()).collect();
    Ok((!table.is_empty()).then_some(table))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn new_figures_replace_only_their_own_part() {
        let docs = tempfile::tempdir().unwrap();
        let other = "Text.\n<!-- b -->\n| Kept |\n<!-- end -->\n";
        fs::write(docs.path().join(NAME), format!("<!-- a -->\nold\n<!-- end -->\n{other}"))
            .unwrap();
        let figures = "Rates:\n\n| Load | Rate |\n| --- | --: |\n| GET |   5 |\n\n| Later |\n";
        let page = update(docs.path(), "a", figures).unwrap();
        assert_eq!(page, format!("<!-- a -->\n\n{figures}\n<!-- end -->\n{other}"));
        assert_eq!(table(&page, "a").unwrap().unwrap(), [["Load", "Rate"], ["GET", "5"]]);
        assert!(update(docs.path(), "c", figures).is_err());
    }

    #[test]
    fn the_page_has_figures_of_every_part() {
        let page = include_str!("../../docs/internals/performance.md");
        for part in crate::Part::value_variants().iter().map(|part| part.name()) {
            assert!(table(page, &part).unwrap().is_some(), "{part}");
        }
    }
}
