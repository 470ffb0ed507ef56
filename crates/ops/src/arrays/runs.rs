//! Joining tensors end to end, and cutting one into runs of neighbouring elements. On a GPU many take one launch.

use crate::prelude::*;

/// Threads share out a result in multiples of this many elements, whatever the sizes of the pieces.
const BLOCK: usize = 64;

/// Writes pieces to `out`, each from the element that it is paired with, and zeros between them. They are in order.
pub fn assemble(cx: &Context<'_>, pieces: &[(usize, &Tensor)], out: &mut Tensor) -> KernelResult<()> {
    if pieces.iter().all(|(_, piece)| piece.device() == cx.device()) {
        return assemble_here(cx, pieces, out);
    }
    let fetched: Vec<Tensor> = pieces.iter().map(|(_, piece)| cx.fetch(piece)).collect::<KernelResult<_>>()?;
    assemble_here(cx, &pieces.iter().map(|piece| piece.0).zip(&fetched).collect::<Vec<_>>(), out)
}

fn assemble_here(cx: &Context<'_>, pieces: &[(usize, &Tensor)], out: &mut Tensor) -> KernelResult<()> {
    if let Some((gpu, size)) = cx.gpu().zip(out.dtype().size()) {
        if pieces.iter().map(|(_, piece)| piece.len()).sum::<usize>() < out.len() {
            gpu.fill(&[0], out.span())?;
        }
        let place = |at: usize, len: usize| out.span().part(at * size..(at + len) * size);
        let pairs: Vec<_> = pieces.iter().map(|&(at, piece)| [piece.span(), place(at, piece.len())]).collect();
        return Ok(gpu.copy_all(&pairs)?);
    }
    with_slot!(out.dtype(), T => cx.for_rows(out.slots_mut::<T>(), BLOCK, BLOCK / 4, |first, part| {
        let (start, end) = (first * BLOCK, first * BLOCK + part.len());
        let earlier = pieces.partition_point(|(at, piece)| at + piece.len() <= start);
        let mut done = start;
        for &(at, piece) in pieces[earlier..].iter().take_while(|piece| piece.0 < end) {
            let (from, to) = (at.max(start), end.min(at + piece.len()));
            part[done - start..from - start].fill(T::default());
            part[from - start..to - start].clone_from_slice(&piece.slots()[from - at..to - at]);
            done = to;
        }
        part[done - start..].fill(T::default());
    }));
    Ok(())
}

/// Copies the elements of `whole`, from its start, to a tensor of each of the shapes in turn, and gives each to `take`.
pub fn cut_up(
    cx: &Context<'_>,
    whole: &Tensor,
    shapes: impl Iterator<Item = impl AsRef<[usize]>>,
    mut take: impl FnMut(usize, Tensor) -> KernelResult<()>,
) -> KernelResult<()> {
    let gpu = cx.gpu().zip(whole.dtype().size());
    let mut unfilled = Vec::new();
    let mut start = 0;
    for (index, shape) in shapes.enumerate() {
        let mut piece = cx.allocate(whole.dtype(), shape.as_ref())?;
        let range = start..start + piece.len();
        start = range.end;
        match gpu {
            Some(_) if piece.is_empty() => {}
            Some((_, size)) => unfilled.push((whole.span().part(range.start * size..range.end * size), piece.clone())),
            None => with_slot!(whole.dtype(), T => piece.slots_mut::<T>().clone_from_slice(&whole.slots()[range])),
        }
        take(index, piece)?;
    }
    let Some((gpu, _)) = gpu else { return Ok(()) };
    Ok(gpu.copy_all(&unfilled.iter().map(|(from, piece)| [*from, piece.span()]).collect::<Vec<_>>())?)
}
