//! The arguments of one test, as `rocblas-test`'s data file holds them.

use std::ffi::CStr;

use tensile_core::{DataType, DataType::*};

use super::types::{FLAGS, Kind, Mode};

/// rocBLAS's name and number for each type.
const TYPES: [(DataType, &str, u32); 10] = [
    (F16, "f16_r", 150),
    (F32, "f32_r", 151),
    (F64, "f64_r", 152),
    (C32, "f32_c", 154),
    (C64, "f64_c", 155),
    (I8, "i8_r", 160),
    (I32, "i32_r", 162),
    (Bf16, "bf16_r", 168),
    (F8, "f8_r", 170),
    (Bf8, "bf8_r", 171),
];
/// The compute types of the `_ex3` functions with which rocBLAS first converts A and B, and what to.
const CONVERTED: [(u32, [DataType; 2]); 4] = [(301, [F8, F8]), (302, [F8, Bf8]), (303, [Bf8, F8]), (304, [Bf8, Bf8])];

/// Where the numbers are.
mod at {
    pub const FLAGS: usize = 468;
    /// Of A, B, D and the sums.
    pub const TYPES: [usize; 4] = [472, 476, 484, 488];
    pub const EX3_COMPUTE_TYPE: usize = 492;
    pub const MATH_MODE: usize = 520;
}

pub fn type_name(ty: DataType) -> &'static str {
    TYPES.iter().find(|row| row.0 == ty).expect("rocBLAS has the types of every kind").1
}

#[derive(Clone, Copy)]
pub struct Record(pub [u8; 576]);

impl Record {
    pub fn function(&self) -> &str {
        self.text(0)
    }

    pub fn name(&self) -> &str {
        self.text(64)
    }

    pub fn category(&self) -> &str {
        self.text(128)
    }

    /// What rocBLAS asks Tensile for, if these are types of a GEMM.
    pub fn kind(&self) -> Option<Kind> {
        let [a, b, dest, mut sum] = at::TYPES.map(|at| Some(TYPES.iter().find(|row| row.2 == self.number(at))?.0));
        let mut inputs = [a?, b?];
        if self.function().ends_with("_ex3") {
            let converted = CONVERTED.iter().find(|row| row.0 == self.number(at::EX3_COMPUTE_TYPE));
            (inputs, sum) = (converted.map_or(inputs, |row| row.1), Some(F32));
        }
        let flagged = FLAGS.into_iter().filter(|(_, bits)| self.number(at::FLAGS) & bits == *bits).map(|row| row.0);
        let modes = flagged.chain((self.number(at::MATH_MODE) == 1).then_some(Mode::Xf32)).chain([Mode::Plain]);
        // A mode that does not apply to the types is ignored.
        let types = [inputs[0], inputs[1], dest?, sum?];
        modes.map(|mode| Kind(types, mode)).find(|kind| Kind::all().any(|known| known == *kind))
    }

    fn text(&self, at: usize) -> &str {
        CStr::from_bytes_until_nul(&self.0[at..]).map_or("", |text| text.to_str().unwrap_or(""))
    }

    fn number(&self, at: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|byte| self.0[at + byte]))
    }
}
