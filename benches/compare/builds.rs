//! Look-ups per second of CPU in several builds or settings of Waypost, as ratios to the first.
//!
//! They differ by a few percent, and so can two processes of one build. So the turns are many and short, and each
//! round starts new processes.

use std::time::Duration;

use waypost::test_support::{Failure, Pace};

use crate::contender::{Contender, Lineup};
use crate::figures::median;
use crate::plan::Plan;
use crate::throughput::{Loaded, all_correct};

const TURN: Duration = Duration::from_millis(60);

pub fn compare(lineup: &Lineup, plan: &Plan, commands: &[String]) -> Result<(), Failure> {
    let mut rows = vec![[Vec::new(), Vec::new()]; commands.len()];
    for _ in 0..plan.rounds {
        let ready = |command| Loaded::new(lineup.stage_build(command, plan.typical)?)?.warm(plan.turn);
        let mut servers: Vec<_> = commands.iter().map(String::as_str).map(ready).collect::<Result<_, _>>()?;
        for _ in 0..plan.turn.div_duration_f32(TURN) as usize {
            for (column, depth) in [1, 32].into_iter().enumerate() {
                let rates: Vec<_> =
                    servers.iter_mut().map(|each| rate(each, depth)).collect::<Result<_, _>>()?;
                rows.iter_mut().zip(&rates).for_each(|(row, rate)| row[column].push(rate / rates[0]));
            }
        }
    }
    println!("Depth 1  Depth 32");
    for (command, row) in commands.iter().zip(rows) {
        let [shallow, deep] = row.map(|ratios| median(ratios).unwrap_or(f64::NAN));
        println!("{shallow:7.3}  {deep:8.3}  {command}");
    }
    Ok(())
}

fn rate(server: &mut Loaded, depth: usize) -> Result<f64, Failure> {
    let before = server.stage.process.exact_cpu_seconds()?;
    let tally = all_correct(server.generator.run(Pace::Closed { depth }, TURN, |_| {})?, Contender::Waypost)?;
    Ok(tally.correct() as f64 / (server.stage.process.exact_cpu_seconds()? - before))
}
