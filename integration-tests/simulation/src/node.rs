//! The program of a node's process: the real broker, with simulated sockets and HTTP requests brought to it.

use std::rc::Rc;

use actix_web::dev::{Service, ServiceResponse};
use actix_web::http::Method;
use actix_web::test::{TestRequest, call_service, init_service, read_body};
use actix_web::{App, web};
use postern::embedded::{Node, ServeError, Surroundings};
use postern::settings::Settings;
use postern_cluster::{CatalogCopy, Cluster};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

use crate::network::address_of;
use crate::socket::Socket;

pub enum Input {
    Native(Socket),
    Amqp(Socket),
    Mqtt(Socket),
    Http(Request),
    Terminate,
}

pub struct Request {
    /// One that starts with `/api/` goes to the management API.
    pub path: String,
    pub method: Method,
    pub body: String,
    pub answer: oneshot::Sender<(u16, Value)>,
}

/// Returns when the process would exit. `serving` is told once the node takes clients.
pub async fn run(
    settings: Settings,
    outside: Surroundings<impl CatalogCopy>,
    serving: impl FnOnce(Cluster, mpsc::UnboundedSender<Input>),
) -> Result<(), ServeError> {
    let mut node = Node::start(&settings, outside).await?;
    let (sender, mut inputs) = mpsc::unbounded_channel();
    serving(node.cluster().clone(), sender);
    // Building a site takes long, and most processes are never asked.
    let (mut http, mut management) = (None, None);
    loop {
        let input = tokio::select! {
            input = inputs.recv() => input,
            ended = node.ended() => ended.map(|()| None)?,
        };
        match input {
            Some(Input::Native(socket)) => node.serve_native(&settings, socket),
            Some(Input::Amqp(socket)) => node.serve_amqp(&settings, socket),
            Some(Input::Mqtt(socket)) => node.serve_mqtt(address_of(settings.node_id), socket),
            Some(Input::Http(request)) => {
                let is_management = request.path.starts_with("/api/");
                let site = if is_management {
                    &mut management
                } else {
                    &mut http
                };
                if site.is_none() {
                    let mount = |config: &mut web::ServiceConfig| match is_management {
                        true => node.mount_management(&settings, config),
                        false => node.mount_http(config),
                    };
                    *site = Some(Rc::new(init_service(App::new().configure(mount)).await));
                }
                site.clone().map(|site| spawn_local(answer(site, request)));
            }
            Some(Input::Terminate) | None => break,
        }
    }
    drop(inputs);
    node.stop().await;
    Ok(())
}

async fn answer(
    site: Rc<
        impl Service<actix_http::Request, Response = ServiceResponse, Error = actix_web::Error>,
    >,
    request: Request,
) {
    let built = TestRequest::with_uri(&request.path)
        .method(request.method)
        .peer_addr(address_of(0))
        .insert_header(("authorization", "Basic Z3Vlc3Q6Z3Vlc3Q="))
        .insert_header(("content-type", "application/json"))
        .set_payload(request.body);
    let response = call_service(&*site, built.to_request()).await;
    let status = response.status().as_u16();
    let body = serde_json::from_slice(&read_body(response).await).unwrap_or_default();
    _ = request.answer.send((status, body));
}
