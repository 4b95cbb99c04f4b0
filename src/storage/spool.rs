//! Bytes that stay in memory while they are few, and go to an unnamed temporary file when they are not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result, error};

const IN_MEMORY: usize = 8 << 20;

/// An append-only buffer of any size.
#[derive(Debug, Default)]
pub(crate) struct Spool {
    /// The first `spilled` bytes.
    file: Option<Arc<Mutex<File>>>,
    spilled: u64,
    tail: Vec<u8>,
}

impl Spool {
    pub fn len(&self) -> u64 {
        self.spilled + self.tail.len() as u64
    }

    pub fn push_json_line(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.tail, value)
            .map_err(|e| error!(Internal, "Cannot encode JSON: {e}."))?;
        self.write_all(b"\n").map_err(spool_error)
    }

    pub fn append(&mut self, other: &Self) -> Result<()> {
        io::copy(&mut other.reader(), self).map(drop).map_err(spool_error)
    }

    /// Reads what has been written so far.
    pub fn reader(&self) -> impl BufRead + Send + use<> {
        let file = Spilled { file: self.file.clone(), position: 0 }.take(self.spilled);
        BufReader::with_capacity(self.spilled.min(1 << 20) as usize + 1, file)
            .chain(io::Cursor::new(self.tail.clone()))
    }

    pub fn to_bytes(&self) -> Result<Bytes> {
        let mut bytes = Vec::with_capacity(self.len() as usize);
        self.reader().read_to_end(&mut bytes).map_err(spool_error)?;
        Ok(bytes.into())
    }
}

impl From<Vec<u8>> for Spool {
    fn from(tail: Vec<u8>) -> Self {
        Self { tail, ..Self::default() }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.tail.extend_from_slice(bytes);
        if self.tail.len() > IN_MEMORY {
            let file = match &self.file {
                Some(file) => file,
                None => self.file.insert(Arc::new(Mutex::new(tempfile::tempfile()?))),
            };
            let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
            file.seek(SeekFrom::Start(self.spilled))?;
            file.write_all(&self.tail)?;
            self.spilled += self.tail.len() as u64;
            self.tail.clear();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Spilled {
    file: Option<Arc<Mutex<File>>>,
    position: u64,
}

impl Read for Spilled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(file) = &self.file else { return Ok(0) };
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.position))?;
        let count = file.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

/// A list of any length, kept as lines of JSON, so that a million files are not a million structs.
#[derive(Debug)]
pub(crate) struct SpooledList<T> {
    lines: Spool,
    item: PhantomData<fn() -> T>,
}

impl<T> Default for SpooledList<T> {
    fn default() -> Self {
        Self { lines: Spool::default(), item: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> SpooledList<T> {
    pub fn push(&mut self, item: &T) -> Result<()> {
        self.lines.push_json_line(item)
    }

    pub fn is_empty(&self) -> bool {
        self.lines.len() == 0
    }

    pub fn lines(&self) -> &Spool {
        &self.lines
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<T>> + Send + use<T> {
        self.lines.reader().lines().map(|line| {
            serde_json::from_str(&line.map_err(spool_error)?)
                .map_err(|e| error!(Internal, "Cannot decode JSON: {e}."))
        })
    }
}

pub(super) fn spool_error(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    error!(
        Storage,
        "Cannot use a temporary file in {}: {error}. Free space there, or set TMPDIR.",
        folder.display()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_back_in_order_after_it_spills() {
        let item = |index: usize| format!("{index}{}", "x".repeat(100_000));
        let mut list = SpooledList::default();
        for index in 0..200 {
            list.push(&item(index)).unwrap();
        }
        assert!(list.lines.spilled > 0 && !list.lines.tail.is_empty());
        assert!(list.iter().map(Result::unwrap).eq((0..200).map(item)));
    }
}
