use crate::PATIENCE;

pub struct Response {
    pub status: u16,
    pub body: String,
}

/// `None` if nothing answers.
pub fn http(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Option<Response> {
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let config =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(PATIENCE));
    let mut response = config.build().new_agent().run(request.body(body).unwrap()).ok()?;
    Some(Response { status: response.status().as_u16(), body: response.body_mut().read_to_string().ok()? })
}
