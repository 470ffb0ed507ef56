//! TensorFlow Serving's files of settings for batching and for monitoring.

use std::path::Path;
use std::time::Duration;

use chainrt_import::text_proto::SettingsFile;

use crate::serve::options::DEFAULT_METRICS_PATH;
use crate::serve::protocol::{BatchingParameters, Int64Value, MonitoringConfig};
use crate::serve::{Batching, ServerOptions};
use crate::{Result, SessionOptions};

/// The file in a version's folder that says how it is batched.
pub(in crate::serve) const BATCHING_FILE: &str = "batching_params.pbtxt";

/// The most rows that a file may give a batch, far above real use. Padding to more could exhaust the memory.
const MAX_ROWS: usize = 1 << 24;

impl Batching {
    /// Takes the sizes and times from a text file of TensorFlow Serving's `BatchingParameters`. What the file leaves out
    /// gets the default that it has there. Notes go to the log of `session`.
    pub fn read_parameters(&mut self, path: impl AsRef<Path>, session: &SessionOptions) -> Result<()> {
        let file = SettingsFile::<BatchingParameters>::read(path.as_ref())?;
        let stated = &file.message;
        let within = |field, value: Option<Int64Value>, default, least, most| {
            let number = value.map_or(Some(default), |value| usize::try_from(value.value).ok());
            let wrong = || file.error_at(&[(field, 0)], format!("{field} must be from {least} to {most}"));
            number.filter(|number| (least..=most).contains(number)).ok_or_else(wrong)
        };
        let max_rows = within("max_batch_size", stated.max_batch_size, 1000, 1, MAX_ROWS)?;
        let splits = stated.enable_large_batch_splitting.as_ref().is_some_and(|flag| flag.value);
        let executed = stated.max_execution_batch_size.filter(|_| splits);
        let batch_rows = within("max_execution_batch_size", executed, max_rows, 1, max_rows)?;

        let sizes = &stated.allowed_batch_sizes;
        let is_rising = sizes.first().is_none_or(|&first| first > 0) && sizes.is_sorted_by(|a, b| a < b);
        if !is_rising || sizes.last().is_some_and(|&last| last != batch_rows as i64) {
            let message =
                format!("allowed_batch_sizes must be positive, rise, and end in the largest size, {batch_rows}");
            return Err(file.error_at(&[("allowed_batch_sizes", sizes.len() - 1)], message));
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let most = i32::MAX as usize;
        *self = Self {
            max_batch_size: batch_rows,
            timeout: Duration::from_micros(within(
                "batch_timeout_micros",
                stated.batch_timeout_micros,
                0,
                0,
                i64::MAX as usize,
            )? as u64),
            padded_sizes: sizes.iter().map(|&size| size as usize).collect(),
            max_split_rows: if splits { max_rows } else { 0 },
            max_running_batches: Some(within("num_batch_threads", stated.num_batch_threads, cores, 1, most)?),
            max_waiting_batches: Some(within(
                "max_enqueued_batches",
                stated.max_enqueued_batches,
                10,
                1,
                i64::MAX as usize,
            )?),
            pool_name: stated.thread_pool_name.as_ref().map_or(&self.pool_name, |name| &name.value).clone(),
            ..self.clone()
        };
        if stated.pad_variable_length_inputs {
            session.log_line(
                "note: pad_variable_length_inputs has no effect, since padding could change an answer; requests of \
                 other lengths form other batches",
            );
        }
        Ok(())
    }
}

impl ServerOptions {
    /// Sets [`Self::metrics_path`] from a text file of TensorFlow Serving's `MonitoringConfig`.
    pub fn read_monitoring_config(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let file = SettingsFile::<MonitoringConfig>::read(path.as_ref())?;
        let prometheus = file.message.prometheus_config.as_ref().filter(|config| config.enable);
        self.metrics_path = match prometheus.map(|config| config.path.as_str()) {
            None => None,
            Some("") => Some(DEFAULT_METRICS_PATH.to_owned()),
            Some(route) if route.starts_with('/') => Some(route.to_owned()),
            Some(_) => {
                let message = "the path must begin with '/'".to_owned();
                return Err(file.error_at(&[("prometheus_config", 0), ("path", 0)], message));
            }
        };
        Ok(())
    }
}
