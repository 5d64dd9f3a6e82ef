//! Launches as plain data, for programs that launch by themselves.

use std::{
    ffi::{c_char, c_void},
    ptr::{self, NonNull},
};

use tensile_core::launch::{Geometry, TensorMap};
use tensile_select::{Launch, Plan};

use crate::{
    ffi::{output, release, required},
    library::tensile_library,
    problem::{pointers, request, tensile_operands, tensile_problem},
    solution::tensile_solution,
    status::{Failure, guard, invalid, tensile_status},
};

/// A batch of matrices as NVIDIA's tensor memory accelerator is to see it.
///
/// Encode it with cuTensorMapEncodeTiled: rank 3, not interleaved, swizzled by the bytes in tile[0] elements, with
/// 128-byte L2 promotion and zeros for elements out of bounds.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tensile_tensor_map {
    /// Where its 128 bytes go in the arguments.
    pub arg_offset: u32,
    /// 1, 2, 4 or 8.
    pub element_bytes: u32,
    /// The first element.
    pub address: u64,
    /// Rows, columns and batches.
    pub extents: [u64; 3],
    /// Bytes between columns and between batches.
    pub strides: [u64; 2],
    /// Rows and columns that one copy moves.
    pub tile: [u32; 2],
    /// 1 if the type is CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, which rounds. Otherwise any type of the right size serves.
    pub tf32: u32,
}

/// One kernel launch. Later versions may add members at the end.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tensile_launch {
    /// The kernel's symbol.
    pub kernel: *const c_char,
    /// The path of the file that holds it.
    pub code_object: *const c_char,
    /// Work groups (not work items) along x, y and z.
    pub groups: [u32; 3],
    /// Threads per work group, all along x.
    pub threads: u32,
    /// Dynamic shared memory per work group.
    pub shared_bytes: u32,
    /// Work groups per cluster along x; 1 for none.
    pub cluster: u32,
    /// 1 if it may be a programmatic dependent launch.
    pub overlap: u32,
    /// The number of `maps`; 0 on AMD's GPUs.
    pub map_count: u32,
    /// The tensor maps to encode into a copy of the arguments.
    pub maps: *const tensile_tensor_map,
    /// The packed arguments, for HIP_LAUNCH_PARAM_BUFFER_POINTER or CU_LAUNCH_PARAM_BUFFER_POINTER.
    pub args: *const c_void,
    /// Their size.
    pub args_size: usize,
}

/// A list of launches, to be run in order on one stream. It can be filled again and again without allocating.
#[derive(Default)]
pub struct tensile_plan {
    solution: Option<NonNull<tensile_solution>>,
    launches: Vec<tensile_launch>,
    /// What the launches point to, in their order.
    args: Vec<u8>,
    maps: Vec<tensile_tensor_map>,
}

impl tensile_plan {
    #[inline]
    fn push(&mut self, solution: &tensile_solution, launch: &Launch) -> Result<(), std::collections::TryReserveError> {
        self.launches.try_reserve(1)?;
        self.args.try_reserve(launch.args.len().next_multiple_of(16))?;
        self.maps.try_reserve(launch.maps.len())?;
        let (names, Geometry { groups, threads, shared_bytes, cluster, overlap }) =
            (solution.names(launch.kernel), launch.geometry);
        self.launches.push(tensile_launch {
            kernel: names.symbol.as_ptr(),
            code_object: names.code_object.as_ptr(),
            groups,
            threads,
            shared_bytes,
            cluster,
            overlap: overlap.into(),
            map_count: launch.maps.len() as u32,
            maps: ptr::null(),
            args: ptr::null(),
            args_size: launch.args.len(),
        });
        self.args.extend_from_slice(&launch.args);
        self.args.resize(self.args.len().next_multiple_of(16), 0);
        self.maps.extend(launch.maps.iter().map(
            |&TensorMap { arg_offset, address, element_bytes, tf32, extents, strides, tile }| tensile_tensor_map {
                arg_offset,
                element_bytes,
                address,
                extents,
                strides,
                tile,
                tf32: tf32.into(),
            },
        ));
        Ok(())
    }

    /// Points each launch at its data, which has now stopped moving.
    fn link(&mut self) {
        let (mut args, mut maps) = (self.args.as_ptr(), self.maps.as_ptr());
        for launch in &mut self.launches {
            (launch.args, launch.maps) = (args.cast(), maps);
            args = args.wrapping_add(launch.args_size.next_multiple_of(16));
            maps = maps.wrapping_add(launch.map_count as usize);
        }
    }

    fn clear(&mut self) {
        self.solution = None;
        self.launches.clear();
        self.args.clear();
        self.maps.clear();
    }
}

/// Makes an empty plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_plan_new(plan: *mut *mut tensile_plan) -> tensile_status {
    guard(|| {
        // SAFETY: the header's contract.
        unsafe { output(plan, "plan") }?.write(Box::into_raw(Box::default()));
        Ok(())
    })
}

/// Frees a plan and its launches.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_plan_free(plan: *mut tensile_plan) {
    // SAFETY: the header's contract.
    unsafe { release(plan) }
}

/// Replaces a plan's launches with those of `solution`, or of the one that tensile_select gives if that is NULL.
///
/// Helper kernels are included. A problem whose strides or grid are too large for one launch is cut into several. After
/// a failure the plan is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_plan_fill(
    plan: *mut tensile_plan,
    library: *const tensile_library,
    solution: *const tensile_solution,
    problem: *const tensile_problem,
    operands: *const tensile_operands,
) -> tensile_status {
    guard(|| {
        // SAFETY: the header's contract.
        let plan = unsafe { plan.as_mut() }.ok_or_else(|| invalid("plan is NULL"))?;
        plan.clear();
        // SAFETY: the header's contract.
        let (library, solution, mut request) =
            unsafe { (required(library, "library")?, solution.as_ref(), request(problem)?) };
        // SAFETY: the header's contract.
        let pointers = unsafe { pointers(operands, &mut request) }?;
        let solution = match solution {
            Some(solution) => library.own(solution)?.check(&request).map(|()| solution)?,
            None => library.best(&request)?,
        };
        let launches = Plan::new(solution.choice.record, &request, library.library().hardware(), &pointers)?;
        if let Err(error) = launches.try_for_each(|launch| plan.push(solution, launch)) {
            plan.clear();
            return Err(Failure(tensile_status::TENSILE_OUT_OF_MEMORY, error.to_string()));
        }
        plan.link();
        plan.solution = Some(solution.into());
        Ok(())
    })
}

/// The solution that a plan launches, or NULL if it is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_plan_solution(plan: *const tensile_plan) -> *const tensile_solution {
    // SAFETY: the header's contract.
    unsafe { plan.as_ref() }.and_then(|plan| plan.solution).map_or(ptr::null(), |solution| solution.as_ptr())
}

/// The number of launches in a plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_plan_count(plan: *const tensile_plan) -> usize {
    // SAFETY: the header's contract.
    unsafe { plan.as_ref() }.map_or(0, |plan| plan.launches.len())
}

/// One launch of a plan, or NULL past the last. It is valid until the plan is filled again or freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_plan_launch(plan: *const tensile_plan, position: usize) -> *const tensile_launch {
    // SAFETY: the header's contract.
    unsafe { plan.as_ref() }.and_then(|plan| plan.launches.get(position)).map_or(ptr::null(), ptr::from_ref)
}
