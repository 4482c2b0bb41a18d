//! RabbitMQ's filtering, sorting and paging of a list.

use std::cmp::Ordering;

use postern_catalog::Pattern;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::frontends::web::{Answer, ApiError, limit_up_to, ok};

const MAX_PAGE_SIZE: u32 = 500;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Listing {
    /// From 1. With it, the answer is an object whose `items` are the page.
    page: Option<u32>,
    /// 100 by default, and at most 500.
    page_size: Option<u32>,
    /// Text that names must contain, in any letter case.
    name: String,
    /// `name` is a regular expression.
    use_regex: bool,
    /// A field, such as `message_stats.publish_details.rate`.
    sort: Option<String>,
    sort_reverse: bool,
}

impl Listing {
    pub fn of_rendered(self, items: Vec<Value>) -> Answer {
        self.answer(
            items,
            |item| item["name"].as_str().unwrap_or_default().to_owned(),
            Value::clone,
        )
    }

    pub fn answer<T>(
        self,
        items: Vec<T>,
        name_of: impl Fn(&T) -> String,
        render: impl Fn(&T) -> Value,
    ) -> Answer {
        ok(self.select(items, name_of, render)?)
    }

    /// Unless another order is asked for, only the items on the page are rendered.
    pub fn select<T>(
        self,
        mut items: Vec<T>,
        name_of: impl Fn(&T) -> String,
        render: impl Fn(&T) -> Value,
    ) -> Result<Value, ApiError> {
        let total_count = items.len();
        if self.use_regex {
            let invalid =
                |error| ApiError::bad(format!("name is not a valid regular expression: {error}"));
            let pattern = Pattern::try_from(self.name).map_err(invalid)?;
            items.retain(|item| pattern.matches(&name_of(item)));
        } else {
            let wanted = self.name.to_lowercase();
            items.retain(|item| name_of(item).to_lowercase().contains(&wanted));
        }
        match self.sort.as_deref() {
            None => {}
            Some("name") => items.sort_by_cached_key(name_of),
            Some(field) => items = sorted(items, &format!("/{}", field.replace('.', "/")), &render),
        }
        if self.sort_reverse {
            items.reverse();
        }
        let Some(page) = self.page else {
            return Ok(items.iter().map(render).collect());
        };
        let page_size = limit_up_to(MAX_PAGE_SIZE, "page_size", self.page_size.unwrap_or(100))?;
        let mut pages = items.chunks(page_size as usize);
        let page_count = pages.len();
        let shown = page.checked_sub(1).and_then(|at| pages.nth(at as usize));
        let shown = shown.or((page == 1).then_some(&[])).ok_or_else(|| {
            ApiError::BadRequest(format!("page must be from 1 to {}", page_count.max(1)))
        })?;
        Ok(json!({
            "items": shown.iter().map(render).collect::<Value>(), "item_count": shown.len(), "page": page,
            "page_size": page_size, "page_count": page_count, "filtered_count": items.len(), "total_count": total_count,
        }))
    }
}

fn sorted<T>(items: Vec<T>, pointer: &str, render: impl Fn(&T) -> Value) -> Vec<T> {
    let key = |item: &T| render(item).pointer_mut(pointer).map(Value::take);
    let with_key = |item| (key(&item).unwrap_or_default(), item);
    let mut keyed: Vec<_> = items.into_iter().map(with_key).collect();
    keyed.sort_by(|(left, _), (right, _)| compare(left, right));
    keyed.into_iter().map(|(_, item)| item).collect()
}

/// What lacks the field comes first.
fn compare(left: &Value, right: &Value) -> Ordering {
    let number = |value: &Value| {
        let number = value.as_f64().or(value.as_bool().map(f64::from));
        number.unwrap_or(f64::NEG_INFINITY)
    };
    number(left)
        .total_cmp(&number(right))
        .then_with(|| left.as_str().cmp(&right.as_str()))
}
