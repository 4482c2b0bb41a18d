//! Lets a client open a WebSocket on a protocol's own port. Such a client begins with an HTTP request.

use std::io;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::server::{Request, create_response, write_response};
use tungstenite::http::HeaderValue;
use tungstenite::http::header::SEC_WEBSOCKET_PROTOCOL;

use super::ByteStream;
use super::websocket::WebSocket;
use crate::frontends::web::{Gate, refuse_other_sites};

const MAX_REQUEST_BYTES: usize = 16 << 10;
const FIRST_READ_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub struct Subprotocols {
    /// The best first.
    pub names: &'static [&'static str],
    /// What is UTF-8 goes in text frames.
    pub prefers_text: bool,
}

/// Returns the stream of the protocol's bytes, and those that have been read from it already.
pub async fn upgrade_if_asked(
    mut stream: impl ByteStream,
    offered: Subprotocols,
    gate: &Gate,
) -> io::Result<(Box<dyn ByteStream>, BytesMut)> {
    let mut input = BytesMut::new();
    read_more(&mut stream, &mut input).await?;
    // No protocol's first frame starts as `GET` does.
    if !input.starts_with(b"G") {
        return Ok((Box::new(stream), input));
    }
    let response = loop {
        match Request::try_parse(&input) {
            Ok(Some((length, request))) => {
                input.advance(length);
                break accept(&request, offered, gate);
            }
            Ok(None) if input.len() < MAX_REQUEST_BYTES => {
                read_more(&mut stream, &mut input).await?
            }
            Ok(None) => break Err(bad_request("the request is too long")),
            Err(error) => break Err(bad_request(error)),
        }
    };
    let refusal = response
        .as_ref()
        .err()
        .map(|(_, cause)| io::Error::other(cause.clone()));
    let response = response.unwrap_or_else(|(status, cause)| {
        format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{cause}", cause.len()).into()
    });
    stream.write_all(&response).await?;
    stream.flush().await?;
    refusal.map_or(
        Ok((
            Box::new(WebSocket::new(stream, input, offered.prefers_text)),
            BytesMut::new(),
        )),
        Err,
    )
}

async fn read_more(stream: &mut impl ByteStream, input: &mut BytesMut) -> io::Result<()> {
    input.reserve(FIRST_READ_BYTES.max(input.len()));
    match stream.read_buf(input).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    }
}

/// A status and a cause.
type Refusal = (&'static str, String);

fn bad_request(cause: impl std::fmt::Display) -> Refusal {
    (
        "400 Bad Request",
        format!("this port takes HTTP only to open a WebSocket: {cause}"),
    )
}

fn accept(request: &Request, offered: Subprotocols, gate: &Gate) -> Result<Vec<u8>, Refusal> {
    let header = |name: &str| Some(request.headers().get(name)?.to_str().unwrap_or_default());
    refuse_other_sites(gate, header).map_err(|cause| ("403 Forbidden", cause.to_owned()))?;
    let mut response = create_response(request).map_err(bad_request)?;
    let lists = request.headers().get_all(SEC_WEBSOCKET_PROTOCOL);
    let asked = Vec::from_iter(
        lists
            .iter()
            .flat_map(|list| list.to_str().unwrap_or_default().split(',').map(str::trim)),
    );
    match offered.names.iter().find(|name| asked.contains(name)) {
        Some(name) => {
            _ = response
                .headers_mut()
                .insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(name))
        }
        None if asked.is_empty() => {}
        None => {
            return Err(bad_request(format_args!(
                "the subprotocol must be one of {}",
                offered.names.join(", ")
            )));
        }
    }
    let mut encoded = Vec::new();
    write_response(&mut encoded, &response).map_err(bad_request)?;
    Ok(encoded)
}
