//! Where the elements of an input lie, when it is broadcast.

use smallvec::SmallVec;

use crate::strided::Layout;

/// The sizes and strides of the result's axes from the innermost out, merged where they can be. The innermost stride
/// is 0 or 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Walk(SmallVec<[(usize, usize); 3]>);

/// Some neighbouring elements of the result, as they lie in the input.
pub(super) enum Found<'a, T> {
    Run(&'a [T]),
    Repeated(T),
    /// The elements have been copied to the buffer that was offered.
    Gathered,
}

impl Walk {
    /// An input that has the result's own elements.
    pub fn contiguous() -> Self {
        Self(smallvec::smallvec![(usize::MAX, 1)])
    }

    /// An input of the shape `input`, which broadcasts to `result`. Neither is empty.
    pub fn broadcast(result: &[usize], input: &[usize]) -> Self {
        let layout = Layout::broadcast(result, [input]);
        let axes = layout.axes().filter(|axis| axis.0 > 1).map(|(size, [stride])| (size, stride as usize));
        match axes.collect::<SmallVec<_>>() {
            axes if matches!(axes[..], [] | [(_, 1)]) => Self::contiguous(),
            axes => Self(axes),
        }
    }

    pub fn is_contiguous(&self) -> bool {
        self.0[0].0 == usize::MAX
    }

    /// The size of each run of axes from the innermost out, and whether the input advances along it. It does so on every
    /// second run. A contiguous input has none.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (usize, bool)> {
        self.0.iter().filter(|_| !self.is_contiguous()).map(|&(size, stride)| (size, stride != 0))
    }

    /// The length of the rows, if the input has one element for each.
    pub fn as_one_per_row(&self) -> Option<usize> {
        if let [(len, 0), (_, 1)] | [(len, 0)] = self.0[..] { Some(len) } else { None }
    }

    /// Whether the input is one element, or a vector of `len` that is repeated.
    pub fn is_per_column(&self, len: usize) -> bool {
        matches!(self.0[..], [(_, 0)]) || matches!(self.0[..], [(run, 1), (_, 0)] if run == len)
    }

    /// Whether the input is one or more vectors of `len`, each repeated for an equal share of the result.
    pub fn repeats_rows(&self, len: usize) -> bool {
        matches!(self.0[..], [(run, 1), (_, 0)] | [(run, 1), (_, 0), (_, _)] if run == len)
    }

    /// How many neighbouring elements are found in one piece, if not all.
    pub(super) fn run(&self) -> Option<usize> {
        (self.0.len() > 1).then_some(self.0[0].0)
    }

    /// The length of the input, if the result is that again and again.
    pub(super) fn period(&self) -> Option<usize> {
        if let [(len, 1), (_, 0)] = self.0[..] { Some(len) } else { None }
    }

    fn offset(&self, mut index: usize) -> usize {
        let mut offset = 0;
        for &(size, stride) in &self.0 {
            offset += index % size * stride;
            index /= size;
        }
        offset
    }

    /// The one row that serves all these rows of the result, if there is one.
    #[inline(always)]
    pub(super) fn find_row<'a>(&self, input: &'a [f32], [first, rows]: [usize; 2], len: usize) -> Option<&'a [f32]> {
        let [(run, 1), (count, 0), ..] = self.0[..] else { return None };
        (run == len && first % count + rows <= count).then(|| &input[self.offset(first * len)..][..len])
    }

    /// The elements for the results from `start` on, as many as `buffer` holds.
    #[inline(always)]
    pub(super) fn find<'a, T: Copy>(&self, input: &'a [T], start: usize, buffer: &mut [T]) -> Found<'a, T> {
        let (run, step) = self.0[0];
        if self.is_contiguous() {
            Found::Run(&input[start..][..buffer.len()])
        } else if start % run + buffer.len() > run {
            self.gather(input, start, buffer);
            Found::Gathered
        } else if step == 0 {
            Found::Repeated(input[self.offset(start)])
        } else {
            Found::Run(&input[self.offset(start)..][..buffer.len()])
        }
    }

    fn gather<T: Copy>(&self, input: &[T], mut at: usize, mut rest: &mut [T]) {
        let ((run, step), (count, stride)) = (self.0[0], self.0.get(1).copied().unwrap_or((1, 0)));
        let copy = |from: usize, to: &mut [T]| match step {
            0 => to.fill(input[from]),
            _ => to.copy_from_slice(&input[from..][..to.len()]),
        };
        while !rest.is_empty() {
            let (from, is_partial) = (self.offset(at), !at.is_multiple_of(run));
            let available = if is_partial { run - at % run } else { (count - at / run % count) * run };
            let part;
            (part, rest) = rest.split_at_mut(available.min(rest.len()));
            if stride == 0 {
                let mut done = run.min(part.len());
                copy(from, &mut part[..done]);
                while done < part.len() {
                    let more = done.min(part.len() - done);
                    part.copy_within(..more, done);
                    done += more;
                }
            } else {
                part.chunks_mut(run).enumerate().for_each(|(index, to)| copy(from + index * stride, to));
            }
            at += part.len();
        }
    }
}
