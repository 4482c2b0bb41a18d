//! Registers and deletes webhooks. Each is a group of its topic, which the broker consumes itself.

use std::sync::Arc;

use postern_catalog::{Command, MAX_WEBHOOKS, Queue, Refusal};
use postern_cluster::ProposeError;
use postern_protocol::http::Topic;
use postern_protocol::lenient::Unreadable;
use url::{Host, Url};

use super::Client;
use crate::session::audit::{Auditor, Entry};
use crate::session::auth::Access;
use crate::session::error::SessionError;
use crate::session::outbound::OutboundError;
use crate::session::webhook_spec::{WebhookSpec, endpoint_of, endpoint_url};

impl Client {
    /// Replaces the topic's webhook with that URL, if there is one. Returns the name of its queue.
    pub async fn put_webhook(
        &mut self,
        topic: &Topic,
        spec: &WebhookSpec,
        auditor: &Auditor,
    ) -> Result<Topic, SessionError> {
        let mut webhook = spec.webhook()?;
        let (name, options) = topic
            .webhook_queue(&endpoint_of(&webhook.url)?)
            .map_err(|rule| Unreadable(format!("the topic {rule}")))?;
        self.check_group(topic, &name)?;
        self.check(Access::Read, &name)?;
        let url = endpoint_url(&webhook.url)?;
        self.check_reachable(&url).await?;
        let known = self.open_queue(&name);
        // TinyMQ's command registers a URL again without its secret, and the calls must stay signed.
        if let (None, Ok(queue)) = (&spec.secret, &known) {
            webhook.secret = queue.webhook.as_ref().and_then(|old| old.secret.clone());
        }
        match known {
            // An application registers its webhooks at each start, which is not worth a record.
            Ok(queue) if queue.webhook.as_deref() == Some(&webhook) => return Ok(name),
            Ok(queue) if queue.options != options => {
                return Err(Unreadable(format!("queue {:?} already exists with other options, and the webhook needs that name; delete the queue first", &*name)).into());
            }
            Err(_) if self.sessions.cluster.catalog().webhook_queues().count() >= MAX_WEBHOOKS => {
                return Err(ProposeError::Refused(Refusal::TooManyWebhooks(MAX_WEBHOOKS)).into());
            }
            _ => {}
        }
        // The rest of a URL may be a secret.
        let detail = format!("to {}", url.origin().ascii_serialization());
        auditor
            .record(Entry::new("webhook.put", &self.vhost, &name).with(detail))
            .await?;
        let putting = async {
            self.ensure_queue(&name, &options).await?;
            let command = Command::PutWebhook {
                queue: self.open_queue(&name)?.id,
                topic: topic.to_string(),
                webhook,
            };
            Ok(self.sessions.cluster.propose(command).await?)
        };
        auditor.conclude_by(putting.await).await.map(|_| name)
    }

    /// Each call is checked again. This only tells the user early.
    async fn check_reachable(&self, url: &Url) -> Result<(), OutboundError> {
        let hosts = &self.sessions.outbound_hosts;
        let port = url.port_or_known_default().unwrap_or_default();
        let host = url.host().unwrap_or(Host::Domain(""));
        match hosts.resolve(host, port).await {
            // The endpoint may not have been deployed yet.
            Err(OutboundError::Unknown(name, _)) if hosts.lists_name(Some(&name), port) => Ok(()),
            resolved => resolved.map(drop),
        }
    }

    /// The queues of those whose topics it may read, or `only` of one topic.
    pub fn webhooks(&mut self, only: Option<&str>) -> Result<Vec<Arc<Queue>>, SessionError> {
        if let Some(topic) = only {
            self.check(Access::Read, topic)?;
        }
        let catalog = self.sessions.cluster.catalog();
        let mut all = Vec::from_iter(catalog.webhook_queues().map(|placed| placed.queue.clone()));
        drop(catalog);
        all.retain(|queue| {
            let topic = queue.group_of.as_deref().unwrap_or_default();
            *queue.vhost == *self.vhost
                && only.is_none_or(|only| only == topic)
                && self.check(Access::Read, topic).is_ok()
        });
        Ok(all)
    }

    /// A user or a password in `url` does not count.
    pub fn webhook_to(
        &mut self,
        topic: &str,
        url: &str,
    ) -> Result<Option<Arc<Queue>>, SessionError> {
        let endpoint = endpoint_of(url)?;
        let has_url = |queue: &Arc<Queue>| {
            let webhook = queue.webhook.as_deref();
            webhook
                .is_some_and(|webhook| endpoint_of(&webhook.url).is_ok_and(|own| own == endpoint))
        };
        Ok(self.webhooks(Some(topic))?.into_iter().find(has_url))
    }
}
