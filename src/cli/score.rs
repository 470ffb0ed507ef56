//! `chainrt score`

use std::path::PathBuf;

use chainrt::Session;
use chainrt::score::{DecimalMark, Event, ScoreOptions, score};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};

use super::entry::{Setup, asset_folder, default_entry};
use super::loading::Loading;
use super::{Outcome, note, read_source};

#[derive(clap::Args)]
pub struct Score {
    /// The program or TensorFlow model to run
    file: PathBuf,
    /// The function to call [default: the only entry, or serving_default]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// The records: a .csv, .tsv, .jsonl or .tfrecord file, perhaps with .gz, or a folder whose files are one each
    #[arg(short, long, value_name = "PATH")]
    input: PathBuf,
    /// Write the results to a .jsonl, .csv, .tsv or .npz file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Copy a column, such as an id, to the output
    #[arg(long, value_name = "COLUMN")]
    keep: Vec<String>,
    /// Fill an input from these columns, in this order
    #[arg(long, value_name = "INPUT=COLUMN,...", value_parser = parse_columns)]
    columns: Vec<(String, Vec<String>)>,
    /// The decimal mark of a table whose numbers do not show it
    #[arg(long, value_name = "MARK", value_parser = PossibleValuesParser::new(["point", "comma"]).map(|mark| mark == "comma"))]
    decimal: Option<bool>,
    /// Leave out the records that cannot be read or run, and list them on stderr
    #[arg(long)]
    skip_bad_records: bool,
    /// The most records in one call
    #[arg(long, value_name = "N", default_value_t = ScoreOptions::default().batch_size)]
    batch_size: usize,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    loading: Loading,
}

fn parse_columns(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (input, columns) = text.split_once('=').ok_or("expected INPUT=COLUMN,...")?;
    Ok((input.to_owned(), columns.split(',').map(str::to_owned).collect()))
}

impl Score {
    pub(super) fn execute(self) -> Outcome {
        let program = self.loading.load(read_source(&self.file)?)?;
        let entry = match &self.entry {
            Some(name) => name.strip_prefix('@').unwrap_or(name),
            None => default_entry(&program, &self.setup.init)?.name(),
        };
        let mut setup = self.setup.options();
        setup.assets = asset_folder(&self.file);
        setup.checkpoints = setup.checkpoints.or(setup.assets.clone());
        let mut options = ScoreOptions::default();
        (options.keep, options.columns, options.device) = (self.keep, self.columns, setup.device);
        (options.skip_bad_records, options.batch_size) = (self.skip_bad_records, self.batch_size);
        options.decimal_mark =
            self.decimal.map(|is_comma| if is_comma { DecimalMark::Comma } else { DecimalMark::Point });
        let session = Session::with_options(&program, &setup)?;

        // The bar draws itself only on a terminal.
        let style = ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left").expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style);
        let counts = score(&session, entry, &self.input, &self.output, &options, &mut |event| match event {
            Event::Unbatched(reason) => note(format_args!("records run one at a time: {reason}")),
            Event::Skipped(error) => bar.suspend(|| note(format_args!("skipped {error}"))),
            Event::Progress { done, total } => bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            }),
            _ => {}
        });
        bar.finish_and_clear();
        let counts = counts?;
        note(format_args!("records: {} scored, {} skipped", counts.scored, counts.skipped));
        Ok(())
    }
}
