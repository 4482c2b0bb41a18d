//! A session's consumers carry on under its new attachment.

use super::context::Context;
use super::kind::Kind;
use crate::{AttachmentId, ConsumerNumber, POLLER, Resumption};

/// Returns the consumers that an exclusive one now rules out.
pub fn resume(
    kind: &mut Kind,
    attachment: AttachmentId,
    resumption: Resumption,
    cx: &mut Context,
) -> Vec<ConsumerNumber> {
    for &earlier in &resumption.earlier {
        for subscription in &resumption.subscriptions {
            cx.consumers.transfer(earlier, attachment, *subscription);
        }
        cx.consumers.remove(earlier, 0..=POLLER);
        cx.consumers.forget_held_ahead(earlier);
        if let Kind::Queue(queue) = kind {
            queue.replace(earlier, cx);
        }
    }
    let mut refused = Vec::new();
    for subscription in resumption.subscriptions {
        if !cx.subscribe(attachment, subscription) {
            refused.push(subscription.consumer);
        } else if let Kind::Stream(stream) = kind {
            stream.add_reader(
                (attachment, subscription.consumer),
                subscription.terms.start,
            );
        }
    }
    cx.consumers.forget_held_ahead(attachment);
    refused
}
