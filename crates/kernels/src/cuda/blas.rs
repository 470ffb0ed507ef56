//! One call to cuBLASLt, whose matrices keep their columns contiguous.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::Mutex;

use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::{self as OperationAttribute, *};
use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::{self as PreferenceAttribute, *};
use cudarc::cublaslt::sys::cublasLtMatrixLayoutAttribute_t::{self as LayoutAttribute, *};
use cudarc::cublaslt::sys::{
    cublasComputeType_t, cublasLtContext, cublasLtEpilogue_t, cublasLtHandle_t, cublasLtMatmulAlgo_t,
    cublasLtMatmulDesc_t, cublasLtMatmulHeuristicResult_t, cublasLtMatmulPreference_t, cublasLtMatrixLayout_t,
    cublasLtReductionScheme_t, cudaDataType,
};
use cudarc::driver::sys::CUstream;

use super::libraries::library;
use super::stream::{Handle, lock};
use super::{ALIGNMENT, Error, Gpu};

/// This is what NVIDIA advises for its largest GPUs. A product is given only what its algorithm asks for.
const MAX_WORKSPACE: u64 = 32 << 20;
/// Shapes may never repeat, so the choices are forgotten when there are this many.
const MAX_CHOICES: usize = 4096;

library! {
    /// The functions give a plain number for their outcome, since a newer release may have codes that cudarc lacks.
    CublasLt "cublasLt" {
        fn cublasLtCreate(*mut cublasLtHandle_t) -> c_uint;
        fn cublasLtGetStatusName(c_uint) -> *const c_char;
        fn cublasLtMatmul(
            cublasLtHandle_t, cublasLtMatmulDesc_t, *const f32, u64, cublasLtMatrixLayout_t, u64, cublasLtMatrixLayout_t,
            *const f32, u64, cublasLtMatrixLayout_t, u64, cublasLtMatrixLayout_t, *const cublasLtMatmulAlgo_t, u64, usize,
            CUstream
        ) -> c_uint;
        fn cublasLtMatmulAlgoGetHeuristic(
            cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
            cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, c_int,
            *mut cublasLtMatmulHeuristicResult_t, *mut c_int
        ) -> c_uint;
        fn cublasLtMatmulDescCreate(*mut cublasLtMatmulDesc_t, cublasComputeType_t, cudaDataType) -> c_uint;
        fn cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t) -> c_uint;
        fn cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t, OperationAttribute, *const c_void, usize) -> c_uint;
        fn cublasLtMatmulPreferenceCreate(*mut cublasLtMatmulPreference_t) -> c_uint;
        fn cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t) -> c_uint;
        fn cublasLtMatmulPreferenceSetAttribute(
            cublasLtMatmulPreference_t, PreferenceAttribute, *const c_void, usize
        ) -> c_uint;
        fn cublasLtMatrixLayoutCreate(*mut cublasLtMatrixLayout_t, cudaDataType, u64, u64, i64) -> c_uint;
        fn cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t) -> c_uint;
        fn cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t, LayoutAttribute, *const c_void, usize) -> c_uint;
    }
}

/// Calls a function of the library, and names it in the error.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $library.checked(stringify!($function), ($library.$function)($($argument),*))
    };
}

/// A batch of matrices, as it is stored. The strides count elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stored {
    pub rows: usize,
    pub columns: usize,
    pub column_stride: usize,
    pub batch_stride: i64,
    pub is_transposed: bool,
}

/// A batch of products `a * b`, each summed in `f32`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Matmul {
    pub element: cudaDataType,
    pub uses_tf32: bool,
    pub batch: i32,
    /// The layouts of `a`, `b` and the result.
    pub matrices: [Stored; 3],
}

/// Where the arrays of a [`Matmul`] start.
#[derive(Clone, Copy)]
pub(super) struct Addresses {
    pub a: u64,
    pub b: u64,
    pub out: u64,
    /// A vector that is added to each column, and matrices that are laid out like the result and are added too.
    pub bias: Option<u64>,
    pub residual: Option<u64>,
}

