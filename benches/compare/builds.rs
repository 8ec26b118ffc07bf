//! Look-ups per second of CPU in several builds or settings of Waypost, as ratios to the first.
//!
//! They differ by a few percent, and so can two processes of one build. So the turns are many and short, and each
//! round starts new processes.

use std::time::Duration;

use waypost::test_support::Failure;

use crate::contender::Lineup;
use crate::figures::median;
use crate::plan::Plan;
use crate::turns::Load;

const TURN: Duration = Duration::from_millis(60);

pub fn compare(lineup: &Lineup, plan: &Plan, commands: &[String]) -> Result<(), Failure> {
    let mut rows = vec![[Vec::new(), Vec::new()]; commands.len()];
    for _ in 0..2 * plan.samples + 1 {
        let stages = commands.iter().map(|command| lineup.stage_build(command, plan.typical));
        let stages: Vec<_> = stages.collect::<Result<_, _>>()?;
        for (column, depth) in [1, 32].into_iter().enumerate() {
            let mut loads: Vec<_> =
                stages.iter().map(|stage| Load::at_depth(depth).on(stage)).collect::<Result<_, _>>()?;
            loads.iter_mut().try_for_each(|load| load.run(plan.turn).map(drop))?;
            for _ in 0..plan.long_turn.div_duration_f32(TURN).ceil() as usize {
                let rates: Vec<_> =
                    loads.iter_mut().map(|load| load.take_turn(TURN)).collect::<Result<_, _>>()?;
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
