//! Text for a terminal, which must not act on what users have named or sent.

use unicode_width::UnicodeWidthStr;

pub fn escaped(text: &str) -> String {
    // The second kind reorders what follows it on the line.
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| {
            if is_active(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

pub fn aligned(rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.width())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..columns).map(widest).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{:1$}", "", width + 2 - cell.width()));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_nothing_reaches_the_terminal_as_a_command() {
        let rows =
            [["name", "n"], ["注文", "1"], ["\u{1b}[2J", "2"]].map(|row| row.map(escaped).to_vec());
        assert_eq!(
            aligned(&rows),
            "name       n\n注文       1\n\\u{1b}[2J  2\n"
        );
    }
}
