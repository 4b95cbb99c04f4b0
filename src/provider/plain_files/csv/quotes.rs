//! Notices a stray quote. Arrow's reader takes any, and so makes one cell of all rows up to the next.

use datafusion::common::config::CsvOptions;

use crate::error::{Result, bail};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    RowStart,
    CellStart,
    Plain,
    Comment,
    Quoted,
    Escaped,
    /// After a quote that ends the cell, unless another follows.
    Closed,
}

pub(super) struct Quotes {
    options: CsvOptions,
    file: String,
    place: Place,
    line: usize,
    /// The line of the last opening quote.
    opened: usize,
}

impl Quotes {
    pub fn new(options: &CsvOptions, file: &str, skipped_lines: usize) -> Self {
        let (options, file) = (options.clone(), file.to_owned());
        Self { options, file, place: Place::RowStart, line: skipped_lines + 1, opened: 0 }
    }

    /// Takes the file's next bytes, or none at its end.
    pub fn check(&mut self, bytes: &[u8]) -> Result<()> {
        use Place::{CellStart, Closed, Comment, Escaped, Plain, Quoted, RowStart};

        let CsvOptions { quote, delimiter, escape, comment, terminator, .. } = self.options;
        for &byte in bytes {
            self.line += usize::from(byte == b'\n');
            self.place = match self.place {
                Quoted if byte == quote => Closed,
                Quoted if Some(byte) == escape => Escaped,
                Quoted | Escaped => Quoted,
                Closed if byte == quote => Quoted,
                _ if terminator.map_or(byte == b'\n' || byte == b'\r', |end| byte == end) => RowStart,
                Comment => Comment,
                RowStart if Some(byte) == comment => Comment,
                _ if byte == delimiter => CellStart,
                RowStart | CellStart if byte == quote => {
                    self.opened = self.line;
                    Quoted
                }
                Closed => return self.refuse("has text after its closing quote"),
                _ => Plain,
            };
        }
        if bytes.is_empty() && [Quoted, Escaped].contains(&self.place) {
            return self.refuse("has no closing quote");
        }
        Ok(())
    }

    fn refuse(&self, fault: &str) -> Result<()> {
        bail!(
            InvalidFiles,
            "A cell in line {} of {} {fault}. A quote in a quoted cell is written twice. If a backslash goes before it, \
             CREATE EXTERNAL TABLE has OPTIONS ('format.escape' '\\'), and if the file quotes no cells, set 'format.quote' to a \
             character that it lacks.",
            self.opened,
            self.file
        )
    }
}
