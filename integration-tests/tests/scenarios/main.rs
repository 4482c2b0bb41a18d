//! Every scenario, in one binary so that it is linked once.

mod access;
mod amqp;
mod bad_input;
mod bounds;
mod broadcast;
mod catalog;
mod commands;
mod database;
mod deduplication;
mod delays;
mod delivery;
mod failover;
mod fan_out;
mod faults;
mod http;
mod lifetimes;
mod management;
mod members;
mod monitoring;
mod native;
mod policies;
mod routing;
mod serving;
mod sql;
mod streams;
mod suites;
