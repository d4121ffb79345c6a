//! The fused SGD step: for each row `x` in turn, `w += learn(w·x) · x`.

use pulp::{Simd, WithSimd};

use super::lanes::{lanes, load, store};
use super::matrix::{Matrix, Rows, group, lookahead, prefetch_sparse, upcoming};
use super::memory::prefetch;
use super::{Real, dispatch};

/// Rows per trip.
const GROUP: usize = 4;

/// Calls `learn(position, w·x)` for each row in order, and adds `x` times its result to `weights`.
#[inline(always)]
pub fn descend<T: Real>(
    matrix: Matrix<T>,
    rows: Rows,
    weights: &mut [T],
    mut learn: impl FnMut(usize, f64) -> f64,
) {
    match matrix {
        Matrix::Dense { values, width } => {
            dispatch(Descend { values, rows, weights: &mut weights[..width], learn });
        }
        Matrix::Sparse { offsets, indices, values } => {
            for i in 0..rows.len() {
                prefetch_sparse(matrix, rows, i, weights);
                let span = offsets[rows.get(i)]..offsets[rows.get(i) + 1];
                let entries = indices[span.clone()].iter().zip(&values[span]);
                let dot = entries.clone().map(|(&j, x)| x.widen() * weights[j].widen()).sum();
                let factor = T::narrow(learn(i, dot));
                entries.for_each(|(&j, &x)| weights[j] += factor * x);
            }
        }
    }
}

pub struct Descend<'a, T, F> {
    pub values: &'a [T],
    pub rows: Rows<'a>,
    pub weights: &'a mut [T],
    pub learn: F,
}

impl<T: Real, F: FnMut(usize, f64) -> f64> Descend<'_, T, F> {
    /// Takes `N` exact steps with one load of the weights to predict and one to update.
    ///
    /// One step at a time would wait for each update before the next dot product. Instead,
    /// `(w + c₁x₁)·x₂ = w·x₂ + c₁(x₁·x₂)` lets all the dot products start at once.
    #[inline(always)]
    fn trip<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        position: usize,
        ahead: usize,
        tail: &mut T::Vector<S>,
    ) {
        let (width, lanes) = (self.weights.len(), lanes::<S, T>());
        let whole = width - width % lanes;
        let x: [_; N] = group(self.values, width, self.rows, position);
        let next: [_; N] = upcoming(width, self.rows, position + ahead);
        let zero = T::splat(simd, T::zero());

        // `dots[i][i]` is `w·xᵢ`, and `dots[i][j]` is `xᵢ·xⱼ` for `j < i`.
        let mut dots = [[zero; N]; N];
        let mut ends = [zero; N];
        for i in 0..N {
            prefetch(self.values, next[i] + whole);
            prefetch(self.values, (next[i] + width).wrapping_sub(1));
            ends[i] = T::load_part(simd, &x[i][whole..]);
        }
        let mut at = 0;
        while at < whole {
            let mut parts = [zero; N];
            for i in 0..N {
                prefetch(self.values, next[i] + at);
                // SAFETY: the weights and each row hold `width` numbers; `whole` is at most that.
                parts[i] = unsafe { load::<S, T>(x[i], at) };
            }
            // SAFETY: as above.
            add_products::<S, T, N>(simd, &mut dots, parts, unsafe {
                load::<S, T>(self.weights, at)
            });
            at += lanes;
        }
        add_products::<S, T, N>(simd, &mut dots, ends, *tail);

        let mut totals = [[0.0; N]; N];
        for i in 0..N {
            for j in 0..i + 1 {
                totals[i][j] = T::total(simd, dots[i][j]);
            }
        }
        let mut factors = [0.0; N];
        for i in 0..N {
            let mut dot = totals[i][i];
            for j in 0..i {
                dot += factors[j] * totals[i][j];
            }
            factors[i] = (self.learn)(position + i, dot);
        }

        let mut steps = [zero; N];
        for i in 0..N {
            steps[i] = T::splat(simd, T::narrow(factors[i]));
            *tail = T::fused(simd, steps[i], ends[i], *tail);
        }
        let mut at = 0;
        while at < whole {
            // SAFETY: as above.
            unsafe {
                let mut w = load::<S, T>(self.weights, at);
                for i in 0..N {
                    w = T::fused(simd, steps[i], load::<S, T>(x[i], at), w);
                }
                store::<S, T>(self.weights, at, w);
            }
            at += lanes;
        }
    }
}

#[inline(always)]
fn add_products<S: Simd, T: Real, const N: usize>(
    simd: S,
    dots: &mut [[T::Vector<S>; N]; N],
    x: [T::Vector<S>; N],
    w: T::Vector<S>,
) {
    for i in 0..N {
        dots[i][i] = T::fused(simd, x[i], w, dots[i][i]);
        for j in 0..i {
            dots[i][j] = T::fused(simd, x[i], x[j], dots[i][j]);
        }
    }
}

impl<T: Real, F: FnMut(usize, f64) -> f64> WithSimd for Descend<'_, T, F> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (len, width) = (self.rows.len(), self.weights.len());
        let (whole, ahead) = (width - width % lanes::<S, T>(), lookahead::<T>(width));
        // The last, partial vector of weights stays in a register: reloading a masked store is slow.
        let mut tail = T::load_part(simd, &self.weights[whole..]);
        for trip in 0..len / GROUP {
            self.trip::<S, GROUP>(simd, trip * GROUP, ahead, &mut tail);
        }
        for position in len - len % GROUP..len {
            self.trip::<S, 1>(simd, position, ahead, &mut tail);
        }
        T::store_part(simd, &mut self.weights[whole..], tail);
    }
}
