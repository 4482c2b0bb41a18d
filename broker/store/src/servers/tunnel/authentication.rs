//! Answers the server's request for a password, if the demands allow the method. postgres-protocol does the sums.

use std::io;

use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;

use super::demands::Demands;
use super::upstream::Upstream;
use crate::servers::failure::{AuthenticationProblem, Failure};
use crate::servers::tls::binding_hash;

const OK: u32 = 0;
const CLEARTEXT: u32 = 3;
const MD5: u32 = 5;
const GSS: u32 = 7;
const SSPI: u32 = 9;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

pub struct Credentials<'a> {
    pub user: &'a str,
    pub password: &'a str,
    pub demands: &'a Demands,
}

impl Credentials<'_> {
    /// Follows the start-up message, and ends once the server has said AuthenticationOk.
    pub async fn present_to(&self, server: &mut Upstream) -> Result<(), Failure> {
        let (code, data) = server.next_request().await?;
        let method = match code {
            OK => "none",
            CLEARTEXT => "password",
            MD5 => "md5",
            SASL if offers(&data, SCRAM_SHA_256) || offers(&data, SCRAM_SHA_256_PLUS) => {
                "scram-sha-256"
            }
            SASL => "oauth",
            GSS => "gss",
            SSPI => "sspi",
            _ => return Err(Failure::Garbled),
        };
        if !self.demands.allow(method) {
            return Err(AuthenticationProblem::Forbidden(method).into());
        }
        let must_bind = self.demands.channel_binding;
        let binding = must_bind
            .then(|| binding(server, code, &data))
            .transpose()?;
        match method {
            "none" => return Ok(()),
            "gss" | "sspi" | "oauth" => {
                return Err(AuthenticationProblem::Unsupported(method).into());
            }
            _ if self.password.is_empty() => return Err(AuthenticationProblem::NoPassword.into()),
            "password" => send_password(server, self.password).await?,
            "md5" => {
                let salt = data.try_into().map_err(|_| Failure::Garbled)?;
                let hash = md5_hash(self.user.as_bytes(), self.password.as_bytes(), salt);
                send_password(server, &hash).await?;
            }
            _ => self.scram(server, binding).await?,
        }
        expect(server, OK).await.map(drop)
    }

    async fn scram(&self, server: &mut Upstream, binding: Option<Vec<u8>>) -> Result<(), Failure> {
        let (mechanism, binding) = match binding {
            Some(hash) => (
                SCRAM_SHA_256_PLUS,
                ChannelBinding::tls_server_end_point(hash),
            ),
            None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        let mut scram = ScramSha256::new(self.password.as_bytes(), binding);
        send(server, |message| {
            frontend::sasl_initial_response(mechanism, scram.message(), message)
        })
        .await?;

        let challenge = expect(server, SASL_CONTINUE).await?;
        // Thousands of hashes would hold up the actors of this thread.
        let solving = tokio::task::spawn_blocking(move || scram.update(&challenge).map(|()| scram));
        let mut scram = solving
            .await
            .map_err(io::Error::other)?
            .map_err(|_| AuthenticationProblem::Unproven)?;
        send(server, |message| {
            frontend::sasl_response(scram.message(), message)
        })
        .await?;

        let proof = expect(server, SASL_FINAL).await?;
        Ok(scram
            .finish(&proof)
            .map_err(|_| AuthenticationProblem::Unproven)?)
    }
}

fn offers(mechanisms: &[u8], wanted: &str) -> bool {
    mechanisms
        .split(|byte| *byte == 0)
        .any(|mechanism| mechanism == wanted.as_bytes())
}

fn binding(server: &Upstream, code: u32, data: &[u8]) -> Result<Vec<u8>, AuthenticationProblem> {
    use AuthenticationProblem::Unbound;
    let certificate = server.certificate.as_ref();
    let certificate = certificate.ok_or(Unbound("the connection has no TLS"))?;
    if code != SASL || !offers(data, SCRAM_SHA_256_PLUS) {
        return Err(Unbound("the server does not offer it"));
    }
    binding_hash(certificate).ok_or(Unbound(
        "the server's certificate is signed with neither RSA PKCS #1 nor ECDSA",
    ))
}

async fn expect(server: &mut Upstream, expected: u32) -> Result<Vec<u8>, Failure> {
    match server.next_request().await? {
        (code, data) if code == expected => Ok(data),
        _ => Err(AuthenticationProblem::Unproven.into()),
    }
}

async fn send_password(server: &mut Upstream, password: &str) -> io::Result<()> {
    send(server, |message| {
        frontend::password_message(password.as_bytes(), message)
    })
    .await
}

async fn send(
    server: &mut Upstream,
    write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
) -> io::Result<()> {
    let mut message = BytesMut::new();
    write(&mut message)?;
    server.send(&message).await
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::servers::address::Host;
    use crate::servers::url::Parameters;

    /// The error, and what was sent, against a server that makes these requests.
    async fn fail(query: &str, requests: &[(u32, &[u8])]) -> (String, Vec<u8>) {
        let (ours, mut theirs) = tokio::io::duplex(1024);
        for (code, data) in requests {
            let length = 8 + data.len() as u32;
            theirs
                .write_all(&[b"R", &length.to_be_bytes()[..], &code.to_be_bytes(), data].concat())
                .await
                .unwrap();
        }
        let demands = Demands::new(
            &Parameters::of(&format!("postgres://?{query}")),
            &Host::Socket("/".into()),
        )
        .unwrap();
        let credentials = Credentials {
            user: "u",
            password: "hunter2",
            demands: &demands,
        };
        let error = credentials
            .present_to(&mut Upstream::plain(ours))
            .await
            .unwrap_err();
        let mut sent = Vec::new();
        theirs.read_to_end(&mut sent).await.unwrap();
        (error.to_string(), sent)
    }

    #[tokio::test]
    async fn a_forbidden_method_gets_no_password() {
        for query in ["require_auth=scram-sha-256", "channel_binding=require"] {
            let (error, sent) = fail(query, &[(CLEARTEXT, b"")]).await;
            assert!(sent.is_empty(), "{error}");
        }
    }

    #[tokio::test]
    async fn a_server_cannot_cut_scram_short() {
        for second in [OK, CLEARTEXT] {
            let (error, _) = fail(
                "require_auth=scram-sha-256",
                &[(SASL, b"SCRAM-SHA-256\0\0"), (second, b"")],
            )
            .await;
            assert!(error.contains("did not prove"), "{error}");
        }
    }
}
