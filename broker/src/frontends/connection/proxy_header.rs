//! The PROXY protocol, versions 1 and 2: a load balancer says whose connection this is, before anything else.

use std::io;

use ppp::{v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Addresses;

const LONGEST_LINE: usize = 107;
/// The start of a version 2 header, which ends with the length of the rest.
const FIXED_BYTES: usize = 16;
const MAX_VARIABLE_BYTES: usize = 4096;

/// Reads no byte beyond the header. `None` if it names no client, as in a balancer's own check.
pub async fn read(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Addresses>> {
    let mut header = vec![0; v1::PROTOCOL_PREFIX.len()];
    socket.read_exact(&mut header).await?;
    if header == v1::PROTOCOL_PREFIX.as_bytes() {
        while !header.ends_with(b"\r\n") && header.len() < LONGEST_LINE {
            header.push(socket.read_u8().await?);
        }
        return Ok(
            match v1::Header::try_from(&header[..])
                .map_err(invalid)?
                .addresses
            {
                v1::Addresses::Tcp4(ends) => Some(of_ipv4(ends)),
                v1::Addresses::Tcp6(ends) => Some(of_ipv6(ends)),
                v1::Addresses::Unknown => None,
            },
        );
    } else if !v2::PROTOCOL_PREFIX.starts_with(&header) {
        return Err(invalid("it is missing"));
    }
    extend_to(FIXED_BYTES, &mut header, socket).await?;
    let variable_bytes = usize::from(u16::from_be_bytes([
        header[FIXED_BYTES - 2],
        header[FIXED_BYTES - 1],
    ]));
    if variable_bytes > MAX_VARIABLE_BYTES {
        return Err(invalid("it is too long"));
    }
    extend_to(FIXED_BYTES + variable_bytes, &mut header, socket).await?;
    let header = v2::Header::try_from(&header[..]).map_err(invalid)?;
    Ok(match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(ends)) => Some(of_ipv4(ends)),
        (v2::Command::Proxy, v2::Addresses::IPv6(ends)) => Some(of_ipv6(ends)),
        _ => None,
    })
}

async fn extend_to(
    length: usize,
    header: &mut Vec<u8>,
    socket: &mut (impl AsyncRead + Unpin),
) -> io::Result<()> {
    let start = header.len();
    header.resize(length, 0);
    socket.read_exact(&mut header[start..]).await.map(drop)
}

fn of_ipv4(ends: v1::IPv4) -> Addresses {
    Addresses {
        peer: (ends.source_address, ends.source_port).into(),
        local: (ends.destination_address, ends.destination_port).into(),
    }
}

fn of_ipv6(ends: v1::IPv6) -> Addresses {
    Addresses {
        peer: (ends.source_address, ends.source_port).into(),
        local: (ends.destination_address, ends.destination_port).into(),
    }
}

fn invalid(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("this listener needs a PROXY header: {cause}"),
    )
}
