//! Bytes that stay in memory while they are few, and go to an unnamed temporary file when they are not.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result, error};

const IN_MEMORY: usize = 8 << 20;

/// An append-only buffer of any size.
#[derive(Debug, Default)]
pub struct Spool {
    /// All but the last bytes, which never change, so that they can be shared.
    parts: Vec<Part>,
    /// The file that this spool's own parts are in, and its length.
    file: Option<(Arc<Mutex<File>>, u64)>,
    tail: Vec<u8>,
}

#[derive(Clone, Debug)]
enum Part {
    Memory(Bytes),
    Disk(Arc<Mutex<File>>, Range<u64>),
}

impl Spool {
    pub(crate) fn len(&self) -> u64 {
        let length = |part: &Part| match part {
            Part::Memory(bytes) => bytes.len() as u64,
            Part::Disk(_, range) => range.end - range.start,
        };
        self.parts.iter().map(length).sum::<u64>() + self.tail.len() as u64
    }

    pub(crate) fn push_json_line(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.tail, value)
            .map_err(|e| error!(Internal, "Cannot encode JSON: {e}."))?;
        self.write_all(b"\n").map_err(spool_error)
    }

    /// Shares what `other` has on disk, and copies none of that.
    pub fn append(&mut self, other: &Self) {
        if !other.parts.is_empty() {
            self.parts.push(Part::Memory(std::mem::take(&mut self.tail).into()));
            self.parts.extend(other.parts.iter().cloned());
        }
        self.tail.extend_from_slice(&other.tail);
    }

    /// Reads what has been written so far.
    pub fn reader(&self) -> impl BufRead + Send + use<> {
        let buffer = if self.parts.is_empty() { 1 } else { 1 << 20 };
        BufReader::with_capacity(buffer, Parts(self.parts.clone().into()))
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
            let (file, length) = match &mut self.file {
                Some(file) => file,
                none => none.insert((Arc::new(Mutex::new(tempfile::tempfile()?)), 0)),
            };
            let mut locked = file.lock().unwrap_or_else(PoisonError::into_inner);
            locked.seek(SeekFrom::Start(*length))?;
            locked.write_all(&self.tail)?;
            let start = std::mem::replace(length, *length + self.tail.len() as u64);
            self.parts.push(Part::Disk(file.clone(), start..*length));
            self.tail.clear();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Parts(VecDeque<Part>);

impl Read for Parts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.front_mut() {
                None => return Ok(0),
                Some(Part::Memory(bytes)) if !bytes.is_empty() => {
                    return bytes.split_to(bytes.len().min(buffer.len())).as_ref().read(buffer);
                }
                Some(Part::Disk(file, range)) if !range.is_empty() => {
                    let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                    file.seek(SeekFrom::Start(range.start))?;
                    let count = (&*file).take(range.end - range.start).read(buffer)?;
                    range.start += count as u64;
                    return Ok(count);
                }
                Some(_) => _ = self.0.pop_front(),
            }
        }
    }
}

/// A list of any length, kept as lines of JSON, so that a million files are not a million structs.
#[derive(Debug)]
pub struct SpooledList<T> {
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

    /// Takes something that is written as the same JSON as an item.
    pub(crate) fn push_alike(&mut self, item: &impl Serialize) -> Result<()> {
        self.lines.push_json_line(item)
    }

    pub fn is_empty(&self) -> bool {
        self.lines.parts.is_empty() && self.lines.tail.is_empty()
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
        assert!(list.lines.parts.len() > 1 && !list.lines.tail.is_empty());
        assert!(list.iter().map(Result::unwrap).eq((0..200).map(item)));
    }

    #[test]
    fn spools_that_share_bytes_go_on_independently() {
        let bytes = |byte: u8| vec![byte; IN_MEMORY + 1];
        let (mut first, mut second) = (Spool::default(), Spool::from(b"head".to_vec()));
        first.write_all(&bytes(1)).and(first.write_all(b"tail")).unwrap();
        second.append(&first);
        first.write_all(&bytes(2)).and(second.write_all(&bytes(3))).unwrap();
        assert!(first.to_bytes().unwrap() == [&bytes(1)[..], b"tail", &bytes(2)].concat());
        let expected = [&b"head"[..], &bytes(1), b"tail", &bytes(3)].concat();
        assert!(second.to_bytes().unwrap() == expected && second.len() == expected.len() as u64);
    }
}
