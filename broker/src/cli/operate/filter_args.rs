//! The arguments that pick messages by what they hold.

use postern_protocol::filter::{HeaderFilter, MessageFilter};

#[derive(clap::Args)]
#[command(next_help_heading = "Only the messages that match all of these")]
pub struct FilterArgs {
    /// Postern's id, or the message_id property
    #[arg(long)]
    id: Option<String>,
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    #[arg(long, value_name = "NAME[=VALUE]")]
    header: Option<String>,
    /// Its routing key, in which * stands for any text
    #[arg(long)]
    key: Option<String>,
    /// Published from this time on, such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Published before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// In the body, a header or a property, in any letter case
    #[arg(long)]
    text: Option<String>,
    /// A JSONPath that selects something in the body
    #[arg(long, value_name = "PATH")]
    json_path: Option<String>,
    /// What that path must select
    #[arg(long, value_name = "VALUE", requires = "json_path")]
    json_value: Option<String>,
    /// The queue in which it last died
    #[arg(long, value_name = "QUEUE")]
    died_in: Option<String>,
    /// Why it died, such as rejected, expired, maxlen or delivery_limit
    #[arg(long, value_name = "REASON")]
    died_of: Option<String>,
    /// Match the real values of what is masked, which needs messages.read.unmasked and is audited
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
