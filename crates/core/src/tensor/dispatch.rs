//! From a dtype at run time to a Rust type at compile time.

/// Evaluates an expression with a type name standing for the dtype's elements, or else the last expression.
#[macro_export]
macro_rules! match_dtype {
    ($dtype:expr, [$($variant:ident $ty:ty),*], $name:ident => $body:expr, else $otherwise:expr) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $name = $ty;
                $body
            })*
            _ => $otherwise,
        }
    };
}

/// The numbers, the halves among them, and bool.
#[macro_export]
macro_rules! with_castable {
    ($dtype:expr, $name:ident => $body:expr, else $otherwise:expr) => {
        $crate::tensor::match_dtype!($dtype, [
            F32 f32, F64 f64, F16 half::f16, BF16 half::bf16, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32,
            U64 u64, Bool bool, Complex64 num_complex::Complex<f32>, Complex128 num_complex::Complex<f64>
        ], $name => $body, else $otherwise)
    };
}

/// For ops that only move elements: one type for each element size, and `bool`, to be used with `Tensor::slots`. Its default
/// value is the dtype's zero.
#[macro_export]
macro_rules! with_slot {
    ($dtype:expr, $name:ident => $body:expr) => {
        $crate::tensor::match_dtype!(
            match $dtype.size() {
                Some(1) if $dtype == $crate::DType::Bool => $crate::DType::Bool,
                Some(1) => $crate::DType::U8,
                Some(2) => $crate::DType::U16,
                Some(4) => $crate::DType::U32,
                Some(8) => $crate::DType::U64,
                _ => $dtype,
            },
            [Bool bool, U8 u8, U16 u16, U32 u32, U64 u64, Complex128 num_complex::Complex<f64>, String $crate::ByteString],
            $name => $body,
            else {
                type $name = $crate::tensor::Object;
                $body
            }
        )
    };
}
