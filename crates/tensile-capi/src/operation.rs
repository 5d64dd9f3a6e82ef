//! Tensor operations as C describes them.

use std::{ffi::c_char, mem::MaybeUninit, slice};

use strum::VariantArray;
use tensile_tensor::{Binary, Einsum, Kind, Label, Operation, Padding, Role, Tensor, Unary};

use crate::{
    ffi::{check_struct_size, enumeration, output, release, required, sized, text},
    problem::{data_type, tensile_type},
    status::{Failure, Result, guard, invalid, tensile_status},
};

impl From<tensile_tensor::Error> for Failure {
    fn from(error: tensile_tensor::Error) -> Self {
        use {tensile_status::*, tensile_tensor::Error::*};
        let status = match error {
            Device(error) => return error.into(),
            Invalid(_) | Workspace { .. } => TENSILE_INVALID_ARGUMENT,
            Unsupported(_) => TENSILE_UNSUPPORTED,
            Compile(_) => TENSILE_COMPILER_ERROR,
            Absent { .. } => TENSILE_NO_SOLUTION,
            Io(..) => TENSILE_IO_ERROR,
            Corrupt(..) => TENSILE_CORRUPT_FILE,
        };
        Self(status, error.to_string())
    }
}

/// The most dimensions of a tensor.
pub const TENSILE_MAX_RANK: usize = 32;
const _: () = assert!(TENSILE_MAX_RANK == Tensor::MOST_DIMENSIONS);

/// A function of one element. Complex numbers have only the identity, the conjugate and the negative.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[allow(missing_docs, reason = "each is the function of its name")]
pub enum tensile_unary {
    TENSILE_UNARY_IDENTITY = 0,
    TENSILE_UNARY_SQRT = 1,
    TENSILE_UNARY_RELU = 2,
    TENSILE_UNARY_CONJ = 3,
    TENSILE_UNARY_RCP = 4,
    TENSILE_UNARY_SIGMOID = 5,
    TENSILE_UNARY_TANH = 6,
    TENSILE_UNARY_EXP = 7,
    TENSILE_UNARY_LOG = 8,
    TENSILE_UNARY_ABS = 9,
    TENSILE_UNARY_NEG = 10,
    TENSILE_UNARY_SIN = 11,
    TENSILE_UNARY_COS = 12,
    TENSILE_UNARY_TAN = 13,
    TENSILE_UNARY_SINH = 14,
    TENSILE_UNARY_COSH = 15,
    TENSILE_UNARY_ASIN = 16,
    TENSILE_UNARY_ACOS = 17,
    TENSILE_UNARY_ATAN = 18,
    TENSILE_UNARY_ASINH = 19,
    TENSILE_UNARY_ACOSH = 20,
    TENSILE_UNARY_ATANH = 21,
    TENSILE_UNARY_CEIL = 22,
    TENSILE_UNARY_FLOOR = 23,
}

/// A function that joins two elements or reduces many. The result is NaN if any of them is.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
pub enum tensile_binary {
    /// The sum.
    TENSILE_BINARY_ADD = 0,
    /// The product.
    TENSILE_BINARY_MUL = 1,
    /// The greater; not for complex numbers.
    TENSILE_BINARY_MAX = 2,
    /// The lesser; not for complex numbers.
    TENSILE_BINARY_MIN = 3,
}

/// Zeros at the ends of a sliding window, as a convolution has.
///
/// Two of an input's modes step along one dimension of its memory. An element is zero, and is not read, unless their
/// part of its offset (index times stride, added up) is at least `start` and below `end`. The input's address is still
/// that of the element whose indices are all 0, so it lies `start` elements before the first that exists.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensile_padding {
    /// The two modes.
    pub modes: [i32; 2],
    /// In elements.
    pub start: i64,
    /// In elements.
    pub end: i64,
}

