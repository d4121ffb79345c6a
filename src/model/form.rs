//! How a linear model makes itself known, even through a wrapper.

use core::fmt;

use super::layout::Layout;
use super::mark::Revision;
use crate::basis::Basis;

/// The opaque value that [`Model::as_linear`](crate::Model::as_linear) returns.
#[derive(Clone, Copy)]
pub struct LinearForm<'a> {
    pub(crate) layout: Layout,
    pub(crate) basis: &'a dyn Basis,
    /// Whether the basis is the identity.
    pub(crate) is_plain: bool,
    /// The parameters of the loss, which follow those of the layout.
    pub(crate) loss_params: usize,
    pub(crate) revision: Option<Revision>,
}

impl fmt::Debug for LinearForm<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.layout.fmt(f)
    }
}
