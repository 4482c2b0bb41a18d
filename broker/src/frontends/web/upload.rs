//! A file that is sent as the whole body, or as the field `file` of a form.

use std::convert::Infallible;

use actix_web::http::header::CONTENT_TYPE;
use multer::{Multipart, parse_boundary};

use super::{ApiError, Body, Extract, Incoming, Operation};

pub struct Upload<const LIMIT: usize>(pub Vec<u8>);

impl<const LIMIT: usize> Extract for Upload<LIMIT> {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let Body(body) = Body::<LIMIT>::extract(incoming).await?;
        let Some(boundary) = incoming
            .header(CONTENT_TYPE)
            .and_then(|kind| parse_boundary(kind).ok())
        else {
            return Ok(Self(body));
        };
        let broken = |error| ApiError::bad(format!("the form cannot be read: {error}"));
        let mut form = Multipart::new(
            futures_util::stream::iter([Ok::<_, Infallible>(body)]),
            boundary,
        );
        while let Some(field) = form.next_field().await.map_err(broken)? {
            if field.name() == Some("file") {
                return Ok(Self(field.bytes().await.map_err(broken)?.into()));
            }
        }
        Err(ApiError::bad("the form has no field named file"))
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.set_json_body::<serde_json::Value>();
    }
}
