//! Two predictions for each row: a price, and how much it varies.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use talweg::Covariance;
use talweg::formula::{DualNum, VectorFormula};
use talweg::prelude::*;

/// The outputs are the mean, and the logarithm of the standard deviation.
pub fn loss() -> impl Objective {
    VectorFormula::new(|[mean, log_sd], [y]| log_sd + ((y - mean) / log_sd.exp()).powi(2) / 2.0)
        .as_likelihood()
}

fn main() -> talweg::Result<()> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let areas = Vec::from_iter((0..2000).map(|_| rng.random_range(30.0_f64..200.0)));
    let prices = Vec::from_iter(areas.iter().map(|area| {
        50_000.0 + 3000.0 * area + (9.0 + 0.01 * area).exp() * rng.sample::<f64, _>(StandardNormal)
    }));
    let data = Dataset::from_rows(&areas, 1, &prices)?;

    let model = talweg::fit(&data, loss())?;
    let errors = Covariance::model_based(&model, &data, &loss())?.standard_errors();
    println!(
        "price of a square metre {:.0} ± {:.0}, for a true 3000",
        model.weights()[0],
        errors[0]
    );
    println!("growth of the spread {:.4} ± {:.4}, for a true 0.01", model.weights()[1], errors[1]);
    Ok(())
}
