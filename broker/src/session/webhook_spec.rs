//! A webhook as users write it.

use std::time::Duration;

use postern_catalog::Webhook;
use postern_protocol::http::GoDuration;
use postern_protocol::lenient::Unreadable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

const MAX_URL_BYTES: usize = 2048;
const MAX_SECRET_BYTES: usize = 1024;
const DEFAULT_CONCURRENCY: u32 = 8;
const MAX_CONCURRENCY: u32 = 100;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);

/// A misspelt `secret` would leave the calls unsigned, so an unknown field is refused.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookSpec {
    /// Its host must be in the setting outbound_hosts.
    url: String,
    /// With it, each call has the header X-TinyMQ-Signature. Left out, the present one stays; "" removes that.
    pub(super) secret: Option<String>,
    /// The most calls at once, from 1 to 100. 8 by default.
    concurrency: Option<u32>,
    /// For each call, up to 1m. 10s by default.
    #[schemars(with = "Option<GoDuration>")]
    timeout: Option<String>,
}

impl WebhookSpec {
    pub fn of(webhook: &Webhook) -> Self {
        Self {
            url: webhook.url.clone(),
            secret: webhook.secret.clone(),
            concurrency: Some(webhook.concurrency),
            timeout: Some(format!("{}ms", webhook.timeout.as_millis())),
        }
    }

    pub fn webhook(&self) -> Result<Webhook, Unreadable> {
        let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
        let timeout = given(&self.timeout).map(GoDuration::try_from).transpose();
        let timeout = timeout.map_err(|rule| Unreadable(format!("timeout {rule}")))?;
        let webhook = Webhook {
            url: endpoint_url(&self.url)?.into(),
            secret: given(&self.secret),
            concurrency: self.concurrency.unwrap_or(DEFAULT_CONCURRENCY),
            timeout: timeout.map_or(DEFAULT_TIMEOUT, |time| time.0),
        };
        Err(Unreadable(
            if !(1..=MAX_CONCURRENCY).contains(&webhook.concurrency) {
                format!("concurrency must be from 1 to {MAX_CONCURRENCY}")
            } else if webhook.timeout.is_zero() || webhook.timeout > LONGEST_TIMEOUT {
                "timeout must be from 1ms to 1m".into()
            } else if webhook
                .secret
                .as_ref()
                .is_some_and(|secret| secret.len() > MAX_SECRET_BYTES)
            {
                format!("secret must take at most {MAX_SECRET_BYTES} bytes")
            } else {
                return Ok(webhook);
            },
        ))
    }
}

pub fn endpoint_url(text: &str) -> Result<Url, Unreadable> {
    let url = Url::parse(text).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES)
        .ok_or_else(|| {
            Unreadable(format!("url must start with http:// or https:// and a host, and take at most {MAX_URL_BYTES} bytes"))
        })
}

/// What tells one of a topic's webhooks from another: its URL in the usual spelling, with no user or password.
pub fn endpoint_of(url: &str) -> Result<String, Unreadable> {
    let mut url = endpoint_url(url)?;
    _ = (url.set_password(None), url.set_username(""));
    Ok(url.into())
}

/// Without its password. A user's name that stands alone is a secret too.
pub fn shown_url(webhook: &Webhook) -> String {
    let Ok(mut url) = Url::parse(&webhook.url) else {
        return String::new();
    };
    _ = match (url.username(), url.password()) {
        (_, Some(_)) => url.set_password(Some("hidden")),
        ("", None) => Ok(()),
        (_, None) => url.set_username("hidden"),
    };
    url.into()
}
