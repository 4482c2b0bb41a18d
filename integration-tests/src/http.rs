//! HTTP calls, as curl would make them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::PATIENCE;

pub struct Response {
    pub status: u16,
    pub body: String,
    headers: ureq::http::HeaderMap,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Null if there is no body.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        if self.body.is_empty() {
            Value::Null
        } else {
            serde_json::from_str(&self.body).unwrap()
        }
    }

    /// An error in JSON, which has these words.
    #[track_caller]
    pub fn fails(&self, status: u16, words: &str) {
        let body = self.expect(status);
        let cause = body["message"]
            .as_str()
            .or(body["reason"].as_str())
            .unwrap();
        assert!(cause.contains(words), "{body}");
    }
}

/// `None` if nothing answers.
pub fn http(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: impl AsRef<[u8]>,
) -> Option<Response> {
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.header(*name, *value)
    });
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(PATIENCE));
    let mut response = config
        .build()
        .new_agent()
        .run(request.body(body.as_ref()).unwrap())
        .ok()?;
    let body = response
        .body_mut()
        .with_config()
        .limit(u64::MAX)
        .read_to_string()
        .ok()?;
    Some(Response {
        status: response.status().as_u16(),
        body,
        headers: response.headers().clone(),
    })
}

/// One of a node's HTTP addresses, and the headers that go with each call.
#[derive(Clone)]
pub struct Web {
    pub url: String,
    headers: Vec<(String, String)>,
}

impl Web {
    pub fn at(url: String) -> Self {
        Self {
            url,
            headers: Vec::new(),
        }
    }

    /// Replaces a header of that name.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let others = self
            .headers
            .iter()
            .filter(|(other, _)| other != name)
            .cloned();
        Self {
            url: self.url.clone(),
            headers: others.chain([(name.into(), value.into())]).collect(),
        }
    }

    pub fn as_user(&self, user: &str, password: &str) -> Self {
        self.with(
            "Authorization",
            &format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{user}:{password}"))
            ),
        )
    }

    pub fn try_call(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Option<Response> {
        let headers: Vec<_> = self
            .headers
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .collect();
        http(method, &format!("{}/{path}", self.url), &headers, body)
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Response {
        self.try_call(method, path, body)
            .unwrap_or_else(|| panic!("no answer to {method} {path}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.call("GET", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl ToString) -> Response {
        self.call("POST", path, body.to_string())
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: impl ToString) -> Response {
        self.call("PUT", path, body.to_string())
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Response {
        self.call("DELETE", path, "")
    }
}

/// One field of each object of a list.
#[track_caller]
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap_or_else(|| panic!("{list} is no list"))
        .iter()
        .map(|item| item[field].clone())
        .collect()
}
