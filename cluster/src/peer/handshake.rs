//! Each side proves that it knows the cluster secret, in reads of fixed size, before any frame.

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::error::{PeerError, VERSION};

const GREETING: [u8; 7] = *b"postern";
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);

type Nonce = [u8; 32];

/// The role is signed too, so that a proof cannot be reflected back at its sender.
#[derive(Clone, Copy)]
pub enum Role {
    Dialer = 0,
    Listener = 1,
}

pub async fn handshake<S>(stream: &mut S, secret: &str, role: Role) -> Result<(), PeerError>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let ours: Nonce = postern_seams::secret();
    send(stream, &[&GREETING[..], &[VERSION], &ours].concat()).await?;
    if read_array(stream).await? != GREETING {
        return Err(PeerError::NotAPeer);
    }
    let [version] = read_array(stream).await?;
    let theirs: Nonce = read_array(stream).await?;
    if version != VERSION {
        return Err(PeerError::OtherVersion(version));
    }

    let our_proof = proof(secret, role, &theirs, &ours)?.finalize().into_bytes();
    let their_role = match role {
        Role::Dialer => {
            send(stream, &our_proof).await?;
            Role::Listener
        }
        Role::Listener => Role::Dialer,
    };
    let their_proof: [u8; 32] = read_array(stream).await?;
    let verified = proof(secret, their_role, &ours, &theirs)?.verify_slice(&their_proof);
    if let Role::Listener = role {
        // A stranger gets zeros: enough to tell it why, and nothing to guess the secret from.
        let reply = verified.map_or(&[0; 32][..], |()| &our_proof);
        send(stream, reply).await?;
    }
    verified.map_err(|_| PeerError::WrongSecret)
}

fn proof(
    secret: &str,
    role: Role,
    challenge: &Nonce,
    own: &Nonce,
) -> Result<Hmac<Sha256>, PeerError> {
    let mac =
        Hmac::<Sha256>::new_from_slice(secret.as_bytes()).map_err(|_| PeerError::WrongSecret)?;
    Ok(mac
        .chain_update([role as u8])
        .chain_update(challenge)
        .chain_update(own))
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> std::io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

async fn read_array<const N: usize>(
    stream: &mut (impl AsyncRead + Unpin),
) -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn both_sides_need_the_same_secret() {
        let (mut dialer, mut listener) = tokio::io::duplex(256);
        let results = tokio::join!(
            handshake(&mut dialer, "a", Role::Dialer),
            handshake(&mut listener, "a", Role::Listener)
        );
        assert!(matches!(results, (Ok(()), Ok(()))));
        let results = tokio::join!(
            handshake(&mut dialer, "a", Role::Dialer),
            handshake(&mut listener, "b", Role::Listener)
        );
        assert!(matches!(
            results,
            (Err(PeerError::WrongSecret), Err(PeerError::WrongSecret))
        ));
    }

    #[tokio::test]
    async fn a_newer_peer_is_refused() {
        let (mut dialer, mut newer) = tokio::io::duplex(256);
        let greeting = [&GREETING[..], &[VERSION + 1], &[0; 32]].concat();
        newer.write_all(&greeting).await.unwrap();
        assert!(
            matches!(handshake(&mut dialer, "a", Role::Dialer).await, Err(PeerError::OtherVersion(version)) if version > VERSION)
        );
    }

    #[tokio::test]
    async fn an_echo_proves_nothing() {
        let (mut dialer, mirror) = tokio::io::duplex(256);
        let (mut reader, mut writer) = tokio::io::split(mirror);
        tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
        assert!(matches!(
            handshake(&mut dialer, "a", Role::Dialer).await,
            Err(PeerError::WrongSecret)
        ));
    }
}
