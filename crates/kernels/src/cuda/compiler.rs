//! The CUDA sources, and compiling them with NVRTC.

use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::ptr;

use cudarc::nvrtc::sys::nvrtcProgram;

use super::libraries::library;
use super::{Error, Unavailable, disk_cache};

macro_rules! sources {
    ($($module:ident $file:literal,)* ; $($header:literal),*) => {
        /// A file of kernels, which are compiled together.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Module { $($module),* }

        impl Module {
            pub const ALL: &[Self] = &[$(Self::$module),*];
        }

        const MODULES: &[File<'static>] = &[$(sources!($file)),*];
        const HEADERS: &[File<'static>] = &[$(sources!($header)),*];
    };
    ($file:literal) => {
        File { name: $file, text: include_str!(concat!("../../cuda/", $file)) }
    };
}

/// CUDA C, which may include the headers.
#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    pub name: &'static str,
    pub text: &'a str,
}

sources! {
    Binary "binary.cu",
    Cast "cast.cu",
    Col2Im "col2im.cu",
    Convolution "convolution.cu",
    Copies "copies.cu",
    Extremes "extremes.cu",
    Images "images.cu",
    Movement "movement.cu",
    Normalize "normalize.cu",
    Optimizers "optimizers.cu",
    Positions "positions.cu",
    Product "product.cu",
    Reduce "reduce.cu",
    Scan "scan.cu",
    Scatter "scatter.cu",
    Segments "segments.cu",
    Select "select.cu",
    Softmax "softmax.cu",
    Sort "sort.cu",
    Unary "unary.cu",
    ; "binary.cuh", "cast.cuh", "common.cuh", "convolution.cuh", "depthwise.cuh", "epilogue.cuh", "fused.cuh",
      "indices.cuh", "reduction.cuh", "tiles.cuh", "unary.cuh", "walk.cuh", "window.cuh"
}

library! {
    /// The functions give a plain number for their outcome, since a newer release may have codes that cudarc lacks.
    Nvrtc "nvrtc" {
        fn nvrtcCompileProgram(nvrtcProgram, c_int, *const *const c_char) -> c_uint;
        fn nvrtcCreateProgram(
            *mut nvrtcProgram, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char
        ) -> c_uint;
        fn nvrtcDestroyProgram(*mut nvrtcProgram) -> c_uint;
        fn nvrtcGetCUBIN(nvrtcProgram, *mut c_char) -> c_uint;
        fn nvrtcGetCUBINSize(nvrtcProgram, *mut usize) -> c_uint;
        fn nvrtcGetErrorString(c_uint) -> *const c_char;
        fn nvrtcGetNumSupportedArchs(*mut c_int) -> c_uint;
        fn nvrtcGetPTX(nvrtcProgram, *mut c_char) -> c_uint;
        fn nvrtcGetPTXSize(nvrtcProgram, *mut usize) -> c_uint;
        fn nvrtcGetProgramLog(nvrtcProgram, *mut c_char) -> c_uint;
        fn nvrtcGetProgramLogSize(nvrtcProgram, *mut usize) -> c_uint;
        fn nvrtcGetSupportedArchs(*mut c_int) -> c_uint;
        fn nvrtcVersion(*mut c_int, *mut c_int) -> c_uint;
    }
}

/// Denormals are flushed, as they are on the CPU.
const OPTIONS: [&str; 2] = ["--std=c++17", "--ftz=true"];

/// What a module is compiled to, for a compute capability such as 90.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Cubin(u32),
    /// PTX, which the driver compiles further, for a GPU that is newer than NVRTC.
    Ptx(u32),
}

impl Target {
    fn option(self) -> String {
        match self {
            Self::Cubin(capability) => format!("--gpu-architecture=sm_{capability}"),
            Self::Ptx(capability) => format!("--gpu-architecture=compute_{capability}"),
        }
    }
}

impl Module {
    pub fn file_name(self) -> &'static str {
        self.file().name
    }

    pub fn source(self) -> &'static str {
        self.file().text
    }

    pub(super) fn file(self) -> File<'static> {
        MODULES[self as usize]
    }
}

/// What NVRTC has made of a source.
pub struct Compiled {
    /// PTX ends in a zero byte.
    pub image: Vec<u8>,
    pub log: String,
}

/// Compiles a source on any machine that has NVRTC, with or without a driver and a GPU. The log of a cubin has the
/// registers and the spills of each kernel.
pub fn cross_compile(text: &str, target: Target) -> Result<Compiled, Error> {
    let file = File { name: "source.cu", text };
    let nvrtc = Nvrtc::load(&[13, 12]).map_err(|reason| file.failure(Unavailable::Nvrtc { reason, cuda: 12 }))?;
    nvrtc.compile(file, target, &["--ptxas-options=--verbose"])
}

impl File<'_> {
    fn failure(self, log: impl ToString) -> Error {
        Error::Compilation { module: self.name, log: log.to_string() }
    }
}

