use std::time::Duration;

use itertools::Itertools;
use tensile_core::CostModel;
use tensile_tune::Stage;
use tensile_tune::search::Budget;

use super::*;

fn loss(job: &Job, logic: &Logic) -> f32 {
    assert_eq!(logic.rows.len(), job.cases.len());
    let choices = logic
        .rows
        .iter()
        .zip(&job.cases)
        .map(|(row, case)| (&logic.solutions[row.solution as usize].solution, case.problem));
    slowdown(choices, &job.candidates.iter().map(|candidate| &candidate.solution).collect_vec())
}

#[test]
fn exhaustive_search_finds_every_best() {
    let job = job(7, 6);
    assert_eq!(loss(&job, &logic(&tune(&job, EXHAUSTIVE).0)), 1.0);
}

#[test]
fn guided_search_beats_chance_within_its_budget() {
    let job = job(1, 20);
    let [guided, random] = [Strategy::Guided, Strategy::Random].map(|strategy| {
        let (results, trials) = tune(&job, Search { strategy, trials: Some(Budget::Fraction(0.03)), ..EXHAUSTIVE });
        assert!(trials <= 720, "{trials} trials");
        loss(&job, &logic(&results))
    });
    assert!(guided < 1.03 && random > 1.1, "guided {guided}, random {random}");
}

#[test]
fn a_guided_search_starts_with_what_an_earlier_tuning_would_select() {
    let (mut job, budget) = (job(1, 1), Some(Budget::Count(2)));
    let search = Search { strategy: Strategy::Guided, trials: budget, ..EXHAUSTIVE };
    let is_last_tried = |job: &Job| {
        let name = job.candidates.last().unwrap().name();
        tune(job, search).0.trials.get(job.case_id(0), &name, Stage::Screen).is_some()
    };
    assert!(!is_last_tried(&job));
    let last = job.candidates.last_mut().unwrap();
    last.cost = Some(CostModel::guess(&last.solution));
    assert!(is_last_tried(&job));
}

#[test]
fn cost_models_choose_well_for_unseen_sizes() {
    let job = job(1, 60);
    let logic =
        logic(&tune(&job, Search { strategy: Strategy::Guided, trials: Some(Budget::Count(50)), ..EXHAUSTIVE }).0);
    let mut random = fastrand::Rng::with_seed(2);
    let choices = (0..100).map(|_| {
        let problem = random_problem(&mut random);
        let predicted = |entry: &tensile_config::logic::Entry| entry.cost.unwrap().predict(&problem, UNITS);
        (&logic.solutions.iter().min_by(|a, b| predicted(a).total_cmp(&predicted(b))).unwrap().solution, problem)
    });
    let loss = slowdown(choices, &job.candidates.iter().map(|candidate| &candidate.solution).collect_vec());
    assert!(loss < 1.07, "{loss}");
}

#[test]
fn a_kernel_that_is_wrong_once_wins_nowhere_and_costs_only_itself() {
    let job = job(7, 6);
    let fate = |trial: &Trial<'_>, _| {
        let is_cheat = trial.candidate.kernel == "MT16x16x32_S2" && trial.candidate.solution.split.is_none();
        let is_caught = trial.stage != Stage::Screen && trial.problem.m == self::job(1200, 6).cases[5].problem.m;
        is_cheat.then(|| Ok(if is_caught { Outcome::Wrong("D[0]".into()) } else { Outcome::Timed(0.1) }))
    };
    let (results, _) = run(&tempfile::tempdir().unwrap().path().join("journal"), &job, EXHAUSTIVE, 1, fate);
    assert_eq!(results.failures().iter().map(|failure| failure.name).collect_vec(), ["MT16x16x32_S2_WGM8"]);
    assert_eq!(loss(&job, &logic(&results)), 1.0);
}

#[test]
fn finals_overrule_a_lucky_first_time() {
    let job = job(7, 1);
    let fate = |trial: &Trial<'_>, _| {
        let [lucky, steady] =
            ["MT16x16x32_S2_WGM8", "MT16x16x32_S3_GSU16_WGM8"].map(|name| trial.candidate.name() == name);
        (lucky || steady).then(|| {
            Ok(Outcome::Timed(if steady {
                1.0
            } else if trial.stage == Stage::Screen {
                0.98
            } else {
                1.1
            }))
        })
    };
    let (results, _) = run(&tempfile::tempdir().unwrap().path().join("journal"), &job, EXHAUSTIVE, 1, fate);
    assert_eq!(logic(&results).solutions[0].solution, job.candidates[1].solution);
}

#[test]
fn a_size_that_does_not_fit_costs_one_trial() {
    let fate = |_: &Trial<'_>, _| Some(Ok(Outcome::TooLarge("no memory".into())));
    let search = Search { strategy: Strategy::Guided, ..EXHAUSTIVE };
    let (results, trials) = run(&tempfile::tempdir().unwrap().path().join("journal"), &job(7, 3), search, 1, fate);
    assert_eq!(trials, 3);
    assert!(results.standings(|_, _, _| true)[0].rankings.iter().all(|ranking| ranking.too_large));
}

#[test]
fn no_trial_starts_after_the_deadline() {
    let (results, trials) = tune(&job(7, 3), Search { time: Some(Duration::ZERO), ..EXHAUSTIVE });
    assert_eq!((trials, results.finished.len()), (0, 1));
}

#[test]
fn frequent_sizes_get_more_trials() {
    let mut job = job(1, 2);
    job.cases[1].calls = 10_000;
    let (results, _) = tune(&job, Search { strategy: Strategy::Guided, trials: Some(Budget::Count(20)), ..EXHAUSTIVE });
    let [rare, frequent] = [0, 1].map(|case| results.trials.on(job.case_id(case)).count());
    assert!(frequent > 4 * rare && rare + frequent <= 40, "{rare} and {frequent}");
}

#[test]
fn pruning_keeps_every_size_within_the_loss() {
    let job = job(3, 30);
    let (results, _) = tune(&job, EXHAUSTIVE);
    let [whole] = &results.standings(|_, _, _| true)[..] else { panic!("one problem type") };
    let mut pruned = whole.clone();
    pruned.prune(0.2);
    for (before, after) in whole.rankings.iter().zip(&pruned.rankings) {
        assert!(after.entries[0].time <= before.entries[0].time * 1.2);
    }
    let [before, after] = [whole, &pruned].map(|it| it.winners().iter().unique_by(|winner| &winner.kernel).count());
    assert!(after * 3 < before * 2, "{before} kernels became {after}");
}
