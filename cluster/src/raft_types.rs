//! Tells openraft what a log entry holds, and what applying one returns.

use std::io::Cursor;

use postern_catalog::{Command, Outcome, Refusal};

openraft::declare_raft_types!(pub Types: D = Command, R = Result<Outcome, Refusal>);
