//! The limits that an operator sets on the size and the nesting of one message.

use crate::{Message, Value};

/// No setting allows more.
pub const LARGEST_BODY_BYTES: usize = 32 << 20;

#[derive(Clone, Copy)]
pub struct MessageLimits {
    pub body_bytes: usize,
    pub header_bytes: usize,
    pub header_depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error("message size {size} is larger than the max size {limit}")]
    Body { size: u64, limit: usize },
    #[error("the headers and properties take more than max_header_size, {0} bytes")]
    HeaderBytes(usize),
    #[error("the headers are nested deeper than max_header_depth, {0}")]
    HeaderDepth(usize),
}

impl MessageLimits {
    pub fn check_body(&self, size: u64) -> Result<(), Excess> {
        let limit = self.body_bytes;
        if size > limit as u64 {
            return Err(Excess::Body { size, limit });
        }
        Ok(())
    }

    pub fn check(&self, message: &Message) -> Result<(), Excess> {
        self.check_body(message.body().len() as u64)?;
        if message.header_bytes() > self.header_bytes {
            Err(Excess::HeaderBytes(self.header_bytes))
        } else if message.most_header_levels() > self.header_depth
            && depth(&Value::Table(message.headers())) > self.header_depth
        {
            Err(Excess::HeaderDepth(self.header_depth))
        } else {
            Ok(())
        }
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Table(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
