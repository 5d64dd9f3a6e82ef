//! Gives a value to each argument of the layouts in [`tensile_core::abi`].
//!
//! Values are cut to their fields here without a check: `pieces` has seen to it that only unused ones lose bits.

use arrayvec::ArrayVec;
use half::{bf16, f16};
use tensile_core::{
    DataType, Operand, Placement, Scalar,
    abi::{AmdArg, AmdVariant, Arg, ArgType, Helper, MainArgs},
    launch::{Geometry, TensorMap},
};

use super::{
    Kernel, Launch, Pointers, Workspace,
    grid::{Grid, magic},
    helpers,
    stream_k::StreamK,
};
use crate::{catalogue::Record, request::Task};

/// A problem that fits one run of a solution's kernels.
pub(super) struct Piece<'a> {
    record: &'a Record,
    task: &'a Task<'a>,
    pointers: &'a Pointers,
    grid: Grid,
    workspace: Workspace,
}

/// The tensors and scalars as one kernel is to see them, which may be in the workspace.
struct View {
    /// With the offsets added, unless they are pointer arrays.
    addresses: [u64; 4],
    tensors: [Placement; 4],
    alpha: Scalar,
    beta: Scalar,
    slices: u32,
}

impl<'a> Piece<'a> {
    #[inline]
    pub fn new(record: &'a Record, task: &'a Task<'a>, pointers: &'a Pointers) -> Self {
        Self { record, task, pointers, grid: Grid::new(record, task), workspace: Workspace::new(record, task) }
    }

