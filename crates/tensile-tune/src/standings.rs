//! Who won what, as a function of the recorded trials alone.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use tensile_config::benchmark::{Case, Naming};
use tensile_core::{Problem, ProblemType, Solution};

use crate::outcome::median;
use crate::{Candidate, Outcome, Results, Stage};

/// A candidate that failed, and so wins nowhere.
#[derive(Clone, Copy, Debug)]
pub struct Failure<'a> {
    /// Its name.
    pub name: &'a str,
    /// A problem that it failed on.
    pub problem: &'a Problem,
    /// How.
    pub outcome: &'a Outcome,
}

/// A candidate's time on a case, in microseconds.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The candidate.
    pub candidate: &'a Candidate,
    /// The median of its finals or, if it was in none, its first time.
    pub time: f32,
    finalist: bool,
}

/// The sound candidates on one case, the winner first.
#[derive(Clone, Debug)]
pub struct Ranking<'a> {
    /// The case.
    pub case: &'a Case,
    /// Empty if nothing ran on it.
    pub entries: Vec<Entry<'a>>,
    /// Whether it was left out for want of memory.
    pub too_large: bool,
}

/// The rankings of one problem type, which make one logic file.
#[derive(Clone, Debug)]
pub struct Standings<'a> {
    /// The type.
    pub problem: ProblemType,
    /// What the file calls the device.
    pub naming: &'a Naming,
    /// One for each distinct problem.
    pub rankings: Vec<Ranking<'a>>,
}

impl Results {
    /// Each candidate that failed, once.
    pub fn failures(&self) -> Vec<Failure<'_>> {
        let failures = self.jobs.iter().flat_map(|job| {
            let names: FxHashSet<String> = job.candidates.iter().map(Candidate::name).collect();
            let trials = job.cases.iter().enumerate().flat_map(|(index, Case { problem, .. })| {
                self.trials.on(job.case_id(index)).map(move |(name, _, outcome)| Failure { name, problem, outcome })
            });
            trials.filter(move |failure| failure.outcome.disqualifies() && names.contains(failure.name))
        });
        failures.unique_by(|failure| failure.name).collect()
    }

    /// Ranks the candidates on every case. Jobs that share a problem compete on it.
    pub fn standings(&self, accepts: impl Fn(usize, usize, &Problem) -> bool) -> Vec<Standings<'_>> {
        let failed: FxHashSet<&str> = self.failures().iter().map(|failure| failure.name).collect();
        let (mut all, mut places) = (Vec::<Standings>::new(), FxHashMap::default());
        for (job_index, job) in self.jobs.iter().enumerate() {
            let by_name = (0..job.candidates.len()).into_group_map_by(|&index| job.candidates[index].name());
            for (index, case) in job.cases.iter().enumerate() {
                let of_type = all.iter().position(|known| known.problem == case.problem.ty).unwrap_or_else(|| {
                    all.push(Standings { problem: case.problem.ty, naming: &job.naming, rankings: Vec::new() });
                    all.len() - 1
                });
                let rankings = &mut all[of_type].rankings;
                let place = *places.entry(crate::Id::of(&case.problem)).or_insert_with(|| {
                    rankings.push(Ranking { case, entries: Vec::new(), too_large: false });
                    rankings.len() - 1
                });
                let mut entries = Vec::new();
                for (name, trials) in &self.trials.on(job.case_id(index)).chunk_by(|&(name, ..)| name) {
                    let trials = trials.collect_vec();
                    rankings[place].too_large |= trials.iter().any(|trial| matches!(trial.2, Outcome::TooLarge(_)));
                    let mut twins = by_name.get(name).filter(|_| !failed.contains(name)).into_iter().flatten();
                    let Some(&candidate) = twins.find(|&&twin| accepts(job_index, twin, &case.problem)) else {
                        continue;
                    };
                    let time = |finals| {
                        median(
                            trials
                                .iter()
                                .filter(|it| (it.1 != Stage::Screen) == finals)
                                .filter_map(|it| it.2.time())
                                .collect(),
                        )
                    };
                    let entry = |finalist| {
                        Some(Entry { candidate: &job.candidates[candidate], time: time(finalist)?, finalist })
                    };
                    entries.extend(entry(true).or_else(|| entry(false)).map(|entry| (candidate, entry)));
                }
                rankings[place].entries.extend(entries.into_iter().sorted_by_key(|it| it.0).map(|it| it.1));
            }
        }
        for ranking in all.iter_mut().flat_map(|standings| &mut standings.rankings) {
            ranking.entries.sort_by(|a, b| b.finalist.cmp(&a.finalist).then(a.time.total_cmp(&b.time)));
        }
        all
    }
}

/// Few keys, such that each case has a solution with one of them within the fraction `loss` of its winner, if it can.
///
/// This is set cover, so the greedy choice stands in for the least: the key that serves the most cases goes first, and
/// one that later choices make needless is dropped again.
pub(crate) fn cover<K: Clone + Ord>(
    rankings: &[&Ranking<'_>],
    loss: f32,
    key: impl Fn(&Solution) -> Option<K>,
) -> Vec<K> {
    let mut serves = BTreeMap::<K, FxHashSet<usize>>::new();
    for (case, Ranking { entries, .. }) in rankings.iter().enumerate() {
        let near = entries.iter().filter(|entry| entry.time <= entries[0].time * (1.0 + loss));
        for key in near.filter_map(|entry| key(&entry.candidate.solution)) {
            serves.entry(key).or_default().insert(case);
        }
    }
    let (mut kept, mut servers) = (Vec::new(), vec![0; rankings.len()]);
    loop {
        let gain = |cases: &FxHashSet<usize>| {
            let unserved = cases.iter().filter(|&&case| servers[case] == 0);
            unserved
                .fold((0, 0u64), |(count, calls), &case| (count + 1, calls.saturating_add(rankings[case].case.calls)))
        };
        let best = serves.iter().map(|(key, cases)| (gain(cases), key)).max();
        let Some((_, key)) = best.filter(|((count, _), _)| *count > 0) else { break };
        serves[key].iter().for_each(|&case| servers[case] += 1);
        kept.push(key.clone());
    }
    kept.retain(|key| {
        let is_needed = serves[key].iter().any(|&case| servers[case] == 1);
        serves[key].iter().filter(|_| !is_needed).for_each(|&case| servers[case] -= 1);
        is_needed
    });
    kept
}

impl<'a> Standings<'a> {
    /// Keeps few kernels, such that no case is slower than its best by more than the fraction `loss`.
    pub fn prune(&mut self, loss: f32) {
        // Journals from two builds of the generator have two names for one solution's kernel.
        let mut kernels = FxHashMap::<_, &'a str>::default();
        for Entry { candidate, .. } in self.rankings.iter().flat_map(|ranking| &ranking.entries) {
            kernels.entry(&candidate.solution).or_insert(&candidate.kernel);
        }
        let kept = cover(&self.rankings.iter().collect_vec(), loss, |solution| Some(kernels[solution]));
        for Ranking { entries, .. } in &mut self.rankings {
            let is_pruned = |entry: &Entry| !kept.contains(&kernels[&entry.candidate.solution]);
            entries.sort_by(|a, b| is_pruned(a).cmp(&is_pruned(b)).then(a.time.total_cmp(&b.time)));
        }
    }

    /// The candidates that win somewhere, in the order of their first win.
    pub fn winners(&self) -> Vec<&'a Candidate> {
        let winners = self.rankings.iter().filter_map(|ranking| Some(ranking.entries.first()?.candidate));
        winners.unique_by(|winner| &winner.solution).collect()
    }
}
