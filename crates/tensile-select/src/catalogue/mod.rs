//! AMD's catalogue format (`TensileLibrary*.dat` and `.yaml`) as plain values, with its reader and writer.
//!
//! Each type is declared once, with its keys, through the macros of `schema`. Writing goes through serde. Reading
//! does not: most of a file is maps whose `type` key says what the others mean, which serde can only read by
//! buffering them, and reading is nearly all of the time to a process's first answer.

#[macro_use]
mod schema;

mod describe;
mod msgpack;
mod node;
mod predicate;
mod record;
mod table;
mod yaml;

use std::path::Path;

pub use node::{Distance, ExactRow, Feature, Forest, Fork, Modelled, Node, Property, Row, Scales, Tree, WaveScales};
pub(crate) use predicate::f32_math;
pub use predicate::{Language, LoadLimits, Operation, Predicate, Range, ScalarClass, Unit};
pub use record::{LinearModel, Record, RecordType, SizeMapping};
pub use table::Table;

use self::{msgpack::Reader, schema::Field};
use crate::{Error, Result, content::Content};

const PLAIN: &str = "a catalogue holds only maps, lists, text and numbers";

/// How a catalogue is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// MessagePack, in `.dat` files.
    #[default]
    MessagePack,
    /// YAML, which is many times slower to read.
    Yaml,
}

impl Format {
    /// The extension of its files, without the dot.
    pub fn extension(self) -> &'static str {
        ["dat", "yaml"][self as usize]
    }

    /// The format that a file's name implies.
    pub fn of(path: &Path) -> Self {
        if path.extension().is_some_and(|extension| extension == "yaml") { Self::Yaml } else { Self::MessagePack }
    }
}

record! {
    /// The content of one file.
    pub struct Catalogue {
        /// Free text from the library's builder.
        version: Option<String> = "version" or None,
        /// The solutions that the tree may name.
        solutions: Vec<Record> = "solutions",
        /// The tree that selects among them.
        library: Node = "library",
    }
}

impl Catalogue {
    /// The largest file that is read.
    pub const MAX_BYTES: u64 = 1 << 30;

    /// Reads a file, in the format that its name implies.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = Content::read(path, Self::MAX_BYTES)?;
        Self::from_bytes(&bytes, Format::of(path)).map_err(|cause| Error::Corrupt { path: path.into(), cause })
    }

    /// Parses a file's content. The error gives the place and the fault.
    pub fn from_bytes(bytes: &[u8], format: Format) -> Result<Self, String> {
        if bytes.is_empty() {
            return Err("the file is empty".into());
        }
        if format == Format::Yaml {
            return Self::from_bytes(&yaml::to_msgpack(bytes)?, Format::MessagePack);
        }
        let catalogue: Self = read_whole(bytes, "catalogue")?;
        for record in &catalogue.solutions {
            record.validate().map_err(|cause| format!("solution {}: {cause}", record.index))?;
        }
        Ok(catalogue)
    }

    /// The content of its file.
    pub fn write(&self, format: Format) -> Vec<u8> {
        match format {
            Format::MessagePack => rmp_serde::to_vec_named(self).expect(PLAIN),
            Format::Yaml => format!("---\n{}...\n", serde_yaml::to_string(self).expect(PLAIN)).into_bytes(),
        }
    }
}

impl Record {
    /// The record as it stands in a MessagePack catalogue, for keeping with a kernel that is in no library.
    pub fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(self).expect(PLAIN)
    }

    /// Parses what [`Self::to_bytes`] gave, in this release or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let record: Self = read_whole(bytes, "record")?;
        record.validate().map(|()| record)
    }
}

fn read_whole<T: Field>(bytes: &[u8], what: &str) -> Result<T, String> {
    let mut reader = Reader::new(bytes);
    let value = T::read(&mut reader).map_err(|fault| fault.to_string())?;
    match reader.remaining() {
        0 => Ok(value),
        rest => Err(format!("{rest} bytes follow the {what}")),
    }
}
