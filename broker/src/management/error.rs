use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};
use postern_cluster::ProposeError;
use serde_json::json;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    BadRequest(String),
    #[error("log in with a user name and password that this broker knows")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Unavailable(String),
}

impl ApiError {
    pub fn no_such(kind: &str, name: &str) -> Self {
        Self::NotFound(format!("there is no {kind} {name:?}"))
    }

    fn kind(&self) -> (StatusCode, &'static str) {
        match self {
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, "bad_request"),
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "not_authorized"),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, "not_authorized"),
            Self::NotFound(_) => (StatusCode::NOT_FOUND, "Object Not Found"),
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        }
    }
}

impl From<ProposeError> for ApiError {
    fn from(error: ProposeError) -> Self {
        match error {
            ProposeError::Refused(_) => Self::BadRequest(error.to_string()),
            ProposeError::Unavailable => Self::Unavailable(error.to_string()),
        }
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        self.kind().0
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        if matches!(self, Self::Unauthorized) {
            response.insert_header((header::WWW_AUTHENTICATE, "Basic realm=\"Postern\""));
        }
        response.json(json!({ "error": self.kind().1, "reason": self.to_string() }))
    }
}