impl Nvrtc {
    pub fn target_for(&self, (major, minor): (u32, u32)) -> Target {
        let wanted = major * 10 + minor;
        let mut count = 0;
        // SAFETY: the first call writes the number of integers that the second writes.
        let known = unsafe {
            (self.nvrtcGetNumSupportedArchs)(&mut count);
            let mut known = vec![0; count.max(0) as usize];
            (self.nvrtcGetSupportedArchs)(known.as_mut_ptr());
            known
        };
        match known.into_iter().map(|known| known as u32).filter(|known| (1..=wanted).contains(known)).max() {
            Some(older) if older < wanted => Target::Ptx(older),
            // For a GPU that is too old, NVRTC's own refusal is the message.
            _ => Target::Cubin(wanted),
        }
    }

    /// A name that changes with anything that changes the image.
    pub fn cache_key(&self, file: File<'_>, target: Target) -> String {
        let mut version = [0; 2];
        // SAFETY: the call writes two integers.
        unsafe { (self.nvrtcVersion)(&mut version[0], &mut version[1]) };
        let mut recipe = format!("{version:?} {} {OPTIONS:?}\n", target.option());
        recipe.extend(HEADERS.iter().chain([&file]).map(|file| file.text));
        format!("{}-{:032x}", file.name.trim_end_matches(".cu"), disk_cache::digest(recipe.as_bytes()))
    }

    pub fn compile(&self, file: File<'_>, target: Target, more_options: &[&str]) -> Result<Compiled, Error> {
        let program = Program::new(self, file).map_err(|reason| file.failure(reason))?;
        let architecture = target.option();
        let options = Strings::new(OPTIONS.iter().chain(more_options).copied().chain([&*architecture]));
        // SAFETY: the program is live, and there are so many options.
        let outcome = unsafe { (self.nvrtcCompileProgram)(program.raw, options.len(), options.as_ptr()) };
        let log = program.read(self.nvrtcGetProgramLogSize, self.nvrtcGetProgramLog).unwrap_or_default();
        let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n', ' ']).to_owned();
        let image = self.checked(outcome).and_then(|()| match target {
            Target::Cubin(_) => program.read(self.nvrtcGetCUBINSize, self.nvrtcGetCUBIN),
            Target::Ptx(_) => program.read(self.nvrtcGetPTXSize, self.nvrtcGetPTX),
        });
        match image {
            Ok(image) => Ok(Compiled { image, log }),
            Err(reason) => Err(file.failure(format!("{reason} {log}").trim_end())),
        }
    }

    /// The error is the name of the code.
    fn checked(&self, code: c_uint) -> Result<(), String> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: NVRTC has a static string for every code, even an unknown one.
        Err(unsafe { CStr::from_ptr((self.nvrtcGetErrorString)(code)) }.to_string_lossy().into_owned())
    }
}

/// An array of C strings.
struct Strings {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl Strings {
    fn new<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let owners: Vec<_> = texts.into_iter().map(|text| CString::new(text).expect("it has no zero byte")).collect();
        Self { pointers: owners.iter().map(|text| text.as_ptr()).collect(), _owners: owners }
    }

    fn len(&self) -> i32 {
        self.pointers.len() as i32
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}

struct Program<'a> {
    nvrtc: &'a Nvrtc,
    raw: nvrtcProgram,
}

impl<'a> Program<'a> {
    fn new(nvrtc: &'a Nvrtc, file: File<'_>) -> Result<Self, String> {
        let own = Strings::new([file.text, file.name]);
        let texts = Strings::new(HEADERS.iter().map(|header| header.text));
        let names = Strings::new(HEADERS.iter().map(|header| header.name));
        let [text, name] = [own.pointers[0], own.pointers[1]];
        let mut raw = ptr::null_mut();
        // SAFETY: the call writes one handle, and copies the strings, of which there are so many.
        nvrtc.checked(unsafe {
            (nvrtc.nvrtcCreateProgram)(&mut raw, text, name, texts.len(), texts.as_ptr(), names.as_ptr())
        })?;
        Ok(Self { nvrtc, raw })
    }

    /// One of NVRTC's products, through the pair of functions that give its size and its bytes.
    fn read(
        &self,
        size: unsafe extern "C" fn(nvrtcProgram, *mut usize) -> c_uint,
        content: unsafe extern "C" fn(nvrtcProgram, *mut c_char) -> c_uint,
    ) -> Result<Vec<u8>, String> {
        let mut len = 0;
        // SAFETY: the program is live, and the first call writes the number of bytes that the second writes.
        unsafe {
            self.nvrtc.checked(size(self.raw, &mut len))?;
            let mut bytes = vec![0_u8; len];
            self.nvrtc.checked(content(self.raw, bytes.as_mut_ptr().cast())).map(|()| bytes)
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        unsafe { (self.nvrtc.nvrtcDestroyProgram)(&mut self.raw) };
    }
}
