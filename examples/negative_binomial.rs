//! Counts that vary more than Poisson's law allows. The dispersion `α` is learned with the weights, and
//! the variance is `μ + αμ²`.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Gamma, Poisson};
use talweg::Covariance;
use talweg::formula::{DualNum, VectorFormula, ln_gamma, ln_sigmoid};
use talweg::prelude::*;

/// The outputs are the logarithms of the mean and of the dispersion.
pub fn loss() -> impl Objective {
    VectorFormula::new(|[log_mean, log_alpha], [y]| {
        let (size, log_odds) = ((-log_alpha).exp(), log_mean + log_alpha);
        let log_ways = ln_gamma(y + size) - ln_gamma(size) - ln_gamma(y + 1.0);
        -(log_ways + y * ln_sigmoid(log_odds) + size * ln_sigmoid(-log_odds))
    })
    .with_params(1)
    .as_likelihood()
}

fn main() -> talweg::Result<()> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let (mut ages, mut log_years, mut visits) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..3000 {
        let (age, years): (f64, f64) = (rng.random_range(20.0..90.0), rng.random_range(1.0..5.0));
        let frailty = rng.sample(Gamma::new(2.0, 0.5).expect("both are positive"));
        visits.push(rng.sample(
            Poisson::new(frailty * years * (0.02 * age - 1.0).exp()).expect("it is positive"),
        ));
        ages.push(age);
        log_years.push(years.ln());
    }
    let data = Dataset::from_rows(ages, 1, visits)?.with_offsets(log_years)?;

    let model = talweg::fit(&data, loss())?;
    let errors = Covariance::model_based(&model, &data, &loss())?.standard_errors();
    println!("age {:.4} ± {:.4}, for a true 0.02", model.weights()[0], errors[0]);
    let alpha = model.loss_params()[0].exp();
    println!("dispersion {alpha:.3} ± {:.3}, for a true 0.5", alpha * errors[2]);
    Ok(())
}
