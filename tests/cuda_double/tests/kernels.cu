// Small kernels for the double's own tests. Those in the second half are wrong on purpose.
#include "common.cuh"

struct Arrays {
    const i32* from;
    i32* to;
    i64 offset;
};

KERNEL(copy, Arrays) { store(p.to, thread_index(), load<i32>(p.from, thread_index() + p.offset)); }

KERNEL(copy_pack, Arrays) { store_pack(p.to, 0, load_pack<i32, 4>(p.from, p.offset)); }

KERNEL(coordinates, Arrays) {
    const u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    atomicAdd(checked(p.to + block * blockDim.x * blockDim.y * blockDim.z + thread), i32(block * 1000 + thread));
}

KERNEL(halve, Arrays) { store(p.to, thread_index(), load<float>(p.from, thread_index()) * 0.5f); }

KERNEL(sum_teams, Arrays) {
    const auto add = [](i32 a, i32 b) { return a + b; };
    store(p.to, thread_index(), across_team(load<i32>(p.from, thread_index()), u32(p.offset), add));
}

KERNEL(reverse_blocks, Arrays) {
    __shared__ i32 cells[BLOCK];
    cells[threadIdx.x] = load<i32>(p.from, thread_index());
    if (p.offset == 0) __syncthreads();
    store(p.to, thread_index(), cells[BLOCK - 1 - threadIdx.x]);
}

// Only the first warp takes part.
KERNEL(shuffles, Arrays) {
    if (threadIdx.x >= WARP) return;
    const i32 lane = threadIdx.x;
    store(p.to, lane, __shfl_up_sync(ALL_LANES, lane, 3, 16));
    store(p.to, 32 + lane, __shfl_down_sync(ALL_LANES, lane, 3, 16));
    store(p.to, 64 + lane, i32(__shfl_sync(ALL_LANES, i64(lane) << 32, 10, 8) >> 32));
    store(p.to, 96 + lane, __shfl_xor_sync(lane % 2 ? 0xaaaaaaaa : 0x55555555, lane, 2));
}

// Every third thread votes. The halves of each warp also vote apart.
KERNEL(votes, Arrays) {
    const u32 thread = threadIdx.x;
    store(p.to, thread, __ballot_sync(ALL_LANES, thread % 3 == 0));
    store(p.to, 64 + thread, __ballot_sync(thread % WARP < 16 ? 0xffff : 0xffff0000, thread % 3 == 0));
    store(p.to, 128 + thread, __any_sync(ALL_LANES, thread == 5) + 2 * __all_sync(ALL_LANES, thread != 5));
}

KERNEL(atomics, Arrays) {
    const i32 thread = threadIdx.x;
    atomicMax(checked(p.to), thread - 100);
    atomicMin(checked(p.to + 1), thread - 100);
    atomicOr(checked(p.to + 2), 1 << thread % 8);
    // Only one thread finds the zero.
    if (atomicCAS(checked(p.to + 3), 0, 7) == 0) atomicAdd(checked(p.to + 4), 1);
    __threadfence();
    atomicAdd(checked(p.to + 5), atomicExch(checked(p.to + 8), 1));
    atomicAdd(checked(reinterpret_cast<u64*>(p.to + 6)), 1ull << 31);
}

KERNEL(count_bits, Arrays) {
    const i32 bits = load<i32>(p.from, threadIdx.x);
    store_pack(p.to, 4 * threadIdx.x, Pack<i32, 4>{{__popc(bits), __popcll(i64(bits)), __clz(bits), __ffs(bits)}});
}

// Each thread subtracts 1 from a square in its own way. Only the first way may be fused.
KERNEL(square_less_one, Arrays) {
    const auto x = [&](u32 index) { return load<float>(p.from, index); };
    if (threadIdx.x == 0) store(p.to, 0, x(0) * x(0) - 1);
    if (threadIdx.x == 1) store(p.to, 1, __fmul_rn(x(1), x(1)) - 1);
    if (threadIdx.x == 2) store(p.to, 2, __fadd_rn(x(2) * x(2), -1));
    if (threadIdx.x == 3) store(p.to, 3, __fsub_rn(x(3) * x(3), 1));
}

KERNEL(read_unwritten_shared, Arrays) {
    __shared__ i32 cell;
    if (blockIdx.x == 1) cell = 7;
    __syncthreads();
    store(p.to, thread_index(), cell);
}

KERNEL(overrun_shared, Arrays) {
    __shared__ i32 cells[BLOCK];
    cells[threadIdx.x + p.offset] = 1;
    __syncthreads();
    store(p.to, threadIdx.x, cells[threadIdx.x]);
}

KERNEL(skip_barrier, Arrays) {
    if (threadIdx.x < 100) __syncthreads();
}

KERNEL(two_barriers, Arrays) {
    if (threadIdx.x % 2) {
        __syncthreads();
    } else {
        __syncthreads();
    }
}

KERNEL(skip_shuffle, Arrays) {
    if (threadIdx.x != 5) __shfl_xor_sync(ALL_LANES, 1, 1);
}

KERNEL(skip_vote, Arrays) {
    if (threadIdx.x != 5) __ballot_sync(ALL_LANES, 1);
}

KERNEL(read_outside_mask, Arrays) {
    if (threadIdx.x < 16) __shfl_xor_sync(0xffff, 1, 16);
}
