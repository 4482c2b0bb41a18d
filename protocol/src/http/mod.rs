//! HTTP messaging, in TinyMQ's terms: topics, Go's durations, and a message as JSON.

mod body_filter;
mod duration;
mod message;
mod publish;
mod render;
mod topic;
mod topic_pattern;

pub use body_filter::BodyFilter;
pub use duration::GoDuration;
pub use message::{JsonMessage, Returned, Standing};
pub use publish::{MAX_PAYLOAD_BYTES, NORMAL_PRIORITY, PublishQuery};
pub use render::render;
pub use topic::{Topic, TopicSettings, WhenFull, dead_letter_topic_options};
pub use topic_pattern::TopicPattern;
