//! `ZᵀZ` for a block of rows, at half the work of a general matrix product.

use pulp::{Simd, WithSimd};

use super::dispatch;
use super::lanes::{load, store};

/// Rows of `Z` and of its Gram matrix are padded with zeros to a multiple of this, or to half of it.
pub const PADDING: usize = 16;
/// A tile is this many rows by up to two vectors, which fits the registers of every instruction set.
const TILE: usize = 4;

/// Adds `ZᵀZ` to the upper triangle of `gram`. The entries below the diagonal become meaningless.
/// Both matrices are row-major with rows of `stride` numbers, as [`PADDING`] says.
/// The first `size` of those count, and the rest are padding.
pub fn add_gram(z: &[f64], size: usize, stride: usize, gram: &mut [f64]) {
    add_products(z, z, size, stride, gram);
}

/// Like [`add_gram`], for a product `YᵀZ` that is symmetric.
pub fn add_products(y: &[f64], z: &[f64], size: usize, stride: usize, gram: &mut [f64]) {
    dispatch(AddGram { y, z, size, stride, gram });
}

pub struct AddGram<'a> {
    pub y: &'a [f64],
    pub z: &'a [f64],
    pub size: usize,
    pub stride: usize,
    pub gram: &'a mut [f64],
}

impl AddGram<'_> {
    /// Adds the `N` vectors of columns that start at `left`, down to the diagonal.
    #[inline(always)]
    fn add_columns<S: Simd, const N: usize>(&mut self, simd: S, left: usize) {
        let lanes = S::F64_LANES;
        let stride = self.stride;
        assert!(left + N * lanes <= stride && stride.is_multiple_of(TILE));
        assert_eq!(self.gram.len(), stride * stride);
        for top in (0..self.size.min(left + N * lanes)).step_by(TILE) {
            let mut tile = [[simd.splat_f64s(0.0); N]; TILE];
            for (y, row) in self.y.chunks_exact(stride).zip(self.z.chunks_exact(stride)) {
                for half in 0..N {
                    // SAFETY: by the first assertion, the tile's rows and columns are below `stride`.
                    let (end, factors) = unsafe {
                        (load::<S, f64>(row, left + half * lanes), y.get_unchecked(top..top + TILE))
                    };
                    for i in 0..TILE {
                        let factor = simd.splat_f64s(factors[i]);
                        tile[i][half] = simd.mul_add_e_f64s(factor, end, tile[i][half]);
                    }
                }
            }
            for (i, sums) in tile.into_iter().enumerate() {
                for (half, sum) in sums.into_iter().enumerate() {
                    let at = (top + i) * stride + left + half * lanes;
                    // SAFETY: the tile lies inside the `stride` × `stride` matrix.
                    unsafe {
                        let total = simd.add_f64s(load::<S, f64>(self.gram, at), sum);
                        store::<S, f64>(self.gram, at, total);
                    }
                }
            }
        }
    }
}

impl WithSimd for AddGram<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for left in (0..self.size).step_by(2 * S::F64_LANES) {
            if self.size - left > S::F64_LANES {
                self.add_columns::<S, 2>(simd, left);
            } else {
                self.add_columns::<S, 1>(simd, left);
            }
        }
    }
}
