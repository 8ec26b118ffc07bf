//! Replacing a file so that a crash leaves the old content or the new, and never a mixture.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

/// `FILE.bak`, where the Java server also keeps the previous content.
pub(crate) fn backup_path(path: &Path) -> PathBuf {
    path.with_added_extension("bak")
}

/// Keeps other processes from changing the file until the result is dropped. Read the file afresh once it is locked.
///
/// It locks the directory, since the file itself is replaced.
pub(crate) fn lock(path: &Path) -> io::Result<File> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    create_parents(&path)?;
    let directory = File::open(path.parent().unwrap_or(&path))?;
    directory.lock().map(|()| directory)
}

/// Puts `previous` in `FILE.bak` and `next` in the file. Both are on disk when this returns.
///
/// The caller supplies `previous`, so that a damaged file is never copied over a good backup.
pub(crate) fn replace(path: &Path, previous: Option<&[u8]>, next: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    // Follow a symbolic link, which a rename would replace.
    let (target, permissions) = match fs::canonicalize(&path) {
        Ok(target) => {
            let permissions = writable_permissions(&target)?;
            (target, Some(permissions))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create_parents(&path)?;
            (path.clone(), None)
        }
        Err(error) => return Err(error),
    };
    if let Some(previous) = previous {
        write_aside_and_rename(&backup_path(&path), previous, permissions.clone())?;
    }
    write_aside_and_rename(&target, next, permissions)
}

/// A rename needs only a writable directory, so a read-only file has to be noticed here.
fn writable_permissions(path: &Path) -> io::Result<Permissions> {
    let permissions = File::options().write(true).open(path)?.metadata()?.permissions();
    if permissions.readonly() {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
    }
    Ok(permissions)
}

/// A new directory survives a power cut only once its own parent has been synced.
pub(crate) fn create_parents(path: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = path.ancestors().skip(1).take_while(|directory| !directory.exists()).collect();
    let Some(innermost) = missing.first() else { return Ok(()) };
    fs::create_dir_all(innermost)?;
    missing
        .iter()
        .filter_map(|created| created.parent())
        .try_for_each(|parent| File::open(parent)?.sync_all())
}

fn write_aside_and_rename(path: &Path, content: &[u8], permissions: Option<Permissions>) -> io::Result<()> {
    let mut file = AtomicWriteFile::open(path)?;
    if let Some(permissions) = permissions {
        // A backup holds the same passwords as its original.
        file.set_permissions(permissions)?;
    }
    file.write_all(content)?;
    file.commit()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn creates_missing_directories() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("a/b/file");
        replace(&path, None, b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert!(!backup_path(&path).exists());
    }

    #[test]
    fn backup_is_as_private_as_the_original() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file.conf");
        fs::write(&path, "old").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        replace(&path, Some(b"old"), b"new").unwrap();
        for (name, content) in [("file.conf", "new"), ("file.conf.bak", "old")] {
            let path = directory.path().join(name);
            assert_eq!(fs::read_to_string(&path).unwrap(), content);
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }

    #[test]
    fn writes_through_a_symbolic_link() {
        let directory = tempfile::tempdir().unwrap();
        let (link, target) = (directory.path().join("link"), directory.path().join("target"));
        fs::write(&target, "old").unwrap();
        symlink(&target, &link).unwrap();
        replace(&link, None, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&target).unwrap(), b"new");
    }
}
