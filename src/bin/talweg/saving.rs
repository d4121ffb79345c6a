//! Looking after the files that `--save` writes.

use std::fs;
use std::io;
use std::path::Path;

use talweg::table::TableModel;

use crate::messages::Outcome;

/// Fails before the fit if a model could not be saved to `path` after it.
pub fn check_writable(path: &Path) -> Outcome {
    if path.metadata().is_ok_and(|file| !file.is_file() || file.permissions().readonly()) {
        return Err(format!("{}: it is read-only, or not a regular file", path.display()).into());
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    match tempfile::tempfile_in(folder) {
        Ok(_) => Ok(()),
        Err(cause) => {
            Err(format!("cannot save in the folder {}: {cause}", folder.display()).into())
        }
    }
}

/// Saves progress to `partial`, which nobody may read who could not read the file at `destination`.
pub fn save_progress(model: &TableModel, partial: &Path, destination: &Path) -> Outcome {
    if let Ok(destination) = destination.metadata() {
        // A save keeps the access of the file that it replaces.
        copy_access(&destination, partial)?;
    }
    Ok(model.save(partial)?)
}

#[cfg(unix)]
fn copy_access(from: &fs::Metadata, to: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    let file = fs::File::options().append(true).create(true).open(to)?;
    let has_group = fchown(&file, None, Some(from.gid())).is_ok();
    // Only root may give a file away.
    let _ = fchown(&file, Some(from.uid()), None);
    file.set_permissions(fs::Permissions::from_mode(
        from.mode() & if has_group { 0o777 } else { 0o700 },
    ))
}

#[cfg(not(unix))]
fn copy_access(_: &fs::Metadata, _: &Path) -> io::Result<()> {
    Ok(())
}
