//! The emulator against what it did not write: AMD's layout tables, the host's arithmetic, and kernels with known faults.

mod arithmetic;
mod checks;
mod counters;
mod matrix;
mod memory;

use std::{fmt::Write, process::Command};

use tensile_compile::{Compiler, Llvm, Options};
use tensile_core::{Family, Target, launch::Geometry};
use tensile_device::{Buffer, Device, Function, Launch, Module, Result, Stream};
use tensile_emu::Emulator;

/// An emulator with some kernels loaded, each of which takes one pointer.
struct Rig {
    emulator: Emulator,
    module: Module,
}

impl Rig {
    fn new(target: Target, code_object: &[u8]) -> Self {
        let emulator = Emulator::new(target).unwrap().with_instruction_limit(1 << 20);
        Self { module: emulator.load(code_object).unwrap(), emulator }
    }

    /// Assembles kernels from their names and bodies. A body starts with the pointer in `s[4:5]`, the work item in `v0`
    /// and four times that in `v1`, and has 1,024 bytes of LDS.
    fn assemble(gpu: &str, lanes: usize, kernels: &[(&str, &str)]) -> Self {
        Self::new(gpu.parse().unwrap(), &Self::code_object(gpu, lanes, kernels))
    }

    fn code_object(gpu: &str, lanes: usize, kernels: &[(&str, &str)]) -> Vec<u8> {
        let target: Target = gpu.parse().unwrap();
        let extra = match target.family() {
            Family::Cdna2 | Family::Cdna3 | Family::Cdna4 => ".amdhsa_accum_offset 64".into(),
            family if family >= Family::Rdna1 => format!(".amdhsa_wavefront_size32 {}", u8::from(lanes == 32)),
            _ => String::new(),
        };
        let wait = if target.family() == Family::Rdna4 { "s_wait_kmcnt 0" } else { "s_waitcnt lgkmcnt(0)" };
        let (mut source, mut notes) = (String::new(), String::new());
        for (name, body) in kernels {
            let body = body.replace("; ", "\n");
            _ = write!(
                source,
                ".text\n.globl {name}\n.p2align 8\n.type {name},@function\n{name}:\n\
                 s_load_dwordx2 s[4:5], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0\n{wait}\n{body}\ns_endpgm\n\
                 .rodata\n.p2align 6\n.amdhsa_kernel {name}\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n\
                 .amdhsa_group_segment_fixed_size 1024\n.amdhsa_next_free_vgpr 64\n.amdhsa_next_free_sgpr 32\n\
                 {extra}\n.end_amdhsa_kernel\n"
            );
            _ = writeln!(
                notes,
                "- {{.name: {name}, .symbol: {name}.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8, \
                 .group_segment_fixed_size: 1024, .private_segment_fixed_size: 0, .wavefront_size: {lanes}, \
                 .sgpr_count: 32, .vgpr_count: 64, .max_flat_workgroup_size: 256}}"
            );
        }
        _ = write!(
            source,
            ".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.target: amdgcn-amd-amdhsa--{gpu}\n\
             amdhsa.kernels:\n{notes}.end_amdgpu_metadata\n"
        );
        let wave = if lanes == 64 { "-mwavefrontsize64" } else { "-mno-wavefrontsize64" };
        let flags = ["--target=amdgcn-amd-amdhsa", &format!("-mcpu={gpu}"), wave, "-xassembler", "-c"];
        let object = std::fs::read(clang(&flags, &source).path().join("out")).unwrap();
        Compiler::new(target, &Options::default()).unwrap().link(&[object]).unwrap()
    }

    fn function(&self, name: &str) -> Function {
        self.emulator.function(self.module, name, 0).unwrap()
    }

    fn launch(&self, name: &str, geometry: Geometry, buffer: &Buffer<'_>) -> Result<Vec<u32>> {
        let launch = Launch { geometry, args: &buffer.address().to_le_bytes(), maps: &[] };
        self.emulator.launch(self.function(name), &launch, Stream::default())?;
        Ok(words(&buffer.read()?))
    }

    /// Runs one work group on some words, and gives them back.
    fn run(&self, name: &str, threads: usize, data: &[u32]) -> Result<Vec<u32>> {
        let buffer = Buffer::holding(&self.emulator, bytemuck::cast_slice(data))?;
        self.launch(name, Geometry::plain([1; 3], threads as u32), &buffer)
    }
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

/// Compiles to `out` in a new folder.
fn clang(flags: &[&str], source: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), source).unwrap();
    let mut command = Command::new(&Llvm::find().unwrap().clang);
    let output = command.current_dir(&folder).args(flags).args(["in", "-o", "out"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    folder
}

/// Whether the installed LLVM knows a GPU.
fn is_known(gpu: &str) -> bool {
    gpu.parse::<Target>().unwrap().gpu.least_llvm <= Llvm::find().unwrap().version
}
