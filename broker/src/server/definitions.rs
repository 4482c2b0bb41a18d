//! The definitions that `load_definitions` names, which a node imports before it serves.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::ServeError;
use crate::frontends::management::{MAX_DEFINITIONS_BYTES, ManagementResources, import_at_start};

/// Each with its contents.
pub struct DefinitionFiles(Vec<(PathBuf, Vec<u8>)>);

impl DefinitionFiles {
    /// A folder stands for its `.json` files, in the order of their names.
    pub fn read(path: Option<&Path>) -> Result<Self, ServeError> {
        let paths = match path {
            Some(folder) if folder.is_dir() => {
                files_in(folder).map_err(|cause| unusable(folder, cause))?
            }
            path => Vec::from_iter(path.map(Path::to_owned)),
        };
        let read = |path: PathBuf| {
            contents(&path)
                .map_err(|cause| unusable(&path, cause))
                .map(|bytes| (path, bytes))
        };
        paths
            .into_iter()
            .map(read)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub async fn import(self, node: &ManagementResources) -> Result<(), ServeError> {
        for (path, bytes) in self.0 {
            let imported = import_at_start(
                &bytes,
                &node.sessions,
                node.audit.clone(),
                node.limits.quota,
            )
            .await;
            let imported = imported.map_err(|cause| unusable(&path, cause))?;
            for skipped in imported.skipped.into_iter().chain(imported.warnings) {
                tracing::warn!(
                    kind = skipped.kind,
                    name = skipped.name,
                    reason = skipped.reason,
                    "a definition was skipped or only partly applied"
                );
            }
            tracing::info!(?path, "imported definitions");
        }
        Ok(())
    }
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
    });
    paths.sort();
    if paths.is_empty() {
        return Err(io::Error::other("it has no .json file"));
    }
    Ok(paths)
}

fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_DEFINITIONS_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > MAX_DEFINITIONS_BYTES {
        return Err(io::Error::other(format!(
            "it must take at most {MAX_DEFINITIONS_BYTES} bytes"
        )));
    }
    Ok(bytes)
}

fn unusable(path: &Path, cause: impl ToString) -> ServeError {
    ServeError::File {
        key: "load_definitions",
        path: path.to_owned(),
        cause: cause.to_string().replace("the body", "the file"),
    }
}
