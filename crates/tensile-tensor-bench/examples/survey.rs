//! Times each of the planner's candidates beside the model's figures, to see where the model chooses badly.
//!
//!     cargo run --release --example survey -- DEVICE CANDIDATES SUITE_OR_CSV:TYPE[:ROW,ROW...]...

use std::error::Error;

use rayon::prelude::*;
use tensile_tensor::{Choice, Options, Plan};
use tensile_tensor_bench::{SUITES, Trial, load_suite};

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [device, count, selections @ ..] = &args[..] else { return Err("too few arguments".into()) };
    let device = tensile_runtime::open_device(device)?;
    let options = Options { choice: Choice::Measure(count.parse()?), ..Options::default() };
    for selection in selections {
        let parts: Vec<_> = selection.split(':').collect();
        let built_in = SUITES.iter().find(|(name, _)| *name == parts[0]);
        let table = built_in.map_or_else(|| std::fs::read_to_string(parts[0]), |(_, table)| Ok((*table).into()))?;
        let mut cases: Vec<_> =
            (1..).zip(load_suite(table.as_bytes(), parts.get(1).unwrap_or(&"f32").parse()?)?).collect();
        cases.retain(|(id, _)| parts.get(2).is_none_or(|ids| ids.split(',').any(|it| it == format!("{id}"))));
        let plans: Vec<_> =
            cases.par_iter().map(|(_, case)| Plan::candidates(&device, &case.operation, &options)).collect();
        for ((id, case), plans) in cases.iter().zip(plans) {
            let Ok(plans) = plans.inspect_err(|error| eprintln!("{}: {error}", case.name)) else { continue };
            let trial =
                Trial::new(&*device, &case.operation, plans.iter().map(Plan::workspace_bytes).max().unwrap_or(0))?;
            for (rank, plan) in plans.iter().enumerate() {
                let verdict =
                    if device.info().emulated { Ok(0.0) } else { trial.check(plan, trial.arguments.scalars)? };
                let (time, ty) = (plan.time(&*device, &trial.arguments)?.as_secs_f64() * 1e6, case.operation.output.ty);
                let verdict = verdict.map_or_else(|fault| fault, |_| "ok".into());
                println!(
                    "{}\t{ty}\t{id}\t{}\t{rank}\t{time:.1}\t{verdict}\t{}",
                    parts[0],
                    case.name,
                    plan.description()
                );
            }
        }
    }
    Ok(())
}