/// All that decides which algorithm a call takes.
#[derive(PartialEq, Eq, Hash)]
struct Query {
    matmul: Matmul,
    /// The alignments of `a`, `b`, the residual and the result. The last is also the bias's, which has none of its own.
    alignments: [u32; 4],
    has_bias: bool,
}

#[derive(Clone, Copy)]
struct Choice {
    algorithm: cublasLtMatmulAlgo_t,
    workspace_bytes: usize,
}

pub(super) struct Blas {
    library: &'static CublasLt,
    /// All threads share the handle, since the stream and the workspace are given with each call.
    handle: Handle<cublasLtContext>,
    choices: Mutex<HashMap<Query, Choice>>,
}

/// A descriptor of the library's, and the function that destroys it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T) -> c_uint);

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the descriptor is not used again, and queued work does not refer to it.
            unsafe { (self.1)(self.0) };
        }
    }
}

/// Makes a descriptor and sets its attributes. Each value must have the type that its attribute has.
macro_rules! describe {
    ($library:expr, $create:ident($($argument:expr),*), $destroy:ident, $set:ident { $($name:ident: $value:expr,)* }) => {{
        let mut owned = Owned(ptr::null_mut(), $library.$destroy);
        call!($library, $create(&mut owned.0 $(, $argument)*))?;
        $(
            let value = $value;
            call!($library, $set(owned.0, $name, ptr::from_ref(&value).cast(), size_of_val(&value)))?;
        )*
        owned
    }};
}

impl CublasLt {
    fn checked(&self, call: &'static str, code: c_uint) -> Result<(), Error> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: the library has a static string for every code, even an unknown one.
        let status = unsafe { CStr::from_ptr((self.cublasLtGetStatusName)(code)) }.to_string_lossy().into_owned();
        Err(Error::Cublas { call, status })
    }
}

impl Blas {
    /// The GPU's context must be current.
    pub fn new(library: &'static CublasLt) -> Result<Self, Error> {
        let mut handle = ptr::null_mut();
        // SAFETY: the call writes one handle.
        unsafe { call!(library, cublasLtCreate(&mut handle)) }?;
        Ok(Self { library, handle: Handle(handle), choices: Mutex::default() })
    }

    /// Asks the library's heuristic, once for each query. The descriptors are those of the query.
    fn choose(
        &self,
        query: Query,
        operation: cublasLtMatmulDesc_t,
        [a, b, out]: [cublasLtMatrixLayout_t; 3],
    ) -> Result<Choice, Error> {
        if let Some(&known) = lock(&self.choices).get(&query) {
            return Ok(known);
        }
        let mut count = 0;
        // SAFETY: the descriptors are live, the attributes have their types, and there is room for one result.
        let best = unsafe {
            let preference = describe!(
                self.library,
                cublasLtMatmulPreferenceCreate(),
                cublasLtMatmulPreferenceDestroy,
                cublasLtMatmulPreferenceSetAttribute {
                    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: MAX_WORKSPACE,
                    // The other schemes would round partial sums to the result's type.
                    CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
                        cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32,
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: query.alignments[0],
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: query.alignments[1],
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: query.alignments[2],
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: query.alignments[3],
                }
            );
            let mut best: cublasLtMatmulHeuristicResult_t = std::mem::zeroed();
            let handle = self.handle.0;
            call!(
                self.library,
                cublasLtMatmulAlgoGetHeuristic(
                    handle,
                    operation,
                    a,
                    b,
                    out,
                    out,
                    preference.0,
                    1,
                    &mut best,
                    &mut count
                )
            )?;
            best
        };
        if count == 0 {
            return Err(Error::Cublas { call: "cublasLtMatmulAlgoGetHeuristic", status: "no algorithm".into() });
        }
        let choice = Choice { algorithm: best.algo, workspace_bytes: best.workspaceSize };
        let mut choices = lock(&self.choices);
        if choices.len() == MAX_CHOICES {
            choices.clear();
        }
        choices.insert(query, choice);
        Ok(choice)
    }
}

