//! Tobit regression. A scale reads at most 100 kg, so a heavier load is only known to be heavier.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use talweg::Covariance;
use talweg::formula::{DualNum, VectorFormula, ln_normal_cdf};
use talweg::prelude::*;

/// A row has two targets: the reading, and 1 if the true value lies above it.
pub fn loss() -> impl Objective {
    VectorFormula::new(|[mean, log_sd], [y, is_censored]| {
        let z = (y - mean) / log_sd.exp();
        if is_censored == 1.0 { -ln_normal_cdf(-z) } else { log_sd + z * z / 2.0 }
    })
    .with_params(1)
    .as_likelihood()
}

fn main() -> talweg::Result<()> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let litres = Vec::from_iter((0..2000).map(|_| rng.random_range(20.0..160.0)));
    let loads = litres.iter().map(|x| 10.0 + 0.8 * x + 12.0 * rng.sample::<f64, _>(StandardNormal));
    let readings = Vec::from_iter(loads.map(|kg| [kg.min(100.0), f64::from(kg > 100.0)]));
    let data = Dataset::from_rows(&litres, 1, &readings)?;

    let model = talweg::fit(&data, loss())?;
    let errors = Covariance::model_based(&model, &data, &loss())?.standard_errors();
    println!("kg a litre {:.3} ± {:.3}, for a true 0.8", model.weights()[0], errors[0]);
    let sd = model.loss_params()[0].exp();
    println!("noise {sd:.2} ± {:.2}, for a true 12", sd * errors[2]);
    Ok(())
}
