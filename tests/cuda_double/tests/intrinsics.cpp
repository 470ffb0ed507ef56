// The functions that the prelude gives to kernels.
#include <bit>

#include "harness.h"

TEST(votes_keep_to_their_warps_and_masks) {
    const Gpu gpu;
    const CUdeviceptr to = gpu.allocate(192);
    OK(gpu.launch("votes", {.to = to}, 1, 64));
    const Numbers got = gpu.download(to, 192);
    for (int thread = 0; thread < 64; ++thread) {
        const unsigned ballot = thread < 32 ? 0x49249249 : 0x92492492;
        CHECK(unsigned(got[thread]) == ballot);
        CHECK(unsigned(got[64 + thread]) == (ballot & 0xffffu << (thread & 16)));
        CHECK(got[128 + thread] == (thread < 32 ? 1 : 2));
    }
}

TEST(atomics_update_a_cell_and_give_its_old_value) {
    const Gpu gpu;
    const CUdeviceptr cells = gpu.upload(Numbers(9));
    OK(gpu.launch("atomics", {.to = cells}));
    CHECK(gpu.download(cells, 9) == Numbers{155, -100, 255, 7, 1, 255, 0, 128, 1});
}

TEST(bits_are_counted) {
    const Gpu gpu;
    const CUdeviceptr to = gpu.allocate(12);
    OK(gpu.launch("count_bits", {gpu.upload({0, 0b101100, -1}), to}, 1, 3));
    CHECK(gpu.download(to, 12) == Numbers{0, 0, 32, 0, 3, 3, 26, 3, 32, 64, 0, 1});
}

TEST(operations_that_round_are_not_fused) {
    const Gpu gpu;
    const CUdeviceptr to = gpu.allocate(4);
    OK(gpu.launch("square_less_one", {gpu.upload(Numbers(4, std::bit_cast<int>(1 + 0x1p-13f))), to}, 1, 4));
    const int fused = std::bit_cast<int>(0x1p-12f + 0x1p-26f), apart = std::bit_cast<int>(0x1p-12f);
    CHECK(gpu.download(to, 4) == Numbers{fused, apart, apart, apart});
}
