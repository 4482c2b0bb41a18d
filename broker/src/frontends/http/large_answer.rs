//! The answer to a poll that has taken a large message. It gives its memory back while its client holds others up,
//! and reads the message again to go on.

use std::cell::RefCell;
use std::io;
use std::rc::{Rc, Weak};

use bytes::Bytes;
use futures_util::{Stream, stream};
use postern_memory::{Reservation, STALL_CHECK_INTERVAL};
use postern_protocol::Message;
use postern_protocol::http::{Topic, render};
use postern_queue::Delivery;
use tokio::time::{Instant, sleep};

use super::answer::shown;
use crate::session::Polled;

pub type Loaded = (Vec<Delivery<Message>>, Reservation);

struct Rendering {
    pieces: Box<dyn Iterator<Item = String>>,
    memory: Reservation,
    last_progress: Instant,
}

pub struct LargeAnswer {
    polled: Polled,
    topic: Topic,
    as_array: bool,
    acks: bool,
    messages: usize,
    pieces_sent: usize,
    /// Shared with a task that can take it away, since a body is not polled while its client reads nothing.
    rendering: Rc<RefCell<Option<Rendering>>>,
}

impl LargeAnswer {
    pub fn new(polled: Polled, loaded: Loaded, topic: Topic, as_array: bool, acks: bool) -> Self {
        let messages = loaded.0.len();
        let answer = Self {
            polled,
            topic,
            as_array,
            acks,
            messages,
            pieces_sent: 0,
            rendering: Rc::default(),
        };
        answer.render(loaded);
        actix_rt::spawn(give_back_when_due(Rc::downgrade(&answer.rendering)));
        answer
    }

    /// If it is dropped before its end, the messages go back with no attempt counted.
    pub fn into_body(self) -> impl Stream<Item = io::Result<Bytes>> {
        stream::try_unfold(self, async |mut answer| {
            let Some(piece) = answer.next_piece().await? else {
                answer.polled.hand_over(answer.acks);
                return Ok(None);
            };
            Ok(Some((Bytes::from(piece), answer)))
        })
    }

    async fn next_piece(&mut self) -> io::Result<Option<String>> {
        if self.rendering.borrow().is_none() {
            let loaded = self.polled.load().await;
            if loaded.0.len() != self.messages {
                return Err(io::Error::other(
                    "a message was removed from its queue while it was being sent",
                ));
            }
            self.render(loaded);
        }
        self.pieces_sent += 1;
        Ok(self.rendering.borrow_mut().as_mut().and_then(|rendering| {
            rendering.last_progress = Instant::now();
            rendering.pieces.next()
        }))
    }

    fn render(&self, (deliveries, memory): Loaded) {
        let pieces = render(
            self.topic.clone(),
            shown(&self.polled, deliveries),
            self.as_array,
        )
        .skip(self.pieces_sent);
        self.rendering.replace(Some(Rendering {
            pieces: Box::new(pieces),
            memory,
            last_progress: Instant::now(),
        }));
    }
}

async fn give_back_when_due(rendering: Weak<RefCell<Option<Rendering>>>) {
    loop {
        sleep(STALL_CHECK_INTERVAL).await;
        let Some(rendering) = rendering.upgrade() else {
            return;
        };
        let is_due_back = |held: &mut Rendering| held.memory.is_due_back(held.last_progress);
        rendering.borrow_mut().take_if(is_due_back);
    }
}
