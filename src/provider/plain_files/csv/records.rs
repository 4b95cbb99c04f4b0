//! The cells of one CSV file, as text. Arrow's reader splits them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::csv::ReaderBuilder;
use arrow::csv::reader::Format;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use bytes::{Buf, Bytes};
use datafusion::catalog::Session;
use datafusion::common::config::{ConfigField, CsvOptions};
use datafusion::common::parsers::CompressionTypeVariant;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::DataFusionError;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;

use super::quotes::Quotes;
use crate::error::{Error, Result, bail, error};
use crate::provider::plain_files::listing::PlainFile;

const BATCH_SIZE: usize = 8192;
/// The first row has to end within this many bytes.
const HEAD: usize = 1 << 20;

/// DataFusion's options, and two of our own.
#[derive(Debug)]
pub(super) struct Dialect {
    options: CsvOptions,
    has_delimiter: bool,
    /// Lines above the heading.
    skip_rows: usize,
    pub has_header: bool,
    /// Whether the statement says so.
    pub header_is_stated: bool,
    pub decimal_separator: Option<char>,
    pub inferred_rows: usize,
}

/// A file's first row, and its data.
pub(super) struct Records {
    pub first: Vec<String>,
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Dialect {
    pub fn new(session: &dyn Session, given: &HashMap<String, String>) -> Result<Self> {
        let (mut options, mut skip_rows, mut decimal_separator) =
            (session.table_options().csv.clone(), 0, None);
        for (key, value) in given {
            match (key.strip_prefix("format.").unwrap_or(key), value.as_str()) {
                ("skip_rows", _) if let Ok(count) = value.parse() => skip_rows = count,
                ("decimal_separator", "," | ".") => decimal_separator = value.chars().next(),
                ("skip_rows", _) => {
                    bail!(InvalidArgument, "'format.skip_rows' takes a number of lines, not {value:?}.")
                }
                ("decimal_separator", _) => {
                    bail!(InvalidArgument, "'format.decimal_separator' takes ',' or '.', not {value:?}.")
                }
                ("delimiter", "\\t") => options.delimiter = b'\t',
                (key, _) => options.set(key, value)?,
            }
        }
        let default = session.config_options().catalog.has_header;
        let dialect = Self {
            has_delimiter: given.contains_key("format.delimiter") || options.delimiter != b',',
            skip_rows,
            has_header: options.has_header.unwrap_or(default),
            header_is_stated: options.has_header.is_some(),
            decimal_separator,
            inferred_rows: options.schema_infer_max_rec.unwrap_or(usize::MAX),
            options,
        };
        dialect.format().map(|_| dialect)
    }

    fn format(&self) -> Result<Format> {
        let options = &self.options;
        let mut format = Format::default()
            .with_delimiter(options.delimiter)
            .with_quote(options.quote)
            .with_truncated_rows(options.truncated_rows.unwrap_or(false));
        for (byte, set) in [
            (options.escape, Format::with_escape as fn(_, _) -> _),
            (options.terminator, Format::with_terminator),
            (options.comment, Format::with_comment),
        ] {
            format = byte.into_iter().fold(format, set);
        }
        let nulls = options.null_regex.clone().or(options.null_value.as_deref().map(regex::escape));
        if let Some(nulls) = nulls {
            let nulls = regex::Regex::new(&format!("^({nulls})?$"))
                .map_err(|e| error!(InvalidArgument, "'format.null_regex' is no pattern: {e}"))?;
            format = format.with_null_regex(nulls);
        }
        Ok(format)
    }

    pub async fn open(&self, file: &PlainFile) -> Result<Records> {
        let (mut rest, mut head) = (self.bytes(file).await?.fuse(), Vec::new());
        while head.len() < HEAD
            && let Some(bytes) = rest.try_next().await?
        {
            head.extend(bytes);
        }
        let lines: usize =
            head.split_inclusive(|byte| *byte == b'\n').take(self.skip_rows).map(<[u8]>::len).sum();
        let (head, name) = (Bytes::from(head).slice(lines..), file.name.clone());
        if head.contains(&0) && head.iter().take(2).any(|byte| [0, 0xff].contains(byte)) {
            bail!(InvalidFiles, "{name} is not UTF-8 text. Save it as UTF-8.");
        }
        let (schema, _) = self
            .format()?
            .with_header(true)
            .infer_schema(&head[..], Some(0))
            .map_err(|e| explain(&name, e))?;
        let first = Vec::from_iter(schema.fields().iter().map(|field| field.name().trim().to_owned()));
        self.check_delimiter(&name, &first)?;

        let texts =
            Vec::from_iter((0..first.len()).map(|index| Field::new(index.to_string(), DataType::Utf8, true)));
        let builder = ReaderBuilder::new(Arc::new(Schema::new(texts)))
            .with_format(self.format()?.with_header(self.has_header));
        let (decoder, bytes) = (builder.with_batch_size(BATCH_SIZE).build_decoder(), rest);
        let head = head.slice_ref(head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head));
        let quotes = Quotes::new(&self.options, &name, self.skip_rows);
        let batches = stream::try_unfold(
            (decoder, quotes, head, bytes, name),
            async |(mut decoder, mut quotes, mut buffer, mut bytes, name)| {
                while decoder.capacity() > 0 {
                    while buffer.is_empty()
                        && let Some(more) = bytes.try_next().await?
                    {
                        buffer = more;
                    }
                    // An empty buffer tells the decoder that the file has ended.
                    let (is_end, read) = (buffer.is_empty(), decoder.decode(&buffer));
                    // A stray quote is the better reason for a wrong number of cells.
                    let checked = read.as_ref().map_or(buffer.len(), |read| *read);
                    if is_end || checked > 0 {
                        quotes.check(&buffer[..checked])?;
                    }
                    let read = read.map_err(|e| explain(&name, e))?;
                    buffer.advance(read);
                    if is_end {
                        break;
                    }
                }
                let batch = decoder.flush().map_err(|e| explain(&name, e))?;
                Ok::<_, Error>(batch.map(|batch| (batch, (decoder, quotes, buffer, bytes, name))))
            },
        );
        Ok(Records {
            batches: if first.is_empty() { stream::empty().boxed() } else { batches.boxed() },
            first,
        })
    }

