//! What each rewrite gains, as a table: `cargo run --release --example rewrites FOLDER...`.
//!
//! Each folder is one of the zoo's, with `saved_model` and `input.npz`. A cell is the time without the rewrite over the
//! time with all, and is empty where the plan is the same.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use chainrt::npy::{self, Contents};
use chainrt::{ImportOptions, LoadOptions, Module, PlanOptions, Program, Rewrite, Session, Source, Tensor};

const ENTRY: &str = "serving_default";
const PAIRS: usize = 15;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Workload {
    module: Module,
    inputs: Vec<Tensor>,
    shapes: PlanOptions,
}

impl Workload {
    fn read(folder: &Path) -> Result<Self> {
        let module = Module::import(Source::read(folder.join("saved_model"))?, &ImportOptions::default())?;
        let Contents::Archive(arrays) = npy::read(folder.join("input.npz"))? else { return Err("no archive".into()) };
        let mut shapes = PlanOptions::default();
        shapes.shapes = arrays.iter().map(|(name, array)| (name.clone(), array.shape().to_vec())).collect();
        let program = Program::new(module.clone(), &LoadOptions::default())?;
        let named = |name: &str| arrays.iter().find(|array| array.0 == name).map(|array| array.1.clone());
        let inputs = program.function(ENTRY)?.inputs().iter().map(|input| named(input.name())).collect::<Option<_>>();
        Ok(Self { module, inputs: inputs.ok_or("an input is missing")?, shapes })
    }

    /// The printed plan, and a session.
    fn load(&self, options: &LoadOptions) -> Result<(String, Session)> {
        let program = Program::new(self.module.clone(), options)?;
        Ok((program.plan(ENTRY, &self.shapes)?.to_string(), Session::new(&program)?))
    }

    /// Times the second of two calls, since the other session has had the caches.
    fn time(&self, session: &Session) -> Result<f64> {
        session.call(ENTRY, self.inputs.clone())?;
        let start = Instant::now();
        session.call(ENTRY, self.inputs.clone())?;
        Ok(start.elapsed().as_secs_f64())
    }

    /// A cell for each of the variants.
    fn column(&self, variants: &[(String, LoadOptions)]) -> Result<Vec<String>> {
        let (full_plan, full) = self.load(&LoadOptions::default())?;
        let mut cells = Vec::new();
        for (_, options) in variants {
            let (plan, session) = self.load(options)?;
            if plan == full_plan {
                cells.push(String::new());
                continue;
            }
            let mut ratios =
                (0..PAIRS).map(|_| Ok(self.time(&session)? / self.time(&full)?)).collect::<Result<Vec<_>>>()?;
            ratios.sort_by(f64::total_cmp);
            cells.push(format!("{:.2}", ratios[PAIRS / 2]));
        }
        Ok(cells)
    }
}

fn main() -> Result<()> {
    let mut variants = Vec::new();
    for rewrite in Rewrite::all() {
        let mut options = LoadOptions::default();
        options.disabled_rewrites.push(rewrite);
        variants.push((format!("`{rewrite}`"), options));
    }
    let mut as_written = LoadOptions::default();
    as_written.as_written = true;
    variants.push(("all (`-O0`)".to_owned(), as_written));

    let mut names = Vec::new();
    let mut columns = Vec::new();
    for folder in std::env::args().skip(1) {
        names.push(Path::new(&folder).file_name().unwrap_or_default().to_string_lossy().into_owned());
        columns.push(Workload::read(Path::new(&folder))?.column(&variants)?);
    }
    println!("| without | {} |\n|{}", names.join(" | "), " --- |".repeat(names.len() + 1));
    for (row, (name, _)) in variants.iter().enumerate() {
        let cells: Vec<&str> = columns.iter().map(|column| &*column[row]).collect();
        if cells.iter().any(|cell| !cell.is_empty()) {
            println!("| {name} | {} |", cells.join(" | "));
        }
    }
    Ok(())
}
