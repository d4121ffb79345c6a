//! Draws the manual's pictures, into `docs/images` or the folder given as the argument.

mod chart;
mod descent;
mod drift;
#[path = "../../../../examples/own/network.rs"]
mod network;
mod penalties;
mod tuning;

use std::path::PathBuf;

fn main() -> chart::Outcome {
    let folder = std::env::args_os().nth(1).map_or("docs/images".into(), PathBuf::from);
    std::fs::create_dir_all(&folder)?;
    let valley = descent::Valley::new()?;
    descent::draw_paths(&valley, &folder.join("paths.svg"))?;
    descent::draw_step_sizes(&valley, &folder.join("step-sizes.svg"))?;
    drift::draw(&folder.join("drift.svg"))?;
    penalties::draw(&folder.join("lasso-path.svg"))?;
    tuning::draw(&folder.join("self-tuning.svg"))?;
    println!("wrote five pictures to {}", folder.display());
    Ok(())
}