    fn stream_k(&self) -> Option<StreamK<'a>> {
        StreamK::new(&self.record.mapping, self.task)
    }

    /// The kernels to launch, in order.
    #[inline]
    pub fn kernels(&self) -> ArrayVec<Kernel, 5> {
        let mut kernels = ArrayVec::new();
        if self.workspace.copies.iter().any(Option::is_some) {
            kernels.push(Kernel::Helper(helpers::realign(self.record)));
        }
        if self.stream_k().is_some_and(|stream_k| stream_k.uses_flags()) {
            kernels.push(Kernel::ClearFlags);
        }
        kernels.extend(helpers::beta_only(self.record).map(Kernel::Helper));
        kernels.push(Kernel::Main);
        kernels.extend(helpers::conversion(self.record, self.task).map(Kernel::Helper));
        kernels
    }

    pub fn pack(&self, kernel: Kernel, launch: &mut Launch) {
        launch.kernel = kernel;
        launch.geometry = self.geometry(kernel);
        launch.args.clear();
        launch.maps.clear();
        let view = self.view(kernel);
        match kernel {
            Kernel::Main => self.main_args().visit(
                #[inline(always)]
                |arg, ty| self.put(&view, arg, ty, launch),
            ),
            Kernel::Helper(helper) => helper.visit(|arg, ty| self.put_any(&view, arg, ty, launch)),
            Kernel::ClearFlags => {
                self.put_any(&view, Arg::Amd(AmdArg::Flags), ArgType::Pointer, launch);
                // One flag per work group is all that is reserved. AMD clears that many per batch.
                self.put_any(&view, Arg::Groups, ArgType::U32, launch);
            }
        }
    }

    fn geometry(&self, kernel: Kernel) -> Geometry {
        let extensions = self.record.extensions.as_deref();
        let overlap = extensions.is_some_and(|extensions| extensions.overlap);
        let groups_for = |threads: u64| threads.div_ceil(Helper::THREADS.into());
        let groups = match kernel {
            Kernel::Main => {
                return Geometry {
                    groups: self.grid.groups.map(|groups| groups as u32),
                    threads: self.record.mapping.threads(),
                    shared_bytes: extensions.map_or(0, |extensions| extensions.shared_bytes),
                    cluster: self.grid.cluster,
                    overlap,
                };
            }
            Kernel::ClearFlags => groups_for(self.grid.groups[0]),
            Kernel::Helper(Helper::BetaOnly { .. }) => groups_for(helpers::elements(self.task)),
            Kernel::Helper(Helper::Conversion { vector, reduction, .. }) => {
                groups_for((helpers::elements(self.task) * u64::from(reduction)).div_ceil(vector.into()))
            }
            Kernel::Helper(Helper::Realign { .. }) => {
                let copies = self.workspace.copies.iter().flatten();
                copies.map(|copy| groups_for(copy.chunks.div_ceil(Helper::REALIGN_CHUNKS.into()))).sum()
            }
        };
        // Only on NVIDIA's GPUs, where shared memory comes with the launch, has an extended solution a split.
        let shared_bytes = match kernel {
            Kernel::Helper(helper) if extensions.is_some() => helper.shared_bytes(),
            _ => 0,
        };
        Geometry { overlap, shared_bytes, ..Geometry::plain([groups as u32, 1, 1], Helper::THREADS) }
    }

    fn main_args(&self) -> MainArgs {
        let Record { ty, mapping, extensions, .. } = self.record;
        MainArgs {
            compute: ty.compute(),
            use_beta: ty.use_beta,
            pointer_array: !ty.strided_batched,
            initial_strides_ab: ty.initial_strides_ab,
            initial_strides_cd: ty.initial_strides_cd,
            stochastic_rounding: ty.stochastic_rounding,
            persistent: mapping.persistent != 0,
            extended: extensions.as_ref().map(|extensions| (extensions.maps(), extensions.fusion, extensions.stream_k)),
            variant: AmdVariant {
                source: mapping.source_kernel,
                stagger: mapping.stagger != 0,
                unbanded: mapping.band.unsigned_abs() <= 1,
                along_batch: mapping.persistent_along_batch,
                preload: mapping.preload != 0 && !mapping.source_kernel,
                stream_k: mapping.stream_k,
                partial_tiles: mapping.stream_k > 0 && mapping.stream_k_atomic == 0,
            },
        }
    }

    fn workspace_strides(&self) -> [u64; 3] {
        let [m, n, ..] = self.task.sizes();
        [1, m, m.wrapping_mul(n)]
    }

    #[inline]
    fn view(&self, kernel: Kernel) -> View {
        use Operand::*;
        let (problem, record) = (self.task.problem(), self.record);
        let first_element = |operand: Operand| {
            let offset = if record.ty.strided_batched { problem.tensors[operand].offset } else { 0 };
            self.pointers.tensors[operand].wrapping_add(offset.wrapping_mul(problem.data_type(operand).bytes().into()))
        };
        let mut view = View {
            addresses: [first_element(A), first_element(B), first_element(C), first_element(D)],
            tensors: problem.tensors,
            alpha: problem.alpha,
            beta: if record.ty.use_beta { problem.beta } else { Scalar::default() },
            slices: self.grid.slices,
        };
        let mut into_workspace = |operand: Operand| {
            if helpers::sums_in_workspace(record) {
                view.addresses[operand] = self.pointers.workspace;
                view.tensors[operand].strides = self.workspace_strides();
            }
        };
        match kernel {
            Kernel::Main => {
                into_workspace(C);
                into_workspace(D);
                for (side, copy) in self.workspace.copies.iter().enumerate() {
                    if let Some(copy) = copy {
                        view.addresses[side] = self.pointers.workspace.wrapping_add(copy.start);
                        view.tensors[side] = copy.placement;
                    }
                }
            }
            Kernel::Helper(Helper::BetaOnly { .. }) => {
                into_workspace(D);
                for strides in view.tensors[2..].iter_mut().map(|tensor| &mut tensor.strides) {
                    strides[1] *= u64::from(problem.n != 1);
                    strides[2] *= u64::from(problem.batch != 1);
                }
            }
            // A shared buffer already holds the scaled sum.
            Kernel::Helper(Helper::Conversion { .. }) if record.mapping.accumulation == 1 => {
                (view.alpha, view.beta, view.slices) = (1.0.into(), 0.0.into(), helpers::buffers(record));
            }
            Kernel::Helper(_) | Kernel::ClearFlags => {}
        }
        view
    }

    #[inline(never)]
    fn put_any(&self, view: &View, arg: Arg, ty: ArgType, launch: &mut Launch) {
        self.put(view, arg, ty, launch);
    }

    /// Appends one argument. Inlined where `arg` is a constant, this leaves a load and a store.
    #[inline(always)]
    fn put(&self, view: &View, arg: Arg, ty: ArgType, launch: &mut Launch) {
        let (size, alignment) = ty.layout();
        while launch.args.len() & (alignment as usize - 1) != 0 {
            launch.args.push(0);
        }
        let offset = launch.args.len() as u32;
        let mut append = |bytes: &[u8]| launch.args.try_extend_from_slice(bytes).expect("no argument list is longer");
        match (ty, arg) {
            (ArgType::Scalar(ty), Arg::Alpha | Arg::AlphaAgain) => append(&encode(ty, view.alpha)[..size as usize]),
            (ArgType::Scalar(ty), _) => append(&encode(ty, view.beta)[..size as usize]),
            (ArgType::U32, _) => append(&(self.value(view, arg) as u32).to_le_bytes()),
            (_, Arg::Map(operand)) => {
                append(&[0; TensorMap::BYTES as usize]);
                launch.maps.extend(self.tensor_map(view, operand, offset));
            }
            _ => append(&self.value(view, arg).to_le_bytes()),
        }
    }

    #[inline(always)]
    fn value(&self, view: &View, arg: Arg) -> u64 {
        let (mapping, grid) = (&self.record.mapping, &self.grid);
        let copy = |operand: Operand| self.workspace.copies[operand as usize].as_ref();
        let band = mapping.band.unsigned_abs().max(1);
        let banded_tiles = grid.tiles[usize::from(mapping.band > 0)] as u32;
        // For a negative mapping AMD passes the negative number, and its kernels were tuned on that.
        let last_band = || Some(banded_tiles % band).filter(|&width| width > 0).unwrap_or(mapping.band as u32);
        match arg {
            Arg::Extent(operand) => {
                let [rows, columns] = self.task.problem().stored_shape(operand);
                let [step, ld, _] = view.tensors[operand].strides;
                step.wrapping_mul(rows.wrapping_sub(1))
                    .wrapping_add(ld.wrapping_mul(columns.wrapping_sub(1)))
                    .wrapping_add(1)
            }
            Arg::Pointer(operand) => view.addresses[operand],
            Arg::Offset(operand) => view.tensors[operand].offset,
            Arg::Stride(operand, index) => view.tensors[operand].strides[usize::from(index)],
            Arg::Size(index) => self.task.sizes()[usize::from(index)],
            Arg::Stagger => self.stagger_mask(),
            Arg::Tiles(side) => grid.tiles[usize::from(side)],
            Arg::TilesMagic => magic(grid.tiles[0])[0],
            Arg::TilesShift => magic(grid.tiles[0])[1],
            Arg::Groups => grid.groups[0],
            Arg::Amd(arg) => self.amd_value(arg),
            Arg::FullBands => (banded_tiles / band).into(),
            Arg::LastBand => last_band().into(),
            Arg::LastBandMagic => ((1 << 31) / last_band().max(1) + 1).into(),
            Arg::Seed => fastrand::u32(..).into(),
            Arg::Workspace => self.pointers.workspace,
            Arg::WorkspaceStride(index) => self.workspace_strides()[usize::from(index)],
            Arg::Slices => view.slices.into(),
            Arg::Mapping => band.into(),
            Arg::MappedD => self.tensor_map(view, Operand::D, 0).is_some().into(),
            Arg::Bias => self.pointers.bias,
            Arg::Scale(operand) => self.pointers.scales[operand as usize],
            Arg::Copy(operand) => copy(operand).map_or(0, |copy| self.pointers.workspace.wrapping_add(copy.start)),
            Arg::CopyStride(operand, index) => {
                copy(operand).map_or(0, |copy| copy.placement.strides[usize::from(index)])
            }
            Arg::CopySize(operand, index) => copy(operand).map_or(0, |copy| copy.sizes[usize::from(index)]),
            Arg::Padding | Arg::Alpha | Arg::AlphaAgain | Arg::Beta | Arg::BetaAgain | Arg::Map(_) => 0,
        }
    }

    fn stagger_mask(&self) -> u64 {
        let mapping = &self.record.mapping;
        let turns = self.task.problem().k / (u64::from(mapping.depth) * u64::from(mapping.slices));
        let mut starts = u64::from(mapping.stagger);
        while starts > 1 && turns < starts << mapping.stagger_shift {
            starts /= 2;
        }
        starts.saturating_sub(1)
    }

    #[inline(never)]
    fn amd_value(&self, arg: AmdArg) -> u64 {
        let plane = || magic(self.grid.tiles[0] * self.grid.tiles[1]);
        match (arg, self.stream_k()) {
            (AmdArg::PlaneMagic, _) => plane()[0],
            (AmdArg::PlaneShift, _) => plane()[1],
            (_, None) => 0,
            (AmdArg::Flags, Some(stream_k)) => self.pointers.workspace.wrapping_add(stream_k.flags_start()),
            (AmdArg::Turns, Some(stream_k)) => stream_k.turns,
            (AmdArg::TurnsMagic, Some(stream_k)) => magic(stream_k.turns)[0],
            (AmdArg::TurnsShift, Some(stream_k)) => magic(stream_k.turns)[1],
            (AmdArg::TotalTurns, Some(stream_k)) => stream_k.total_turns(),
            (AmdArg::GroupTurns, Some(stream_k)) => stream_k.group_turns()[0],
            (AmdArg::ExtraTurns, Some(stream_k)) => stream_k.group_turns()[1],
            (AmdArg::SharedTiles, Some(stream_k)) => stream_k.shared_tiles(),
        }
    }

    /// The operand's map, unless it is empty or the accelerator cannot address it.
    #[inline(never)]
    fn tensor_map(&self, view: &View, operand: Operand, arg_offset: u32) -> Option<TensorMap> {
        let (problem, extensions) = (self.task.problem(), self.record.extensions.as_ref()?);
        let copies = extensions.copies?;
        let tile = [Some(copies.a), Some(copies.b), None, copies.d][operand]?;
        let sums = operand == Operand::D && helpers::sums_in_workspace(self.record);
        let element_bytes = if sums { self.record.ty.compute() } else { problem.data_type(operand) }.bytes();
        let bytes = |elements: u64| elements.wrapping_mul(element_bytes.into());
        let ([mut rows, mut columns], [_, ld, batch_stride]) =
            (problem.stored_shape(operand), view.tensors[operand].strides);
        if extensions.transposed.get(operand as usize) == Some(&true) {
            (rows, columns) = (columns, rows);
        }
        let batches = match (sums, batch_stride) {
            (true, _) => problem.batch * u64::from(helpers::buffers(self.record)),
            (false, 0) => 1,
            (false, _) => problem.batch,
        };
        let strides = [bytes(ld), bytes(if batches > 1 { batch_stride } else { ld.wrapping_mul(columns) })];
        let address = view.addresses[operand];
        let ragged_rows = if operand == Operand::D { bytes(rows) } else { 0 };
        let valid = rows > 0 && columns > 0 && (address | strides[0] | strides[1] | ragged_rows).is_multiple_of(16);
        let halves = element_bytes.div_ceil(8);
        valid.then_some(TensorMap {
            arg_offset,
            address,
            element_bytes: element_bytes / halves,
            tf32: operand < Operand::C && self.record.ty.f32_math == DataType::Xf32,
            extents: [rows * u64::from(halves), columns, batches],
            strides,
            tile: [tile[0] * halves, tile[1]],
        })
    }
}

/// A scalar's bytes in a compute type, padded.
fn encode(ty: DataType, Scalar { re, im }: Scalar) -> [u8; 16] {
    let single = |part: f64| u128::from((part as f32).to_bits());
    let bits = match ty {
        DataType::F16 => f16::from_f64(re).to_bits().into(),
        DataType::Bf16 => bf16::from_f64(re).to_bits().into(),
        DataType::F64 | DataType::C64 => u128::from(re.to_bits()) | u128::from(im.to_bits()) << 64,
        ty if ty.is_integer() => (re as i32).cast_unsigned().into(),
        _ => single(re) | single(im) << 32,
    };
    u128::to_le_bytes(bits)
}
