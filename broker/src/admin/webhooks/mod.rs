//! How webhooks are doing.

mod calls;
mod shown;

pub use calls::{CallRecord, CallRecords};
pub use shown::{ShownWebhook, show_webhooks};
