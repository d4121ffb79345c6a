//! Plain SGD on a linear model, through the fused kernel.

use super::super::deferred::Deferred;
use super::Learner;
use crate::data::Batch;
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::loss::Loss;
use crate::model::Layout;

/// Step sizes and targets are prepared for this many rows at a time.
const BLOCK: usize = 256;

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
        self.work.numbers.resize(3 * BLOCK, 1.0);
        let (rates, spare) = self.work.numbers.split_at_mut(BLOCK);
        let (rates, (spare_targets, spare_weights)) =
            (&mut rates[..block.len()], spare.split_at_mut(BLOCK));
        (self.rates)(self.state.counts.steps, rates);
        self.settings.rule.check_rates(rates, self.terms.penalty)?;
        let mut scale = self.work.deferred.scale;
        let block = block.slice(0..steps_in_range(scale, rates, l2));
        let targets = block.gather(block.targets, spare_targets);
        let weights = block.weights.map(|weights| block.gather(weights, spare_weights));

        let (v, intercept) = params.split_at_mut(layout.width);
        let mut bias = intercept.first().map_or(0.0, |bias| bias.widen());
        let (bias_feature, mut total) = (f64::from(layout.intercept), 0.0);
        kernel::descend(
            block.matrix,
            block.rows,
            v,
            #[inline(always)]
            |i, dot| {
                let (value, slope) = loss.value_and_derivative(scale * dot + bias, targets[i]);
                let weight = weights.map_or(1.0, |weights| weights[i]);
                let gain = -rates[i] * (weight * to_mean);
                total += weight * value;
                bias += gain * bias_feature * slope;
                scale *= 1.0 - rates[i] * l2;
                gain / scale * slope
            },
        );
        intercept.fill(T::narrow(bias));
        self.work.deferred.scale = scale;
        self.loss += total;
        self.state.counts.steps += block.len() as u64;
        Ok(block.len())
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