/// Describes a tensor, without its address.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensile_tensor_info {
    /// sizeof(tensile_tensor).
    pub struct_size: usize,
    /// TENSILE_F16, TENSILE_BF16, TENSILE_F32, TENSILE_F64, TENSILE_C32 or TENSILE_C64.
    pub element_type: MaybeUninit<tensile_type>,
    /// The number of dimensions, which is 0 for a single number.
    pub rank: u32,
    /// The index of each dimension: any number, such as 'i'. One that an input repeats takes its diagonal.
    pub modes: *const i32,
    /// The length of each. In an input, 1 repeats the element along an index that is longer elsewhere.
    pub extents: *const u64,
    /// Elements per step along each, which may be negative. NULL means dense, with the first dimension fastest.
    pub strides: *const i64,
    /// Bytes that the address will be a multiple of. 0 means 16, which allows the widest accesses.
    pub alignment: u32,
    /// Applied to each element: of an input first, and of the output last.
    pub op: MaybeUninit<tensile_unary>,
    /// An input's paddings, no two of which share a mode. They need workspace.
    pub paddings: *const tensile_padding,
    /// Their number.
    pub padding_count: usize,
}

/// A computation on tensors of fixed shapes. It keeps a copy of their descriptions.
pub struct tensile_operation(pub(crate) Operation);

/// `count` values, if `first` is not null or there are none.
unsafe fn array<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    // SAFETY: as the caller promises.
    unsafe { if count == 0 { Ok(&[]) } else { required(first, name).map(|_| slice::from_raw_parts(first, count)) } }
}

/// Reads a description, which must be null or valid. Its modes are left out unless it is `labelled`.
unsafe fn tensor(given: *const tensile_tensor_info, role: Role, labelled: bool) -> Result<Tensor> {
    let name = |member: &str| format!("{member} of {role}");
    // SAFETY: as the caller promises.
    unsafe {
        let given = sized(given, &role.to_string())?;
        let rank = given.rank as usize;
        if rank > TENSILE_MAX_RANK {
            return Err(invalid(format_args!("{role} has {rank} dimensions; the limit is {TENSILE_MAX_RANK}")));
        }
        let ty = data_type(given.element_type, &name("element_type"))?;
        let mut tensor = Tensor::packed(ty, array(given.extents, rank, &name("extents"))?);
        if labelled {
            tensor.labels = array(given.modes, rank, &name("modes"))?.iter().copied().map(Label).collect();
        }
        if !given.strides.is_null() {
            tensor.strides = array(given.strides, rank, "strides")?.into();
        }
        if given.padding_count > rank / 2 {
            return Err(invalid(format_args!("{role} has {} paddings for {rank} dimensions", given.padding_count)));
        }
        let padding = |it: &tensile_padding| Padding { labels: it.modes.map(Label), inside: it.start..it.end };
        tensor.padding = array(given.paddings, given.padding_count, &name("paddings"))?.iter().map(padding).collect();
        let op = Unary::VARIANTS[enumeration(given.op, tensile_unary::from_repr, &name("op"))? as usize];
        Ok(Tensor { op, alignment: if given.alignment == 0 { tensor.alignment } else { given.alignment }, ..tensor })
    }
}

/// The inputs that come before the last null ones.
unsafe fn inputs(given: [*const tensile_tensor_info; 3], labelled: bool) -> Result<Vec<Tensor>> {
    let count = given.iter().rposition(|input| !input.is_null()).map_or(1, |last| last + 1);
    // SAFETY: as the caller promises.
    (0..count).map(|index| unsafe { tensor(given[index], Role::Input(index), labelled) }).collect()
}

unsafe fn binary(op: MaybeUninit<tensile_binary>, name: &str) -> Result<Binary> {
    // SAFETY: as the caller promises.
    Ok(Binary::VARIANTS[unsafe { enumeration(op, tensile_binary::from_repr, name) }? as usize])
}

/// Makes an operation of three inputs, an addend and an output, each null or valid.
unsafe fn create(
    kind: impl FnOnce() -> Result<Kind>,
    [a, b, c, addend, result]: [*const tensile_tensor_info; 5],
    operation: *mut *mut tensile_operation,
) -> tensile_status {
    // SAFETY: as the caller promises.
    guard(|| unsafe {
        let out = output(operation, "operation")?;
        let addend = (!addend.is_null()).then(|| tensor(addend, Role::Addend, true)).transpose()?;
        let (inputs, output) = (inputs([a, b, c], true)?, tensor(result, Role::Output, true)?);
        let operation = Operation { kind: kind()?, inputs, addend, output };
        operation.validate()?;
        out.write(Box::into_raw(Box::new(tensile_operation(operation))));
        Ok(())
    })
}

