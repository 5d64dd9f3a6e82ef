//! Code objects and launches.
//!
//! A code object may hold hundreds of cubins, so the driver sees one only when one of its kernels is first asked for.

use std::collections::HashMap;
use std::ffi::{CString, c_int};
use std::ops::Range;
use std::ptr;

use arrayvec::ArrayVec;
use tensile_compile::code_object;
use tensile_core::launch::TensorMap;
use tensile_device::loader::Owned;
use tensile_device::{Error, Launch, Result, Stream, call};

use crate::driver::{self, Driver, EncodedMap, Handle, LaunchAttribute, LaunchConfig};

/// As many as 4 KiB, the usual limit on arguments, can hold of 32 bits each.
const MAX_ARGS: usize = 1024;
const MAX_MAPS: usize = 8;

/// A loaded code object.
pub struct CodeObject {
    cubins: Vec<Cubin>,
    /// For each kernel, its cubin and its arguments.
    kernels: HashMap<String, (usize, Vec<Range<u32>>)>,
}

enum Cubin {
    Waiting(Vec<u8>),
    Loaded(Owned),
}

impl CodeObject {
    pub fn read(image: &[u8]) -> Result<Self> {
        let malformed = |error: tensile_compile::Error| Error::Call(error.to_string());
        let mut code_object = Self { cubins: Vec::new(), kernels: HashMap::new() };
        for (index, cubin) in code_object::images(image).map_err(malformed)?.into_iter().enumerate() {
            let kernels = code_object::kernels(&cubin).map_err(malformed)?;
            code_object.kernels.extend(kernels.into_iter().map(|kernel| (kernel.name, (index, kernel.args))));
            code_object.cubins.push(Cubin::Waiting(cubin.into_owned()));
        }
        Ok(code_object)
    }

    pub fn kernel(&mut self, driver: &Driver, name: &str) -> Result<Kernel> {
        let missing = || Error::NoSuchKernel(name.into());
        let (index, args) = self.kernels.get(name).ok_or_else(missing)?;
        let module = self.cubins[*index].module(driver)?;
        let (c_name, mut function) = (CString::new(name).map_err(|_| missing())?, 0);
        // SAFETY: the module is loaded, and the name outlives the call.
        unsafe { call!(driver, cuModuleGetFunction(&mut function, module, c_name.as_ptr()))? };
        // The compiler aligns arguments within the constant bank, so a leading tensor map does not lie at offset 0.
        let start = args.first().map_or(0, |first| first.start);
        let args = args.iter().map(|arg| (arg.start - start) as usize..(arg.end - start) as usize).collect();
        Ok(Kernel { function, args, shared_bytes: 0 })
    }
}

impl Cubin {
    fn module(&mut self, driver: &Driver) -> Result<Handle> {
        match self {
            Self::Loaded(module) => Ok(module.handle),
            Self::Waiting(bytes) => {
                // SAFETY: the bytes have been read as a whole ELF file, and the driver copies them.
                *self = Self::Loaded(unsafe {
                    Owned::new(driver.cuModuleUnload, |it| call!(driver, cuModuleLoadData(it, bytes.as_ptr().cast())))?
                });
                self.module(driver)
            }
        }
    }
}

/// A kernel that is ready to launch.
pub struct Kernel {
    pub function: Handle,
    /// Where each argument lies in a [`Launch`]'s packed bytes.
    args: Vec<Range<usize>>,
    /// The dynamic shared memory that the driver has been told to allow.
    shared_bytes: u32,
}

impl Kernel {
    pub fn allow_shared_bytes(&mut self, driver: &Driver, bytes: u32) -> Result<()> {
        if bytes > self.shared_bytes {
            self.set(driver, driver::FUNC_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes as c_int)?;
            self.shared_bytes = bytes;
        }
        Ok(())
    }

    pub fn set(&self, driver: &Driver, attribute: c_int, value: c_int) -> Result<()> {
        // SAFETY: a kernel is dropped with its module.
        unsafe { call!(driver, cuFuncSetAttribute(self.function, attribute, value)) }
    }

