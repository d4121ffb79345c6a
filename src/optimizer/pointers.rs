//! A pointer to an optimizer is an optimizer.

use super::fitting::Fitting;
use super::progress::Progress;
use super::report::{Epoch, Report};
use super::traits::Optimizer;
use crate::data::Source;
use crate::error::Result;
use crate::model::Model;
use crate::objective::Objective;
use crate::portable::*;

macro_rules! forward_pointer {
    ($($pointer:ty),*) => {$(
        impl<M: Model, O: Optimizer<M> + ?Sized> Optimizer<M> for $pointer {
            fn epoch(
                &mut self,
                model: &mut M,
                data: &dyn Source<M::Scalar>,
                loss: &dyn Objective,
            ) -> Result<Epoch> {
                (**self).epoch(model, data, loss)
            }
            fn fit_epoch(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<Epoch> {
                (**self).fit_epoch(model, fit)
            }
            fn end_fit(&mut self, model: &mut M, fit: &mut Fitting<M>) -> Result<()> {
                (**self).end_fit(model, fit)
            }
            fn reset(&mut self) {
                (**self).reset();
            }
            // An optimizer may have replaced these with loops of its own.
            fn fit(
                &mut self,
                model: &mut M,
                data: &dyn Source<M::Scalar>,
                loss: &dyn Objective,
                max_epochs: usize,
            ) -> Result<Report> {
                (**self).fit(model, data, loss, max_epochs)
            }
            fn fit_while(
                &mut self,
                model: &mut M,
                data: &dyn Source<M::Scalar>,
                loss: &dyn Objective,
                max_epochs: usize,
                proceed: &mut dyn FnMut(&M, &Epoch) -> bool,
            ) -> Result<Report> {
                (**self).fit_while(model, data, loss, max_epochs, proceed)
            }
            fn fit_with_progress(
                &mut self,
                model: &mut M,
                data: &dyn Source<M::Scalar>,
                loss: &dyn Objective,
                max_epochs: usize,
                every: u64,
                proceed: &mut dyn FnMut(&M, &Progress) -> bool,
            ) -> Result<Report> {
                (**self).fit_with_progress(model, data, loss, max_epochs, every, proceed)
            }
        }
    )*};
}

forward_pointer!(&mut O, Box<O>);
