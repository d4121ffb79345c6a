//! The ordered logit. A row's grade is the number of thresholds that its noisy score exceeds.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use talweg::Covariance;
use talweg::formula::{DualNum, VectorFormula, ln_sigmoid};
use talweg::prelude::*;

/// For the grades 0 to `GRADES − 1`. The outputs are the score, the first threshold, and the logarithm of
/// each later threshold's distance from the one before, which keeps them in order.
pub fn loss<const GRADES: usize>() -> impl Objective {
    VectorFormula::new(|outputs: [_; GRADES], [y]| {
        let grade = y.re as usize;
        // The log-odds that the grade is below `k`.
        let below =
            |k: usize| (2..=k).fold(outputs[1] - outputs[0], |sum, j| sum + outputs[j].exp());
        match grade {
            0 => -ln_sigmoid(below(1)),
            last if last == GRADES - 1 => -ln_sigmoid(-below(last)),
            // This product is the difference of two sigmoids, in a form that does not cancel.
            k => {
                -ln_sigmoid(below(k + 1))
                    - ln_sigmoid(-below(k))
                    - (-(-outputs[k + 1].exp()).exp_m1()).ln()
            }
        }
    })
    .accepting(|[y]| y.fract() == 0.0 && (0.0..GRADES as f64).contains(&y))
    .with_params(GRADES - 1)
    .as_likelihood()
}

fn main() -> talweg::Result<()> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let hours = Vec::from_iter((0..2000).map(|_| rng.random_range(0.0..40.0)));
    let grades = Vec::from_iter(hours.iter().map(|hours| {
        let score = 0.1 * hours - (rng.random::<f64>().recip() - 1.0).ln();
        [0.5, 2.0, 3.0].iter().filter(|&&threshold| score > threshold).count() as f64
    }));
    let data = Dataset::from_rows(&hours, 1, &grades)?;

    // The thresholds take the intercept's place.
    let loss = loss::<4>();
    let mut model = LinearModel::new(1).for_loss(&loss).without_intercept();
    Auto::new().fit(&mut model, &data, &loss, Auto::MAX_EPOCHS)?.require_convergence()?;
    let errors = Covariance::model_based(&model, &data, &loss)?.standard_errors();
    println!("an hour {:.4} ± {:.4}, for a true 0.1", model.weights()[0], errors[0]);
    println!("first threshold {:.3} ± {:.3}, for a true 0.5", model.loss_params()[0], errors[1]);
    Ok(())
}
