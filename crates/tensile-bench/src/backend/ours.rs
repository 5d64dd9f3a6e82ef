//! Our library, through the call behind `libtensile`'s GEMM.

use tensile_core::Problem;
use tensile_device::{Buffer, Result};
use tensile_runtime::Gemm;
use tensile_select::{Pointers, Request};

use super::{Backend, Prepared};

pub struct Ours<'a>(pub &'a Gemm);

impl Backend for Ours<'_> {
    fn prepare<'a>(&'a self, problem: &'a Problem, workspace: &'a Buffer<'_>) -> Result<Prepared<'a>> {
        let request = Request::new(*problem).with_workspace(workspace.bytes());
        let workspace = workspace.address();
        // Selection asks of addresses only how they are aligned, and whether C is D.
        let like_ours =
            Pointers { tensors: [0, 0, 0, if problem.c_is_d { 0 } else { 256 }], workspace, ..Pointers::default() };
        let kernel = self.0.prepare(&request, &like_ours)?.map(|choice| match choice.record.mapping.slices {
            1 => choice.record.name.clone(),
            _ if choice.record.fills() => format!("{} in slices", choice.record.name),
            slices => format!("{} in {slices} slices", choice.record.name),
        });
        let work = Prepared::unnamed(move |at, stream| {
            let pointers = Pointers { tensors: at.tensors, workspace, bias: at.bias, scales: at.scales };
            Ok(self.0.run(&request, &pointers, stream).map(drop)?)
        });
        Ok(Prepared { kernel: kernel.unwrap_or_default(), ..work })
    }
}
