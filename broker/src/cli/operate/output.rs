//! Tables for a terminal, lines with tabs for a pipe, and JSON on request.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use serde_json::Value;

use super::api::Api;
use crate::cli::CliError;
use crate::cli::table::{aligned, escaped};

/// A terminal shows no more of a cell.
const MAX_CELL_CHARS: usize = 80;

impl Api {
    pub fn print_list(&self, resource: &str, columns: &[&str]) -> Result<(), CliError> {
        let list = self.get(&[resource])?;
        self.print(&list, &list, columns)
    }

    /// `rows` is a list within `answer`. A column is a field's name, or else `heading=field.within`.
    pub fn print(&self, answer: &Value, rows: &Value, columns: &[&str]) -> Result<(), CliError> {
        if self.prints_json {
            return print_json(answer);
        }
        let (headings, fields): (Vec<_>, Vec<_>) = columns
            .iter()
            .map(|column| column.split_once('=').unwrap_or((column, column)))
            .unzip();
        let cells = |row: &Value| {
            fields
                .iter()
                .map(|field| text(field.split('.').fold(row, |part, name| &part[name])))
                .collect()
        };
        let rows: Vec<Vec<_>> = rows
            .as_array()
            .ok_or(CliError::NotPostern)?
            .iter()
            .map(cells)
            .collect();
        let printed = if io::stdout().is_terminal() {
            let shortened = rows
                .into_iter()
                .map(|row| row.into_iter().map(shortened).collect());
            aligned(
                &[headings
                    .iter()
                    .map(|heading| heading.to_uppercase())
                    .collect()]
                .into_iter()
                .chain(shortened)
                .collect::<Vec<_>>(),
            )
        } else {
            rows.iter().map(|row| row.join("\t") + "\n").collect()
        };
        Ok(io::stdout().write_all(printed.as_bytes())?)
    }

    /// With notes on what masking rules have done to them.
    pub fn print_messages(
        &self,
        answer: &Value,
        messages: &Value,
        first_columns: &[&str],
    ) -> Result<(), CliError> {
        let columns = [
            "timestamp=properties.timestamp",
            "exchange",
            "key=routing_key",
            "bytes=payload_bytes",
            "payload",
        ];
        self.print(answer, messages, &[first_columns, &columns].concat())?;
        let mut notes = Vec::new();
        for message in messages.as_array().into_iter().flatten() {
            let masking = &message["masking"];
            notes.extend(masking["unmasked"].as_bool().map(|is_unmasked| match is_unmasked {
                true => format!(
                    "These are the real values of what {} masks. This read is in the audit trail.",
                    text(&masking["rules"])
                ),
                false => format!("Values are masked by {}.", text(&masking["rules"])),
            }));
            notes.extend(
                masking["body_hidden"]
                    .as_str()
                    .map(|why| format!("A body is hidden: {why}.")),
            );
            notes.extend(
                (message["truncated"] == true).then(|| "A payload is cut at 256 KiB.".to_owned()),
            );
            notes.extend(
                (message["payload_encoding"] == "base64")
                    .then(|| "A payload that is no text is in base64.".to_owned()),
            );
        }
        notes.sort();
        notes.dedup();
        notes.iter().for_each(|line| note(line));
        Ok(())
    }
}

/// JSON escapes the controls of ASCII, but not the others.
pub fn print_json(answer: &Value) -> Result<(), CliError> {
    let inert = |c: char| {
        if c.is_control() && c != '\n' {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.to_string()
        }
    };
    Ok(writeln!(
        io::stdout(),
        "{}",
        format!("{answer:#}").chars().map(inert).collect::<String>()
    )?)
}

/// For people, so it goes to standard error.
pub fn note(line: &str) {
    _ = writeln!(io::stderr(), "{}", escaped(line));
}

pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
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
    cell.char_indices()
        .nth(MAX_CELL_CHARS)
        .map_or_else(|| cell.clone(), |(end, _)| format!("{}…", &cell[..end]))
}
