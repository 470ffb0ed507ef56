//! WAV files, and the fused front end of TensorFlow 1's speech models, which computes in `f64`.

use std::f64::consts::{PI, TAU};

use chainrt_ops::prelude::*;
use realfft::RealFftPlanner;

pub(super) const KERNELS: &[Entry] = &[entry::<AudioSpectrogram>(), entry::<DecodeWav>(), entry::<Mfcc>()];

const F32: DTypes = DTypes::of(&[DType::F32]);

struct DecodeWav {
    /// Samples and channels; unknown for as many as the file has.
    wanted: [Dim; 2],
}

impl Kernel for DecodeWav {
    const DEF: KernelDef = KernelDef::pure("tf.DecodeWav", "Decodes a WAV file of 16-bit samples.")
        .inputs(&[Input::of("contents", DTypes::STRING)])
        .outputs(&[Output::one("audio"), Output::one("sample_rate")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let size = |name| match attrs.get_or(name, -1_i64)? {
            -1 => Ok(Dim::UNKNOWN),
            _ => attrs.get::<usize>(name).map(Dim::from),
        };
        Ok(Self { wanted: [size("desired_samples")?, size("desired_channels")?] })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<0>()?;
        Ok([TensorType::new(DType::F32, self.wanted), TensorType::new(DType::I32, [])].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let damaged = |error| KernelError::new(format!("the WAV file cannot be read: {error}"));
        let mut reader = hound::WavReader::new(&args[0].values::<ByteString>()[0][..]).map_err(damaged)?;
        let hound::WavSpec { channels, sample_rate, bits_per_sample: bits, .. } = reader.spec();
        ensure!(bits == 16, "the WAV file has samples of {bits} bits, but only 16 are supported");
        let mut samples = Vec::new();
        let channels = usize::from(channels);
        // The header's count is not trusted with memory.
        for sample in reader.samples::<i16>() {
            samples.push(sample.map_err(damaged)?);
        }
        let shape =
            [self.wanted[0].get().unwrap_or(samples.len() / channels), self.wanted[1].get().unwrap_or(channels)];
        let mut audio = cx.allocate(DType::F32, &shape)?;
        let mut rate = cx.output(1)?;
        for (index, slot) in audio.values_mut::<f32>().iter_mut().enumerate() {
            // The last channel is repeated, and silence follows the end.
            let sample = samples.get(index / shape[1] * channels + (index % shape[1]).min(channels - 1));
            *slot = sample.map_or(0.0, |&sample| f32::from(sample) / 32768.0);
        }
        rate.values_mut()[0] = sample_rate as i32;
        Ok([audio, rate].into())
    }
}

struct AudioSpectrogram {
    window: usize,
    stride: usize,
    is_squared: bool,
}

impl Kernel for AudioSpectrogram {
    const DEF: KernelDef = KernelDef::pure("tf.AudioSpectrogram", "The spectrum of each Hann window of each channel.")
        .inputs(&[Input::of("input", F32)]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let window = attrs.get("window_size")?;
        let stride = attrs.get("stride")?;
        ensure!((2..1 << 31).contains(&window), "window_size is {window}, but must be a 32-bit number above 1");
        ensure!(stride > 0, "stride must be positive");
        Ok(Self { window, stride, is_squared: attrs.get_or("magnitude_squared", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [samples, channels] = args[0].of_rank()?;
        let frames = samples.map(|samples| samples.checked_sub(self.window).map_or(0, |rest| rest / self.stride + 1));
        Ok(args[0].shaped([channels, frames, (self.window.next_power_of_two() / 2 + 1).into()]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let input = args[0].values::<f32>();
        let mut out = cx.output(0)?;
        let [channels, frames, bins] = [0, 1, 2].map(|axis| out.shape()[axis]);
        let fft = RealFftPlanner::<f64>::new().plan_fft_forward(self.window.next_power_of_two());
        let hann: Vec<f64> =
            (0..self.window).map(|n| 0.5 - 0.5 * (TAU * n as f64 / self.window as f64).cos()).collect();
        cx.for_rows(out.values_mut::<f32>(), bins, 64 * bins, |first, rows| {
            let mut frame = fft.make_input_vec();
            let mut spectrum = fft.make_output_vec();
            for (index, row) in (first..).zip(rows.chunks_exact_mut(bins)) {
                let samples =
                    input[index % frames * self.stride * channels + index / frames..].iter().step_by(channels);
                frame.clear();
                frame.extend(hann.iter().zip(samples).map(|(weight, &sample)| weight * f64::from(sample)));
                frame.resize(fft.len(), 0.0);
                fft.process(&mut frame, &mut spectrum).expect("the buffers are the plan's own");
                for (slot, bin) in row.iter_mut().zip(&spectrum) {
                    *slot = if self.is_squared { bin.norm_sqr() } else { bin.norm_sqr().sqrt() } as f32;
                }
            }
        });
        Ok(out.into())
    }
}

struct Mfcc {
    /// The lowest and the highest frequency, in hertz.
    limits: [f64; 2],
    bands: usize,
    coefficients: usize,
}

/// Far more than any spectrum has bins to fill.
const MAX_BANDS: usize = 1 << 12;

impl Mfcc {
    /// The filters are triangles between evenly spaced corners on the mel scale. For each bin in use, this gives the
    /// corner below it and how far it is on the way to the next.
    fn positions(&self, bins: usize, rate: f64) -> KernelResult<Vec<(usize, usize, f64)>> {
        let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
        let [lower, upper] = self.limits;
        let bin_width = 0.5 * rate / (bins - 1) as f64;
        let first = (1.5 + lower / bin_width) as usize;
        let last = (upper / bin_width) as usize;
        ensure!(last < bins, "upper_frequency_limit is {upper}, which is above half the sample rate of {rate}");
        let spacing = (mel(upper) - mel(lower)) / (self.bands + 1) as f64;
        let position = |bin: usize| {
            let at = (mel(bin as f64 * bin_width) - mel(lower)) / spacing;
            let corner = (at as usize).min(self.bands);
            (bin, corner, at - corner as f64)
        };
        Ok((first..=last).map(position).collect())
    }
}

impl Kernel for Mfcc {
    const DEF: KernelDef =
        KernelDef::pure("tf.Mfcc", "The mel-frequency cepstral coefficients of a power spectrogram.")
            .inputs(&[Input::of("spectrogram", F32), Input::of("sample_rate", DTypes::of(&[DType::I32]))]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let lower: f32 = attrs.get_or("lower_frequency_limit", 20.0)?;
        let upper = attrs.get_or("upper_frequency_limit", 4000.0)?;
        ensure!(0.0 <= lower && lower < upper, "the frequency limits {lower} and {upper} must rise from 0 or more");
        let bands = attrs.get_or("filterbank_channel_count", 40)?;
        let coefficients = attrs.get_or("dct_coefficient_count", 13)?;
        ensure!(bands <= MAX_BANDS, "filterbank_channel_count is {bands}, but must be at most {MAX_BANDS}");
        ensure!((1..=bands).contains(&coefficients), "dct_coefficient_count is {coefficients}, not in [1, {bands}]");
        Ok(Self { limits: [lower.into(), upper.into()], bands, coefficients })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let spectrogram = args[0];
        let [channels, frames, bins] = args[0].of_rank()?;
        args[1].of_rank::<0>()?;
        ensure!(bins.get().is_none_or(|bins| bins > 1), "{spectrogram} must have at least 2 frequencies");
        Ok(spectrogram.shaped([channels, frames, self.coefficients.into()]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let power = args[0].values::<f32>();
        let bins = args[0].shape()[2];
        let rate = args[1].values::<i32>()[0];
        ensure!(rate > 0, "sample_rate is {rate}, but must be positive");
        let positions = self.positions(bins, rate.into())?;
        let bands = self.bands;
        let mut out = cx.output(0)?;
        let cosine = |at: usize| ((at / bands) as f64 * PI / bands as f64 * ((at % bands) as f64 + 0.5)).cos();
        let basis: Vec<f64> =
            (0..self.coefficients * bands).map(|at| (2.0 / bands as f64).sqrt() * cosine(at)).collect();
        cx.for_rows(out.values_mut::<f32>(), self.coefficients, 16 * bins + basis.len(), |first, rows| {
            for (row, power) in rows.chunks_exact_mut(self.coefficients).zip(power[first * bins..].chunks_exact(bins)) {
                let mut corners = vec![0.0; bands + 2];
                for &(bin, corner, fraction) in &positions {
                    let magnitude = f64::from(power[bin]).sqrt();
                    corners[corner] += magnitude * (1.0 - fraction);
                    corners[corner + 1] += magnitude * fraction;
                }
                corners.iter_mut().for_each(|energy| *energy = energy.greater_of(1e-12).ln());
                for (slot, wave) in row.iter_mut().zip(basis.chunks_exact(bands)) {
                    *slot = wave.iter().zip(&corners[1..]).map(|(a, b)| a * b).sum::<f64>() as f32;
                }
            }
        });
        Ok(out.into())
    }
}
