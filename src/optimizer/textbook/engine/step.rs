//! Learning from one example.

use std::mem::swap;

use super::{Engine, expand};
use crate::basis::Expander;
use crate::data::{Batch, Row, check_targets};
use crate::error::Result;
use crate::kernel::{Job, Real};
use crate::model::{Model, check_setup, with_scorer};
use crate::objective::{TargetCheck, Terms};
use crate::schedule::Schedule;

impl<S: Schedule> Engine<S> {
    pub fn step<M: Model>(
        &mut self,
        model: &mut M,
        x: Row<M::Scalar>,
        target: f64,
        terms: Terms,
    ) -> Result<f64> {
        let (step, mut offsets) = (self.state.counts.steps, [0; 2]);
        let (batch, mut targets) =
            (Batch::single(x, &target, &mut offsets), TargetCheck::new(terms.criterion));
        check_setup(model, terms)?;
        self.check(model.params().len())?;
        x.check(0, model.n_features())?;
        check_targets(&[target])?;
        targets.add(batch, 0)?;
        self.settings.rule.check_rates(&[self.schedule.rate(step)], terms.penalty)?;

        let mut expander = Expander::default();
        swap_kept(&mut expander, &mut self.memory.expanders);
        let mut losses = [0.0; 2];
        let learned = expand(model, batch, 0, &mut expander, |model, row| {
            self.memory.epochs.forget();
            self.state.prepare(&self.settings, model.params().len());
            self.memory.steps.before(model.params(), &self.state, row.matrix.row_size());
            losses[0] = self.train(model, terms, None, |learner, model| {
                learner.announce(1, 1.0);
                learner.learn(model, row)
            })?;
            // A weight that has overflowed shows in this row's own prediction.
            let outputs = &mut self.memory.outputs;
            outputs.resize(model.n_outputs(), 0.0);
            with_scorer(model, true, |scorer| scorer.forward(row.matrix, row.rows, outputs));
            let finite = outputs.iter().all(|output| output.is_finite());
            losses[1] = if finite { terms.criterion.evaluate(outputs, target) } else { f64::NAN };
            Ok(())
        });
        swap_kept(&mut expander, &mut self.memory.expanders);
        learned?;

        let falling = self.rate_fell_since(step);
        if self.memory.steps.has_diverged(losses, targets.loss_at_zero, falling) {
            let error = self.divergence();
            self.memory.steps.restore_good(model.params_mut(), &mut self.state);
            return Err(error);
        }
        Ok(losses[0])
    }
}

/// Exchanges `expander` with the kept one of its precision.
fn swap_kept<T: Real>(expander: &mut Expander<T>, kept: &mut (Expander<f32>, Expander<f64>)) {
    T::either::<&mut Expander<()>, _>(
        expander,
        |own| swap(own, &mut kept.0),
        |own| swap(own, &mut kept.1),
    );
}

impl<'a> Job for &'a mut Expander<()> {
    type Of<T: 'static> = &'a mut Expander<T>;
}
