//! Plans of tensor operations.

use std::{
    ffi::{CString, c_char, c_void},
    ptr,
};

use tensile_core::Scalar;
use tensile_device::Stream;
use tensile_tensor::{Arguments, Choice, Library, Options, Plan};

use crate::{
    device::tensile_device_handle,
    ffi::{c_string, output, path, release, required, sized},
    operation::tensile_operation,
    status::{guard, invalid, tensile_status},
};

/// Flag: time a dozen candidates on tensors that are allocated for the purpose, rather than trust the model.
pub const TENSILE_PLAN_MEASURE: u32 = 1 << 0;
/// Flag: neither read nor write the cache on disk.
pub const TENSILE_PLAN_NO_CACHE: u32 = 1 << 1;

/// An operation's kernels, compiled for one device. Threads may share it.
pub struct tensile_tensor_plan {
    plan: Plan,
    description: CString,
}

fn handle(plan: Plan) -> *mut tensile_tensor_plan {
    Box::into_raw(Box::new(tensile_tensor_plan { description: c_string(plan.description()), plan }))
}

/// A tensor operation's memory on the device, and its scalars. A tensor whose scalar is 0 is not read, and may be NULL.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tensile_tensor_operands {
    /// sizeof(tensile_tensor_operands).
    pub struct_size: usize,
    /// The first input.
    pub a: *const c_void,
    /// The second.
    pub b: *const c_void,
    /// The third.
    pub c: *const c_void,
    /// The addend. Like an element-wise input, it may be the output if it has the same type and layout. Nothing else
    /// may overlap the output.
    pub addend: *const c_void,
    /// The output.
    pub output: *mut c_void,
    /// Aligned to 256. Calls that may run at the same time need one each.
    pub workspace: *mut c_void,
    /// Its size.
    pub workspace_bytes: u64,
    /// The first scalar, as its real and imaginary parts.
    pub alpha: [f64; 2],
    /// The second.
    pub beta: [f64; 2],
    /// The third.
    pub gamma: [f64; 2],
}

/// The workspace with which an operation is expected to be fastest. Nothing is compiled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_operation_workspace(
    device: *const tensile_device_handle,
    operation: *const tensile_operation,
    bytes: *mut u64,
) -> tensile_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let (device, operation) = (required(device, "device")?, required(operation, "operation")?);
        output(bytes, "bytes")?.write(Plan::workspace_estimate(device.device.info(), &operation.0)?);
        Ok(())
    })
}

/// Chooses and compiles an operation's kernels, or finds them in the cache ($TENSILE_CACHE_DIR, or ~/.cache/tensile).
///
/// The plan needs at most `workspace_limit` bytes of workspace, which may be UINT64_MAX. It keeps working after the
/// device is closed and the operation is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_tensor_plan_new(
    device: *const tensile_device_handle,
    operation: *const tensile_operation,
    flags: u32,
    workspace_limit: u64,
    plan: *mut *mut tensile_tensor_plan,
) -> tensile_status {
    guard(|| {
        // SAFETY: the header's contract.
        let (device, operation, out) =
            unsafe { (required(device, "device")?, required(operation, "operation")?, output(plan, "plan")?) };
        if flags >= TENSILE_PLAN_NO_CACHE << 1 {
            return Err(invalid(format_args!("flags has unknown bits: {flags:#x}")));
        }
        let choice = if flags & TENSILE_PLAN_MEASURE != 0 { Choice::MEASURED } else { Choice::Model };
        let cache = Options::default().cache.filter(|_| flags & TENSILE_PLAN_NO_CACHE == 0);
        let plan =
            Plan::new(device.device.clone(), &operation.0, &Options { choice, workspace_limit, cache, forks: vec![] })?;
        out.write(handle(plan));
        Ok(())
    })
}

/// Loads an operation's plan from a library that `tensile tune` built, such as "OUT/library". It needs no compiler.
///
/// The operation must have the types, extents, strides and paddings that were tuned, and an addend if that had one.
/// Its modes may have any names and order. The status is TENSILE_NO_SOLUTION if the library has no such plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_tensor_plan_load(
    device: *const tensile_device_handle,
    operation: *const tensile_operation,
    folder: *const c_char,
    plan: *mut *mut tensile_tensor_plan,
) -> tensile_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let (device, operation) = (required(device, "device")?, required(operation, "operation")?);
        let (folder, out) = (path(folder).ok_or_else(|| invalid("folder is NULL"))?, output(plan, "plan")?);
        out.write(handle(Library::at(folder).plan(&device.device, &operation.0)?));
        Ok(())
    })
}

/// Waits for the device, and frees a plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_tensor_plan_free(plan: *mut tensile_tensor_plan) {
    // SAFETY: the header's contract.
    unsafe { release(plan) }
}

/// The bytes of workspace that a plan needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_tensor_plan_workspace(plan: *const tensile_tensor_plan) -> u64 {
    // SAFETY: the header's contract.
    unsafe { plan.as_ref() }.map_or(0, |plan| plan.plan.workspace_bytes())
}

/// A plan's kernels, in words that are meant for people. The string belongs to the plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_tensor_plan_description(plan: *const tensile_tensor_plan) -> *const c_char {
    // SAFETY: the header's contract.
    unsafe { plan.as_ref() }.map_or(ptr::null(), |plan| plan.description.as_ptr())
}

/// Checks the operands, and queues a plan's kernels on a HIP or CUDA stream. It neither allocates nor waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_tensor_run(
    plan: *const tensile_tensor_plan,
    operands: *const tensile_tensor_operands,
    stream: *mut c_void,
) -> tensile_status {
    guard(|| {
        // SAFETY: the header's contract.
        let (plan, given) = unsafe { (required(plan, "plan")?, sized(operands, "operands")?) };
        let arguments = Arguments {
            inputs: [given.a, given.b, given.c].map(|input| input as u64),
            addend: given.addend as u64,
            output: given.output as u64,
            scalars: [given.alpha, given.beta, given.gamma].map(|[re, im]| Scalar { re, im }),
            workspace: given.workspace as u64,
            workspace_bytes: given.workspace_bytes,
        };
        Ok(plan.plan.run(&arguments, Stream(stream as usize))?)
    })
}
