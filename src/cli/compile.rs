//! `chainrt compile`

use std::path::{Path, PathBuf};

use chainrt::{Precision, Program, QuantizeOptions, Signature, Tensor};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::entry::{asset_folder, default_entry};
use super::formats::{Format, extension_of};
use super::import::warn_of_missing_kernels;
use super::inputs::Inputs;
use super::loading::Loading;
use super::{Failure, Outcome, note, read_source, write_output};

#[derive(clap::Args)]
pub struct Compile {
    /// The program or TensorFlow model to compile; - is stdin
    file: PathBuf,
    /// The .crt file to write; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    quantizing: Quantizing,
    #[command(flatten)]
    loading: Loading,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Quantization")]
struct Quantizing {
    /// Give matmuls, convolutions and embeddings weights of this precision, and multiply in it
    #[arg(long, value_name = "PRECISION")]
    #[arg(value_parser = PossibleValuesParser::new(["int8", "bf16"]).try_map(|name| name.parse::<Precision>()))]
    quantize: Option<Precision>,
    /// A folder with a .npz, .npy or .json file for each typical input; they fix the scales of convolutions, and
    /// measure the error
    #[arg(long, value_name = "FOLDER", requires = "quantize")]
    calibrate: Option<PathBuf>,
    /// Leave the most sensitive layers in f32 until no output's relative error on the samples is above this
    #[arg(long, value_name = "ERROR", requires = "calibrate")]
    max_error: Option<f64>,
    /// The function that takes the samples [default: the only entry, or serving_default]
    #[arg(long, value_name = "NAME", requires = "calibrate")]
    entry: Option<String>,
}

impl Compile {
    pub(super) fn execute(self) -> Outcome {
        Format::Compiled.check(&self.output)?;
        let program = self.loading.load(read_source(&self.file)?)?;
        program.check_kernels()?;
        warn_of_missing_kernels(&program);
        let program = self.quantizing.apply(program, &self.file)?;
        write_output(&self.output, |out| program.write_compiled(out))
    }
}

impl Quantizing {
    fn apply(&self, program: Program, file: &Path) -> Outcome<Program> {
        let Some(precision) = self.quantize else { return Ok(program) };
        let mut options = QuantizeOptions::default();
        options.precision = precision;
        options.max_error = self.max_error;
        if let Some(folder) = &self.calibrate {
            let entry = match &self.entry {
                Some(name) => program.function(name.strip_prefix('@').unwrap_or(name))?,
                None => default_entry(&program, &[])?,
            };
            options.entry = Some(entry.name().to_owned());
            options.samples = samples(folder, entry)?;
            // The compiled program may be going to stdout.
            options.session.print_to(std::io::stderr());
            options.session.assets = asset_folder(file);
        }
        let (program, report) = program.quantized(&options)?;
        note(report);
        Ok(program)
    }
}

/// The inputs in each file of a folder, by order of name. Hidden files, such as macOS leaves beside others, are not read.
fn samples(folder: &Path, entry: &Signature) -> Outcome<Vec<Vec<Tensor>>> {
    let unreadable = |error| Failure::Input(format!("cannot read the folder {}: {error}", folder.display()));
    let listing = folder.read_dir().and_then(|files| files.map(|file| Ok(file?.path())).collect());
    let mut files: Vec<PathBuf> = listing.map_err(unreadable)?;
    let is_hidden = |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    files.retain(|file| ["npz", "npy", "json"].contains(&&*extension_of(file)) && !is_hidden(file));
    files.sort();
    if files.is_empty() {
        return Err(Failure::Input(format!("{} has no .npz, .npy or .json file", folder.display())));
    }
    let read = |file: &PathBuf| {
        let inputs = Inputs::of_file(file).read(entry);
        inputs.map_err(|failure| Failure::Input(format!("in the sample {}: {failure}", file.display())))
    };
    files.iter().map(read).collect()
}
