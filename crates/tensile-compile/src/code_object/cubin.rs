//! NVIDIA's kernel attributes: records in `.nv.info` sections, as `cuobjdump --dump-elf` shows them.

use object::{Object, ObjectSection, ObjectSymbol};

use super::{Elf, Kernel};
use crate::Error;

const STO_CUDA_ENTRY: u8 = 0x10;

// In `.nv.info`: a symbol's index, then the value.
const FRAME_SIZE: u8 = 0x11;
const REGCOUNT: u8 = 0x2f;
// In `.nv.info.<kernel>`.
const MAX_THREADS: u8 = 0x05;
const KPARAM_INFO: u8 = 0x17;

pub fn kernels(elf: &Elf<'_>) -> Result<Vec<Kernel>, Error> {
    let shared = attributes(elf, ".nv.info")?;
    let mut kernels = Vec::new();
    for symbol in elf.symbols().filter(|symbol| symbol.elf_symbol().st_other.0 & STO_CUDA_ENTRY != 0) {
        let name = symbol.name()?;
        let mut kernel = Kernel { name: name.into(), wave_size: 32, code_bytes: symbol.size(), ..Kernel::default() };
        let own = attributes(elf, &format!(".nv.info.{name}"))?;
        for (attribute, words) in shared.iter().chain(&own) {
            match (*attribute, &words[..]) {
                (REGCOUNT, &[index, count]) if index as usize == symbol.index().0 => kernel.vgprs = count,
                (FRAME_SIZE, &[index, bytes]) if index as usize == symbol.index().0 => kernel.scratch_bytes = bytes,
                (MAX_THREADS, &[x, y, z]) => kernel.max_threads = x.saturating_mul(y).saturating_mul(z),
                (KPARAM_INFO, &[_, place, flags]) => kernel.args.push(place >> 16..(place >> 16) + (flags >> 18)),
                _ => {}
            }
        }
        kernel.args.sort_by_key(|arg| arg.start);
        kernel.shared_bytes = elf.section_by_name(&format!(".nv.shared.{name}")).map_or(0, |it| it.size() as u32);
        kernels.push(kernel);
    }
    Ok(kernels)
}

/// The attributes in a section that have a value of whole words.
fn attributes(elf: &Elf<'_>, section: &str) -> Result<Vec<(u8, Vec<u32>)>, Error> {
    /// The one format in which the header's last two bytes are a length and not the value.
    const SIZED: u8 = 4;
    let mut bytes = elf.section_by_name(section).map_or(Ok(&[][..]), |section| section.data())?;
    let mut attributes = Vec::new();
    while let Some((&[format, attribute, low, high], rest)) = bytes.split_first_chunk() {
        let length = if format == SIZED { u16::from_le_bytes([low, high]).into() } else { 0 };
        let (value, rest) = rest.split_at_checked(length).ok_or(Error::Malformed(format!("{section} is cut short")))?;
        attributes.push((attribute, value.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()));
        bytes = rest;
    }
    Ok(attributes)
}
