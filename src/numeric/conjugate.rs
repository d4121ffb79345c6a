//! Preconditioned conjugate gradients (Hestenes and Stiefel, 1952), which solve a linear system
//! from products with its matrix.

use crate::kernel::{add_scaled, dot};
use crate::portable::*;

/// Curvature below this fraction of the preconditioner's is rounding, so the direction is in the
/// null space.
const LEAST_CURVATURE: f64 = 1e-14;

/// How far a solve has come. Sizes are `r·M⁻¹r`, which is about twice the gain that is left.
pub struct Remainder<'a> {
    pub vector: &'a [f64],
    pub size: f64,
    pub first_size: f64,
    pub products: usize,
}

/// Moves towards the `x` with `times(x) = −gradient` until it is `done`, by at least one product
/// and at most `max_products`. Returns `x` and the number of products.
pub fn solve<E>(
    gradient: &[f64],
    times: impl Fn(&[f64]) -> Result<Vec<f64>, E>,
    precondition: impl Fn(&mut [f64]),
    done: impl Fn(Remainder) -> bool,
    max_products: usize,
) -> Result<(Vec<f64>, usize), E> {
    let mut residual: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
    let mut solution = vec![0.0; gradient.len()];
    let mut direction = residual.clone();
    precondition(&mut direction);
    let first_size = dot(&residual, &direction);
    // `length` is `direction·M·direction`.
    let mut size = first_size;
    let mut length = first_size;
    let mut products = 0;
    while size > 0.0 && products < max_products {
        let mut product = times(&direction)?;
        products += 1;
        let curvature = dot(&direction, &product);
        if curvature.is_nan() || curvature <= LEAST_CURVATURE * length {
            return Ok((if products == 1 { direction } else { solution }, products));
        }
        add_scaled(&mut solution, size / curvature, &direction);
        add_scaled(&mut residual, -size / curvature, &product);
        product.copy_from_slice(&residual);
        precondition(&mut product);
        let next_size = dot(&residual, &product);
        if done(Remainder { vector: &residual, size: next_size, first_size, products }) {
            break;
        }
        add_scaled(&mut product, next_size / size, &direction);
        length = next_size + (next_size / size).powi(2) * length;
        direction = product;
        size = next_size;
    }
    Ok((solution, products))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_singular_system_is_solved_in_as_many_products_as_its_rank() {
        let times = |x: &[f64]| Ok::<_, ()>(vec![x[0] + x[1], x[0] + x[1], 5.0 * x[2]]);
        let solved = super::solve(&[-2.0, -2.0, 10.0], times, |_| (), |r| r.size < 1e-20, 9);
        let (x, products) = solved.unwrap();
        assert!(x.iter().zip([1.0, 1.0, -2.0]).all(|(a, b)| (a - b).abs() < 1e-12), "{x:?}");
        assert_eq!(products, 2);
    }
}
