//! Models: from features and parameters to predictions, and back to gradients.

mod blocks;
mod erased;
mod form;
mod imprint;
mod layout;
mod linear;
mod mark;
mod pass;
mod pointers;
mod traits;
mod view;

pub(crate) use erased::ErasedModel;
pub use form::LinearForm;
pub(crate) use imprint::{Changes, Imprint};
pub(crate) use layout::Layout;
pub(crate) use layout::Linear;
pub use linear::LinearModel;
pub(crate) use linear::MAX_PARAMS;
pub(crate) use pass::{BlockLoss, Scorer, Scratch, Sums, accumulate};
pub use traits::Model;
pub(crate) use traits::{
    check_params, check_setup, linear_form, mean_over, move_into_bounds, n_active, params_mut_of,
    params_of, with_scorer,
};
pub(crate) use view::LinearView;
