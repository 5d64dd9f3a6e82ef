//! Checks and times whatever is launched on one problem.

use std::time::Duration;

use tensile_config::benchmark::{Fill, Method};
use tensile_core::{Operand, Problem};
use tensile_device::{Buffer, Device, Error, Stream};
use tensile_reference::{Addresses, Arena, Case, Data, Effort, Failure, Trial, Work};
use tensile_select::{Pointers, Request};

use crate::kernels::request;
use crate::{Outcome, Stage};

/// A config that asks for more elements than the sampled check may read gets the whole check, up to a size at which
/// the host's reference takes about a second.
const SAMPLED_ELEMENTS: u64 = 256;
const WHOLE_FLOPS: f64 = 3e9;
const WHOLE_ELEMENTS: u64 = 1 << 22;
/// Below this many microseconds one run is too coarse to drop a candidate by, and a better figure costs next to nothing.
const LEAST_DROPPED: f32 = 100.0;
/// What a single cold run costs beyond one of a series, at most.
const FIRST_RUN_EXTRA: f32 = 6.0;
const MOST_SAMPLES: u64 = 1000;
/// Shorter than a benchmark's, as starting a sample costs every candidate the same.
const SAMPLE: Duration = Duration::from_micros(150);

/// Device memory that outlasts a problem.
pub(super) struct Arenas<'a> {
    device: &'a dyn Device,
    random: Arena<'a>,
    /// The data that a config asks for. Zeros or ones would let most wrong kernels pass, so it serves only for timing.
    configured: Option<([Fill; 3], Arena<'a>)>,
    workspace: Option<Buffer<'a>>,
}

impl<'a> Arenas<'a> {
    pub fn new(device: &'a dyn Device) -> Self {
        Self { device, random: Arena::new(device), configured: None, workspace: None }
    }
}

/// Patterns that vary draw about as much power as random numbers do, which is all that timing sees of data.
fn data(fill: Fill) -> Data {
    match fill {
        Fill::Zero | Fill::Identity => Data::Constant(0.0),
        Fill::One => Data::Constant(1.0),
        Fill::Two => Data::Constant(2.0),
        Fill::MinusOne => Data::Constant(-1.0),
        Fill::NaN | Fill::BadInput => Data::Constant(f64::NAN),
        Fill::Infinity | Fill::BadOutput => Data::Constant(f64::INFINITY),
        Fill::Max => Data::Largest,
        Fill::DenormalMin => Data::SmallestDenormal,
        Fill::DenormalMax => Data::LargestDenormal,
        _ => Data::Random,
    }
}

pub(super) struct Harness<'a, 'd> {
    device: &'d dyn Device,
    pub request: Request,
    method: Method,
    sampled: Trial<'a>,
    configured: Option<Trial<'a>>,
    whole: Option<Case<'a>>,
    workspace: &'a mut Option<Buffer<'d>>,
}

impl<'a, 'd> Harness<'a, 'd> {
    /// Puts the problem on the device, or gives the outcome of every trial on it.
    pub fn new(arenas: &'a mut Arenas<'d>, problem: &Problem, method: &Method) -> Result<Self, Outcome> {
        let &mut Arenas { device, ref mut random, ref mut configured, ref mut workspace } = arenas;
        let request = request(problem, method, device.info().target);
        request.validate().map_err(|cause| Outcome::Refused(cause.to_string()))?;
        let span = |operand: Operand| {
            let ([rows, columns], tensor) = (problem.stored_shape(operand), problem.tensors[operand]);
            let spans = [rows, columns, problem.batch]
                .into_iter()
                .zip(tensor.strides)
                .map(|(size, step)| size.saturating_mul(step));
            spans.max().unwrap_or(0).saturating_add(tensor.offset)
        };
        let is_small =
            problem.flops() <= WHOLE_FLOPS && Operand::ALL.into_iter().all(|operand| span(operand) <= WHOLE_ELEMENTS);
        let is_wanted = device.info().emulated || method.checked_elements.is_none_or(|count| count > SAMPLED_ELEMENTS);
        let unprepared = |error: Error| match error {
            Error::OutOfMemory { .. } => Outcome::TooLarge(error.to_string()),
            _ => Outcome::Refused(error.to_string()),
        };
        let whole = (is_small && is_wanted).then(|| Case::new(device, problem, 0)).transpose().map_err(unprepared)?;
        let sampled = random.trial(problem).map_err(unprepared)?;

        let wanted = Some(method.fill).filter(|fill| fill.map(data) != [Data::Random; 3] && !device.info().emulated);
        configured.take_if(|(held, _)| Some(*held) != wanted);
        let arena =
            wanted.map(|fill| configured.get_or_insert_with(|| (fill, Arena::with_data(device, fill.map(data)))));
        let configured = arena.map(|(_, arena)| arena.trial(problem)).transpose().map_err(unprepared)?;
        Ok(Self { device, request, method: *method, sampled, configured, whole, workspace })
    }

