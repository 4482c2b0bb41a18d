//! Text for a terminal, which must not act on what users have named or sent.

use unicode_width::UnicodeWidthStr;

pub fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        let reorders_the_line = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders_the_line {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

pub fn aligned(rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell: &String| cell.width()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..columns).map(widest).collect();
    let line = |row: &Vec<String>| {
        let pad =
            |(cell, width): (&String, &usize)| format!("{cell}{:1$}", "", width + 2 - cell.width());
        let padded: String = row.iter().zip(&widths).map(pad).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_nothing_reaches_the_terminal_as_a_command() {
        let rows = [["name", "n"], ["注文", "1"], ["\u{1b}[2J", "2"]];
        let table = aligned(&rows.map(|row| row.map(escaped).to_vec()));
        assert_eq!(table, "name       n\n注文       1\n\\u{1b}[2J  2\n");
    }
}
