//! The one way to know whether a model's owner has edited it between two calls.
//!
//! A linear model has a mark that `params_mut` changes. While the mark is the same, nothing needs to
//! be read. Otherwise a checksum decides, since the same parameters may have been written again, or
//! loaded from a file. Any other model has only the checksum.

use super::mark::Revision;
use super::traits::{Model, params_of};
use crate::kernel::{self, Real, precompiled};
use crate::numeric::shuffle::{GOLDEN_GAMMA, mix};

/// A brief checksum covers at least this many parameters, which any new start would change.
const LEAST_COVERED: usize = 16;

/// What is remembered of a model's parameters. The default knows nothing, and so fits any model.
#[derive(Clone, Copy, Debug, Default)]
pub struct Imprint {
    revision: Option<Revision>,
    checksum: Option<Checksum>,
}

/// It covers the parameters that are `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Checksum {
    sum: u64,
    stride: usize,
}

impl Imprint {
    /// It reads every parameter.
    pub fn of<M: Model>(model: &M) -> Self {
        Self { revision: revision_of(model), checksum: Some(Checksum::of(params_of(model), 1)) }
    }

    /// It reads about `budget()` parameters, and none of a model that has a mark. Such a model then
    /// counts as edited after any call of `params_mut`.
    #[inline(always)]
    pub fn brief<M: Model>(model: &M, budget: impl FnOnce() -> usize) -> Self {
        if let revision @ Some(_) = revision_of(model) {
            return Self { revision, checksum: None };
        }
        let params = params_of(model);
        let stride = (params.len() / budget().max(LEAST_COVERED)).max(1);
        Self { revision: None, checksum: Some(Checksum::of(params, stride)) }
    }

    /// Like [`of`](Self::of), for a model that has had only these `changes` since this imprint.
    #[inline(always)]
    pub fn after<M: Model>(self, changes: Changes, model: &M) -> Self {
        let Some(sum) = self.checksum() else { return Self::of(model) };
        let checksum = Some(Checksum { sum: sum.wrapping_add(changes.0), stride: 1 });
        Self { revision: revision_of(model), checksum }
    }

    /// The imprint of a model whose parameters are all that is known of it.
    pub fn of_params<T: Real>(params: &[T]) -> Self {
        Self::from_checksum(Some(Checksum::of(params, 1).sum))
    }

    pub fn from_checksum(sum: Option<u64>) -> Self {
        Self { revision: None, checksum: sum.map(|sum| Checksum { sum, stride: 1 }) }
    }

    /// The checksum, if it covers every parameter. Only that means anything to another process.
    #[inline(always)]
    pub fn checksum(self) -> Option<u64> {
        self.checksum.filter(|checksum| checksum.stride == 1).map(|checksum| checksum.sum)
    }

    /// Whether the model differs from the one that left this imprint.
    #[inline(always)]
    pub fn shows_edit<M: Model>(&self, model: &M) -> bool {
        if self.revision.is_some() && self.revision == revision_of(model) {
            return false;
        }
        match self.checksum {
            Some(known) => known != Checksum::of(params_of(model), known.stride),
            None => self.revision.is_some(),
        }
    }
}

#[inline(always)]
fn revision_of<M: Model>(model: &M) -> Option<Revision> {
    model.as_linear()?.revision
}

/// What some writes to a model add to its checksum.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes(u64);

impl Changes {
    /// Sets one parameter.
    #[inline(always)]
    pub fn write<T: Real>(&mut self, params: &mut [T], at: usize, value: T) {
        let old = core::mem::replace(&mut params[at], value);
        self.0 = self.0.wrapping_add(term(at, value)).wrapping_sub(term(at, old));
    }
}

impl Checksum {
    fn of<T: Real>(params: &[T], stride: usize) -> Self {
        Self { sum: precompiled!(sum_terms, fn(&[T], usize) -> u64)(params, stride), stride }
    }
}

fn sum_terms<T: Real>(params: &[T], stride: usize) -> u64 {
    let add = |sum: u64, (at, &param): (usize, &T)| sum.wrapping_add(term(at, param));
    if stride > 1 {
        return params.iter().enumerate().step_by(stride).fold(0, add);
    }
    kernel::vectorized(
        #[inline(always)]
        || params.iter().enumerate().fold(0, add),
    )
}

/// One parameter's part of a checksum. Saved runs depend on it.
#[inline(always)]
fn term<T: Real>(at: usize, param: T) -> u64 {
    // Adding zero turns −0 into 0.
    mix((param.widen() + 0.0).to_bits() ^ (at as u64).wrapping_mul(GOLDEN_GAMMA))
}
