//! A loopback proxy that a test can make fail as a network does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Requests,
    Replies,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    connections: Mutex<Vec<Weak<Connection>>>,
    held: Mutex<Vec<Direction>>,
    released: Condvar,
}

struct Connection {
    client: TcpStream,
    server: TcpStream,
    loses_replies: AtomicBool,
}

impl Proxy {
    pub fn to(target_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            shared: Arc::default(),
        };
        let shared = Arc::downgrade(&proxy.shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(shared) = shared.upgrade() else {
                    return;
                };
                let Ok(server) = TcpStream::connect(("127.0.0.1", target_port)) else {
                    continue;
                };
                let connection = Arc::new(Connection {
                    client,
                    server,
                    loses_replies: false.into(),
                });
                let mut connections = shared.connections.lock().unwrap();
                connections.retain(|each| each.strong_count() > 0);
                connections.push(Arc::downgrade(&connection));
                for direction in [Direction::Requests, Direction::Replies] {
                    let (connection, shared) = (connection.clone(), shared.clone());
                    thread::spawn(move || connection.carry(direction, &shared));
                }
            }
        });
        proxy
    }

    /// On the connections that are open now, requests still arrive but their replies never do.
    pub fn lose_replies(&self) {
        self.open_connections()
            .iter()
            .for_each(|each| each.loses_replies.store(true, Ordering::SeqCst));
    }

    /// Closes the connections that are open now.
    pub fn cut(&self) {
        self.open_connections()
            .iter()
            .for_each(|connection| connection.close());
    }

    /// As in a partition, nothing passes that way, not even a close, and all of it arrives once that has healed.
    pub fn hold(&self, direction: Direction) {
        self.shared.held.lock().unwrap().push(direction);
    }

    pub fn release(&self) {
        self.shared.held.lock().unwrap().clear();
        self.shared.released.notify_all();
    }

    fn open_connections(&self) -> Vec<Arc<Connection>> {
        self.shared
            .connections
            .lock()
            .unwrap()
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        self.release();
    }
}

impl Connection {
    fn carry(&self, direction: Direction, shared: &Shared) {
        let is_reply = direction == Direction::Replies;
        let (mut from, mut to) = if is_reply {
            (&self.server, &self.client)
        } else {
            (&self.client, &self.server)
        };
        _ = to.set_nodelay(true);
        let mut buffer = [0; 16 << 10];
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            drop(
                shared
                    .released
                    .wait_while(shared.held.lock().unwrap(), |held| {
                        held.contains(&direction)
                    }),
            );
            let is_lost = is_reply && self.loses_replies.load(Ordering::SeqCst);
            if count == 0 || (!is_lost && to.write_all(&buffer[..count]).is_err()) {
                return self.close();
            }
        }
    }

    fn close(&self) {
        _ = self.client.shutdown(Shutdown::Both);
        _ = self.server.shutdown(Shutdown::Both);
    }
}
