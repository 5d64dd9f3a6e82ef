//! The search's state for one block of cases.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::guide::{Guide, Sample};
use super::{Bench, Budget, Search, Strategy, Visit};
use crate::{Job, Outcome, Stage};

/// The most candidates in a final, how far behind the leader they may be, and how often each is timed.
const FINALISTS: usize = 4;
const FINALISTS_MARGIN: f32 = 1.05;
const SWEEPS: usize = 3;
/// Candidates in a round of an exhaustive search.
const BATCH: usize = 96;
/// The most candidates that are tried for being an earlier tuning's favourites.
const FAVOURITES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Any candidate may be tried.
    Explore,
    /// The winners are tried on each other's cases, which pruning and the stored cost models need. After the first
    /// round, those go first that the cost models would select: where a model is too hopeful, that corrects it.
    Cross,
    /// The leaders are timed again, in turn, so that drift and luck favour none.
    Finals,
}

/// One case's part of a study.
struct Contest {
    case: usize,
    untried: Vec<usize>,
    times: Vec<(usize, f32)>,
    /// The trials that remain for each [`Phase`].
    allowance: [usize; 3],
}

pub(super) struct Study<'a> {
    search: &'a Search,
    job: usize,
    is_exact: bool,
    guide: Guide<'a>,
    contests: Vec<Contest>,
    /// How often each candidate was proposed.
    proposed: Vec<u32>,
    failed: FxHashSet<usize>,
    random: fastrand::Rng,
}

impl<'a> Study<'a> {
    pub fn new(search: &'a Search, jobs: &'a [Job], index: usize, cases: &[usize], bench: &impl Bench) -> Self {
        let job = &jobs[index];
        // The gain from one more trial falls off, so a case's share grows only with the root of its calls.
        let weight = |case: usize| (job.cases[case].calls as f64).sqrt();
        let mean_weight = (0..job.cases.len()).map(weight).sum::<f64>() / job.cases.len() as f64;
        let contest = |&case: &usize| {
            let untried =
                (0..job.candidates.len()).filter(|&candidate| bench.accepts(index, candidate, case)).collect_vec();
            let share = 0.25 + 0.75 * weight(case) / mean_weight;
            let trials = match search.trials {
                Some(Budget::Count(count)) => (f64::from(count) * share + 1e-6) as usize,
                Some(Budget::Fraction(fraction)) => (untried.len() as f64 * fraction * share + 1e-6) as usize,
                None => usize::MAX,
            };
            let finals = if bench.is_exact() { 0 } else { (trials / 8).min(FINALISTS * SWEEPS) };
            let cross = if search.strategy == Strategy::Guided { (trials / 6).min(cases.len() - 1) } else { 0 };
            Contest { case, untried, times: Vec::new(), allowance: [(trials - finals - cross).max(1), cross, finals] }
        };
        Self {
            search,
            job: index,
            is_exact: bench.is_exact(),
            guide: Guide::new(job, bench.compute_units()),
            contests: cases.iter().map(contest).collect(),
            proposed: vec![0; job.candidates.len()],
            failed: FxHashSet::default(),
            random: fastrand::Rng::with_seed(search.seed ^ (cases.first().copied().unwrap_or(0) as u64) << 32),
        }
    }

    pub fn propose(&mut self, phase: Phase, round: usize) -> Vec<Visit> {
        for contest in &mut self.contests {
            contest.times.retain(|(candidate, _)| !self.failed.contains(candidate));
            contest.times.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
            contest.untried.retain(|candidate| !self.failed.contains(candidate));
            // A budget is no reason to leave a case with no solution.
            if contest.times.is_empty() {
                contest.allowance[0] = contest.allowance[0].max(1);
            }
        }
        let trials = match phase {
            Phase::Finals => self.contests.iter_mut().map(Contest::finals).collect(),
            _ => self.screenings(phase, round),
        };
        let visit = |(contest, trials): (&Contest, _)| Visit {
            job: self.job,
            case: contest.case,
            best: contest.times.first().map(|best| best.1),
            trials,
        };
        self.contests.iter().zip(trials).map(visit).filter(|visit| !visit.trials.is_empty()).collect()
    }

    pub fn learn(&mut self, visit: &Visit, outcomes: Vec<Option<Outcome>>) {
        let index = self.contests.partition_point(|contest| contest.case < visit.case);
        let contest = &mut self.contests[index];
        for (&(candidate, stage), outcome) in visit.trials.iter().zip(outcomes) {
            match outcome {
                Some(Outcome::TooLarge(_)) => contest.untried.clear(),
                Some(outcome) if outcome.disqualifies() => drop(self.failed.insert(candidate)),
                Some(outcome) if stage == Stage::Screen => {
                    contest.times.extend(outcome.time().map(|time| (candidate, time)))
                }
                _ => {}
            }
        }
    }

