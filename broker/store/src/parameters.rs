//! Sends sets of rows to a statement, as one array parameter for each column.
//!
//! A column is named, typed and filled by one call. The statement's text says only `{set}`, and the `unnest` that
//! takes its place is written from those same calls, so the text and the values cannot disagree.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArguments, PgHasArrayType, PgTypeInfo};
use sqlx::{Arguments, Encode, Postgres, Type, TypeInfo};

use crate::database::{Query, Targets};
use crate::error::{Result, StoreError};

#[derive(Default)]
pub struct Parameters {
    values: PgArguments,
    /// In the order of `values`.
    names: Vec<Name>,
    failure: Option<BoxDynError>,
}

struct Name {
    /// Or the name of a single value, which has no column.
    set: &'static str,
    column: Option<&'static str>,
    type_info: fn() -> PgTypeInfo,
}

/// A set of rows whose columns are being added.
pub struct RowSet<'a, R> {
    parameters: &'a mut Parameters,
    name: &'static str,
    rows: Vec<R>,
}

impl Parameters {
    /// Spares the copies that a buffer makes as it grows.
    pub fn reserve(&mut self, bytes: usize) {
        self.values.reserve(0, bytes);
    }

    pub fn value<'v, T: Encode<'v, Postgres> + Type<Postgres>>(
        &mut self,
        name: &'static str,
        value: T,
    ) {
        self.add(name, None, value);
    }

    pub fn set<R>(&mut self, name: &'static str, rows: Vec<R>) -> RowSet<'_, R> {
        RowSet {
            parameters: self,
            name,
            rows,
        }
    }

    /// A set that begins with the column `queue_id`.
    pub fn of_queues<R>(&mut self, name: &'static str, rows: Vec<(u64, R)>) -> RowSet<'_, R> {
        let signed = rows
            .into_iter()
            .map(|(queue, row)| (queue.cast_signed(), row));
        let (queues, rows): (Vec<_>, _) = signed.unzip();
        self.add(name, Some("queue_id"), queues);
        self.set(name, rows)
    }

    fn add<'v, T: Encode<'v, Postgres> + Type<Postgres>>(
        &mut self,
        set: &'static str,
        column: Option<&'static str>,
        value: T,
    ) {
        let type_info = T::type_info;
        self.names.push(Name {
            set,
            column,
            type_info,
        });
        if let Err(error) = self.values.add(value) {
            self.failure = Some(error);
        }
    }

    /// `text` keeps the expansion of `template`, so every call with the same `text` must have the same columns.
    pub fn into_query(
        self,
        text: &'static OnceLock<String>,
        template: impl FnOnce() -> String,
        targets: Targets,
    ) -> Result<Query<'static>> {
        let text = text.get_or_init(|| self.expand(template()));
        match self.failure {
            Some(error) => Err(sqlx::Error::Encode(error).into()),
            None => Ok(sqlx::query_with(
                targets.redirect(text.as_str()),
                self.values,
            )),
        }
    }

    fn expand(&self, mut text: String) -> String {
        let typed = |(number, name): &(usize, &Name)| {
            format!("${number}::{}", (name.type_info)().name().to_lowercase())
        };
        let numbered: Vec<_> = (1..).zip(&self.names).collect();
        for columns in numbered.chunk_by(|left, right| left.1.set == right.1.set) {
            let Name { set, column, .. } = columns[0].1;
            if column.is_none() {
                text = text.replace(&format!("{{{set}}}"), &typed(&columns[0]));
                continue;
            }
            let list = |item: fn(String, &str) -> String| {
                let items = columns
                    .iter()
                    .map(|each| item(typed(each), each.1.column.unwrap_or_default()));
                Vec::from_iter(items).join(", ")
            };
            let arrays = list(|array, _| array);
            let names = list(|_, name| name.into());
            let gathered = format!("unnest({arrays}) AS {set} ({names})");
            let calls = list(|array, name| format!("unnest({array}) AS {name}"));
            let streamed = format!("(SELECT {calls}) {set}");
            text = text.replace(&format!("{{{set}}}"), &gathered);
            text = text.replace(&format!("{{{set} streamed}}"), &streamed);
        }
        text
    }
}

impl<R> RowSet<'_, R> {
    pub fn column<'v, T: Element<'v>>(self, name: &'static str, value: impl Fn(&R) -> T) -> Self {
        let values: Vec<_> = self.rows.iter().map(value).collect();
        self.parameters.add(self.name, Some(name), values);
        self
    }

    pub fn number(self, name: &'static str, value: impl Fn(&R) -> u64) -> Self {
        self.column(name, |row| value(row).cast_signed())
    }

    /// The columns `low` and `high`.
    pub fn range(self, value: impl Fn(&R) -> RangeInclusive<u64>) -> Self {
        self.number("low", |row| *value(row).start())
            .number("high", |row| *value(row).end())
    }

    /// For a number that most rows lack. The array ends with the last that has it, and `unnest` pads it with nulls.
    pub fn sparse(self, name: &'static str, value: impl Fn(&R) -> Option<u64>) -> Self {
        let last = self.rows.iter().rposition(|row| value(row).is_some());
        let rows = &self.rows[..last.map_or(0, |index| index + 1)];
        let values: Vec<_> = rows
            .iter()
            .map(|row| value(row).map(u64::cast_signed))
            .collect();
        self.parameters.add(self.name, Some(name), values);
        self
    }

    /// For MessagePack.
    pub fn encoded(
        self,
        name: &'static str,
        encode: impl Fn(&R) -> Result<Vec<u8>, rmp_serde::encode::Error>,
    ) -> Result<Self> {
        let values: Result<Vec<_>, _> = self.rows.iter().map(encode).collect();
        self.parameters
            .add(self.name, Some(name), values.map_err(StoreError::damaged)?);
        Ok(self)
    }
}

pub trait Element<'v>: Encode<'v, Postgres> + Type<Postgres> + PgHasArrayType {}

impl<'v, T: Encode<'v, Postgres> + Type<Postgres> + PgHasArrayType> Element<'v> for T {}

#[cfg(test)]
mod tests {
    use sqlx::Execute;

    use super::*;

    #[test]
    fn parameters_are_numbered_and_typed_in_the_order_of_their_columns() {
        static TEXT: OnceLock<String> = OnceLock::new();
        let mut parameters = Parameters::default();
        let rows = || vec![(1, "x")];
        parameters
            .of_queues("a", rows())
            .column("word", |word| *word);
        parameters
            .of_queues("b", rows())
            .column("bytes", |word| word.as_bytes());
        parameters.value("c", true);
        let query = parameters.into_query(
            &TEXT,
            || "{c}, {b streamed}, {a}".into(),
            Targets::default(),
        );
        assert_eq!(query.unwrap().take_arguments().unwrap().unwrap().len(), 5);
        assert_eq!(
            TEXT.get().unwrap(),
            "$5::bool, (SELECT unnest($3::int8[]) AS queue_id, unnest($4::bytea[]) AS bytes) b, \
             unnest($1::int8[], $2::text[]) AS a (queue_id, word)"
        );
    }
}
