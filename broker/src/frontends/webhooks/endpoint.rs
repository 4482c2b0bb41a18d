//! One call to a webhook's URL.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use postern_catalog::Webhook;
use postern_memory::{Pool, Reservation};
use postern_protocol::Message;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue,
};
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode};
use rustls::ClientConfig;
use sha2::Sha256;
use url::{Host, Url};

use super::upload::Upload;
use crate::session::{OutboundHosts, endpoint_url};

/// An answer is read only so that its connection can be used again.
const MAX_ANSWER_BYTES: usize = 64 << 10;
/// Less than the 5 s after which many servers close a connection that is idle.
const IDLE_TIME: Duration = Duration::from_secs(4);

/// None of these has the URL, a header or a body in it.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("it answered {0}, and redirects are not followed")]
    Redirect(StatusCode),
    #[error("it did not answer within {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("it stopped reading a large message while other deliveries needed its memory")]
    Stalled,
    #[error("it could not be called: {0}")]
    Unreached(String),
}

impl Failure {
    /// Whether the next message would probably fail too.
    pub fn suggests_outage(&self) -> bool {
        match self {
            // A plain 500 is often the fault of one message.
            Self::Status(status) => matches!(status.as_u16(), 429 | 502..=504),
            Self::Redirect(_) => false,
            Self::Timeout(_) | Self::Stalled | Self::Unreached(_) => true,
        }
    }

    pub fn unreached(mut error: &(dyn Error + 'static)) -> Self {
        while let Some(source) = error.source() {
            error = source;
        }
        Self::Unreached(error.to_string())
    }
}

pub struct Request {
    pub message: Message,
    /// From 1.
    pub attempt: u32,
    /// For a large message.
    pub memory: Option<Reservation>,
}

pub struct Endpoint {
    client: Client,
    hosts: Arc<OutboundHosts>,
    url: Url,
    port: u16,
    topic: String,
    webhook: Arc<Webhook>,
}

/// The client connects only to the addresses that this gives it.
struct CheckingResolver(Arc<OutboundHosts>, u16);

impl Resolve for CheckingResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (hosts, port) = (self.0.clone(), self.1);
        Box::pin(async move {
            let allowed = hosts.resolve(Host::Domain(name.as_str()), port).await?;
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

impl Endpoint {
    pub fn new(
        topic: String,
        webhook: Arc<Webhook>,
        hosts: Arc<OutboundHosts>,
        tls: ClientConfig,
    ) -> Result<Self, Failure> {
        let url = endpoint_url(&webhook.url).map_err(|error| Failure::unreached(&error))?;
        let port = url.port_or_known_default().unwrap_or_default();
        let client = Client::builder()
            .dns_resolver(CheckingResolver(hosts.clone(), port))
            .no_proxy()
            .redirect(Policy::none())
            .tls_backend_preconfigured(tls)
            .timeout(webhook.timeout)
            .pool_idle_timeout(IDLE_TIME)
            .user_agent(concat!("Postern/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|error| Failure::unreached(&error.without_url()))?;
        Ok(Self {
            client,
            hosts,
            url,
            port,
            topic,
            webhook,
        })
    }

    pub async fn call(&self, request: Request, outgoing: &Pool) -> Result<(), Failure> {
        // The client asks its resolver only about names.
        if let Some(address @ (Host::Ipv4(_) | Host::Ipv6(_))) = self.url.host() {
            let checked = self.hosts.resolve(address, self.port).await;
            checked.map_err(|error| Failure::unreached(&error))?;
        }
        let sending = self
            .client
            .post(self.url.clone())
            .headers(self.headers(&request));
        let sent = match request.memory {
            None => sending.body(request.message.body().to_vec()).send().await,
            Some(memory) => {
                let sending = sending.header(CONTENT_LENGTH, request.message.body().len());
                let upload = Upload::new(request.message, memory);
                tokio::select! {
                    sent = sending.body(upload.body()).send() => sent,
                    () = upload.holds_others_up(outgoing) => return Err(Failure::Stalled),
                }
            }
        };
        let mut answer = sent.map_err(|error| match error.is_timeout() {
            true => Failure::Timeout(self.webhook.timeout),
            false => Failure::unreached(&error.without_url()),
        })?;
        let mut read = 0;
        while read < MAX_ANSWER_BYTES
            && let Ok(Some(chunk)) = answer.chunk().await
        {
            read += chunk.len();
        }
        match answer.status() {
            status if status.is_success() => Ok(()),
            status if status.is_redirection() => Err(Failure::Redirect(status)),
            status => Err(Failure::Status(status)),
        }
    }

    /// What HTTP cannot carry is left out.
    fn headers(
        &self,
        Request {
            message, attempt, ..
        }: &Request,
    ) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let mut set = |name: &str, value: &[u8]| {
            if let (Ok(name), Ok(value)) =
                (HeaderName::try_from(name), HeaderValue::from_bytes(value))
            {
                _ = headers.try_insert(name, value);
            }
        };
        let properties = message.basic_properties();
        set(CONTENT_TYPE.as_str(), b"application/json");
        for (name, value) in [
            (CONTENT_TYPE, properties.content_type),
            (CONTENT_ENCODING, properties.content_encoding),
        ] {
            // Celery gives its character set as the encoding, which HTTP would take for a compression.
            if let Some(value) = value.filter(|value| name == CONTENT_TYPE || is_compression(value))
            {
                set(name.as_str(), value);
            }
        }
        set("x-postern-message-id", message.id().to_string().as_bytes());
        set("x-postern-topic", self.topic.as_bytes());
        set("x-postern-attempt", attempt.to_string().as_bytes());
        if let Some(signature) = self.signature_of(message.body()) {
            set("x-tinymq-signature", signature.as_bytes());
        }
        for (name, value) in message.headers() {
            if name
                .get(..5)
                .is_some_and(|start| start.eq_ignore_ascii_case("x-mq-"))
            {
                set(&name, value.to_plain_text().as_bytes());
            }
        }
        headers
    }

    fn signature_of(&self, body: &[u8]) -> Option<String> {
        let mac = Hmac::<Sha256>::new_from_slice(self.webhook.secret.as_ref()?.as_bytes()).ok()?;
        let digest = mac.chain_update(body).finalize().into_bytes();
        Some(format!("sha256={}", hex::encode(digest)))
    }
}

fn is_compression(encoding: &[u8]) -> bool {
    matches!(encoding, b"gzip" | b"deflate" | b"br" | b"zstd")
}
