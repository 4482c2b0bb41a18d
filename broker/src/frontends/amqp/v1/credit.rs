//! How many messages a client has asked for on a link.

use postern_protocol::amqp1::LinkFlow;

#[derive(Default)]
pub struct Credit {
    delivery_count: u32,
    pub left: u32,
    /// The client wants to be told as soon as there is nothing to send.
    pub drains: bool,
}

impl Credit {
    /// The client counts from the deliveries that it has seen, and more may be on their way.
    pub fn note(&mut self, flow: &LinkFlow) {
        let unseen = self.delivery_count.wrapping_sub(flow.delivery_count);
        (self.left, self.drains) = (flow.credit.saturating_sub(unseen), flow.drains);
    }

    pub fn spend(&mut self, count: u32) {
        self.delivery_count = self.delivery_count.wrapping_add(count);
        self.left -= count;
    }

    pub fn flow(&self, handle: u32) -> LinkFlow {
        LinkFlow {
            handle,
            delivery_count: self.delivery_count,
            credit: self.left,
            drains: self.drains,
        }
    }

    /// Uses up what is left. Returns what to tell the client.
    pub fn drain(&mut self, handle: u32) -> LinkFlow {
        self.spend(self.left);
        let flow = self.flow(handle);
        self.drains = false;
        flow
    }
}
