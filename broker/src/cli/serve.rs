//! `postern serve` runs one node until it is asked to stop.

use std::io;

use postern_store::ReleaseManifest;
use tokio::sync::oneshot;

use super::CliError;
use crate::server;
use crate::server::logging;
use crate::server::settings::{Settings, SettingsArgs};
use crate::server::signals::stop_signal;

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Stop when standard input is closed, so that the node exits with its parent process
    #[arg(long)]
    supervised: bool,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub async fn run(args: ServeArgs, manifest: ReleaseManifest) -> Result<(), CliError> {
    let settings = Settings::load(&args.settings)?;
    logging::init(&settings);
    // In huge pages, the allocator's sparse heaps are resident whole, which triples a busy node's size.
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::thread::disable_transparent_huge_pages(true) {
        tracing::debug!(%error, "cannot turn transparent huge pages off");
    }
    let signalled = stop_signal()?;
    let stop_requested = async {
        tokio::select! {
            () = signalled => {}
            () = input_closed(), if args.supervised => {}
        }
    };
    Ok(server::run(settings, manifest, stop_requested).await?)
}

/// Reads on a thread of its own: the runtime would wait at exit for a read on one of its threads.
async fn input_closed() {
    let (open, closed) = oneshot::channel::<()>();
    std::thread::spawn(move || {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(open);
    });
    _ = closed.await;
}