    async fn bytes(&self, file: &PlainFile) -> Result<BoxStream<'static, Result<Bytes>>> {
        let ending = file.meta.location.extension().unwrap_or_default().to_lowercase();
        let compression = match ending.as_str() {
            _ if self.options.compression.is_compressed() => self.options.compression,
            "gz" => CompressionTypeVariant::GZIP,
            "bz2" => CompressionTypeVariant::BZIP2,
            "xz" => CompressionTypeVariant::XZ,
            "zst" => CompressionTypeVariant::ZSTD,
            "zip" | "xls" | "xlsx" | "parquet" => {
                bail!(
                    InvalidFiles,
                    "{} is no CSV file. Move it away, or choose the files with a wildcard.",
                    file.name
                )
            }
            _ => CompressionTypeVariant::UNCOMPRESSED,
        };
        let stored = file.store.get(&file.meta.location).await.map_err(DataFusionError::from)?.into_stream();
        let (bytes, name) = (
            FileCompressionType::from(compression).convert_stream(stored.err_into().boxed())?,
            file.name.clone(),
        );
        Ok(bytes.map_err(move |error| Error::from(error).note(format_args!("That is {name}."))).boxed())
    }

    fn check_delimiter(&self, name: &str, first: &[String]) -> Result<()> {
        for (other, word, spelled) in [(';', "semicolons", ";"), ('\t', "tabs", "\\t"), ('|', "bars", "|")] {
            let count: usize = first.iter().map(|cell| cell.matches(other).count()).sum();
            if !self.has_delimiter && count > 0 && count + 1 >= first.len() {
                bail!(
                    InvalidFiles,
                    "The first row of {name} has {word} between its cells. Read it with CREATE EXTERNAL TABLE … OPTIONS \
                     ('format.delimiter' '{spelled}'), or give ',' if they are part of the text."
                );
            }
        }
        Ok(())
    }
}

fn explain(name: &str, error: ArrowError) -> Error {
    let cause = error.to_string().replace("Csv error: ", "").replace("Parser error: ", "");
    let way_on = match () {
        () if cause.to_lowercase().contains("utf-8") => {
            return error!(InvalidFiles, "{name} is not UTF-8 text. Save it as UTF-8.");
        }
        () if cause.contains("expected 1 got") => {
            "If a title stands above the heading, count its lines in OPTIONS ('format.skip_rows' '1') of CREATE EXTERNAL TABLE. \
             A file of one column with decimal commas needs ('format.delimiter' ';', 'format.decimal_separator' ',')."
        }
        () => {
            "A value with the delimiter in it, such as a decimal comma, needs quotes. For rows that end early, CREATE EXTERNAL \
             TABLE has OPTIONS ('format.truncated_rows' 'true'), and for a title above the heading 'format.skip_rows'."
        }
    };
    error!(InvalidFiles, "Cannot read {name}: {cause}. {way_on}")
}
