//! A loopback proxy that a test can make fail as a network does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Proxy {
    pub port: u16,
    connections: Arc<Mutex<Vec<Arc<Connection>>>>,
}

struct Connection {
    client: TcpStream,
    server: TcpStream,
    loses_replies: AtomicBool,
}

impl Proxy {
    pub fn to(target_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let connections = Arc::downgrade(&proxy.connections);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(connections) = connections.upgrade() else { return };
                let Ok(server) = TcpStream::connect(("127.0.0.1", target_port)) else { continue };
                let connection = Arc::new(Connection { client, server, loses_replies: false.into() });
                connections.lock().unwrap().push(connection.clone());
                for is_reply in [false, true] {
                    let connection = connection.clone();
                    thread::spawn(move || connection.carry(is_reply));
                }
            }
        });
        proxy
    }

    /// On the connections that are open now, requests still arrive but their replies never do.
    pub fn lose_replies(&self) {
        self.connections
            .lock()
            .unwrap()
            .iter()
            .for_each(|each| each.loses_replies.store(true, Ordering::SeqCst));
    }

    /// Closes the connections that are open now.
    pub fn cut(&self) {
        self.connections.lock().unwrap().drain(..).for_each(|connection| connection.close());
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
    }
}

impl Connection {
    fn carry(&self, is_reply: bool) {
        let (mut from, mut to) =
            if is_reply { (&self.server, &self.client) } else { (&self.client, &self.server) };
        _ = to.set_nodelay(true);
        let mut buffer = [0; 16 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let is_lost = is_reply && self.loses_replies.load(Ordering::SeqCst);
            if !is_lost && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        self.close();
    }

    fn close(&self) {
        _ = self.client.shutdown(Shutdown::Both);
        _ = self.server.shutdown(Shutdown::Both);
    }
}
