//! Stopping when the loss on held-out rows no longer falls, and keeping the best model.

use talweg::prelude::*;
use talweg::{EarlyStopping, Result, metrics, synthetic};

/// The epochs to wait for an improvement.
const PATIENCE: usize = 5;

fn main() -> Result<()> {
    // So few rows for so many features are easy to overfit.
    let (data, _) = synthetic::classification(500, 100, 0)?;
    let (training, validation) = data.split(0.3, 0)?;

    let mut best = LinearModel::new(100);
    let mut sgd = Sgd::new(Constant::new(0.02));
    let mut stopping = EarlyStopping::new(&mut sgd, &validation, PATIENCE);
    let report = stopping.fit(&mut best, &training, &LogisticLoss, 1000)?;
    println!("{} after {} epochs", report.stop, report.history.len());

    let mut overfitted = best.clone();
    sgd.fit(&mut overfitted, &training, &LogisticLoss, 1000)?;
    for (name, model) in [("best", &best), ("1000 epochs on", &overfitted)] {
        let loss =
            metrics::log_loss(&model.predict_probabilities(&validation)?, validation.targets())?;
        let accuracy =
            metrics::accuracy(&model.predict_labels(&validation)?, validation.targets())?;
        println!("{name:<15} validation log loss {loss:.3}, accuracy {accuracy:.3}");
    }
    Ok(())
}
