//! Reads what a code object says about its kernels, without a device or a toolchain.

mod amd;
pub mod bundle;
mod cubin;

use std::borrow::Cow;
use std::ops::Range;

use object::elf::{EM_AMDGPU, EM_CUDA, FileHeader64};
use object::read::elf::{ElfFile, FileHeader};
use object::{LittleEndian, Object, ObjectSection};

use crate::{Error, archive};

type Elf<'a> = ElfFile<'a, FileHeader64<LittleEndian>>;

/// A kernel and what it needs. What one vendor does not record is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    /// Its symbol.
    pub name: String,
    /// Vector registers per thread. On gfx90a and later this includes the accumulation registers.
    pub vgprs: u32,
    /// Accumulation registers per thread.
    pub agprs: u32,
    /// Scalar registers per wave.
    pub sgprs: u32,
    /// Vector registers that the compiler moved to memory.
    pub vgpr_spills: u32,
    /// Scalar registers that it moved to vector lanes or memory.
    pub sgpr_spills: u32,
    /// Private memory per thread, for spills and the stack.
    pub scratch_bytes: u32,
    /// Static LDS or shared memory per work group.
    pub shared_bytes: u32,
    /// Lanes per wave.
    pub wave_size: u32,
    /// The most threads per work group.
    pub max_threads: u32,
    /// Where each argument lies in the argument segment.
    pub args: Vec<Range<u32>>,
    /// The size of its machine code.
    pub code_bytes: u64,
}

/// The ELF files in a code object: itself, or the members of an archive or an offload bundle.
pub fn images(code_object: &[u8]) -> Result<Vec<Cow<'_, [u8]>>, Error> {
    Ok(if code_object.starts_with(archive::MAGIC) {
        archive::members(code_object)?.into_iter().map(Cow::from).collect()
    } else if bundle::is_bundle(code_object) {
        bundle::entries(code_object)?.into_iter().map(|entry| entry.code).collect()
    } else {
        vec![code_object.into()]
    })
}

/// The target IDs that a program or library built by HIP has code for, going by its first source file.
pub fn targets_of_host_binary(binary: &[u8]) -> Result<Vec<String>, Error> {
    let elf = Elf::parse(binary)?;
    let Some(section) = elf.section_by_name(".hip_fatbin") else { return Ok(Vec::new()) };
    Ok(bundle::entries(section.data()?)?.into_iter().map(|entry| entry.target).collect())
}

/// The kernels in an object or a linked code object, for either vendor.
pub fn kernels(code_object: &[u8]) -> Result<Vec<Kernel>, Error> {
    let mut kernels = Vec::new();
    for image in images(code_object)? {
        let elf = Elf::parse(&image)?;
        kernels.extend(match elf.elf_header().e_machine(LittleEndian) {
            EM_AMDGPU => amd::kernels(&elf)?,
            EM_CUDA => cubin::kernels(&elf)?,
            machine => return Err(Error::Malformed(format!("machine {} is not a GPU", machine.0))),
        });
    }
    Ok(kernels)
}
