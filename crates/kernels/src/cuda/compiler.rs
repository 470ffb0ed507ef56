//! The CUDA sources, and compiling them with NVRTC.

use std::ffi::{CString, c_char};
use std::ptr;

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};

use super::{Error, Unavailable, disk_cache, libraries};

macro_rules! sources {
    ($($module:ident $file:literal,)* ; $($header:literal),*) => {
        /// A file of kernels, which are compiled together.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Module { $($module),* }

        impl Module {
            pub const ALL: &[Self] = &[$(Self::$module),*];
        }

        const MODULES: &[File] = &[$(sources!($file)),*];
        const HEADERS: &[File] = &[$(sources!($header)),*];
    };
    ($file:literal) => {
        File { name: $file, text: include_str!(concat!("../../cuda/", $file)) }
    };
}

struct File {
    name: &'static str,
    text: &'static str,
}

sources! {
    Binary "binary.cu",
    Cast "cast.cu",
    Convolution "convolution.cu",
    Extremes "extremes.cu",
    Images "images.cu",
    Movement "movement.cu",
    Normalize "normalize.cu",
    Optimizers "optimizers.cu",
    Reduce "reduce.cu",
    Scan "scan.cu",
    Scatter "scatter.cu",
    Select "select.cu",
    Softmax "softmax.cu",
    Unary "unary.cu",
    ; "common.cuh", "indices.cuh", "reduction.cuh", "walk.cuh", "window.cuh"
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
    /// NVRTC has been loaded.
    pub(super) fn for_gpu((major, minor): (u32, u32)) -> Self {
        let (wanted, mut count) = (major * 10 + minor, 0);
        // SAFETY: the first call writes the number of integers that the second writes.
        let known = unsafe {
            let _ = sys::nvrtcGetNumSupportedArchs(&mut count);
            let mut known = vec![0; count.max(0) as usize];
            let _ = sys::nvrtcGetSupportedArchs(known.as_mut_ptr());
            known
        };
        match known.into_iter().map(|known| known as u32).filter(|known| (1..=wanted).contains(known)).max() {
            Some(older) if older < wanted => Self::Ptx(older),
            // For a GPU that is too old, NVRTC's own refusal is the message.
            _ => Self::Cubin(wanted),
        }
    }

    fn option(self) -> String {
        match self {
            Self::Cubin(capability) => format!("--gpu-architecture=sm_{capability}"),
            Self::Ptx(capability) => format!("--gpu-architecture=compute_{capability}"),
        }
    }
}

impl Module {
    pub fn file_name(self) -> &'static str {
        MODULES[self as usize].name
    }

    /// Compiles it on any machine that has NVRTC, with or without a driver and a GPU.
    pub fn cross_compile(self, target: Target) -> Result<Vec<u8>, Error> {
        libraries::NVRTC
            .load(&[13, 12])
            .map_err(|reason| self.failure(Unavailable::Nvrtc { reason, cuda: 12 }.to_string()))?;
        self.compile(target)
    }

    /// A name that changes with anything that changes the image. NVRTC has been loaded.
    pub(super) fn cache_key(self, target: Target) -> String {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: writes two integers.
        let _ = unsafe { sys::nvrtcVersion(&mut major, &mut minor) };
        let mut recipe = format!("{major}.{minor} {} {OPTIONS:?}\n", target.option());
        recipe.extend(HEADERS.iter().chain([&MODULES[self as usize]]).map(|file| file.text));
        format!("{}-{:032x}", self.file_name().trim_end_matches(".cu"), disk_cache::digest(recipe.as_bytes()))
    }

    /// NVRTC has been loaded. PTX ends in a zero byte.
    pub(super) fn compile(self, target: Target) -> Result<Vec<u8>, Error> {
        let program = Program::new(&MODULES[self as usize]).map_err(|code| self.failure(format!("{code:?}")))?;
        let architecture = target.option();
        let options = Strings::new(OPTIONS.into_iter().chain([&*architecture]));
        // SAFETY: the program is live, and there are so many options.
        let outcome = unsafe { sys::nvrtcCompileProgram(program.0, options.len(), options.as_ptr()) };
        let image = checked(outcome).and_then(|()| match target {
            Target::Cubin(_) => program.read(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN),
            Target::Ptx(_) => program.read(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX),
        });
        image.map_err(|code| {
            let log = program.read(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog).unwrap_or_default();
            self.failure(
                format!("{code:?} {}", String::from_utf8_lossy(&log)).trim_end_matches(['\0', '\n', ' ']).into(),
            )
        })
    }

    fn failure(self, log: String) -> Error {
        Error::Compilation { module: self.file_name(), log }
    }
}

fn checked(code: nvrtcResult) -> Result<(), nvrtcResult> {
    if code == nvrtcResult::NVRTC_SUCCESS { Ok(()) } else { Err(code) }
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

struct Program(nvrtcProgram);

impl Program {
    fn new(file: &File) -> Result<Self, nvrtcResult> {
        let (own, mut program) = (Strings::new([file.text, file.name]), ptr::null_mut());
        let texts = Strings::new(HEADERS.iter().map(|header| header.text));
        let names = Strings::new(HEADERS.iter().map(|header| header.name));
        let [text, name] = [own.pointers[0], own.pointers[1]];
        // SAFETY: writes one handle, and copies the strings, of which there are so many.
        checked(unsafe {
            sys::nvrtcCreateProgram(&mut program, text, name, texts.len(), texts.as_ptr(), names.as_ptr())
        })?;
        Ok(Self(program))
    }

    /// One of NVRTC's products, through the pair of functions that give its size and its bytes.
    fn read(
        &self,
        size: unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult,
        content: unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>, nvrtcResult> {
        let mut len = 0;
        // SAFETY: the program is live, and the first call writes the number of bytes that the second writes.
        unsafe {
            checked(size(self.0, &mut len))?;
            let mut bytes = vec![0_u8; len];
            checked(content(self.0, bytes.as_mut_ptr().cast())).map(|()| bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        let _ = unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}
