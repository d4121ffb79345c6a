//! What is to be minimised, and the passes over the data that everything else is built from.

mod envelope;
mod hessian;
mod loss_shape;
mod row_set;
mod shape;
mod smoothed;
mod survey;
mod typical;

pub(super) use envelope::{Envelope, Tangent};
pub(super) use hessian::Hessian;
pub(super) use loss_shape::{LossKind, Prober};
pub(super) use row_set::{Access, RowSet};
pub(super) use shape::Shape;
pub(super) use smoothed::{Point, Problem};
pub(super) use survey::{Survey, UsedColumns};
pub(super) use typical::TypicalLoss;
