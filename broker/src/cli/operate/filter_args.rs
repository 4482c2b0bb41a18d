//! The arguments that pick messages by what they hold.

use postern_protocol::filter::{HeaderFilter, MessageFilter};

#[derive(clap::Args)]
#[command(next_help_heading = "Only the messages that match all of these")]
pub struct FilterArgs {
    /// Message id: either the id that Postern assigned, or the message_id property
    #[arg(long)]
    id: Option<String>,
    /// Value of the correlation_id property
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// A header that the message must have, optionally with its value, such as tenant or tenant=acme
    #[arg(long, value_name = "NAME[=VALUE]")]
    header: Option<String>,
    /// Routing key, in which * matches any text, such as 'order.*'
    #[arg(long)]
    key: Option<String>,
    /// Published at or after this time, such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Published before this time, such as 2026-01-31T13:00:00Z
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Text to find in the body, a header or a property, ignoring case
    #[arg(long)]
    text: Option<String>,
    /// A JSONPath that must match something in the body, such as '$.order.id'
    #[arg(long, value_name = "PATH")]
    json_path: Option<String>,
    /// The value that the body must have at --json-path
    #[arg(long, value_name = "VALUE", requires = "json_path")]
    json_value: Option<String>,
    /// Queue from which the message was last dead-lettered
    #[arg(long, value_name = "QUEUE")]
    died_in: Option<String>,
    /// Why the message was dead-lettered, such as rejected, expired, maxlen or delivery_limit
    #[arg(long, value_name = "REASON")]
    died_of: Option<String>,
    /// Compare with the real values of masked fields. This needs the messages.read.unmasked right, and is recorded in the audit trail
    #[arg(long)]
    pub unmask: bool,
}

impl FilterArgs {
    /// `None` if none is given.
    pub fn filter(&self) -> Option<MessageFilter> {
        let header = |text: &String| match text.split_once('=') {
            Some((name, value)) => HeaderFilter {
                name: name.to_owned(),
                value: Some(value.to_owned()),
            },
            None => HeaderFilter {
                name: text.clone(),
                value: None,
            },
        };
        let filter = MessageFilter {
            id: self.id.clone(),
            correlation_id: self.correlation_id.clone(),
            header: self.header.as_ref().map(header),
            routing_key: self.key.clone(),
            since: self.since.clone(),
            until: self.until.clone(),
            text: self.text.clone(),
            json_path: self.json_path.clone(),
            json_value: self.json_value.clone(),
            died_in: self.died_in.clone(),
            reason: self.died_of.clone(),
        };
        (filter != MessageFilter::default()).then_some(filter)
    }
}
