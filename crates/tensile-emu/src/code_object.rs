//! Loads an ELF code object into device memory, and reads its kernels' metadata.

use std::ops::Range;

use object::{
    LittleEndian, Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf,
    elf::{NoteType, RelocationType},
    read::elf::{ElfFile64, FileHeader, ProgramHeader},
};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::memory::{Memory, Region};

const NT_AMDGPU_METADATA: NoteType = NoteType(32);
const R_AMDGPU_ABS64: RelocationType = RelocationType(3);
const R_AMDGPU_RELATIVE64: RelocationType = RelocationType(13);
/// No real code object comes near this; a damaged one must not exhaust memory.
const LARGEST_IMAGE: u64 = 1 << 32;

type Error = Box<dyn std::error::Error>;

#[derive(Deserialize)]
struct Note {
    #[serde(rename = "amdhsa.target")]
    target: Option<String>,
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Metadata>,
}

/// What the notes say of one kernel.
#[derive(Clone, Deserialize)]
pub struct Metadata {
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".args", default)]
    pub arguments: Vec<Argument>,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_threads: u32,
    /// The target ID that it was built for. Assembly kernels may not say.
    #[serde(skip)]
    pub target: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Argument {
    #[serde(rename = ".offset")]
    offset: u16,
    #[serde(rename = ".size")]
    size: u16,
    #[serde(rename = ".value_kind")]
    kind: String,
}

impl Argument {
    pub fn bytes(&self) -> Range<usize> {
        usize::from(self.offset)..usize::from(self.offset) + usize::from(self.size)
    }

    /// What the runtime must put here, if this is not the caller's to fill.
    pub fn hidden(&self) -> Option<&str> {
        self.kind.strip_prefix("hidden_")
    }
}

pub struct CodeObject {
    /// The device address of the image.
    pub base: u64,
    /// The device addresses of the kernel descriptors, by kernel name.
    descriptors: FxHashMap<String, u64>,
    /// Notes are read on demand: programs load hundreds of megabytes of kernels that they never launch.
    unread_notes: Vec<Vec<u8>>,
    metadata: FxHashMap<String, Metadata>,
}

impl CodeObject {
    pub fn load(image: &[u8], memory: &mut Memory) -> Result<Self, Error> {
        let file = ElfFile64::<LittleEndian>::parse(image)?;
        let header = file.elf_header();
        if header.e_machine(LittleEndian) != elf::EM_AMDGPU || header.e_type(LittleEndian) != elf::ET_DYN {
            return Err("it is not a linked AMD GPU code object".into());
        }
        let size = file.segments().map(|segment| segment.address().saturating_add(segment.size())).max();
        let size = size.filter(|&size| size <= LARGEST_IMAGE).ok_or("its segments are missing or too large")? as usize;
        let mut region = Region::new(size);
        region.written.insert_range(0..size);
        for segment in file.segments() {
            let (place, data) = (&mut region.bytes[segment.address() as usize..], segment.data()?);
            place.get_mut(..data.len()).ok_or("a segment is longer than it says")?.copy_from_slice(data);
        }

        let mut unread_notes = Vec::new();
        for segment in file.elf_program_headers() {
            for note in segment.notes(LittleEndian, image)?.into_iter().flatten() {
                let note = note?;
                if note.name() == b"AMDGPU" && note.n_type(LittleEndian) == NT_AMDGPU_METADATA {
                    unread_notes.push(note.desc().to_vec());
                }
            }
        }

        let relocations = relocations(&file, size)?;
        let base = memory.insert(region).ok_or("the device is out of addresses")?;
        let (_, region) = memory.nearest(base).expect("just inserted");
        for (at, target) in relocations {
            region.store(at, &base.wrapping_add(target).to_le_bytes());
        }
        let descriptors = file.dynamic_symbols().filter_map(|symbol| {
            Some((symbol.name().ok()?.strip_suffix(".kd")?.to_owned(), base.wrapping_add(symbol.address())))
        });
        Ok(Self { base, descriptors: descriptors.collect(), unread_notes, metadata: FxHashMap::default() })
    }

    pub fn descriptor(&self, name: &str) -> Option<u64> {
        self.descriptors.get(name).copied()
    }

    pub fn metadata(&mut self, name: &str) -> Result<Metadata, Error> {
        let symbol = format!("{name}.kd");
        loop {
            if let Some(metadata) = self.metadata.get(&symbol) {
                return Ok(metadata.clone());
            }
            let Note { target, kernels } =
                rmp_serde::from_slice(&self.unread_notes.pop().ok_or("it has no metadata")?)?;
            for kernel in kernels {
                self.metadata.insert(kernel.symbol.clone(), Metadata { target: target.clone(), ..kernel });
            }
        }
    }
}

/// The places in the image that hold an address, each with the offset in the image that it refers to.
fn relocations(file: &ElfFile64<'_, LittleEndian>, size: usize) -> Result<Vec<(usize, u64)>, Error> {
    let mut places = Vec::new();
    for (at, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let symbol = match (relocation.flags(), relocation.target(), file.dynamic_symbol_table()) {
            (RelocationFlags::Elf { r_type: R_AMDGPU_RELATIVE64 }, ..) => 0,
            (RelocationFlags::Elf { r_type: R_AMDGPU_ABS64 }, RelocationTarget::Symbol(index), Some(symbols)) => {
                symbols.symbol_by_index(index)?.address()
            }
            (flags, ..) => return Err(format!("it has an unsupported relocation: {flags:?}").into()),
        };
        if at.saturating_add(8) > size as u64 {
            return Err("a relocation is outside the image".into());
        }
        places.push((at as usize, symbol.wrapping_add_signed(relocation.addend())));
    }
    Ok(places)
}
