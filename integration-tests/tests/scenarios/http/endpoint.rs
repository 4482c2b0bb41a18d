//! A server on loopback for webhooks to call.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use postern_integration_tests::wait_for;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone)]
pub struct Call {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Default)]
struct State {
    calls: Mutex<Vec<Call>>,
    /// The status line's end, and any headers. While it is `None`, calls wait.
    answer: Mutex<Option<String>>,
    answer_set: Condvar,
    connections: AtomicUsize,
}

pub struct Endpoint {
    pub port: u16,
    state: Arc<State>,
}

impl Endpoint {
    pub fn start() -> Self {
        Self::serving(serve)
    }

    pub fn with_tls(certificate: &str, key: &str) -> Self {
        let config = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(certificate).unwrap()],
            PrivateKeyDer::from_pem_file(key).unwrap(),
        );
        let config = Arc::new(config.unwrap());
        Self::serving(move |stream, state| {
            serve(
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream),
                state,
            )
        })
    }

    fn serving(
        serve: impl Fn(TcpStream, &State) -> io::Result<()> + Clone + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Self {
            port: listener.local_addr().unwrap().port(),
            state: Arc::default(),
        };
        endpoint.answer("204 No Content");
        let state = endpoint.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, serve) = (state.clone(), serve.clone());
                state.connections.fetch_add(1, Ordering::SeqCst);
                thread::spawn(move || serve(stream, &state));
            }
        });
        endpoint
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/hook", self.port)
    }

    pub fn answer(&self, status: &str) {
        *self.state.answer.lock().unwrap() = Some(status.to_owned());
        self.state.answer_set.notify_all();
    }

    pub fn hold_answers(&self) {
        *self.state.answer.lock().unwrap() = None;
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::SeqCst)
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.calls.lock().unwrap().clone()
    }

    /// Waits for it. The first is number 1.
    #[track_caller]
    pub fn call(&self, number: usize) -> Call {
        wait_for("the endpoint is called", || {
            self.state.calls.lock().unwrap().get(number - 1).cloned()
        })
    }
}

fn serve(stream: impl Read + Write, state: &State) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let Some(path) = head
            .first()
            .and_then(|line| line.strip_prefix("POST ")?.split(' ').next())
        else {
            return Ok(());
        };
        let fields = head.iter().filter_map(|line| line.split_once(": "));
        let headers = BTreeMap::from_iter(
            fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())),
        );
        let mut body = vec![
            0;
            headers
                .get("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        stream.read_exact(&mut body)?;
        let (path, body) = (path.to_owned(), String::from_utf8(body).unwrap());
        state.calls.lock().unwrap().push(Call {
            path,
            headers,
            body,
        });
        let answer = state
            .answer_set
            .wait_while(state.answer.lock().unwrap(), |answer| answer.is_none());
        let status = answer.unwrap().clone().unwrap();
        stream
            .get_mut()
            .write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").as_bytes())?;
    }
}
