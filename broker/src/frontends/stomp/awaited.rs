//! What the answer to a frame will need.

use std::sync::Arc;

use postern_protocol::stomp::{Failure, Subscribe};

use crate::frontends::connection::SessionDriver;

pub type Driver = SessionDriver<Awaited, Changed>;

#[derive(Default)]
pub struct Awaited {
    pub receipt: Option<String>,
    /// It is a message for `/queue/NAME`, which must not go unrouted.
    pub needs_queue: bool,
    /// Its refusal is that of the COMMIT, which has this receipt.
    pub commit_receipt: Option<Arc<str>>,
}

impl From<Option<String>> for Awaited {
    fn from(receipt: Option<String>) -> Self {
        Self {
            receipt,
            ..Self::default()
        }
    }
}

/// The answer to a change to the catalog.
pub struct Changed {
    pub receipt: Option<String>,
    pub made: Result<Made, Failure>,
}

pub enum Made {
    Nothing,
    /// These two are for the SEND that waits at the start of the input.
    Queue(String),
    ReplyQueue {
        id: String,
        name: String,
    },
    Source(Box<Subscribe>),
}

pub fn change(
    driver: &mut Driver,
    receipt: Option<String>,
    making: impl Future<Output = Result<Made, Failure>> + 'static,
) {
    driver.begin_change(async {
        Changed {
            made: making.await,
            receipt,
        }
    });
}
