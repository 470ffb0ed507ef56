//! The kinds of failure that TensorFlow and gRPC tell apart.

use std::fmt;

macro_rules! codes {
    ($($variant:ident $number:literal $name:literal,)*) => {
        /// The kind of a failure, as TensorFlow and gRPC number it. It displays as `INVALID_ARGUMENT`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code { $(#[doc = concat!("`", $name, "`")] $variant = $number),* }

        impl Code {
            /// The code of this number. Success, which is 0, has none.
            pub fn from_number(number: i32) -> Option<Self> {
                match number { $($number => Some(Self::$variant),)* _ => None }
            }
        }

        impl fmt::Display for Code {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $name),* })
            }
        }
    };
}

codes! {
    Cancelled 1 "CANCELLED",
    Unknown 2 "UNKNOWN",
    InvalidArgument 3 "INVALID_ARGUMENT",
    DeadlineExceeded 4 "DEADLINE_EXCEEDED",
    NotFound 5 "NOT_FOUND",
    AlreadyExists 6 "ALREADY_EXISTS",
    PermissionDenied 7 "PERMISSION_DENIED",
    ResourceExhausted 8 "RESOURCE_EXHAUSTED",
    FailedPrecondition 9 "FAILED_PRECONDITION",
    Aborted 10 "ABORTED",
    OutOfRange 11 "OUT_OF_RANGE",
    Unimplemented 12 "UNIMPLEMENTED",
    Internal 13 "INTERNAL",
    Unavailable 14 "UNAVAILABLE",
    DataLoss 15 "DATA_LOSS",
    Unauthenticated 16 "UNAUTHENTICATED",
}
