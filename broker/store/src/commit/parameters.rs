//! Sends sets of rows to a statement, as one array parameter for each column.
//!
//! A column is named, typed and filled by one call. The statement's text says only `{set}`, and the `unnest` that
//! takes its place is written from those same calls, so the text and the values cannot disagree.

use std::sync::OnceLock;

use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArguments, PgHasArrayType, PgTypeInfo};
use sqlx::{Arguments, Encode, Postgres, Type, TypeInfo};

use crate::database::Query;
use crate::error::{Result, StoreError};

#[derive(Default)]
pub struct Parameters {
    values: PgArguments,
    /// In the order of `values`.
    columns: Vec<Column>,
    failure: Option<BoxDynError>,
}

struct Column {
    set: &'static str,
    name: &'static str,
    element: fn() -> PgTypeInfo,
}

/// A set of rows whose columns are being added.
pub struct RowSet<'a, R> {
    parameters: &'a mut Parameters,
    name: &'static str,
    /// Each with its queue's id.
    rows: Vec<(u64, R)>,
}

impl Parameters {
    /// Every set begins with the column `queue_id`.
    pub fn set<R>(&mut self, name: &'static str, rows: Vec<(u64, R)>) -> RowSet<'_, R> {
        let queues = rows.iter().map(|(queue, _)| queue.cast_signed());
        self.add(name, "queue_id", queues.collect());
        RowSet {
            parameters: self,
            name,
            rows,
        }
    }

    fn add<'v, T: Element<'v>>(&mut self, set: &'static str, name: &'static str, values: Vec<T>) {
        let element = T::type_info;
        self.columns.push(Column { set, name, element });
        if let Err(error) = self.values.add(values) {
            self.failure = Some(error);
        }
    }

    /// `text` keeps the expansion of `template`, so every call with the same `text` must have the same columns.
    pub fn into_query(
        self,
        text: &'static OnceLock<String>,
        template: impl FnOnce() -> String,
    ) -> Result<Query<'static>> {
        let text = text.get_or_init(|| self.expand(template()));
        match self.failure {
            Some(error) => Err(sqlx::Error::Encode(error).into()),
            None => Ok(sqlx::query_with(text.as_str(), self.values)),
        }
    }

    fn expand(&self, mut text: String) -> String {
        let numbered: Vec<_> = (1..).zip(&self.columns).collect();
        for columns in numbered.chunk_by(|left, right| left.1.set == right.1.set) {
            let set = columns[0].1.set;
            let list = |item: fn(String, &str) -> String| {
                let items = columns.iter().map(|(number, column)| {
                    let element = (column.element)().name().to_lowercase();
                    item(format!("${number}::{element}[]"), column.name)
                });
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

impl<R: Copy> RowSet<'_, R> {
    pub fn column<'v, T: Element<'v>>(self, name: &'static str, value: impl Fn(R) -> T) -> Self {
        let values = self.rows.iter().map(|(_, row)| value(*row));
        self.parameters.add(self.name, name, values.collect());
        self
    }

    pub fn number(self, name: &'static str, value: impl Fn(R) -> u64) -> Self {
        self.column(name, |row| value(row).cast_signed())
    }

    /// For a number that is zero in most rows. The array ends with the last that is not, and `unnest` pads it with nulls.
    pub fn sparse(self, name: &'static str, value: impl Fn(R) -> u64) -> Self {
        let values = self.rows.iter().map(|(_, row)| value(*row).cast_signed());
        let last = values.clone().rposition(|value| value != 0);
        let values = values.take(last.map_or(0, |index| index + 1));
        self.parameters.add(self.name, name, values.collect());
        self
    }

    /// For MessagePack.
    pub fn encoded(
        self,
        name: &'static str,
        encode: impl Fn(R) -> Result<Vec<u8>, rmp_serde::encode::Error>,
    ) -> Result<Self> {
        let values: Result<_, _> = self.rows.iter().map(|(_, row)| encode(*row)).collect();
        let values = values.map_err(StoreError::damaged)?;
        self.parameters.add(self.name, name, values);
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
        parameters.set("a", rows()).column("word", |word| word);
        parameters.set("b", rows()).column("bytes", str::as_bytes);
        let query = parameters.into_query(&TEXT, || "{b streamed}, {a}".into());
        assert_eq!(query.unwrap().take_arguments().unwrap().unwrap().len(), 4);
        assert_eq!(
            TEXT.get().unwrap(),
            "(SELECT unnest($3::int8[]) AS queue_id, unnest($4::bytea[]) AS bytes) b, \
             unnest($1::int8[], $2::text[]) AS a (queue_id, word)"
        );
    }
}
