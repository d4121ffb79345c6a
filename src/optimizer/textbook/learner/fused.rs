//! Plain SGD on a linear model, through the fused kernel.

use super::super::deferred::Deferred;
use super::Learner;
use crate::data::Batch;
use crate::error::Result;
use crate::kernel::Real;
use crate::loss::{Loss, Steps};
use crate::model::Layout;

/// Step sizes are prepared for this many rows at a time.
const BLOCK: usize = 1024;

impl Learner<'_> {
    pub(super) fn learn_fused<T: Real>(
        &mut self,
        layout: Layout,
        loss: &dyn Loss,
        params: &mut [T],
        mut batch: Batch<T>,
    ) -> Result<()> {
        while batch.len() > 0 {
            let block = batch.slice(0..batch.len().min(BLOCK));
            let mut taken = self.descend(layout, loss, params, block)?;
            if taken == 0 {
                // The next step has to fold the scale into the weights.
                self.learn_sparse(layout, params, block.slice(0..1))?;
                taken = 1;
            }
            batch = batch.slice(taken..batch.len());
        }
        Ok(())
    }

    /// Steps through `block` for as long as the weights' scale stays in range, and returns how far.
    fn descend<T: Real>(
        &mut self,
        layout: Layout,
        loss: &dyn Loss,
        params: &mut [T],
        block: Batch<T>,
    ) -> Result<usize> {
        let (l2, to_mean) = (self.terms.penalty.l2, self.to_mean(1));
        let (rates, scale) = (&mut self.work.numbers, &mut self.work.deferred.scale);
        rates.resize(block.len(), 0.0);
        (self.rates)(self.state.counts.steps, rates);
        self.settings.rule.check_rates(rates, self.terms.penalty)?;
        let count = steps_in_range(*scale, rates, l2);
        let Batch { matrix, rows, targets, weights: sample_weights } = block.slice(0..count);
        let (weights, intercept) = params.split_at_mut(layout.width);
        let intercept = intercept.first_mut();
        let steps = Steps {
            matrix,
            rows,
            targets,
            sample_weights,
            to_mean,
            rates,
            l2,
            weights,
            intercept,
            scale,
        };
        self.loss +=
            T::either::<Steps<()>, _>(steps, |s| loss.descend_f32(s), |s| loss.descend_f64(s));
        self.state.counts.steps += count as u64;
        Ok(count)
    }
}

fn steps_in_range(mut scale: f64, rates: &[f64], l2: f64) -> usize {
    if l2 == 0.0 {
        return rates.len();
    }
    let in_range = |rate: &&f64| {
        scale *= 1.0 - *rate * l2;
        scale >= Deferred::min_scale(false)
    };
    rates.iter().take_while(in_range).count()
}