    /// `can_overlap` says whether the GPU has programmatic dependent launch.
    pub fn launch(&self, driver: &Driver, launch: &Launch<'_>, stream: Stream, can_overlap: bool) -> Result<()> {
        let needed = self.args.last().map_or(0, |last| last.end);
        if needed > launch.args.len() || self.args.len() > MAX_ARGS || launch.maps.len() > MAX_MAPS {
            let given = launch.args.len();
            return Err(Error::Call(format!("the kernel takes {needed} bytes of arguments, and was given {given}")));
        }
        let mut pointers: ArrayVec<_, MAX_ARGS> =
            self.args.iter().map(|arg| launch.args[arg.clone()].as_ptr()).collect();
        let mut maps = ArrayVec::<_, MAX_MAPS>::new();
        for map in launch.maps {
            let place = map.arg_offset as usize..(map.arg_offset + TensorMap::BYTES) as usize;
            let missing = || Error::Call(format!("the kernel takes no tensor map at byte {}", place.start));
            let index = self.args.iter().position(|arg| *arg == place).ok_or_else(missing)?;
            maps.push((index, encode(driver, map)?));
        }
        for (index, encoded) in &maps {
            pointers[*index] = encoded.0.as_ptr();
        }

        let geometry = launch.geometry;
        let mut attributes = ArrayVec::<_, 2>::new();
        if geometry.cluster > 1 {
            attributes.push(LaunchAttribute::new(driver::LAUNCH_CLUSTER_DIMENSION, &[geometry.cluster, 1, 1]));
        }
        if geometry.overlap && can_overlap {
            attributes.push(LaunchAttribute::new(driver::LAUNCH_PROGRAMMATIC_STREAM_SERIALIZATION, &[1]));
        }
        let config = LaunchConfig {
            grid: geometry.groups,
            block: [geometry.threads, 1, 1],
            shared_bytes: geometry.shared_bytes,
            stream: stream.0 as Handle,
            attributes: if attributes.is_empty() { ptr::null() } else { attributes.as_ptr() },
            attribute_count: attributes.len() as u32,
        };
        // SAFETY: there is a pointer for each of the kernel's arguments, to as many bytes as the argument has.
        unsafe { call!(driver, cuLaunchKernelEx(&config, self.function, pointers.as_ptr(), ptr::null())) }
    }
}

fn encode(driver: &Driver, map: &TensorMap) -> Result<EncodedMap> {
    const NOT_INTERLEAVED: c_int = 0;
    const PROMOTE_128_BYTES: c_int = 2;
    const FILL_WITH_ZEROS: c_int = 0;
    const TF32: c_int = 11;
    // No other copy converts, so the unsigned type of each size serves for all.
    let look_up = |table: &[(u32, c_int)], key| table.iter().find(|row| row.0 == key).map(|row| row.1);
    let data_type = look_up(&[(1, 0), (2, 1), (4, if map.tf32 { TF32 } else { 2 }), (8, 4)], map.element_bytes);
    let swizzle = look_up(&[(32, 1), (64, 2), (128, 3)], map.tile[0].saturating_mul(map.element_bytes));
    let (data_type, swizzle) = data_type.zip(swizzle).ok_or_else(|| Error::Call(format!("cannot encode {map:?}")))?;
    let (mut encoded, tile, steps) = (EncodedMap([0; 128]), [map.tile[0], map.tile[1], 1], [1; 3]);
    // SAFETY: the arrays have the lengths that rank 3 calls for.
    let status = unsafe {
        (driver.cuTensorMapEncodeTiled)(
            &mut encoded,
            data_type,
            3,
            map.address,
            map.extents.as_ptr(),
            map.strides.as_ptr(),
            tile.as_ptr(),
            steps.as_ptr(),
            NOT_INTERLEAVED,
            swizzle,
            PROMOTE_128_BYTES,
            FILL_WITH_ZEROS,
        )
    };
    if status != 0 {
        driver.check(&format!("cuTensorMapEncodeTiled of {map:?}"), status)?;
    }
    Ok(encoded)
}
