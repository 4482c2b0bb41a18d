//! The two sides agree on a version, and each proves that it knows the cluster secret, in reads of fixed size, before
//! any frame. Every release must go on speaking this as it is.

use std::ops::RangeInclusive;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use postern_catalog::Release;
use sha2::Sha256;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::error::PeerError;
use super::wire::FrameEncoding;

const GREETING: [u8; 7] = *b"postern";
/// Earlier versions end their greeting after the nonce.
const FIRST_VERSION_WITH_RANGE: u8 = 9;
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);

/// The role is signed too, so that a proof cannot be reflected back at its sender.
#[derive(Clone, Copy)]
pub enum Role {
    Dialer = 0,
    Listener = 1,
}

struct Hello {
    versions: RangeInclusive<u8>,
    nonce: [u8; 32],
}

impl Hello {
    fn to_bytes(&self) -> Vec<u8> {
        let (oldest, newest) = self.versions.clone().into_inner();
        [&GREETING[..], &[newest], &self.nonce, &[oldest]].concat()
    }

    async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Result<Self, PeerError> {
        if read_array(stream).await? != GREETING {
            return Err(PeerError::NotAPeer);
        }
        let newest = stream.read_u8().await?;
        let nonce = read_array(stream).await?;
        let oldest = match newest {
            FIRST_VERSION_WITH_RANGE.. => stream.read_u8().await?,
            only => only,
        };
        let versions = oldest..=newest;
        Ok(Self { versions, nonce })
    }
}

/// Returns how to encode a link's frames for the other side.
pub async fn handshake<S>(
    stream: &mut S,
    secret: &str,
    release: &Release,
    role: Role,
) -> Result<FrameEncoding, PeerError>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let ours = Hello {
        versions: release.peer_versions.clone(),
        nonce: postern_seams::secret(),
    };
    send(stream, &ours.to_bytes()).await?;
    let theirs = Hello::read(stream).await?;
    let agreed = ours.versions.end().min(theirs.versions.end());
    if !(ours.versions.contains(agreed) && theirs.versions.contains(agreed)) {
        return Err(PeerError::NoCommonVersion {
            ours: ours.versions,
            theirs: theirs.versions,
        });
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
    verified.map_err(|_| PeerError::WrongSecret)?;
    Ok(if ours.versions.end() == theirs.versions.end() {
        FrameEncoding::ByPosition
    } else {
        FrameEncoding::ByName(release.amend_frame)
    })
}

fn proof(
    secret: &str,
    role: Role,
    challenge: &Hello,
    own: &Hello,
) -> Result<Hmac<Sha256>, PeerError> {
    let mac =
        Hmac::<Sha256>::new_from_slice(secret.as_bytes()).map_err(|_| PeerError::WrongSecret)?;
    Ok(mac
        .chain_update([role as u8])
        .chain_update(challenge.to_bytes())
        .chain_update(own.to_bytes()))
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

    type Outcome = Result<FrameEncoding, PeerError>;

    async fn meet(secrets: [&str; 2], versions: [RangeInclusive<u8>; 2]) -> [Outcome; 2] {
        let releases = versions.map(|peer_versions| Release {
            peer_versions,
            ..Release::THIS
        });
        let (mut dialer, mut listener) = tokio::io::duplex(256);
        let outcomes = tokio::join!(
            handshake(&mut dialer, secrets[0], &releases[0], Role::Dialer),
            handshake(&mut listener, secrets[1], &releases[1], Role::Listener)
        );
        outcomes.into()
    }

    #[tokio::test]
    async fn both_sides_need_the_same_secret() {
        assert!(matches!(
            meet(["a", "b"], [9..=9, 9..=9]).await,
            [Err(PeerError::WrongSecret), Err(PeerError::WrongSecret)]
        ));
    }

    #[tokio::test]
    async fn peers_need_a_common_version_and_name_their_fields_unless_they_are_alike() {
        let ranges = || (9..12).flat_map(|oldest| (oldest..12).map(move |newest| oldest..=newest));
        for (one, other) in ranges().flat_map(|one| ranges().map(move |other| (one.clone(), other)))
        {
            let overlaps = one.clone().any(|version| other.contains(&version));
            let is_alike = one.end() == other.end();
            for outcome in meet(["a", "a"], [one, other]).await {
                match outcome {
                    Ok(FrameEncoding::ByPosition) => assert!(is_alike),
                    Ok(FrameEncoding::ByName(_)) => assert!(overlaps && !is_alike),
                    Err(PeerError::NoCommonVersion { .. }) => assert!(!overlaps),
                    Err(error) => panic!("{error}"),
                }
            }
        }
    }

    #[tokio::test]
    async fn the_first_release_is_refused_without_a_wait_for_its_range() {
        let (mut dialer, mut first) = tokio::io::duplex(256);
        let greeting = [&GREETING[..], &[3], &[0; 32]].concat();
        first.write_all(&greeting).await.unwrap();
        assert!(matches!(
            handshake(&mut dialer, "a", &Release::THIS, Role::Dialer).await,
            Err(PeerError::NoCommonVersion { theirs, .. }) if theirs == (3..=3)
        ));
    }

    #[tokio::test]
    async fn an_echo_proves_nothing() {
        let (mut dialer, mirror) = tokio::io::duplex(256);
        let (mut reader, mut writer) = tokio::io::split(mirror);
        tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
        assert!(matches!(
            handshake(&mut dialer, "a", &Release::THIS, Role::Dialer).await,
            Err(PeerError::WrongSecret)
        ));
    }
}
