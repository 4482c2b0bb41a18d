//! RabbitMQ's `?columns=name,message_stats.publish`, which leaves the other fields out of an answer.

use std::collections::BTreeMap;

use actix_web::body::MessageBody;
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse};
use postern_protocol::lenient;
use serde::Deserialize;
use serde_json::Value;

/// No answer is nested deeper.
const MAX_DEPTH: usize = 8;

#[derive(Deserialize)]
struct Asked {
    columns: String,
}

/// The fields to keep, each with those to keep within it. None is all.
#[derive(Default)]
pub struct Columns(BTreeMap<String, Columns>);

impl Columns {
    pub fn asked_in(request: &HttpRequest) -> Option<Self> {
        let query = Some(request.query_string()).filter(|query| query.contains("columns="))?;
        let Asked { columns: list } = lenient::from_query(query)
            .ok()
            .filter(|_| request.method() == Method::GET)?;
        let mut columns = Self::default();
        for path in list
            .split(',')
            .map(str::trim)
            .filter(|path| !path.is_empty())
        {
            path.splitn(MAX_DEPTH, '.')
                .fold(&mut columns, |within, name| {
                    within.0.entry(name.to_owned()).or_default()
                });
        }
        Some(columns)
    }

    pub fn pick_from(&self, response: HttpResponse) -> HttpResponse {
        let (head, body) = response.into_parts();
        let bytes = match body.try_into_bytes() {
            Ok(bytes) => bytes,
            Err(stream) => return head.set_body(stream),
        };
        let Some(mut answer) = serde_json::from_slice::<Value>(&bytes)
            .ok()
            .filter(|_| head.status() == StatusCode::OK)
        else {
            return head.set_body(bytes.boxed());
        };
        let is_page = answer.get("page_count").is_some();
        self.pick(if is_page {
            &mut answer["items"]
        } else {
            &mut answer
        });
        head.set_body(answer.to_string().boxed())
    }

    fn pick(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.pick(item)),
            Value::Object(fields) => fields
                .retain(|name, field| self.0.get(name).map(|within| within.pick(field)).is_some()),
            _ => {}
        }
    }
}