/// The alignment that every matrix of a batch has.
fn alignment(address: u64, step_bytes: u64) -> u32 {
    1 << (address | step_bytes | ALIGNMENT as u64).trailing_zeros()
}

impl Query {
    fn new(matmul: Matmul, addresses: Addresses) -> Self {
        let size = if matmul.element == cudaDataType::CUDA_R_32F { 4 } else { 2 };
        let [a, b, out] = matmul.matrices.map(|stored| stored.batch_stride.unsigned_abs() * size);
        let alignments = [
            alignment(addresses.a, a),
            alignment(addresses.b, b),
            alignment(addresses.residual.unwrap_or(addresses.out), out),
            alignment(addresses.out | addresses.bias.unwrap_or(0), out),
        ];
        Self { matmul, alignments, has_bias: addresses.bias.is_some() }
    }
}

impl Gpu {
    /// # Safety
    /// Every matrix lies inside a live allocation, and the results overlap neither each other nor an operand.
    pub(super) unsafe fn matmul(&self, matmul: Matmul, addresses: Addresses) -> Result<(), Error> {
        use cublasComputeType_t::{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32};
        use cublasLtEpilogue_t::{CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_DEFAULT};
        let library = self.blas.library;
        let Matmul { element, uses_tf32, batch, matrices: [a, b, out] } = matmul;
        let compute = if uses_tf32 { CUBLAS_COMPUTE_32F_FAST_TF32 } else { CUBLAS_COMPUTE_32F };
        let epilogue = if addresses.bias.is_some() { CUBLASLT_EPILOGUE_BIAS } else { CUBLASLT_EPILOGUE_DEFAULT };
        // SAFETY: the attributes have their types.
        let layout = |stored: Stored| unsafe {
            Ok::<_, Error>(describe!(
                library,
                cublasLtMatrixLayoutCreate(
                    element,
                    stored.rows as u64,
                    stored.columns as u64,
                    stored.column_stride as i64
                ),
                cublasLtMatrixLayoutDestroy,
                cublasLtMatrixLayoutSetAttribute {
                    CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: batch,
                    CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: stored.batch_stride,
                }
            ))
        };
        let owned = [layout(a)?, layout(b)?, layout(out)?];
        let layouts = owned.each_ref().map(|layout| layout.0);
        // SAFETY: the attributes have their types. `cublasOperation_t` is 1 for a transpose.
        let operation = unsafe {
            describe!(
                library,
                cublasLtMatmulDescCreate(compute, cudaDataType::CUDA_R_32F),
                cublasLtMatmulDescDestroy,
                cublasLtMatmulDescSetAttribute {
                    CUBLASLT_MATMUL_DESC_TRANSA: i32::from(a.is_transposed),
                    CUBLASLT_MATMUL_DESC_TRANSB: i32::from(b.is_transposed),
                    CUBLASLT_MATMUL_DESC_EPILOGUE: epilogue as u32,
                    CUBLASLT_MATMUL_DESC_BIAS_POINTER: addresses.bias.unwrap_or(0),
                }
            )
        };
        self.streams.bind()?;
        let choice = self.blas.choose(Query::new(matmul, addresses), operation.0, layouts)?;
        let workspace = self.allocate(choice.workspace_bytes)?;
        let workspace_start = self.own(workspace.span());
        let beta = f32::from(addresses.residual.is_some());
        self.device_memory.with_room(|| {
            // SAFETY: the caller answers for the arrays. The scalars and the descriptors are read at once.
            self.submit(|stream| unsafe {
                call!(
                    library,
                    cublasLtMatmul(
                        self.blas.handle.0,
                        operation.0,
                        &1.0,
                        addresses.a,
                        layouts[0],
                        addresses.b,
                        layouts[1],
                        &beta,
                        addresses.residual.unwrap_or(addresses.out),
                        layouts[2],
                        addresses.out,
                        layouts[2],
                        &choice.algorithm,
                        workspace_start,
                        choice.workspace_bytes,
                        stream,
                    )
                )
            })
        })
    }
}