    /// Makes a trial of `launch`, which needs so many bytes of workspace.
    pub fn measure(
        &mut self,
        workspace: u64,
        stage: Stage,
        cutoff: Option<f32>,
        launch: impl Fn(&Pointers, Stream) -> tensile_runtime::Result<()>,
    ) -> Outcome {
        let outcome = self.reserve(workspace).map_err(Failure::from).and_then(|workspace| {
            let mut work = |&Addresses { tensors, bias, scales }: &Addresses, stream| {
                Ok(launch(&Pointers { tensors, workspace, bias, scales }, stream)?)
            };
            if self.device.info().emulated { self.estimate(&mut work) } else { self.time(&mut work, stage, cutoff) }
        });
        outcome.unwrap_or_else(|failure| match failure {
            Failure::Device(error @ Error::OutOfMemory { .. }) => Outcome::Refused(error.to_string()),
            Failure::Device(error) => Outcome::Fault(error.to_string()),
            wrong => Outcome::Wrong(wrong.to_string()),
        })
    }

    fn estimate(&self, work: Work<'_>) -> Result<Outcome, Failure> {
        match &self.whole {
            Some(whole) => whole.check(work)?,
            None => self.sampled.check(work)?,
        };
        Ok(Outcome::Timed(self.sampled.time(&mut [work], Effort::QUICK)?[0].microseconds as f32))
    }

    fn time(&self, work: Work<'_>, stage: Stage, cutoff: Option<f32>) -> Result<Outcome, Failure> {
        // The run that is checked is also timed, so that a slow candidate runs just once.
        let mut first = 0.0;
        self.sampled.check(&mut |at, _| {
            first = self.device.time(1, &mut |stream| work(at, stream))?[0].as_secs_f32() * 1e6;
            Ok(())
        })?;
        if let Some(whole) = self.whole.as_ref().filter(|_| stage == Stage::Screen) {
            whole.check(work)?;
        }
        let is_behind = cutoff.is_some_and(|cutoff| first > cutoff + FIRST_RUN_EXTRA);
        if is_behind && first > LEAST_DROPPED && self.configured.is_none() {
            return Ok(Outcome::Dropped(first));
        }
        for _ in 0..self.method.warm_ups {
            self.sampled.check(work)?;
        }
        // Samples are equally long at every stage, so that times from different stages compare.
        let usual = if is_behind || stage == Stage::Screen && first > 5.0 * LEAST_DROPPED {
            1
        } else {
            Effort::THOROUGH.samples
        };
        let samples = usual.max(self.method.least_runs().min(MOST_SAMPLES) as usize);
        let timings = self
            .configured
            .as_ref()
            .unwrap_or(&self.sampled)
            .time(&mut [work], Effort { sample: SAMPLE, samples, rounds: 1 })?;
        Ok(Outcome::Timed(timings[0].microseconds as f32))
    }

    /// The address of a workspace of at least `bytes`.
    fn reserve(&mut self, bytes: u64) -> Result<u64, Error> {
        self.workspace.take_if(|workspace| workspace.bytes() < bytes);
        if self.workspace.is_none() && bytes > 0 {
            *self.workspace = Some(Buffer::new(self.device, bytes)?);
        }
        Ok(self.workspace.as_ref().map_or(0, Buffer::address))
    }
}