/// Describes output = alpha sum(a b c) + beta addend, summed over the indices that the output lacks.
///
/// `c` and `addend` may be NULL. The inputs have one type. The addend and the output have that too, or are f32 beside
/// 16-bit inputs; their layouts may differ. Three inputs need a workspace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_contraction_new(
    a: *const tensile_tensor_info,
    b: *const tensile_tensor_info,
    c: *const tensile_tensor_info,
    addend: *const tensile_tensor_info,
    output: *const tensile_tensor_info,
    operation: *mut *mut tensile_operation,
) -> tensile_status {
    // SAFETY: the header's contract.
    unsafe { create(|| Ok(Kind::Contraction), [a, b, c, addend, output], operation) }
}

/// Describes output = op_abc(op_ab(alpha a, beta b), gamma c), in which `c`, or `b` and `c`, may be NULL.
///
/// An input is repeated along the indices that it lacks. With `a` alone this is a permutation. Types may be mixed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_elementwise_new(
    a: *const tensile_tensor_info,
    b: *const tensile_tensor_info,
    c: *const tensile_tensor_info,
    op_ab: MaybeUninit<tensile_binary>,
    op_abc: MaybeUninit<tensile_binary>,
    output: *const tensile_tensor_info,
    operation: *mut *mut tensile_operation,
) -> tensile_status {
    // SAFETY: the header's contract.
    unsafe {
        let kind = || Ok(Kind::Elementwise([binary(op_ab, "op_ab")?, binary(op_abc, "op_abc")?]));
        create(kind, [a, b, c, std::ptr::null(), output], operation)
    }
}

/// Describes output = alpha op(a) + beta addend, reduced over the indices that the output lacks.
///
/// `addend` may be NULL. Types may be mixed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_reduction_new(
    a: *const tensile_tensor_info,
    op: MaybeUninit<tensile_binary>,
    addend: *const tensile_tensor_info,
    output: *const tensile_tensor_info,
    operation: *mut *mut tensile_operation,
) -> tensile_status {
    let none = std::ptr::null();
    // SAFETY: the header's contract.
    unsafe { create(|| binary(op, "op").map(Kind::Reduction), [a, none, none, addend, output], operation) }
}

/// Frees an operation. Plans that were made of it keep working.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_operation_free(operation: *mut tensile_operation) {
    // SAFETY: the header's contract.
    unsafe { release(operation) }
}

/// What an einsum expression says of its tensors.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensile_einsum {
    /// sizeof(tensile_einsum), which the caller sets.
    pub struct_size: usize,
    /// The modes of each input.
    pub input_modes: [[i32; TENSILE_MAX_RANK]; 3],
    /// The output's.
    pub output_modes: [i32; TENSILE_MAX_RANK],
    /// The output's extents.
    pub output_extents: [u64; TENSILE_MAX_RANK],
    /// The output's rank.
    pub output_rank: u32,
}

fn padded<T: Default>(mut values: impl Iterator<Item = T>) -> [T; TENSILE_MAX_RANK] {
    std::array::from_fn(|_| values.next().unwrap_or_default())
}

/// Reads an expression in NumPy's notation, such as "...ik,kj->...ij", for one to three inputs.
///
/// The inputs' own modes are not read, and `c`, or `b` and `c`, may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensile_einsum_parse(
    expression: *const c_char,
    a: *const tensile_tensor_info,
    b: *const tensile_tensor_info,
    c: *const tensile_tensor_info,
    einsum: *mut tensile_einsum,
) -> tensile_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let struct_size = *required(einsum.cast::<usize>(), "einsum")?;
        check_struct_size::<tensile_einsum>(struct_size, "einsum")?;
        let expression = text(expression, "expression")?.ok_or_else(|| invalid("expression is NULL"))?;
        let inputs = inputs([a, b, c], false)?;
        let parsed = Einsum::parse(expression, &inputs.iter().map(|input| input.extents.len()).collect::<Vec<_>>())?;
        let modes = |labels: Option<&Vec<Label>>| padded(labels.into_iter().flatten().map(|label| label.0));
        einsum.write(tensile_einsum {
            struct_size,
            input_modes: [0, 1, 2].map(|index| modes(parsed.inputs.get(index))),
            output_modes: modes(Some(&parsed.output)),
            output_extents: padded(parsed.output_extents(&inputs).into_iter()),
            output_rank: parsed.output.len() as u32,
        });
        Ok(())
    })
}