    fn screenings(&mut self, phase: Phase, round: usize) -> Vec<Vec<(usize, Stage)>> {
        let Search { strategy, trials, time, .. } = *self.search;
        let winners: FxHashSet<usize> = self.contests.iter().filter_map(|it| Some(it.times.first()?.0)).collect();
        let is_allowed = |candidate: &usize| phase == Phase::Explore || winners.contains(candidate);
        let is_open =
            |contest: &Contest| contest.allowance[phase as usize] > 0 && contest.untried.iter().any(is_allowed);
        if !self.contests.iter().any(is_open) {
            return Vec::new();
        }
        let mut selection = None;
        if strategy == Strategy::Guided {
            let samples = self.contests.iter().flat_map(|contest| {
                let sample =
                    |&(candidate, time)| Sample { candidate, case: contest.case, time, best: contest.times[0].1 };
                contest.times.iter().map(sample)
            });
            match (phase, round) {
                (Phase::Cross, 1..) => {
                    selection = Some(self.guide.selection(winners.iter().copied(), &samples.collect_vec()));
                }
                _ => self.guide.learn(&samples.collect_vec(), &mut self.random),
            }
        }
        // Once the best guesses have set a bar, an unlimited search takes kernels in the order in which they compile.
        let is_in_order = strategy == Strategy::Exhaustive && trials.is_none() && time.is_none() && round > 0;
        // Rounds grow, so that the model is refitted most often while it knows least; faster where many cases teach it.
        let round_size = match phase {
            _ if is_in_order => BATCH,
            _ if strategy != Strategy::Guided && time.is_none() && self.is_exact => usize::MAX,
            Phase::Explore => (2.0 * (1.2 + self.contests.len() as f64 / 300.0).powi(round as i32)) as usize,
            _ => 2 << (round / 3).min(20),
        };
        // A candidate that was seldom tried may be better than the model thinks.
        let is_curious = strategy == Strategy::Guided && phase == Phase::Explore && round > 0;
        // Starting with what a library would select finds the sizes on which its models are wrong.
        let recalls = strategy == Strategy::Guided && (phase, round) == (Phase::Explore, 0) && self.guide.remembers();
        let mut trials = Vec::new();
        for contest in &mut self.contests {
            let allowance = contest.allowance[phase as usize];
            let count = if recalls { allowance.div_ceil(2).min(FAVOURITES) } else { allowance.min(round_size) };
            let allowed =
                contest.untried.iter().copied().filter(|candidate| count > 0 && is_allowed(candidate)).collect_vec();
            let mut scores = match (strategy, &selection) {
                _ if is_in_order => allowed.iter().map(|&candidate| candidate as f32).collect(),
                _ if recalls => allowed.iter().map(|&it| self.guide.remembered_time(it, contest.case)).collect(),
                (_, Some(models)) => allowed.iter().map(|&winner| models.time(winner, contest.case)).collect(),
                (Strategy::Random, _) => allowed.iter().map(|_| self.random.f32()).collect(),
                _ => self.guide.log_times(&allowed, contest.case),
            };
            if is_curious {
                for (score, &candidate) in scores.iter_mut().zip(&allowed) {
                    *score -= 0.3 * self.random.f32() / (1.0 + self.proposed[candidate] as f32);
                }
            }
            let ranked = allowed.into_iter().zip(scores).sorted_by(|a, b| a.1.total_cmp(&b.1));
            let picks = ranked.take(count).map(|(candidate, _)| candidate).collect_vec();
            let picked: FxHashSet<usize> = picks.iter().copied().collect();
            contest.untried.retain(|candidate| !picked.contains(candidate));
            contest.allowance[phase as usize] -= picks.len();
            picks.iter().for_each(|&candidate| self.proposed[candidate] += 1);
            trials.push(picks.into_iter().map(|candidate| (candidate, Stage::Screen)).collect());
        }
        trials
    }
}

impl Contest {
    fn finals(&mut self) -> Vec<(usize, Stage)> {
        let allowance = std::mem::take(&mut self.allowance[Phase::Finals as usize]);
        let leaders = self.times.iter().take_while(|(_, time)| *time <= self.times[0].1 * FINALISTS_MARGIN);
        let finalists = leaders.take(FINALISTS.min(allowance)).map(|&(candidate, _)| candidate).collect_vec();
        let sweeps = if finalists.len() > 1 { (allowance / finalists.len()).min(SWEEPS) } else { 1 };
        let sweep = |sweep: usize| {
            let order = finalists.iter().cycle().skip(sweep).take(finalists.len());
            order.map(move |&candidate| (candidate, Stage::Final(sweep as u8)))
        };
        (0..sweeps).flat_map(sweep).collect()
    }
}
