//! The methods of a public optimizer that is a [`Stochastic`](super::Stochastic) inside.

/// Implements `Optimizer` for a tuple struct around one. `$join` starts an epoch on a cluster. `$shortcut` may
/// take an epoch's place, by returning its result.
macro_rules! forward_optimizer {
    ([$($generics:tt)*] $name:ty, $join:expr $(, $shortcut:expr)?) => {
        impl<M: Model, $($generics)*> Optimizer<M> for $name {
            fn epoch(
                &mut self,
                model: &mut M,
                data: &dyn Source<M::Scalar>,
                loss: &dyn Objective,
            ) -> Result<Epoch> {
                $(if let Some(epoch) = $shortcut(&mut self.0, model, data, loss) {
                    return epoch;
                })?
                self.0.lone_epoch(model, data, loss, $join)
            }

            fn fit_epoch(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<Epoch> {
                self.0.epoch_of_fit(model, fit, $join)
            }

            fn end_fit(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<()> {
                self.0.end_fit(model, fit)
            }

            fn reset(&mut self) {
                Optimizer::<M>::reset(&mut self.0);
            }
        }
    };
}

/// The settings of the shuffle.
macro_rules! row_order {
    () => {
        /// Sets the seed of the shuffle. Each epoch's order follows from it and the epoch's number.
        #[must_use]
        pub fn with_seed(self, seed: u64) -> Self {
            Self(self.0.with_seed(seed))
        }

        /// Visits the rows as they are stored. That is faster, but trains badly on sorted data.
        #[must_use]
        pub fn in_order(self) -> Self {
            Self(self.0.in_order())
        }
    };
}

pub(crate) use {forward_optimizer, row_order};
