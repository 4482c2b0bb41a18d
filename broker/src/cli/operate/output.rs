//! Tables for a terminal, lines with tabs for a pipe, and JSON on request.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::api::Api;
use crate::cli::CliError;
use crate::cli::terminal::{aligned, escaped};

/// A terminal shows no more of a cell.
const MAX_CELL_CHARS: usize = 80;

impl Api {
    pub fn print_list(&self, resource: &str, columns: &[&str]) -> Result<(), CliError> {
        let list = self.get_detailed(&[resource])?;
        self.print(&list, &list, columns)
    }

    /// `rows` is a list within `answer`. A column is a field's name, or else `heading=field.within`.
    /// One that starts with `+` is left out of a pipe, whose reader counts on the columns of the first release.
    pub fn print(&self, answer: &Value, rows: &Value, columns: &[&str]) -> Result<(), CliError> {
        if self.prints_json {
            return print_json(answer);
        }
        let is_terminal = io::stdout().is_terminal();
        let (headings, fields): (Vec<_>, Vec<_>) = columns
            .iter()
            .filter(|column| is_terminal || !column.starts_with('+'))
            .map(|column| column.trim_start_matches('+'))
            .map(|column| column.split_once('=').unwrap_or((column, column)))
            .unzip();
        let cell = |row: &Value, field: &str| {
            row.pointer(&format!("/{}", field.replace('.', "/")))
                .map(text)
                .unwrap_or_default()
        };
        let cells = |row| fields.iter().map(|field| cell(row, field)).collect();
        let rows = rows.as_array().ok_or(CliError::NotPostern)?;
        let rows: Vec<Vec<_>> = rows.iter().map(cells).collect();
        let printed = if is_terminal {
            let mut table = vec![headings.into_iter().map(str::to_uppercase).collect()];
            for row in rows {
                table.push(row.into_iter().map(shortened).collect());
            }
            aligned(&table)
        } else {
            rows.iter().map(|row| row.join("\t") + "\n").collect()
        };
        Ok(io::stdout().write_all(printed.as_bytes())?)
    }

    /// Tells people the answer's `summary` and `warnings`, and programs all of it.
    pub fn report(&self, answer: &Value) -> Result<(), CliError> {
        note(answer["summary"].as_str().unwrap_or_default());
        note_warnings(answer);
        if self.prints_json {
            print_json(answer)
        } else {
            Ok(())
        }
    }

    /// Prints a table of messages, and then notes on what was masked or cut.
    pub fn print_messages(
        &self,
        answer: &Value,
        messages: &Value,
        first_columns: &[&str],
        last_columns: &[&str],
    ) -> Result<(), CliError> {
        let columns = [
            "timestamp=properties.timestamp",
            "exchange",
            "key=routing_key",
            "bytes=payload_bytes",
            "payload",
        ];
        self.print(
            answer,
            messages,
            &[first_columns, &columns, last_columns].concat(),
        )?;
        let notes: BTreeSet<_> = items(messages).flat_map(notes_on).collect();
        for line in notes {
            note(&line);
        }
        Ok(())
    }
}

fn notes_on(message: &Value) -> Vec<String> {
    let mut notes = Vec::new();
    let masking = &message["masking"];
    let rules = text(&masking["rules"]);
    match masking["unmasked"].as_bool() {
        Some(true) => notes.push(format!(
            "These are the real values of what {rules} masks. This read is in the audit trail."
        )),
        Some(false) if items(&masking["fields"]).next().is_some() => {
            notes.push(format!("Values are masked by {rules}."))
        }
        _ => {}
    }
    if let Some(why) = masking["body_hidden"].as_str() {
        notes.push(format!("A body is hidden: {why}."));
    }
    if message["truncated"] == true {
        notes.push("Payloads are truncated at 256 KiB.".to_owned());
    }
    if message["payload_encoding"] == "base64" {
        notes.push("Payloads that are not text are shown in base64.".to_owned());
    }
    notes
}

/// Escapes every control character, since JSON itself escapes only those of ASCII.
pub fn print_json(answer: &Value) -> Result<(), CliError> {
    let escape = |c: char| {
        if c.is_control() && c != '\n' {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.to_string()
        }
    };
    let json: String = format!("{answer:#}").chars().map(escape).collect();
    Ok(writeln!(io::stdout(), "{json}")?)
}

/// Empty unless the value is an array.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn note_warnings(answer: &Value) {
    items(&answer["warnings"])
        .filter_map(Value::as_str)
        .for_each(note);
}

/// It is drawn only on a terminal.
pub fn progress_bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left");
    ProgressBar::new(length).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// For people, so it goes to standard error.
pub fn note(line: &str) {
    _ = writeln!(io::stderr(), "{}", escaped(line));
}

pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
        Value::String(text) => escaped(text),
        Value::Number(number) if number.is_f64() => {
            format!("{:.1}", number.as_f64().unwrap_or_default())
        }
        other => escaped(&other.to_string()),
    }
}

fn shortened(cell: String) -> String {
    match cell.char_indices().nth(MAX_CELL_CHARS) {
        Some((end, _)) => format!("{}…", &cell[..end]),
        None => cell,
    }
}
