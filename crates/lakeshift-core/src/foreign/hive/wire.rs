//! Thrift values of any shape, and one call with them.
//!
//! A client that is generated from one version's definitions drops the fields that later versions have added, and a change of
//! an entry sends all of it back. So these keep each field by its number.

use std::collections::BTreeMap;
use std::io::{BufReader, BufWriter};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier,
    TMapIdentifier, TMessageIdentifier, TMessageType, TOutputProtocol, TSetIdentifier, TType,
};
use thrift::{ProtocolErrorKind, new_protocol_error};

use crate::foreign::entry::Parameters;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const DEEPEST: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

/// A field that is absent, or of another type than expected, reads as empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Struct(pub BTreeMap<i16, Value>);

impl Struct {
    pub fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    pub fn text(&self, id: i16) -> String {
        self.0.get(&id).map(Value::text).unwrap_or_default()
    }

    pub fn part(&self, id: i16) -> Self {
        self.0.get(&id).map(Value::part).unwrap_or_default()
    }

    pub fn list(&self, id: i16) -> impl Iterator<Item = &Value> {
        match self.0.get(&id) {
            Some(Value::List(_, items)) => items.iter(),
            _ => [].iter(),
        }
    }

    pub fn parameters(&self, id: i16) -> Parameters {
        match self.0.get(&id) {
            Some(Value::Map(_, _, pairs)) => {
                pairs.iter().map(|(key, value)| (key.text(), value.text())).collect()
            }
            _ => Parameters::new(),
        }
    }
}

impl Value {
    pub fn text(&self) -> String {
        if let Self::Bytes(bytes) = self {
            String::from_utf8_lossy(bytes).into_owned()
        } else {
            String::new()
        }
    }

    pub fn part(&self) -> Struct {
        if let Self::Struct(fields) = self { fields.clone() } else { Struct::default() }
    }

    pub fn texts(texts: &[String]) -> Self {
        Self::List(TType::String, texts.iter().map(|text| text.as_str().into()).collect())
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::Byte(_) => TType::I08,
            Self::Short(_) => TType::I16,
            Self::Int(_) => TType::I32,
            Self::Long(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    /// The binary protocol has nothing at the start of a struct, or at the end of a field or a collection.
    fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(value) => out.write_bool(*value),
            Self::Byte(value) => out.write_i8(*value),
            Self::Short(value) => out.write_i16(*value),
            Self::Int(value) => out.write_i32(*value),
            Self::Long(value) => out.write_i64(*value),
            Self::Double(value) => out.write_double(*value),
            Self::Bytes(value) => out.write_bytes(value),
            Self::Struct(Struct(fields)) => {
                for (id, value) in fields {
                    out.write_field_begin(&TFieldIdentifier::new("", value.kind(), *id))?;
                    value.write(out)?;
                }
                out.write_field_stop()
            }
            Self::List(kind, items) => {
                out.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Set(kind, items) => {
                out.write_set_begin(&TSetIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Map(keys, values, pairs) => {
                out.write_map_begin(&TMapIdentifier::new(*keys, *values, pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| key.write(out).and_then(|()| value.write(out)))
            }
        }
    }

    fn read(input: &mut dyn TInputProtocol, kind: TType, depth: usize) -> thrift::Result<Self> {
        let inner = |input: &mut dyn TInputProtocol, kind| Self::read(input, kind, depth + 1);
        Ok(match kind {
            _ if depth > DEEPEST => {
                return Err(new_protocol_error(ProtocolErrorKind::DepthLimit, "too deep"));
            }
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::Byte(input.read_i8()?),
            TType::I16 => Self::Short(input.read_i16()?),
            TType::I32 => Self::Int(input.read_i32()?),
            TType::I64 => Self::Long(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => {
                let mut fields = BTreeMap::new();
                while let TFieldIdentifier { id: Some(id), field_type, .. } = input.read_field_begin()?
                    && field_type != TType::Stop
                {
                    fields.insert(id, inner(input, field_type)?);
                }
                Self::Struct(Struct(fields))
            }
            TType::List => {
                let TListIdentifier { element_type, size } = input.read_list_begin()?;
                Self::List(
                    element_type,
                    (0..size).map(|_| inner(input, element_type)).collect::<Result<_, _>>()?,
                )
            }
            TType::Set => {
                let TSetIdentifier { element_type, size } = input.read_set_begin()?;
                Self::Set(
                    element_type,
                    (0..size).map(|_| inner(input, element_type)).collect::<Result<_, _>>()?,
                )
            }
            TType::Map => {
                let TMapIdentifier { key_type, value_type, size } = input.read_map_begin()?;
                let [keys, values] = [key_type, value_type].map(|kind| kind.unwrap_or(TType::Void));
                let pairs = (0..size).map(|_| Ok((inner(input, keys)?, inner(input, values)?)));
                Self::Map(keys, values, pairs.collect::<thrift::Result<_>>()?)
            }
            other => {
                return Err(new_protocol_error(
                    ProtocolErrorKind::InvalidData,
                    format!("a value of the type {other}"),
                ));
            }
        })
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

impl From<&Parameters> for Value {
    fn from(parameters: &Parameters) -> Self {
        let pairs = parameters.iter().map(|(key, value)| (key.as_str().into(), value.as_str().into()));
        Self::Map(TType::String, TType::String, pairs.collect())
    }
}

/// To the first of `servers` that takes a connection.
pub fn connect(servers: &[String]) -> std::io::Result<TcpStream> {
    let mut failure = std::io::ErrorKind::NotFound.into();
    for server in servers {
        let addresses = server.to_socket_addrs().map_err(|error| failure = error);
        for address in addresses.into_iter().flatten() {
            match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error,
            }
        }
    }
    Err(failure)
}

/// The answer has the result as its field 0, or else one of the exceptions that the method declares.
pub fn call(stream: &TcpStream, method: &str, arguments: Struct) -> thrift::Result<Struct> {
    stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
    stream.set_write_timeout(Some(ANSWER_TIMEOUT))?;
    let mut out = TBinaryOutputProtocol::new(BufWriter::new(stream), true);
    out.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 1))?;
    Value::Struct(arguments).write(&mut out)?;
    out.flush()?;
    let mut input = TBinaryInputProtocol::new(BufReader::new(stream), true);
    match input.read_message_begin()?.message_type {
        TMessageType::Exception => {
            Err(thrift::Error::read_application_error_from_in_protocol(&mut input)?.into())
        }
        _ => Ok(Value::read(&mut input, TType::Struct, 0)?.part()),
    }
}
