//! Reads the TOML file, as any common editor saves it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use config::{FileFormat, Format, Value, ValueKind};

use super::SettingsError;
use super::keys::{KEYS, Key};
use super::parse::is_invisible_space;
use super::texts::Texts;

const MAX_FILE_BYTES: usize = 1 << 20;

pub(super) fn read(path: &Path) -> Result<Texts, SettingsError> {
    let malformed = |problem: String| SettingsError::Malformed {
        path: path.to_owned(),
        problem,
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| SettingsError::Unreadable {
            path: path.to_owned(),
            cause,
        })?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(malformed("is larger than 1 MiB; check the path".to_owned()));
    }
    let text = decode(&bytes)
        .ok_or_else(|| malformed("is not UTF-8 text; save it as UTF-8".to_owned()))?;
    let table = FileFormat::Toml
        .parse(None, &text)
        .map_err(|error| malformed(describe_syntax_error(&error.to_string(), &text)))?;
    // Sorted, so that a file with several mistakes reports the same one each time.
    let entries = BTreeMap::from_iter(table);

    let origin = format!("the file {path:?}");
    let mut texts = Texts::default();
    for (spelling, value) in entries {
        let key = Key::find(&spelling).ok_or_else(|| SettingsError::UnknownKey {
            key: spelling,
            path: path.to_owned(),
            hint: hint_for_unknown(&value),
        })?;
        let text = value_text(key, value)
            .map_err(|problem| SettingsError::invalid(key.name, &origin, problem))?;
        texts.set(key.name, &text, &origin)?;
    }
    Ok(texts)
}

/// From UTF-8, or from UTF-16 with a byte order mark.
fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // NULs mean UTF-16 without its mark, or UTF-32.
    (!is_malformed && !text.contains('\0')).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The parser's report quotes the line, which may hold a secret: keep only its position and its reason.
fn describe_syntax_error(report: &str, text: &str) -> String {
    let reason = report.lines().last().filter(|line| !line.contains(" | "));
    let reason = reason.unwrap_or("bad syntax");
    let position = report
        .strip_prefix("TOML parse error at line ")
        .and_then(|rest| rest.split_once(','));
    let Some(number) = position.and_then(|(number, _)| number.parse::<usize>().ok()) else {
        return format!("is not valid TOML: {reason}");
    };
    let line = text.lines().nth(number.saturating_sub(1)).unwrap_or("");
    let key = line.split(['=', ':']).next().and_then(Key::find);
    let key = key.map_or_else(String::new, |key| format!(" ({})", key.name));
    let advice = if line.contains(['“', '”', '‘', '’']) {
        "replace its curly quotes with straight ones"
    } else if line.contains(is_invisible_space) {
        "remove its non-breaking or invisible spaces"
    } else {
        "write each line as key = \"value\""
    };
    format!("is not valid TOML at line {number}{key}: {reason}; {advice}")
}

fn hint_for_unknown(value: &Value) -> String {
    if matches!(value.kind, ValueKind::Table(_)) {
        return "the file has no sections, so put every key at the top level".to_owned();
    }
    let names: Vec<_> = KEYS.iter().map(|key| key.name).collect();
    format!("the keys are {}", names.join(", "))
}

fn value_text(key: &Key, value: Value) -> Result<String, &'static str> {
    match value.kind {
        ValueKind::String(text) => Ok(text),
        // As a number, 1_000 or 0x10 would become a different password.
        _ if key.is_secret() => Err("must be text in quotes"),
        ValueKind::I64(number) => Ok(number.to_string()),
        ValueKind::Boolean(flag) if key.is_boolean() => Ok(flag.to_string()),
        ValueKind::Array(items) if key.is_list() => {
            let entries = items.into_iter().map(|item| value_text(key, item));
            Ok(entries.collect::<Result<Vec<_>, _>>()?.join(","))
        }
        _ => Err("must be text in quotes or a whole number"),
    }
}
