//! The protocols that clients and operators speak. Each translates onto `session` or `admin`.

pub mod amqp;
pub mod connection;
pub mod console;
pub mod http;
pub mod management;
pub mod monitoring;
pub mod mqtt;
pub mod native;
pub mod stomp;
pub mod web;
pub mod webhooks;
