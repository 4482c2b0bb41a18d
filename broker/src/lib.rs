pub mod cli;
mod lock_file;
pub mod logging;
pub mod private_database;
pub mod settings;
