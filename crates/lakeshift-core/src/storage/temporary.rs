//! A file on a local disk that gets its name only when it is whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::unnamed::Unnamed;
use super::local::TEMPORARY_PREFIX;

/// A file that is gone unless it is given its name.
pub struct Temporary {
    /// Empty once it has its name.
    path: PathBuf,
    /// Set if no folder has it yet, so that `path` leads through the process's own descriptors.
    unnamed: Option<Unnamed>,
}

fn temporary_name(beside: &Path) -> PathBuf {
    beside.with_file_name(format!("{TEMPORARY_PREFIX}{}", uuid::Uuid::new_v4().simple()))
}

/// Takes a step that makes a file beside `path`, and makes the folder if need be.
fn in_folder_of<T>(path: &Path, step: impl Fn() -> io::Result<T>) -> io::Result<T> {
    step().or_else(|error| match path.parent() {
        Some(folder) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(folder).and_then(|()| step())
        }
        _ => Err(error),
    })
}

impl Temporary {
    /// Under a hidden name in the folder of `path`.
    pub fn beside(path: &Path) -> io::Result<(Self, File)> {
        let temporary = temporary_name(path);
        let file = in_folder_of(path, || File::create_new(&temporary))?;
        Ok((Self { path: temporary, unnamed: None }, file))
    }

    /// With no name at all, where the system allows that. Its folder then changes once, and not three times.
    pub(crate) fn unnamed_beside(path: &Path) -> io::Result<(Self, Arc<File>)> {
        Ok(match path.parent().and_then(Unnamed::in_folder) {
            Some(unnamed) => {
                let (path, file) = (unnamed.path(), unnamed.file.clone());
                (Self { path, unnamed: Some(unnamed) }, file)
            }
            None => Self::beside(path).map(|(temporary, file)| (temporary, file.into()))?,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces any file of that name.
    pub fn rename(mut self, to: &Path) -> io::Result<()> {
        if let Some(unnamed) = &self.unnamed {
            match in_folder_of(to, || unnamed.link(to)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                linked => return linked,
            }
            let named = temporary_name(to);
            unnamed.link(&named)?;
            (self.path, self.unnamed) = (named, None);
        }
        fs::rename(&self.path, to)?;
        self.path.clear();
        Ok(())
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if self.unnamed.is_none() && !self.path.as_os_str().is_empty() {
            _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::{AsRawFd, RawFd};
    use std::sync::{LazyLock, Once};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};
    use rustix::io::fcntl_dupfd_cloexec;
    use rustix::process::{Resource, getrlimit};
    use tokio::sync::{Semaphore, SemaphorePermit};

    use super::{Arc, File, Path, PathBuf, io};

    const DESCRIPTORS: &str = "/proc/self/fd";

    /// Each stays open until it has its name, and most of the process's descriptors have to be left for other work.
    static ALLOWED: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(if Path::new(DESCRIPTORS).exists() { most_open() } else { 0 }));

    fn most_open() -> usize {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 16) as usize;
        limit.saturating_sub(512) / 4
    }

    /// Linux starts with room for 64 descriptors, and holds up every thread for about 10 ms each time that it doubles that.
    fn make_room(file: &File) {
        static ONCE: Once = Once::new();
        if file.as_raw_fd() >= 56 {
            ONCE.call_once(|| _ = fcntl_dupfd_cloexec(file, most_open() as RawFd + 256));
        }
    }

    pub struct Unnamed {
        pub file: Arc<File>,
        _permit: SemaphorePermit<'static>,
    }

    impl Unnamed {
        pub fn in_folder(folder: &Path) -> Option<Self> {
            let (_permit, flags) =
                (ALLOWED.try_acquire().ok()?, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC);
            let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
            make_room(&file);
            Some(Self { file: file.into(), _permit })
        }

        pub fn path(&self) -> PathBuf {
            format!("{DESCRIPTORS}/{}", self.file.as_raw_fd()).into()
        }

        pub fn link(&self, to: &Path) -> io::Result<()> {
            Ok(linkat(CWD, self.path(), CWD, to, AtFlags::SYMLINK_FOLLOW)?)
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{Arc, ErrorKind, File, Path, PathBuf, io};

    pub struct Unnamed {
        pub file: Arc<File>,
    }

    impl Unnamed {
        pub fn in_folder(_: &Path) -> Option<Self> {
            None
        }

        pub fn path(&self) -> PathBuf {
            PathBuf::new()
        }

        pub fn link(&self, _: &Path) -> io::Result<()> {
            Err(ErrorKind::Unsupported.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_shows_only_under_its_name_which_may_be_taken_or_have_lost_its_folder() {
        let root = tempfile::tempdir().unwrap();
        let (folder, path) = (root.path().join("p=1"), root.path().join("p=1/a"));
        let written = |text: &str| {
            let (temporary, file) = Temporary::unnamed_beside(&path).unwrap();
            (&*file).write_all(text.as_bytes()).unwrap();
            temporary
        };
        let contents = || {
            Vec::from_iter(
                fs::read_dir(&folder).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap()),
            )
        };
        for text in ["new", "replaced"] {
            written(text).rename(&path).unwrap();
            drop(written("dropped"));
            assert_eq!(contents(), [text]);
        }
        let last = written("after a purge of empty folders");
        fs::remove_file(&path).unwrap();
        _ = fs::remove_dir(&folder);
        last.rename(&path).unwrap();
        assert_eq!(contents(), ["after a purge of empty folders"]);
    }
}
