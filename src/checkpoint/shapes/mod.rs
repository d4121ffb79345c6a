//! Every shape that a file can have, as plain data.
//!
//! A name ends with the format version that introduced the shape. Later versions go on writing it
//! until they declare one of their own. A shape that also reads the one before it takes that one's place.

/// Declares types that are plain stored data.
macro_rules! shapes {
    ($($shape:item)*) => {$(
        #[derive(Serialize, Deserialize)]
        $shape
    )*};
}

mod v1;
mod v2;
mod v3;
mod v4;

pub use v1::*;
pub use v2::*;
pub use v3::*;
pub use v4::*;
