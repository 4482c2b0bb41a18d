//! The arguments that name one queue.

#[derive(clap::Args)]
pub struct QueueArgs {
    /// Name of the queue
    pub queue: String,
    /// Virtual host of the queue
    #[arg(long, default_value = "/")]
    pub vhost: String,
}

impl QueueArgs {
    /// The API's path of the queue, followed by `rest`.
    pub fn path<'a>(&'a self, rest: &[&'a str]) -> Vec<&'a str> {
        [&["queues", &self.vhost, &self.queue], rest].concat()
    }
}
