//! Compiling generic code once, in this crate, and not again in each program that uses it.
//!
//! Rust compiles a generic function in the crate that fills in its types. Most of our code is generic
//! only over the precision, and there are just two of those.

/// Gives a pointer to `$function::<T>`, where `T` is the caller's [`Real`](super::Real). The second
/// argument is the function's type, written with that `T`.
macro_rules! precompiled {
    ($function:ident, $pointer:ty) => {{
        type Pointer<T> = $pointer;
        // These two are not generic, so they and all that they name are compiled here.
        #[inline(never)]
        fn single() -> Pointer<f32> {
            $function::<f32>
        }
        #[inline(never)]
        fn double() -> Pointer<f64> {
            $function::<f64>
        }
        let pointer: &dyn core::any::Any = if size_of::<T>() == 4 { &single() } else { &double() };
        *pointer.downcast_ref::<Pointer<T>>().expect("there are only two precisions")
    }};
}

pub(crate) use precompiled;
