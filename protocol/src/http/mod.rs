//! HTTP messaging, in TinyMQ's terms: topics, Go's durations, and a message as JSON.

mod duration;
mod message;
mod publish;
mod render;
mod topic;

pub use duration::GoDuration;
pub use message::{JsonMessage, Returned, Standing};
pub use publish::{MAX_PAYLOAD_BYTES, NORMAL_PRIORITY, PublishQuery};
pub use render::render;
pub use topic::{Topic, TopicSettings, WhenFull, dead_letter_topic_options};
