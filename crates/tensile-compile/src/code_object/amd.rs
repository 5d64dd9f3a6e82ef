//! AMD's kernel metadata: MessagePack in ELF notes, one note for each object that was linked in.

use std::collections::HashMap;

use object::read::elf::SectionHeader;
use object::{LittleEndian, Object, ObjectSymbol, elf::NoteType};
use serde::Deserialize;

use super::{Elf, Kernel};
use crate::Error;

const NT_AMDGPU_METADATA: NoteType = NoteType(32);

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".vgpr_count")]
    vgprs: u32,
    #[serde(rename = ".agpr_count")]
    agprs: u32,
    #[serde(rename = ".sgpr_count")]
    sgprs: u32,
    #[serde(rename = ".vgpr_spill_count")]
    vgpr_spills: u32,
    #[serde(rename = ".sgpr_spill_count")]
    sgpr_spills: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    scratch_bytes: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    shared_bytes: u32,
    #[serde(rename = ".wavefront_size")]
    wave_size: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_threads: u32,
    #[serde(rename = ".args")]
    args: Vec<Argument>,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".size")]
    size: u32,
}

pub fn kernels(elf: &Elf<'_>) -> Result<Vec<Kernel>, Error> {
    let sizes: HashMap<_, _> = elf.symbols().filter_map(|symbol| Some((symbol.name().ok()?, symbol.size()))).collect();
    let mut entries = Vec::new();
    for section in elf.elf_section_table().iter() {
        for note in section.notes(LittleEndian, elf.data())?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian) == NT_AMDGPU_METADATA {
                let metadata = rmp_serde::from_slice::<Metadata>(note.desc());
                entries.extend(metadata.map_err(|error| Error::Malformed(format!("its metadata: {error}")))?.kernels);
            }
        }
    }
    let kernels = entries.into_iter().map(|entry| Kernel {
        code_bytes: sizes.get(entry.name.as_str()).copied().unwrap_or(0),
        name: entry.name,
        vgprs: entry.vgprs,
        agprs: entry.agprs,
        sgprs: entry.sgprs,
        vgpr_spills: entry.vgpr_spills,
        sgpr_spills: entry.sgpr_spills,
        scratch_bytes: entry.scratch_bytes,
        shared_bytes: entry.shared_bytes,
        wave_size: entry.wave_size,
        max_threads: entry.max_threads,
        args: entry.args.iter().map(|arg| arg.offset..arg.offset.saturating_add(arg.size)).collect(),
    });
    Ok(kernels.collect())
}
